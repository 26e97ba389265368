/* The verifier: every path counts alike, bad areas are skipped, and nobody waits for a failing read of another. */
#include "copies.h"
#include "fs/health.h"
#include "pool/bad.h"
#include "repair/scrub.h"

#include <stdio.h>

enum path { BY_READ, BY_SCRUB, BY_LOWERING, BY_REMOVAL, PATHS };

/* "file" has its first copy on disk 2, and nothing of it is cached. Returns the block where that copy begins. */
static uint64_t make_file(struct machine *machine, uint64_t bytes)
{
	make_on(machine, "file", 2, 1, bytes);
	machine_remount(machine);
	uint64_t address = copy_address(machine, "file", 0, 0);
	EXPECT_EQUAL(address_device(address), 2);
	EXPECT_EQUAL(copy_address(machine, "file", 0, BLOCKS_IN(bytes) - 1), address + BLOCKS_IN(bytes) - 1);
	return address_block(address);
}

static void meet_first_copy(struct machine *machine, enum path path, uint64_t bytes)
{
	if (path == BY_READ)
		file_expect(machine, "file", 1, bytes);
	else if (path == BY_SCRUB)
		EXPECT_EQUAL(scrub_all(machine).totals.counts.damaged_bytes, 0);
	else if (path == BY_LOWERING)
		set_copies(machine, "file", 1);
	else
		EXPECT_OK(drain(machine, 2));
	await_rebuilder(machine);
}

TEST_EACH(rot_is_counted_logged_and_healed_whoever_finds_it, PATHS)
{
	struct machine *machine = machine_start((struct plan){.disks = 3, .copies = 2});
	uint64_t block = make_file(machine, MIB);
	for (unsigned index = 5; index < 8; index++)
		medium_flip_bit(machine->media[2], block + index, 1);
	meet_first_copy(machine, row, MIB);
	EXPECT_EQUAL(machine->fs->cache.stats.checksum_errors, 3);
	EXPECT_EQUAL(unit_logged("12288 bytes at offset 20480 failed on"), 1);
	if (row != BY_REMOVAL)
		EXPECT_EQUAL(pool_member_record(machine->fs->pool, 2)->errors.checksums, 3);
	EXPECT_EQUAL(machine->fs->health->files.count, 0);
	expect_protected(machine);
	machine_stop(machine);
}

TEST_EACH(a_bad_area_costs_few_commands_where_another_copy_is_sound, 4 * PATHS)
{
	struct machine *machine = machine_start((struct plan){.disks = 3,
							      .copies = 2,
							      .disk_bytes = 2 * GIB,
							      .cache_bytes = 128 * MIB,
							      .drive = row & 1 ? "budget" : "desktop"});
	uint64_t block = make_file(machine, 96 * MIB);
	medium_add_fault(machine->media[2], block + BLOCKS_IN(7 * MIB) + 3, BLOCKS_IN(32 * MIB),
			 row & 2 ? FAULT_BROKEN : FAULT_UNREADABLE);
	meet_first_copy(machine, row / 4, 96 * MIB);
	EXPECT_BETWEEN(machine->media[2]->counters.errors, 1, 99);
	EXPECT_EQUAL(machine->fs->health->files.count, 0);
	expect_protected(machine);
	fs_drop_cache(machine->fs);
	file_expect(machine, "file", 1, 96 * MIB);
	machine_stop(machine);
}

/* The files beside the area are sound, and must not be called damaged for lying in what was skipped. */
TEST(scrub_crosses_a_bad_area_of_a_sole_copy_quickly_and_names_only_the_files_in_it)
{
	enum { FILES = 64, FIRST_BAD = 10, BAD = 33 };
	struct machine *machine = machine_start((struct plan){.disk_bytes = GIB});
	for (unsigned index = 0; index < FILES; index++)
		file_make(machine, pool_name(index).text, 1, MIB);
	machine_remount(machine);
	for (unsigned index = FIRST_BAD; index < FIRST_BAD + BAD; index++)
		medium_add_fault(machine->media[0], copy_address(machine, pool_name(index).text, 0, 0), BLOCKS_IN(MIB),
				 FAULT_BROKEN);
	EXPECT_EQUAL(scrub_all(machine).totals.counts.damaged_bytes, BAD * MIB);
	EXPECT_EQUAL(machine->fs->health->files.count, BAD);
	EXPECT_BETWEEN(machine->media[0]->counters.errors, BAD, 4 * BAD);
	machine_stop(machine);
}

TEST(single_bad_sectors_are_found_to_the_block_however_close_they_lie)
{
	struct machine *machine = machine_start((struct plan){0});
	file_make(machine, "file", 1, 4 * MIB);
	machine_remount(machine);
	for (unsigned index = 0; index < 40; index++)
		medium_add_fault(machine->media[0], copy_address(machine, "file", 0, 200 + 3 * index), 1, FAULT_BROKEN);
	EXPECT_EQUAL(scrub_all(machine).totals.counts.damaged_bytes, 40 * BLOCK_BYTES);
	machine_stop(machine);
}

TEST_SEEDS(scrub_calls_no_block_damaged_that_one_copy_has_however_dense_the_bad_sectors, 12)
{
	struct machine *machine = machine_start((struct plan){.seed = seed, .disks = 3, .copies = 2, .shuffle = true});
	make_file(machine, 3 * MIB);
	for (uint64_t block = 0; block < BLOCKS_IN(3 * MIB); block += 1 + dice_below(&machine->dice, 1 + seed % 3)) {
		uint64_t address = copy_address(machine, "file", (unsigned)dice_below(&machine->dice, 2), block);
		medium_add_fault(machine->media[address_device(address)], address_block(address), 1, FAULT_UNREADABLE);
	}
	EXPECT_EQUAL(scrub_all(machine).totals.counts.damaged_bytes, 0);
	EXPECT_EQUAL(machine->fs->health->files.count, 0);
	file_expect(machine, "file", 1, 3 * MIB);
	machine_stop(machine);
}

struct watch {
	const struct inode *inode;
	uint64_t first, end;
	unsigned failing, with_lock;
};

static void watch_lock(void *context, struct medium *medium, const struct disk_command *command)
{
	struct watch *watch = context;
	bool failing = command->op == DISK_READ && command->block < watch->end &&
		       command->block + command->blocks > watch->first;
	watch->failing += failing;
	watch->with_lock += failing && (watch->inode->mapping.owner || watch->inode->changing.owner);
}

TEST_EACH(scrub_holds_no_lock_of_a_file_while_a_read_fails, 2)
{
	struct machine *machine = machine_start((struct plan){.disks = 3, .copies = 1 + row});
	uint64_t block = make_file(machine, 8 * MIB) + BLOCKS_IN(MIB);
	struct inode *inode = file_open(machine, "file");
	struct watch watch = {inode, block, block + BLOCKS_IN(MIB)};
	medium_add_fault(machine->media[2], block, BLOCKS_IN(MIB), FAULT_BROKEN);
	machine->media[2]->observer = watch_lock;
	machine->media[2]->observer_context = &watch;
	struct scrub totals = scrub_all(machine).totals;
	machine->media[2]->observer = NULL;
	EXPECT((row ? totals.counts.healed_bytes : totals.counts.damaged_bytes) >= MIB);
	EXPECT(watch.failing);
	EXPECT_EQUAL(watch.with_lock, 0);
	file_close(machine, inode);
	machine_stop(machine);
}

TEST_EACH(a_lone_disk_that_is_away_for_a_moment_damages_no_file, 2)
{
	struct machine *machine = machine_start((struct plan){0});
	file_make(machine, "file", 1, MIB);
	machine->options.read_only = true;
	machine_remount(machine);
	struct inode *inode = file_open(machine, "file");
	pattern_expect(machine, inode, 1, MIB / 2, 1);
	machine->media[0]->dead = true;
	if (row)
		scrub_all(machine);
	else
		EXPECT_EQUAL(file_read(machine, inode, 0, 1, (char[1]){0}), -EIO);
	machine->media[0]->dead = false;
	EXPECT_EQUAL(machine->fs->health->files.count, 0);
	pattern_expect(machine, inode, 1, 0, MIB);
	file_close(machine, inode);
	machine_stop(machine);
}

/* Retired blocks */

TEST_EACH(only_an_error_of_the_medium_retires_blocks, 2)
{
	struct machine *machine = machine_start((struct plan){.disk_bytes = 100 * GIB});
	file_make(machine, "before", 1, 12 * MIB);
	EXPECT_OK(fs_sync(machine->fs));
	uint64_t block = copy_address(machine, "before", 0, BLOCKS_IN(12 * MIB) - 1) + 1;
	medium_add_fault(machine->media[0], block, BLOCKS_IN(500 * MIB), row ? FAULT_BROKEN : FAULT_NO_ROOM);
	struct inode *inode = file_open(machine, "file");
	pattern_write(machine, inode, 2, 0, 12 * MIB);
	EXPECT_EQUAL(fs_fsync(machine->fs, inode), -EIO);
	EXPECT_EQUAL(machine->fs->pool->bad_blocks[0] != 0, row);
	file_close(machine, inode);
	machine_stop(machine);
}

TEST(scrub_releases_the_retired_blocks_that_work_and_touches_none_that_a_file_has)
{
	struct machine *machine = machine_start((struct plan){0});
	file_make(machine, "file", 1, MIB);
	machine_remount(machine);
	struct pool *pool = machine->fs->pool;
	uint64_t start = copy_address(machine, "file", 0, 0), available = space_available(&machine->fs->space);
	EXPECT(pool_remember_bad(pool, start, BLOCKS_IN(21 * MIB)));
	medium_add_fault(machine->media[0], start + BLOCKS_IN(10 * MIB), 1, FAULT_BROKEN);
	EXPECT_EQUAL(scrub_all(machine).totals.counts.released_bytes, 19 * MIB);
	machine_remount(machine);
	EXPECT_EQUAL(machine->fs->pool->bad_blocks[0], BLOCKS_IN(2 * MIB));
	file_expect(machine, "file", 1, MIB);

	medium_clear_faults(machine->media[0]);
	EXPECT_OK(path_remove(machine, "file"));
	EXPECT_OK(fs_sync(machine->fs));
	EXPECT_EQUAL(scrub_all(machine).totals.counts.released_bytes, 2 * MIB);
	EXPECT_EQUAL(space_available(&machine->fs->space), available + BLOCKS_IN(MIB));
	pool_stop(machine);
}

/* A disk that loses a write */

/* Overwrites "file" and syncs it, and then puts the old contents back under one copy. */
static void lose_synced_overwrite(struct machine *machine, unsigned copy)
{
	uint8_t old[BLOCK_BYTES];
	make_file(machine, 4 * MIB);
	struct inode *inode = file_open(machine, "file");
	pattern_write(machine, inode, 2, 0, 4 * MIB);
	EXPECT_OK(fs_fsync(machine->fs, inode));
	file_close(machine, inode);
	for (uint64_t index = 0; index < BLOCKS_IN(4 * MIB); index++) {
		uint64_t address = copy_address(machine, "file", copy, index);
		pattern_fill(old, 1, index * BLOCK_BYTES, BLOCK_BYTES);
		medium_poke(machine->media[address_device(address)], address_block(address), old);
	}
}

/* The disk is blamed only once the volume has recorded that its flush completed. */
TEST_EACH(after_a_crash_the_copy_that_has_a_synced_overwrite_wins, 4)
{
	struct machine *machine = machine_start((struct plan){.disks = 3, .copies = 2});
	bool late = row / 2;
	lose_synced_overwrite(machine, row % 2);
	unsigned liar = address_device(copy_address(machine, "file", row % 2, 0));
	runtime_pause(machine->runtime, late ? 7 * SECOND : 0);
	machine_crash(machine);
	machine_mount(machine);
	EXPECT_EQUAL(scrub_all(machine).totals.counts.damaged_bytes, 0);
	file_expect(machine, "file", 2, 4 * MIB);
	for (unsigned device = 0; device < 3; device++)
		EXPECT_EQUAL(pool_member_record(machine->fs->pool, device)->errors.checksums,
			     late && device == liar ? BLOCKS_IN(4 * MIB) : 0);
	expect_protected(machine);
	pool_stop(machine);
}

TEST(a_sole_copy_that_lost_a_synced_overwrite_gives_an_error_after_a_later_crash)
{
	struct machine *machine = machine_start((struct plan){.disks = 3});
	lose_synced_overwrite(machine, 0);
	runtime_pause(machine->runtime, 7 * SECOND);
	machine_crash(machine);
	machine_mount(machine);
	struct inode *inode = file_open(machine, "file");
	EXPECT_EQUAL(file_read(machine, inode, 0, 1, (char[1]){0}), -EIO);
	file_close(machine, inode);
	machine_stop(machine);
}

/* Copies and names */

TEST_EACH(a_file_that_is_renamed_over_another_keeps_at_least_its_copies, 3)
{
	struct machine *machine = machine_start((struct plan){.disks = 3});
	EXPECT_OK(path_create(machine, "other", S_IFDIR | 0755));
	const char *draft = row == 1 ? "other/draft" : "draft";
	file_make(machine, "keys", 1, MIB);
	set_copies(machine, "keys", 2);
	file_make(machine, draft, 2, MIB);
	EXPECT_OK(row == 2 ? path_rename(machine, "keys", draft, RENAME_EXCHANGE)
			   : path_rename(machine, draft, "keys", 0));
	expect_protected(machine);
	EXPECT(copy_devices(machine, "keys", 1));
	file_expect(machine, "keys", 2, MIB);
	pool_stop(machine);
}
