/* Making a new mirror while the volume is in use, finding room for it, and how many mirrors there are. */
#include "copies.h"
#include "maint/resilverer.h"
#include "place/zones.h"
#include "pool/failure.h"
#include "pool/mirrors.h"
#include "store/members.h"
#include "store/zones.h"
#include "tamper.h"
#include "undo.h"
#include "workload.h"

#include <limits.h>
#include <stdio.h>

static void add_metadata(struct machine *machine, const char *prefix, uint64_t bytes)
{
	static const uint8_t value[XATTR_BYTES_MAX];
	for (unsigned number = 0; number < bytes / sizeof value; number++) {
		char name[32];
		snprintf(name, sizeof name, "%s%u", prefix, number);
		struct inode *inode = file_open(machine, name);
		EXPECT_OK(fs_setxattr(machine->fs, &machine->caller, inode, "user.a", value, sizeof value, 0));
		file_close(machine, inode);
	}
}

static void watch(struct machine *machine, void (*observer)(void *, struct medium *, const struct disk_command *),
		  void *context)
{
	for (unsigned disk = 0; disk < machine->disk_count; disk++) {
		machine->media[disk]->observer = observer;
		machine->media[disk]->observer_context = context;
	}
}

static void kill_mirror(struct machine *machine, unsigned device)
{
	machine->media[device]->dead = true;
	EXPECT_OK(store_checkpoint(&machine->fs->store));
}

/* The disk alone has a whole and current tree. */
static void expect_whole_mirror(struct machine *machine, unsigned device)
{
	struct machine *copy = machine_copy(machine);
	for (unsigned disk = 0; disk < copy->disk_count; disk++)
		if (disk != device)
			unplug(copy, disk);
	struct verdict verdict = machine_check(copy, (struct check_settings){.degraded = true});
	if (verdict.status || verdict.result.found)
		FAIL("%s", verdict.status ? verdict.error.text : verdict.result.first);
	machine_stop(copy);
}

/* The volume goes on */

/* Disk 2 is no mirror, and so slow that a copy of the tree to it takes about a minute. */
static struct machine *start_large_tree(void)
{
	static struct drive_spec slow;
	slow = *drive_spec_named("laptop");
	slow.outer_rate /= 50;
	slow.inner_rate /= 50;
	struct machine *machine = machine_create((struct plan){.disks = 3, .disk_bytes = GIB, .table_bytes = MIB});
	machine->media[2]->drive = &slow;
	machine_format(machine);
	machine_mount(machine);
	add_metadata(machine, "old", 100 * MIB);
	/* From here on, what disk 2 is written is the copy. */
	machine_await_catalogues(machine);
	machine->media[2]->counters = (struct medium_counters){0};
	return machine;
}

TEST(commits_checkpoints_and_writers_go_on_while_a_mirror_is_copied)
{
	struct machine *machine = start_large_tree();
	kill_mirror(machine, 1);
	struct store *store = &machine->fs->store;
	resilverer_start(machine->fs);
	runtime_pause(machine->runtime, SECOND);
	EXPECT_OK(path_remove(machine, "old0"));
	EXPECT_OK(fs_sync(machine->fs));
	uint64_t checkpoints = store->stats.checkpoints;
	EXPECT_OK(path_create(machine, "unsynced", S_IFDIR | 0755));
	uint64_t transaction = store->committed;
	runtime_pause(machine->runtime, 5 * SECOND);
	EXPECT(store->durable >= transaction);
	add_metadata(machine, "new", 4 * MIB);
	EXPECT_OK(zones_grow(&machine->fs->placer, 100));
	EXPECT_BETWEEN(store->stats.checkpoints - checkpoints, 2, UINT_MAX);
	EXPECT_EQUAL(store->pool->mirror_count, 1);

	/* The copy ends although the tree never stops changing. */
	for (unsigned round = 0; store->pool->mirror_count == 1; round++) {
		EXPECT_BETWEEN(round, 0, 100);
		add_metadata(machine, "old", 4 * MIB);
	}
	resilverer_stop(machine->fs);
	EXPECT_OK(fs_sync(machine->fs));
	expect_whole_mirror(machine, 2);
	machine_stop(machine);
}

TEST(a_read_only_remount_gives_the_copy_up_and_a_writable_one_begins_it_again)
{
	struct machine *machine = start_large_tree();
	kill_mirror(machine, 1);
	resilverer_start(machine->fs);
	struct job_watch watch = {0};
	runtime_pause(machine->runtime, 10 * SECOND);
	EXPECT_OK(job_submit(balance_start(machine->fs), &watch));
	job_unwatch(&watch);
	runtime_pause(machine->runtime, SECOND);
	for (unsigned writable = 0; writable < 2; writable++) {
		machine->options.read_only = !writable;
		EXPECT_OK(fs_retune(machine->fs, &machine->options, &machine->error));
		EXPECT_EQUAL(machine->fs->pool->mirror_count, 1);
	}
	runtime_pause(machine->runtime, 600 * SECOND);
	EXPECT_EQUAL(machine->fs->pool->mirror_count, 2);
	resilverer_stop(machine->fs);
	machine_stop(machine);
}

TEST(unmounting_does_not_wait_for_the_copy)
{
	struct machine *machine = start_large_tree();
	kill_mirror(machine, 1);
	resilverer_start(machine->fs);
	runtime_pause(machine->runtime, 10 * SECOND);
	resilverer_stop(machine->fs);
	EXPECT_EQUAL(machine->fs->space.devices[2].held, 0);
	machine_unmount(machine);
	EXPECT_BETWEEN(machine->media[2]->counters.blocks_written, BLOCKS_IN(4 * MIB), BLOCKS_IN(40 * MIB));
	machine->media[1]->dead = false;
	machine_mount(machine);
	EXPECT_OK(device_restore_mirror(machine->fs, &machine->error));
	EXPECT_EQUAL(machine->fs->pool->mirror_count, 2);
	pool_stop(machine);
}

TEST_EACH(a_removal_that_is_copying_the_tree_lets_it_grow_and_can_be_stopped, 2)
{
	struct machine *machine = start_large_tree();
	struct fs *fs = machine->fs;
	struct job_watch watch = {0};
	EXPECT_OK(job_submit(removal_start(fs, 1, ANY_DEVICE), &watch));
	runtime_pause(machine->runtime, 5 * SECOND);
	resilverer_start(fs);
	EXPECT(pool_member_is_leaving(fs->pool, 1));
	EXPECT_OK(zones_grow(&fs->placer, 100));
	watch.job->cancelled = row;
	while (row && watch.job->result == JOB_MORE)
		job_await(&watch, NEVER);
	resilverer_stop(machine->fs);
	EXPECT_EQUAL(watch.job->result, -ECANCELED);
	job_unwatch(&watch);
	EXPECT_EQUAL(pool_mirror_set(fs->pool), 3);
	EXPECT_BETWEEN(machine->media[2]->counters.blocks_written, BLOCKS_IN(4 * MIB), BLOCKS_IN(40 * MIB));
	machine_stop(machine);
}

struct trial {
	struct workload workload;
	unsigned cuts;
};

static void cut_the_copy(void *context, struct medium *medium, const struct disk_command *command)
{
	struct trial *trial = context;
	struct machine *machine = trial->workload.machine;
	if (command->op == DISK_READ || !dice_one_in(&machine->dice, command->op == DISK_FLUSH ? 4 : 60))
		return;
	struct machine *copy = machine_copy(machine);
	struct volume_model found;
	machine_cut_somehow(copy, &copy->dice);
	machine_mount(copy);
	model_expect_recovered(&trial->workload.model, copy, &found);
	model_free(&found);
	pool_stop(copy);
	trial->cuts++;
}

static void work_or_copy(struct machine *machine, unsigned index, void *context)
{
	struct trial *trial = context;
	uint64_t checkpoints = machine->fs->store.stats.checkpoints;
	if (index == 0) {
		EXPECT_OK(device_restore_mirror(machine->fs, &machine->error));
		EXPECT_BETWEEN(machine->fs->store.stats.checkpoints - checkpoints, 3, UINT_MAX);
	}
	while (index && machine->fs->pool->mirror_count < 3) {
		if (index == 1)
			workload_run(&trial->workload, 2);
		else
			EXPECT_OK(store_checkpoint(&machine->fs->store));
	}
}

TEST_SEEDS(a_mirror_that_is_copied_under_load_is_whole_and_survives_power_cuts, 8)
{
	struct machine *machine =
		machine_start((struct plan){seed, .disks = 3, .disk_bytes = DISK_BYTES, .node_bytes = NODE_BYTES_MIN,
					    .table_bytes = 16 * KIB, .cache_bytes = CACHE_BYTES_MIN, .shuffle = true});
	struct trial trial = {{machine, .dice = {seed}, .steps = 5}};
	struct inode *root = NULL;
	EXPECT_OK(path_find(machine, "/", &root));
	workload_prepare(machine);
	for (unsigned number = 0; number < 30; number++) {
		static const uint8_t value[XATTR_BYTES_MAX];
		char name[16];
		snprintf(name, sizeof name, "user.%u", number);
		EXPECT_OK(fs_setxattr(machine->fs, &machine->caller, root, name, value, sizeof value, 0));
	}
	inode_put(&machine->fs->meta, root);
	model_start(&trial.workload.model);
	EXPECT_OK(store_want_mirrors(&machine->fs->store, 3));
	watch(machine, cut_the_copy, &trial);
	machine_run(machine, 3, work_or_copy, &trial);
	watch(machine, NULL, NULL);
	EXPECT_BETWEEN(trial.cuts, 3, UINT_MAX);
	workload_sync(&trial.workload);
	expect_whole_mirror(machine, 2);
	model_free(&trial.workload.model);
	pool_stop(machine);
}

/* A mirror dies at the worst moment */

struct doom {
	struct medium *victim;
	unsigned commands; /* that all disks together still serve before it dies */
};

static void count_down(void *context, struct medium *medium, const struct disk_command *command)
{
	struct doom *doom = context;
	doom->victim->dead |= !doom->commands--;
}

static void fill_disk(struct machine *machine, unsigned device, uint64_t left_blocks)
{
	make_on(machine, pool_name(100 + device).text, device, 0,
		(space_device_free(&machine->fs->space, device) - left_blocks) * BLOCK_BYTES);
}

static void die_when_data_moves(void *context, struct medium *medium, const struct disk_command *command)
{
	struct machine *machine = context;
	if (command->op == DISK_WRITE && command->blocks > 16)
		machine->media[machine->plan.seed % 2]->dead = true;
}

TEST_EACH(a_mirror_may_die_while_file_data_makes_room_for_the_metadata, 2)
{
	struct machine *machine = machine_start((struct plan){row, .disks = 3, .disk_bytes = DISK_BYTES});
	fill_disk(machine, 0, 0);
	fill_disk(machine, 1, 0);
	machine->media[2]->observer = die_when_data_moves;
	machine->media[2]->observer_context = machine;
	add_metadata(machine, "big", 4 * MIB);
	EXPECT_EQUAL(pool_mirror_set(machine->fs->pool), 1U << !row);
	machine_stop(machine);
}

TEST(the_zones_grow_though_a_mirror_has_just_failed)
{
	struct machine *machine = pool_start((struct plan){.disks = 2});
	EXPECT_OK(pool_fail_member(machine->fs->pool, 1, -EIO, "it is told to"));
	EXPECT_OK(zones_grow(&machine->fs->placer, 100));
	pool_stop(machine);
}

/* An SSD replaces the second of two mirrors, or the third of three, and cuts the zones first. */
TEST_SEEDS(any_disk_may_die_while_one_mirror_replaces_another, 60)
{
	unsigned disks = 2 + seed % 2;
	struct machine *machine = pool_start(
		(struct plan){seed, .disks = disks, .copies = disks, .disk_bytes = 8 * GIB, .log_blocks = 256});
	plug_in(machine, DISK_BYTES)->solid_state = true;
	struct doom doom = {machine->media[dice_below(&machine->dice, disks + 1)], 10 + 2 * seed};
	watch(machine, count_down, &doom);
	(void)!add_disk(machine, disks);
	watch(machine, NULL, NULL);
	doom.victim->dead = false;
	machine_crash(machine);
	machine->options.degraded = true;
	if (machine_try_mount(machine)) {
		EXPECT(strstr(machine->error.text, "not a"));
		unplug(machine, disks);
		machine_mount(machine);
	}
	pool_expect(machine);
	pool_stop(machine);
}

/* Room for a new mirror */

static struct machine *start_crowded(uint64_t metadata_bytes, uint64_t left_bytes, uint32_t keep_seconds)
{
	struct machine *machine =
		machine_start((struct plan){.disks = 6, .disk_bytes = 256 * MIB, .keep_seconds = keep_seconds});
	add_metadata(machine, "big", metadata_bytes);
	for (unsigned device = 0; device < 6; device++)
		fill_disk(machine, device, BLOCKS_IN(left_bytes));
	EXPECT(space_device_free(&machine->fs->space, 2) < store_mirror_blocks(&machine->fs->store));
	kill_mirror(machine, 0);
	return machine;
}

static void expect_second_mirror(struct machine *machine)
{
	EXPECT_EQUAL(pool_mirrored_disks(machine->fs->pool), 2);
	EXPECT_OK(fs_sync(machine->fs));
	expect_whole_mirror(machine, pool_mirror_device(machine->fs->pool, 1));
}

TEST_EACH(a_new_mirror_is_made_though_no_single_disk_has_room_for_it, 2)
{
	struct machine *machine = start_crowded(row * 8 * MIB, 15 * MIB, 0);
	EXPECT_OK(device_restore_mirror(machine->fs, &machine->error));
	expect_second_mirror(machine);
	/* Zones that are mostly empty are cut, and else file data has to move. */
	unsigned files_moved = 0;
	for (unsigned device = 1; device < 6; device++)
		files_moved += devices_of(machine, pool_name(100 + device).text) != 1U << device;
	EXPECT_EQUAL(files_moved, row);
	machine->media[0]->dead = false;
	pool_stop(machine);
}

TEST(a_mirror_that_had_no_room_is_made_once_files_are_deleted)
{
	struct machine *machine = start_crowded(0, 512 * KIB, 0);
	resilverer_start(machine->fs);
	runtime_pause(machine->runtime, 60 * SECOND);
	EXPECT_EQUAL(pool_mirrored_disks(machine->fs->pool), 1);
	EXPECT_OK(path_remove(machine, pool_name(103).text));
	runtime_pause(machine->runtime, 60 * SECOND);
	resilverer_stop(machine->fs);
	expect_second_mirror(machine);
	machine_stop(machine);
}

TEST(kept_files_give_way_to_a_new_mirror)
{
	struct machine *machine = start_crowded(0, 512 * KIB, WEEK);
	let_age(machine);
	EXPECT_OK(path_remove(machine, pool_name(102).text));
	EXPECT_OK(path_remove(machine, pool_name(103).text));
	EXPECT_EQUAL(kept_files(machine), 2);
	EXPECT_OK(device_restore_mirror(machine->fs, &machine->error));
	expect_second_mirror(machine);
	EXPECT_EQUAL(kept_files(machine), 1);
	machine_stop(machine);
}

/* The number of mirrors follows the inodes that exist */

static void expect_mirrors(struct machine *machine, unsigned devices)
{
	runtime_pause(machine->runtime, 30 * SECOND);
	EXPECT_EQUAL(pool_mirror_set(machine->fs->pool), devices);
	EXPECT_EQUAL(machine->fs->pool->mirrors_wanted, __builtin_popcount(devices));
}

TEST_EACH(the_third_mirror_goes_with_the_last_inode_that_wants_it, 4)
{
	bool lowers = row % 2, crashes = row / 2;
	struct machine *machine = pool_start((struct plan){.disks = 5, .ssds = 24});
	resilverer_start(machine->fs);
	EXPECT_OK(path_create(machine, "x", S_IFREG | 0644));
	EXPECT_OK(path_create(machine, "y", S_IFREG | 0644));
	set_copies(machine, "x", 3);
	set_copies(machine, "y", 3);
	runtime_pause(machine->runtime, 30 * SECOND);
	unsigned three = (unsigned)pool_mirror_set(machine->fs->pool);
	EXPECT_EQUAL(__builtin_popcount(three), 3);
	EXPECT_OK(path_remove(machine, "x"));
	expect_mirrors(machine, three);
	if (lowers)
		set_copies(machine, "y", 2);
	else
		EXPECT_OK(path_remove(machine, "y"));
	if (crashes) {
		EXPECT_OK(fs_sync(machine->fs));
		resilverer_stop(machine->fs);
		machine_crash(machine);
		machine_mount(machine);
		resilverer_start(machine->fs);
	}
	expect_mirrors(machine, 24);
	resilverer_stop(machine->fs);
	pool_stop(machine);
}

TEST(an_empty_volume_that_was_made_with_three_copies_keeps_three_mirrors)
{
	struct machine *machine = machine_start((struct plan){.disks = 3, .copies = 3});
	resilverer_start(machine->fs);
	file_make(machine, "x", 1, MIB);
	EXPECT_OK(path_remove(machine, "x"));
	expect_mirrors(machine, 7);
	resilverer_stop(machine->fs);
	pool_stop(machine);
}
