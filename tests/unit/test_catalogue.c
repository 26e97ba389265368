/* The catalogue of a member that is no mirror: what it shows, what it costs, and how it is kept. */
#include "alone.h"
#include "catalogue/keeper.h"
#include "copies.h"
#include "fs/health.h"
#include "jobs.h"
#include "maint/job.h"
#include "maint/resilverer.h"
#include "maint/scrub_job.h"
#include "meta/sums.h"
#include "pool/members.h"
#include "store/view.h"
#include "workload.h"

enum { MIRRORS = 3, FIRST = 2, SECOND_DISK = 3 }; /* the mirrors as a set; and the two disks that are none */

static struct machine *start(struct plan plan)
{
	plan.disks = plan.disks ? plan.disks : 4;
	plan.disk_bytes = plan.disk_bytes ? plan.disk_bytes : DISK_BYTES;
	struct machine *machine = machine_start(plan);
	EXPECT(!pool_is_mirror(machine->fs->pool, FIRST));
	return machine;
}

static void wait_a_minute(struct machine *machine)
{
	runtime_pause(machine->runtime, 60 * SECOND);
}

static enum catalogue_state state_of(struct machine *machine, unsigned device)
{
	return catalogue_status(&machine->fs->space, device).state;
}

/* The disks after a power cut now, mounted without the others. */
static struct machine *alone(struct machine *machine, unsigned disks)
{
	struct machine *copy = copy_with(machine, disks);
	machine_cut_power(copy);
	mount_alone(copy);
	return copy;
}

static void expect_alone(struct machine *machine, unsigned disks, const char *path, uint64_t tag, uint64_t bytes)
{
	struct machine *copy = alone(machine, disks);
	file_expect(copy, path, tag, bytes);
	machine_stop(copy);
}

static int64_t read_block(struct machine *machine, const char *path, uint64_t block)
{
	uint8_t bytes[BLOCK_BYTES];
	struct inode *inode;
	EXPECT_OK(path_find(machine, path, &inode));
	int64_t result = file_read(machine, inode, block * BLOCK_BYTES, BLOCK_BYTES, bytes);
	inode_put(&machine->fs->meta, inode);
	return result;
}

static void make_tree(struct machine *machine)
{
	struct fs *fs = machine->fs;
	struct inode *inode, *directory;
	EXPECT_OK(path_create(machine, "dir", S_IFDIR | 0750));
	make_on(machine, "dir/here", FIRST, 1, 3 * MIB + 17);
	make_on(machine, "there", SECOND_DISK, 2, MIB);
	EXPECT_OK(path_link(machine, "dir/here", "link"));
	EXPECT_OK(path_find(machine, "dir", &directory));
	EXPECT_OK(fs_create(fs, &machine->caller, directory, "symlink",
			    &(struct new_node){S_IFLNK | 0777, .target = "here"}, &inode));
	inode_put(&fs->meta, inode);
	inode_put(&fs->meta, directory);
	EXPECT_OK(path_find(machine, "link", &inode));
	EXPECT_OK(fs_setxattr(fs, &machine->caller, inode, "user.note", "kept", 4, 0));
	struct stat attributes = {.st_mode = 0640, .st_uid = 12, .st_gid = 34, .st_mtim = {1234, 5678}};
	EXPECT_OK(fs_setattr(fs, inode, &attributes, SET_MODE | SET_UID | SET_GID | SET_MTIME));
	inode_put(&fs->meta, inode);
}

static void expect_tree(struct machine *machine)
{
	struct inode *inode;
	struct stat found;
	char text[SYMLINK_BYTES_MAX + 1] = "";
	file_expect(machine, "dir/here", 1, 3 * MIB + 17);
	EXPECT_EQUAL(number_of(machine, "link"), number_of(machine, "dir/here"));
	EXPECT_OK(path_find(machine, "link", &inode));
	fs_stat(machine->fs, inode, &found);
	EXPECT(found.st_mode == (S_IFREG | 0640) && found.st_uid == 12 && found.st_gid == 34 && found.st_nlink == 2);
	EXPECT(found.st_mtim.tv_sec == 1234 && found.st_mtim.tv_nsec == 5678);
	EXPECT_EQUAL(fs_getxattr(machine->fs, inode, "user.note", text, sizeof text), 4);
	EXPECT(!strcmp(text, "kept"));
	inode_put(&machine->fs->meta, inode);
	EXPECT_OK(path_find(machine, "dir/symlink", &inode));
	EXPECT(fs_readlink(machine->fs, inode, text) >= 0 && !strcmp(text, "here"));
	inode_put(&machine->fs->meta, inode);
	EXPECT_EQUAL(read_block(machine, "there", 0), -EIO);
}

TEST(one_disk_shows_its_files_and_verifies_them_and_is_not_written)
{
	struct machine *machine = start((struct plan){0});
	make_tree(machine);
	uint64_t address = copy_address(machine, "link", 0, 5);
	machine_unmount(machine);
	struct machine *copy = alone(machine, 1 << FIRST);
	expect_tree(copy);
	struct fs_options writable = copy->fs->options;
	writable.read_only = false;
	EXPECT_EQUAL(fs_retune(copy->fs, &writable, &copy->error), -EROFS);
	machine_unmount(copy);
	EXPECT_EQUAL(machine_counters(copy).writes, 0);

	medium_flip_bit(copy->media[FIRST], address_block(address), 9);
	mount_alone(copy);
	EXPECT_EQUAL(read_block(copy, "link", 5), -EIO);
	machine_unmount(copy);
	EXPECT(try_mount_with(copy, 1 << FIRST) && strstr(copy->error.text, "ro,degraded"));
	machine_stop(copy);
	machine_stop(machine);
}

TEST(fsck_makes_a_volume_of_what_is_left_and_the_old_mirrors_are_shut_out)
{
	struct machine *machine = start((struct plan){0});
	make_tree(machine);
	machine_unmount(machine);
	struct machine *left = copy_with(machine, 1 << FIRST);
	struct adoption adoption = adopt(left);
	EXPECT(adoption.lost_ranges == 1 && strstr(adoption.last_lost, "/there"));
	expect_tree(left);
	file_make(left, "new", 3, 5 * MIB);
	machine_remount(left);
	file_expect(left, "new", 3, 5 * MIB);
	machine_unmount(left);
	machine_expect_sound(left);

	unplug(machine, FIRST);
	machine->media[FIRST] = medium_copy(left->media[FIRST], 1);
	EXPECT(try_mount_with(machine, 0xf));
	machine_stop(left);
	machine_stop(machine);
}

TEST(an_adoption_can_put_the_metadata_on_a_blank_disk)
{
	struct machine *machine = start((struct plan){0});
	make_tree(machine);
	machine_unmount(machine);
	struct machine *left = copy_with(machine, 1 << FIRST);
	struct medium *blank = medium_create(DISK_BYTES, NULL, 1);
	EXPECT_OK(try_adopt(left, &(struct adoption){.blank = blank}));
	left->media[0] = blank;
	machine_expect_sound(left);
	machine_mount(left);
	expect_tree(left);
	EXPECT(health_is_damaged(left->fs, number_of(left, "there")));
	file_make(left, "new", 3, 5 * MIB);
	pool_stop(left);
	machine_stop(machine);
}

static void copy_at_each_write(void *context, struct medium *medium, const struct disk_command *command)
{
	struct machine **machines = context;
	for (unsigned at = 1; at < 32 && command->op != DISK_READ; at++) {
		if (!machines[at]) {
			machines[at] = machine_copy(machines[0]);
			break;
		}
	}
}

TEST(an_adoption_that_is_cut_short_can_be_run_again)
{
	struct machine *machine = start((struct plan){0});
	make_tree(machine);
	machine_unmount(machine);
	struct machine *machines[32] = {copy_with(machine, 1 << FIRST)};
	machines[0]->media[FIRST]->observer = copy_at_each_write;
	machines[0]->media[FIRST]->observer_context = machines;
	EXPECT_OK(try_adopt(machines[0], &(struct adoption){0}));
	EXPECT(machines[8]);
	for (unsigned at = 0; at < COUNT_OF(machines) && machines[at]; at++) {
		machine_cut_power(machines[at]);
		adopt(machines[at]);
		expect_tree(machines[at]);
		machine_stop(machines[at]);
	}
	machine_stop(machine);
}

TEST(a_volume_that_is_never_idle_is_at_most_a_minute_behind_and_hardly_slower)
{
	double rates[2];
	for (unsigned kept = 0; kept < 2; kept++) {
		struct machine *machine =
			start((struct plan){.disks = 3, .disk_bytes = 64 * GIB, .drive = "desktop", .ssds = MIRRORS});
		make_on(machine, "early", FIRST, 1, MIB);
		if (!kept)
			service_stop(machine->fs->space.keeper);
		struct load *load = jobs_create(1, 60 * GIB);
		load->writes = true;
		load->request_bytes = MIB;
		jobs_run(machine, load, 1, 55 * SECOND);
		rates[kept] = job_rate(load);
		if (kept)
			expect_alone(machine, 1 << FIRST, "early", 1, MIB);
		free(load);
		machine_stop(machine);
	}
	EXPECT_BETWEEN(rates[1] / rates[0], 0.99, 1.01);
}

TEST(a_small_synced_write_outlives_both_ssds)
{
	struct machine *machine = start((struct plan){.disks = 3, .ssds = MIRRORS});
	struct inode *inode = file_open(machine, "note");
	pattern_write(machine, inode, 1, 0, 300);
	uint64_t writes = machine->media[FIRST]->counters.writes;
	EXPECT_OK(fs_fsync(machine->fs, inode));
	EXPECT_EQUAL(machine->media[FIRST]->counters.writes, writes);
	wait_a_minute(machine);
	struct machine *left = copy_with(machine, 1 << FIRST);
	machine_cut_power(left);
	EXPECT_EQUAL(adopt(left).lost_ranges, 0);
	file_expect(left, "note", 1, 300);
	machine_stop(left);
	file_close(machine, inode);
	machine_stop(machine);
}

TEST(changes_of_names_wake_no_disk_and_keep_none_awake)
{
	struct machine *machine =
		machine_create((struct plan){.disks = 3, .disk_bytes = GIB, .drive = "desktop", .ssds = MIRRORS});
	struct medium *medium = machine->media[FIRST];
	machine->options.sched.spindown = 40 * SECOND;
	machine_format(machine);
	machine_mount(machine);
	make_on(machine, "0", FIRST, 1, 8 * MIB);
	for (unsigned name = 0; name < 40; name++) {
		EXPECT_OK(path_rename(machine, pool_name(name).text, pool_name(name + 1).text, 0));
		runtime_pause(machine->runtime, 5 * SECOND);
		EXPECT(name < 10 || medium_is_asleep(medium));
	}
	struct catalogue_status status = catalogue_status(&machine->fs->space, FIRST);
	EXPECT(status.state == CATALOGUE_BEHIND && !status.lacks_data && !medium->counters.spin_ups);

	fs_drop_cache(machine->fs);
	file_expect(machine, "40", 1, 8 * MIB);
	wait_a_minute(machine);
	EXPECT(state_of(machine, FIRST) == CATALOGUE_CURRENT && medium_is_asleep(medium));
	EXPECT_EQUAL(medium->counters.spin_ups, 1);
	expect_alone(machine, 1 << FIRST, "40", 1, 8 * MIB);
	machine_stop(machine);
}

TEST(a_catalogue_that_is_current_is_left_alone_and_a_mirror_has_none)
{
	struct machine *machine = start((struct plan){0});
	make_tree(machine);
	machine_remount(machine);
	EXPECT(state_of(machine, FIRST) == CATALOGUE_CURRENT && state_of(machine, 0) == CATALOGUE_NEEDLESS);
	uint64_t writes = machine->media[FIRST]->counters.writes;
	runtime_pause(machine->runtime, 3600 * SECOND);
	EXPECT_EQUAL(machine->media[FIRST]->counters.writes, writes);
	EXPECT(!machine->fs->space.devices[0].guarded);
	machine_stop(machine);
}

static unsigned count_sums(struct machine *machine, const char *path, uint64_t blocks)
{
	uint32_t *sums = allocate(blocks * sizeof *sums);
	unsigned count = 0;
	EXPECT_OK(sums_read(&machine->fs->meta, number_of(machine, path), 0, blocks, sums));
	for (uint64_t block = 0; block < blocks; block++)
		count += sums[block] != 0;
	free(sums);
	return count;
}

TEST(a_disk_has_the_checksums_of_its_own_data_and_gets_those_of_what_moves_to_it)
{
	enum { BLOCKS = 65536 };
	struct machine *machine =
		start((struct plan){.disk_bytes = GIB, .node_bytes = NODE_BYTES_MIN, .log_blocks = 16});
	make_on(machine, "here", FIRST, 0, BLOCKS * BLOCK_BYTES);
	make_on(machine, "there", SECOND_DISK, 0, BLOCKS * BLOCK_BYTES);
	EXPECT_OK(store_checkpoint(&machine->fs->store));
	wait_a_minute(machine);
	struct machine *copy = alone(machine, 1 << FIRST);
	EXPECT_EQUAL(count_sums(copy, "here", BLOCKS), BLOCKS);
	EXPECT_BETWEEN(count_sums(copy, "there", BLOCKS), 0, BLOCKS / 16);
	machine_stop(copy);
	copy = alone(machine, 1 << FIRST | 1 << SECOND_DISK);
	EXPECT_EQUAL(count_sums(copy, "here", BLOCKS) + count_sums(copy, "there", BLOCKS), 2 * BLOCKS);
	machine_stop(copy);

	pool_set_draining(machine->fs->pool, 0, true);
	pool_set_draining(machine->fs->pool, 1, true);
	EXPECT_OK(drain(machine, SECOND_DISK));
	copy = alone(machine, 1 << FIRST);
	EXPECT_EQUAL(count_sums(copy, "there", BLOCKS), BLOCKS);
	machine_stop(copy);
	unplug(machine, SECOND_DISK);
	pool_stop(machine);
}

TEST(freed_blocks_count_as_free_and_are_released_for_a_write_that_needs_them)
{
	struct machine *machine = start((struct plan){.disks = 3, .ssds = MIRRORS});
	struct statvfs before, after;
	fs_statfs(machine->fs, &before);
	for (unsigned round = 1; round < 4; round++) {
		make_on(machine, "large", FIRST, round, 48 * MIB);
		EXPECT_OK(path_remove(machine, "large"));
		EXPECT_OK(fs_sync(machine->fs));
		EXPECT_EQUAL(machine->fs->space.devices[FIRST].retained, BLOCKS_IN(48 * MIB));
		fs_statfs(machine->fs, &after);
		EXPECT_EQUAL(after.f_bfree, before.f_bfree);
	}
	machine_crash(machine);
	machine_expect_sound(machine);
	machine_mount(machine);
	EXPECT_EQUAL(machine->fs->space.devices[FIRST].retained, BLOCKS_IN(48 * MIB));
	wait_a_minute(machine);
	EXPECT_EQUAL(machine->fs->space.devices[FIRST].retained, 0);
	pool_stop(machine);
}

static void make_many(struct machine *machine, unsigned count)
{
	for (unsigned number = 0; number < count; number++)
		EXPECT_OK(path_create(machine, pool_name(number).text, S_IFREG | 0644));
}

TEST(a_catalogue_grows_beyond_the_log_and_shrinks_again)
{
	struct machine *machine = start((struct plan){.node_bytes = NODE_BYTES_MIN, .log_blocks = 16});
	const struct space_device *device = &machine->fs->space.devices[FIRST];
	uint64_t usable = device->usable;
	make_many(machine, 8000);
	make_on(machine, "last", FIRST, 1, MIB);
	wait_a_minute(machine);
	uint64_t taken = usable - device->usable;
	EXPECT(taken > ANCHOR_PIECES); /* so the head's list of pieces is in pieces too */
	expect_alone(machine, 1 << FIRST, "last", 1, MIB);
	for (unsigned number = 0; number < 8000; number++)
		EXPECT_OK(path_remove(machine, pool_name(number).text));
	EXPECT_OK(fs_sync(machine->fs));
	EXPECT_OK(store_checkpoint(&machine->fs->store));
	for (unsigned round = 0; round < 2; round++) {
		file_make(machine, "change", 1, 1);
		wait_a_minute(machine);
	}
	EXPECT_BETWEEN(usable - device->usable, 0, taken / 4);
	expect_alone(machine, 1 << FIRST, "last", 1, MIB);
	pool_stop(machine);
}

TEST_EACH(a_full_disk_keeps_its_old_catalogue_until_there_is_room_or_a_write_needs_what_that_retains, 2)
{
	struct machine *machine =
		start((struct plan){.disks = 3, .ssds = MIRRORS, .node_bytes = NODE_BYTES_MIN, .log_blocks = 16});
	uint64_t bytes = row ? 64 * KIB : 8 * MIB;
	make_on(machine, "old", FIRST, 1, bytes);
	EXPECT_OK(fs_sync(machine->fs));
	wait_a_minute(machine);
	make_on(machine, "filler", FIRST, 0, space_device_free(&machine->fs->space, FIRST) * BLOCK_BYTES);
	make_many(machine, 2000);
	wait_a_minute(machine);
	EXPECT_EQUAL(catalogue_status(&machine->fs->space, FIRST).error, -ENOSPC);
	expect_alone(machine, 1 << FIRST, "old", 1, bytes);
	EXPECT_OK(path_remove(machine, "old"));
	wait_a_minute(machine);
	EXPECT_EQUAL(state_of(machine, FIRST), row ? CATALOGUE_BEHIND : CATALOGUE_CURRENT);
	make_on(machine, "new", FIRST, 2, bytes / 2);
	wait_a_minute(machine);
	if (row)
		EXPECT_EQUAL(state_of(machine, FIRST), CATALOGUE_NONE);
	else
		expect_alone(machine, 1 << FIRST, "new", 2, bytes / 2);
	pool_stop(machine);
}

/* The block of the catalogue's first leaf. */
static uint64_t first_leaf_block(struct machine *machine, unsigned device)
{
	struct machine *copy = alone(machine, 1U << device);
	struct store *store = &copy->fs->store;
	struct node *index;
	EXPECT_OK(catalogue_node_get(store, device,
				     ARRAY_AT(struct index_entry, &store->view->snapshots[0]->head.indexes, 0)->pointer,
				     1, &index));
	uint64_t block = (uint64_t)node_child(index->bytes, index->header.count / 4U).number * store_node_blocks(store);
	node_put(store, index);
	machine_stop(copy);
	return block;
}

TEST(scrub_mends_a_catalogue_and_an_adoption_salvages_one)
{
	struct machine *machine = start((struct plan){.node_bytes = NODE_BYTES_MIN});
	make_many(machine, 300);
	make_on(machine, "file", FIRST, 1, MIB);
	EXPECT_OK(store_checkpoint(&machine->fs->store));
	wait_a_minute(machine);
	medium_flip_bit(machine->media[FIRST], first_leaf_block(machine, FIRST), 999);

	struct machine *left = copy_with(machine, 1 << FIRST);
	EXPECT(adopt(left).result.found > 1);
	machine_stop(left);

	EXPECT_OK(migrate(machine, scrub_job_start(machine->fs, true)));
	EXPECT_EQUAL(unit_logged("is written again"), 1);
	wait_a_minute(machine);
	left = copy_with(machine, 1 << FIRST);
	EXPECT_EQUAL(adopt(left).result.found, 1);
	file_expect(left, "file", 1, MIB);
	machine_stop(left);
	pool_stop(machine);
}

TEST(a_catalogue_goes_around_bad_blocks)
{
	struct machine *machine = start((struct plan){.node_bytes = NODE_BYTES_MIN});
	medium_add_fault(machine->media[FIRST], label_log_block(&machine->fs->pool->label) + 8, 3, FAULT_BROKEN);
	medium_add_fault(machine->media[FIRST], ANCHOR_BLOCK, 1, FAULT_BROKEN);
	make_many(machine, 300);
	make_on(machine, "file", FIRST, 1, MIB);
	runtime_pause(machine->runtime, 120 * SECOND);
	EXPECT_EQUAL(state_of(machine, FIRST), CATALOGUE_CURRENT);
	expect_alone(machine, 1 << FIRST, "file", 1, MIB);
	machine_stop(machine);
}

TEST(a_disk_that_becomes_a_mirror_gives_its_catalogue_up)
{
	struct machine *machine = start((struct plan){.disks = 3, .all_services = true});
	make_on(machine, "file", FIRST, 1, MIB);
	make_on(machine, "gone", FIRST, 2, MIB);
	wait_a_minute(machine);
	EXPECT_OK(path_remove(machine, "gone"));
	machine->media[0]->dead = true;
	EXPECT_OK(fs_sync(machine->fs));
	wait_a_minute(machine);
	const struct space_device *device = &machine->fs->space.devices[FIRST];
	EXPECT(pool_is_mirror(machine->fs->pool, FIRST) && !device->guarded && !device->retained);
	EXPECT_EQUAL(anchors_read(pool_queue(machine->fs->pool, FIRST), pool_device_label(machine->fs->pool, FIRST),
				  &(struct anchor){0}, NULL),
		     -ENOENT);
	expect_alone(machine, 1 << FIRST, "file", 1, MIB);
	machine_stop(machine);
}

TEST(a_disk_without_a_catalogue_serves_only_what_has_a_checksum)
{
	struct machine *machine = start((struct plan){0});
	make_on(machine, "checked", SECOND_DISK, 1, 64 * KIB);
	EXPECT_OK(fs_sync(machine->fs));
	machine->fs->options.write.no_checksums = true;
	make_on(machine, "bare", SECOND_DISK, 2, 4 * MIB);
	machine_unmount(machine);
	for (unsigned anchor = 0; anchor < ANCHORS; anchor++)
		medium_flip_bit(machine->media[SECOND_DISK], ANCHOR_BLOCK + anchor, 99);
	struct machine *copy = alone(machine, 1 << FIRST | 1 << SECOND_DISK);
	file_expect(copy, "checked", 1, 64 * KIB);
	EXPECT_EQUAL(read_block(copy, "bare", 0), -EIO);
	machine_unmount(copy);
	EXPECT(try_adopt(copy, &(struct adoption){0}) && strstr(copy->error.text, "no usable catalogue"));
	EXPECT_EQUAL(machine_counters(copy).writes, 0);
	EXPECT_OK(try_adopt(copy, &(struct adoption){.unverified = true}));
	machine_expect_sound(copy);
	machine_mount(copy);
	file_expect(copy, "checked", 1, 64 * KIB);
	file_expect(copy, "bare", 2, 4 * MIB);
	machine_stop(copy);
	machine_stop(machine);
}
