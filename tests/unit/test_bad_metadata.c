/* Bad blocks under labels, stamps, slots, the log and the tree; a damaged log; and a lone disk's duplicate. */
#include "base/bitmap.h"
#include "pool.h"
#include "pool/bad.h"
#include "store/zones.h"
#include "tamper.h"

#include <stdio.h>

enum { OLD_FILES = 24, LOGGED_FILES = 3, NEW_FILES = 6, FILES = OLD_FILES + LOGGED_FILES + NEW_FILES, DISKS_MAX = 3 };

static const uint64_t disk_blocks = BLOCKS_IN(DISK_BYTES);

/* It lives in the tree alone, and is synced. */
static void add_file(struct machine *machine, unsigned number)
{
	static const uint8_t value[600];
	struct inode *inode = file_open(machine, pool_name(number).text);
	EXPECT_OK(fs_setxattr(machine->fs, &machine->caller, inode, "user.bulk", value, sizeof value, 0));
	EXPECT_OK(fs_fsync(machine->fs, inode));
	file_close(machine, inode);
}

static unsigned count_files(struct machine *machine)
{
	unsigned count = 0;
	struct inode *inode;
	int result;
	for (; !(result = path_find(machine, pool_name(count).text, &inode)); count++) {
		EXPECT_EQUAL(fs_getxattr(machine->fs, inode, "user.bulk", NULL, 0), 600);
		inode_put(&machine->fs->meta, inode);
	}
	EXPECT_EQUAL(result, -ENOENT);
	return count;
}

/* Not mounted, after a power cut, with a tree of several leaves and a few frames in the log. */
static struct machine *crashed_volume(unsigned disks)
{
	struct machine *machine =
		machine_start((struct plan){.disks = disks, .disk_bytes = DISK_BYTES, .node_bytes = NODE_BYTES_MIN});
	for (unsigned number = 0; number < OLD_FILES + LOGGED_FILES; number++) {
		if (number == OLD_FILES)
			machine_remount(machine);
		add_file(machine, number);
	}
	machine_crash(machine);
	return machine;
}

static void work(struct machine *machine, unsigned first)
{
	for (unsigned number = first; number < first + NEW_FILES; number++) {
		add_file(machine, number);
		if (number % 4 == 0)
			EXPECT_OK(store_checkpoint(&machine->fs->store));
	}
}

static uint64_t errors_of(struct machine *machine, unsigned device)
{
	const struct member_errors *errors = &pool_member_record(machine->fs->pool, device)->errors;
	return errors->reads + errors->writes + errors->checksums;
}

static void repair(struct machine *machine, const char *problem)
{
	struct verdict verdict = machine_check(machine, (struct check_settings){.repair = true});
	if (verdict.status || verdict.result.left || (problem && !verdict_names(&verdict, problem)))
		FAIL("found: %s%s", verdict.names, verdict.error.text);
}

/* Returns how many files are left. */
static unsigned recover_from_lost_log(struct machine *machine)
{
	EXPECT(strstr(machine->error.text, "log is damaged") && strstr(machine->error.text, "fsck.platterfs"));
	unsigned told = unit_logged("log is damaged");
	uint64_t writes = machine_counters(machine).writes;
	struct fs_options writable = machine->options;
	machine->options.read_only = true;
	machine_mount(machine);
	EXPECT_EQUAL(unit_logged("log is damaged"), told + 1);
	unsigned files = count_files(machine);
	EXPECT(fs_retune(machine->fs, &writable, &machine->error) && strstr(machine->error.text, "fsck.platterfs"));
	machine_unmount(machine);
	EXPECT_EQUAL(machine_counters(machine).writes, writes);
	machine->options = writable;
	repair(machine, "log");
	machine_mount(machine);
	EXPECT_EQUAL(count_files(machine), files);
	return files;
}

struct touched {
	struct machine *machine;
	uint64_t *blocks[DISKS_MAX];
};

/* Of a long read, which looks ahead in the log, a few blocks stand for all. */
static void note_touched(void *context, struct medium *medium, const struct disk_command *command)
{
	struct touched *touched = context;
	unsigned device = 0;
	while (touched->machine->media[device] != medium)
		device++;
	uint64_t blocks = command->op == DISK_FLUSH ? 0 : command->blocks;
	for (uint64_t index = 0; index < blocks; index += command->op == DISK_READ && index >= 16 ? 61 : 1)
		bitmap_fill(touched->blocks[device], command->block + index, command->block + index + 1, true);
}

enum { DATA_TAG = 7, DATA_BYTES = 20 * 4096 };

static void work_with_data(struct machine *machine, unsigned first)
{
	make_on(machine, "data", machine->disk_count - 1, DATA_TAG, DATA_BYTES);
	work(machine, first);
}

static void survive(struct machine *original, unsigned device, uint64_t block, enum fault fault)
{
	struct machine *machine = machine_copy(original);
	struct label label = peek_label(machine);
	struct medium *medium = machine->media[device];
	log_line("test: block %" PRIu64 " of disk %u", block, device);
	medium_add_fault(medium, block, 1, fault);
	unsigned files = OLD_FILES + LOGGED_FILES;
	if (machine_try_mount(machine)) {
		EXPECT(machine->disk_count == 1 && block >= label_log_block(&label) &&
		       block < label_first_free_block(&label));
		files = recover_from_lost_log(machine);
		EXPECT_BETWEEN(files, OLD_FILES, OLD_FILES + LOGGED_FILES);
	}
	EXPECT_EQUAL(count_files(machine), files);
	work_with_data(machine, files);
	EXPECT_EQUAL(pool_member_status(machine->fs->pool, device), STATUS_ACTIVE);
	machine_remount(machine);
	EXPECT_EQUAL(errors_of(machine, device) > 0, medium->counters.errors > 0);
	EXPECT_EQUAL(count_files(machine), files + NEW_FILES);
	file_expect(machine, "data", DATA_TAG, DATA_BYTES);
	machine_unmount(machine);

	/* What no mount has come across is for fsck. */
	if (machine_check(machine, (struct check_settings){0}).result.found)
		repair(machine, NULL);
	machine_expect_clean(machine);
	machine_stop(machine);
}

TEST_EACH(each_block_that_a_mount_and_a_workload_touch_fails_in_turn, 2 * DISKS_MAX)
{
	struct machine *original = crashed_volume(1 + row / 2);
	struct touched touched = {machine_copy(original)};
	for (unsigned device = 0; device < original->disk_count; device++) {
		touched.blocks[device] = allocate(bitmap_bytes(disk_blocks));
		touched.machine->media[device]->observer = note_touched;
		touched.machine->media[device]->observer_context = &touched;
	}
	machine_mount(touched.machine);
	work_with_data(touched.machine, count_files(touched.machine));
	machine_unmount(touched.machine);
	machine_expect_clean(touched.machine);
	machine_stop(touched.machine);

	unsigned trials = 0;
	/* With three disks only the one without metadata is new. */
	for (unsigned device = 0; device < original->disk_count; device++) {
		EXPECT(touched.blocks[device]);
		for (uint64_t block = 0; block < disk_blocks && (original->disk_count < 3 || device == 2); block++) {
			if (!bitmap_test(touched.blocks[device], block))
				continue;
			survive(original, device, block, row % 2 ? FAULT_BROKEN : FAULT_UNREADABLE);
			trials++;
		}
		free(touched.blocks[device]);
	}
	EXPECT_BETWEEN(trials, original->disk_count < 3 ? 60 : 20, 400);
	machine_stop(original);
}

enum place { LABEL, STAMP, FIRST_SLOT, SECOND_SLOT, LOG, ROOT, FREE_NODE, PLACES };

static uint64_t block_at(struct store *store, enum place place)
{
	const struct label *label = &store->pool->label;
	uint32_t unused = (uint32_t)bitmap_find(store->state.nodes_used, 0, store_node_count(store), false);
	const uint64_t blocks[PLACES] = {
		[STAMP] = STAMP_BLOCK,
		[FIRST_SLOT] = label_slot_block(label, 0),
		[SECOND_SLOT] = label_slot_block(label, 1),
		[LOG] = label_log_block(label) + store->log.head.block + 1,
		[ROOT] = tree_node_block(store, store->state.root.number, 0),
		[FREE_NODE] = tree_node_block(store, unused, 0),
	};
	return blocks[place];
}

/* Not mounted, with all its files in the tree, and with a block of the first disk that has just broken. */
static struct machine *break_block(unsigned disks, enum place place, uint64_t *block)
{
	struct machine *machine = crashed_volume(disks);
	machine_mount(machine);
	*block = block_at(&machine->fs->store, place);
	machine_unmount(machine);
	medium_add_fault(machine->media[0], *block, 1, FAULT_BROKEN);
	return machine;
}

TEST_EACH(a_broken_block_is_remembered_and_never_written_again, 2 * PLACES)
{
	uint64_t block;
	struct machine *machine = break_block(1 + row / PLACES, row % PLACES, &block);
	bool in_use = row % PLACES != LOG && row % PLACES != FREE_NODE;
	EXPECT_EQUAL(machine_check(machine, (struct check_settings){0}).result.found > 0, in_use);
	machine_mount(machine);
	work(machine, OLD_FILES + LOGGED_FILES);
	machine_unmount(machine);
	machine_expect_clean(machine);

	machine_mount(machine);
	const struct bad_range *range = pool_next_bad(machine->fs->pool, block);
	EXPECT(range && range->start <= block && range->length <= 2);
	uint64_t errors = errors_of(machine, 0);
	EXPECT(errors);
	/* More than once around the log. */
	struct inode *inode = file_open(machine, "0");
	for (unsigned sync = 0; sync < 2 * machine->fs->pool->label.log_blocks; sync++) {
		EXPECT_OK(fs_setxattr(machine->fs, &machine->caller, inode, "user.count", &sync, sizeof sync, 0));
		EXPECT_OK(fs_fsync(machine->fs, inode));
	}
	file_close(machine, inode);
	EXPECT_BETWEEN(machine->fs->store.stats.checkpoints, 2, 12);
	machine_remount(machine);
	EXPECT_EQUAL(errors_of(machine, 0), errors);
	EXPECT_EQUAL(count_files(machine), FILES);
	pool_stop(machine);
}

struct cuts {
	struct machine *machine;
	unsigned synced, count;
};

static void cut_a_copy(void *context, struct medium *medium, const struct disk_command *command)
{
	struct cuts *cuts = context;
	if (command->op == DISK_READ)
		return;
	struct machine *copy = machine_copy(cuts->machine);
	for (unsigned index = 0; index < copy->disk_count; index++)
		(cuts->count % 2 ? medium_cut_power : medium_tear_cache)(copy->media[index]);
	/* Until the bad block is on record, nobody can tell that the log ended before it. */
	if (machine_try_mount(copy))
		recover_from_lost_log(copy);
	struct inode *inode;
	EXPECT_OK(path_find(copy, pool_name(cuts->synced - 1).text, &inode));
	inode_put(&copy->fs->meta, inode);
	machine_stop(copy);
	cuts->count++;
}

static void cut_around(unsigned disks, enum place place, unsigned omitted_safeguards)
{
	uint64_t block;
	struct cuts cuts = {break_block(disks, place, &block), OLD_FILES + LOGGED_FILES};
	struct machine *machine = cuts.machine;
	machine->runtime->omitted_safeguards = omitted_safeguards;
	machine->media[0]->observer = cut_a_copy;
	machine->media[0]->observer_context = &cuts;
	machine_mount(machine);
	for (; cuts.synced < FILES - 2; cuts.synced++)
		add_file(machine, cuts.synced);
	machine_stop(machine);
	EXPECT_BETWEEN(cuts.count, 20, 200);
}

TEST_EACH(a_power_cut_on_the_way_around_a_broken_block_loses_nothing, 2 * PLACES)
{
	cut_around(1 + row / PLACES, row % PLACES, 0);
}

static void cut_without_the_checkpoint(void *unused)
{
	cut_around(1, LOG, SAFEGUARD_FAILED_FRAME);
}

TEST(the_cuts_notice_a_failed_frame_that_passes_for_durable)
{
	EXPECT(unit_fails(cut_without_the_checkpoint, NULL));
}

TEST(a_log_that_is_all_broken_is_done_without)
{
	uint64_t block;
	struct machine *machine = break_block(1, LOG, &block);
	struct label label = peek_label(machine);
	medium_add_fault(machine->media[0], label_log_block(&label), label.log_blocks, FAULT_BROKEN);
	machine_mount(machine);
	work(machine, OLD_FILES + LOGGED_FILES);
	machine_crash(machine);
	if (machine_try_mount(machine))
		recover_from_lost_log(machine);
	EXPECT_EQUAL(count_files(machine), FILES);
	machine_stop(machine);
}

/* The log */

enum { SYNCED_FILES = 50, KEPT_FILES = 4 };

/* The rows: one disk or two, and a damaged frame that is small or of several MiB. */
TEST_EACH(frames_behind_a_zeroed_sector_are_found_and_their_loss_is_told, 4)
{
	static const uint8_t value[XATTR_BYTES_MAX];
	struct machine *machine = machine_start((struct plan){.disks = 1 + row % 2, .disk_bytes = 2 * GIB});
	struct store *store = &machine->fs->store;
	uint64_t block = 0, kept_frames = 0;
	for (unsigned number = 0; number < SYNCED_FILES; number++) {
		if (number == KEPT_FILES) {
			block = label_log_block(&store->pool->label) + store->log.head.block;
			kept_frames = store->stats.frames;
			struct inode *inode = file_open(machine, "large");
			for (unsigned round = 0; round < row / 2 * 80; round++)
				EXPECT_OK(fs_setxattr(machine->fs, &machine->caller, inode, "user.a", value,
						      sizeof value, 0));
			file_close(machine, inode);
		}
		add_file(machine, number);
	}
	char loss[64];
	snprintf(loss, sizeof loss, "the last %" PRIu64 " are lost", store->stats.frames - kept_frames);
	machine_crash(machine);
	for (unsigned index = 0; index < machine->disk_count; index++) {
		uint8_t bytes[BLOCK_BYTES];
		machine_expect_clean(machine);
		medium_peek(machine->media[index], block, bytes);
		memset(bytes, 0, 512);
		medium_poke(machine->media[index], block, bytes);
	}
	EXPECT(strstr(machine_check(machine, (struct check_settings){0}).result.first, loss));
	EXPECT_EQUAL(machine_try_mount(machine), -EIO);
	EXPECT(strstr(machine->error.text, loss));
	EXPECT_EQUAL(recover_from_lost_log(machine), KEPT_FILES);

	/* The frames that were given up are still there, with higher numbers than the new ones. */
	add_file(machine, KEPT_FILES);
	machine_crash(machine);
	machine_mount(machine);
	EXPECT_EQUAL(count_files(machine), KEPT_FILES + 1);
	pool_stop(machine);
}

TEST(the_frames_of_an_earlier_volume_raise_no_alarm)
{
	struct machine *machine = crashed_volume(1);
	machine_format(machine);
	machine_mount(machine);
	add_file(machine, 0);
	machine_crash(machine);
	machine_expect_clean(machine);
	machine_mount(machine);
	EXPECT_EQUAL(count_files(machine), 1);
	machine_stop(machine);
}

/* The duplicate */

static void expect_either_copy_suffices(struct machine *machine, unsigned files)
{
	struct store *store = &machine->fs->store;
	EXPECT(store->state.duplicated);
	unsigned device = pool_mirror_device(store->pool, 0);
	for (uint32_t index = 0; index < store->state.zone_count; index++) {
		struct zone zone = store_zone(store, index);
		EXPECT_BETWEEN(MAX(zone.block[0], zone.block[1]) - MIN(zone.block[0], zone.block[1]),
			       MIN(pool_device_blocks(store->pool, device) / 16, REGION_BLOCKS), UINT64_MAX);
	}
	EXPECT_OK(store_checkpoint(store));
	for (unsigned lost = 0; lost < 2; lost++) {
		struct machine *copy = machine_copy(machine);
		for (uint32_t index = 0; index < store->state.zone_count; index++)
			medium_add_fault(copy->media[device], store_zone(store, index).block[lost],
					 (uint64_t)store_zone(store, index).nodes * store_node_blocks(store),
					 FAULT_UNREADABLE);
		machine_mount(copy);
		EXPECT_EQUAL(count_files(copy), files);
		machine_stop(copy);
	}
}

TEST(zones_that_are_added_have_a_duplicate_far_away)
{
	struct machine *machine = machine_start((struct plan){.disk_bytes = DISK_BYTES});
	unsigned files = 0;
	while (machine->fs->store.state.zone_count < 3)
		add_file(machine, files++);
	expect_either_copy_suffices(machine, files);
	pool_stop(machine);
}

TEST(a_second_disk_replaces_the_duplicate_until_it_leaves)
{
	struct machine *machine = crashed_volume(1);
	machine_mount(machine);
	uint64_t usable = machine->fs->space.devices[0].usable;
	plug_in(machine, DISK_BYTES);
	EXPECT_EQUAL(add_disk(machine, 1), 1);
	EXPECT(!machine->fs->store.state.duplicated);
	EXPECT_EQUAL(machine->fs->space.devices[0].usable, usable + store_mirror_blocks(&machine->fs->store));
	EXPECT_OK(drain(machine, 0));
	unplug(machine, 0);
	expect_either_copy_suffices(machine, OLD_FILES + LOGGED_FILES);
	pool_stop(machine);
}

/* Leaves it as version 1 did, and mounts it as the daemon does. */
static void drop_duplicate(struct machine *machine)
{
	machine_unmount(machine);
	struct checkpoint checkpoint = peek_checkpoint(machine);
	struct label label = peek_label(machine);
	for (uint32_t number = 0; number < checkpoint.zones[0].nodes; number++)
		if (bitmap_test(checkpoint.nodes_used, number))
			destroy_block(machine->media[0],
				      checkpoint.zones[0].block[1] + number * BLOCKS_IN(label.node_bytes));
	checkpoint.duplicated = false;
	poke_checkpoint(machine, &checkpoint);
	checkpoint_free(&checkpoint);
	machine_mount(machine);
	EXPECT_OK(device_restore_mirror(machine->fs, &machine->error));
}

TEST_EACH(a_mount_makes_the_duplicate_that_is_missing_in_one_piece, 2)
{
	struct machine *machine = machine_start((struct plan){.disk_bytes = row ? 500 * GIB : DISK_BYTES});
	work(machine, 0);
	drop_duplicate(machine);
	EXPECT_EQUAL(machine->fs->store.state.zone_count, 1);
	expect_either_copy_suffices(machine, NEW_FILES);
	pool_stop(machine);
}

TEST(a_full_volume_gets_its_duplicate_once_there_is_room)
{
	struct machine *machine = machine_start((struct plan){.disk_bytes = DISK_BYTES});
	struct inode *ballast = file_open(machine, "ballast");
	EXPECT_OK(fs_fallocate(machine->fs, ballast, 0, 0, (space_available(&machine->fs->space) - 64) * BLOCK_BYTES));
	file_close(machine, ballast);
	drop_duplicate(machine);
	EXPECT(!machine->fs->store.state.duplicated && unit_logged("second copy"));
	work(machine, 0);
	EXPECT_OK(path_remove(machine, "ballast"));
	machine_remount(machine);
	EXPECT_OK(device_restore_mirror(machine->fs, &machine->error));
	expect_either_copy_suffices(machine, NEW_FILES);
	pool_stop(machine);
}

static void expect_sound_after_a_cut(void *context, struct medium *medium, const struct disk_command *command)
{
	struct cuts *cuts = context;
	if (command->op == DISK_READ)
		return;
	struct machine *copy = machine_copy(cuts->machine);
	(cuts->count++ % 2 ? medium_cut_power : medium_lose_cache)(copy->media[0]);
	machine_expect_clean(copy);
	machine_mount(copy);
	EXPECT_EQUAL(count_files(copy), cuts->synced);
	machine_stop(copy);
}

TEST(a_power_cut_while_the_duplicate_is_made_harms_nothing)
{
	struct cuts cuts = {crashed_volume(1), OLD_FILES + LOGGED_FILES};
	machine_mount(cuts.machine);
	cuts.machine->media[0]->observer = expect_sound_after_a_cut;
	cuts.machine->media[0]->observer_context = &cuts;
	drop_duplicate(cuts.machine);
	EXPECT(cuts.machine->fs->store.state.duplicated);
	machine_stop(cuts.machine);
	EXPECT_BETWEEN(cuts.count, 20, 200);
}

TEST(a_duplicate_that_is_all_broken_does_not_stop_the_volume)
{
	struct machine *machine = machine_start((struct plan){.disk_bytes = DISK_BYTES});
	struct store *store = &machine->fs->store;
	medium_add_fault(machine->media[0], store_zone(store, 0).block[1], store_mirror_blocks(store), FAULT_BROKEN);
	work(machine, 0);
	EXPECT(!store->state.duplicated && unit_logged("second copy"));
	machine_remount(machine);
	EXPECT_EQUAL(count_files(machine), NEW_FILES);
	pool_stop(machine);
}

TEST(a_sync_does_not_write_to_the_duplicate)
{
	struct machine *machine = crashed_volume(1);
	machine_mount(machine);
	struct medium_counters before = machine_counters(machine);
	add_file(machine, OLD_FILES + LOGGED_FILES);
	EXPECT_EQUAL(machine_counters(machine).writes - before.writes, 1);
	EXPECT_EQUAL(machine_counters(machine).flushes - before.flushes, 1);
	machine_stop(machine);
}
