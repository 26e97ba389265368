/* A disk's fault is reported under its name and stays with it. Only the last mirror's stops the volume. */
#include "maint/resilverer.h"
#include "pool.h"
#include "pool/bad.h"

#include <fcntl.h>
#include <stdio.h>

static char logged[4096];

static void keep_line(const char *line)
{
	size_t length = strlen(logged);
	snprintf(logged + length, sizeof logged - length, "%s\n", line);
}

static void start_listening(void)
{
	logged[0] = '\0';
	log_sink = keep_line;
}

static bool was_named(const struct medium *medium)
{
	return strstr(logged, medium->name) != NULL;
}

TEST_EACH(a_mirror_that_fails_the_log_or_a_checkpoint_is_named_and_only_the_last_stops_the_volume, 8)
{
	unsigned failing = row % 2;
	bool only_flushes = row / 2 % 2, checkpoint = row / 4;
	struct machine *machine = pool_start((struct plan){.disks = 2});
	struct store *store = &machine->fs->store;
	start_listening();
	*(only_flushes ? &machine->media[failing]->flushes_fail : &machine->media[failing]->dead) = true;
	if (!checkpoint)
		EXPECT_OK(path_create(machine, "new", S_IFDIR | 0755));
	EXPECT_EQUAL(checkpoint ? store_checkpoint(store) : store_sync(store, store->committed), 0);
	EXPECT(was_named(machine->media[failing]) && !was_named(machine->media[!failing]));
	EXPECT_EQUAL(pool_member_status(store->pool, failing), STATUS_FAILED);
	EXPECT_EQUAL(store->state.mirror_count, 1);

	machine->media[!failing]->flushes_fail = true;
	EXPECT_OK(path_create(machine, "next", S_IFDIR | 0755));
	EXPECT_EQUAL(store_sync(store, store->committed), -EIO);
	EXPECT(was_named(machine->media[!failing]));
	EXPECT_EQUAL(path_create(machine, "later", S_IFDIR | 0755), -EIO);
	EXPECT_EQUAL(machine_try_unmount(machine), -EIO);
	machine_stop(machine);
}

TEST(a_member_that_fails_to_become_a_mirror_is_named_and_stops_nothing)
{
	struct machine *machine = pool_start((struct plan){0});
	struct medium *added = plug_in(machine, DISK_BYTES);
	EXPECT_OK(store_checkpoint(&machine->fs->store));
	medium_add_fault(added, label_first_free_block(&machine->fs->pool->label), 1000, FAULT_BROKEN);
	start_listening();
	EXPECT_EQUAL(add_disk(machine, 1), 1);
	EXPECT(strstr(logged, "disk1: cannot take a copy of the metadata") != NULL);
	EXPECT_EQUAL(machine->fs->pool->mirror_count, 1);
	EXPECT_OK(path_create(machine, "later", S_IFDIR | 0755));
	pool_stop(machine);
}

enum failure { DIES, FAILS_FLUSHES, FAILS_TRANSFERS, FAILS_BEYOND_ITS_LABELS, HANGS, FAILURES };

static void strike(struct medium *medium, enum failure failure)
{
	if (failure != FAILS_BEYOND_ITS_LABELS)
		medium_lose_cache(medium);
	medium->dead = failure == DIES;
	medium_hang(medium, failure == HANGS);
	medium->flushes_fail = failure == FAILS_FLUSHES;
	if (failure == FAILS_TRANSFERS)
		medium_add_fault(medium, 0, medium->blocks, FAULT_BROKEN);
	if (failure == FAILS_BEYOND_ITS_LABELS)
		medium_add_fault(medium, SLOTS_BLOCK, medium->blocks - SLOTS_BLOCK - 1, FAULT_BROKEN);
}

static void repair(struct machine *machine, struct medium *medium)
{
	if (medium->hung)
		machine_end_hangs(machine);
	medium->dead = medium->flushes_fail = false;
	medium_clear_faults(medium);
}

/* It has data that is written and not flushed, dirty new data, and a dirty overwrite. */
TEST_EACH(a_member_that_fails_costs_only_what_it_had_and_that_comes_back_with_it, 3 * FAILURES)
{
	unsigned victim = row % 3;
	struct machine *machine = machine_start((struct plan){.disks = 3, .disk_bytes = 256 * MIB});
	struct fs *fs = machine->fs;
	resilverer_start(fs);
	make_on(machine, "old", victim, 1, MIB);
	make_on(machine, "overwritten", victim, 2, 3 * MIB);
	make_on(machine, "unflushed", victim, 0, 0);
	EXPECT_OK(fs_sync(fs));
	struct inode *overwritten = file_open(machine, "overwritten"), *unflushed = file_open(machine, "unflushed");
	pattern_write(machine, unflushed, 3, 0, 3 * MIB);
	runtime_pause(machine->runtime, 500 * MILLISECOND);
	EXPECT(fs->writer.written.count);
	pattern_write(machine, overwritten, 4, 0, 3 * MIB);
	strike(machine->media[victim], row / 3);
	EXPECT_OK(fs_fsync(fs, overwritten));
	EXPECT_OK(fs_fsync(fs, unflushed));
	file_close(machine, overwritten);
	file_close(machine, unflushed);
	for (unsigned number = 0; number < 24; number++)
		make_on(machine, pool_name(number).text, number % 3, 10 + number, 700 * KIB);
	EXPECT_OK(fs_syncfs(fs));
	runtime_pause(machine->runtime, 10 * SECOND);
	EXPECT_EQUAL(pool_member_status(fs->pool, victim), STATUS_FAILED);
	EXPECT(pool_member_record(fs->pool, victim)->errors.writes);
	EXPECT(fs->store.state.mirror_count == 2 && !pool_is_mirror(fs->pool, victim));

	fs_drop_cache(fs);
	struct inode *old = file_open(machine, "old");
	EXPECT_EQUAL(file_read(machine, old, 0, 1, &(char){0}), -EIO);
	file_close(machine, old);
	if (row / 3 != FAILS_BEYOND_ITS_LABELS)
		file_expect(machine, "unflushed", 3, 3 * MIB);
	file_expect(machine, "overwritten", 4, 3 * MIB);
	for (unsigned number = 0; number < 24; number++)
		file_expect(machine, pool_name(number).text, 10 + number, 700 * KIB);

	if (row / 3 == DIES) {
		EXPECT_EQUAL(device_revive(fs, victim, &machine->error), -EIO);
		EXPECT_EQUAL(pool_member_status(fs->pool, victim), STATUS_FAILED);
	}
	repair(machine, machine->media[victim]);
	EXPECT_EQUAL(device_revive(fs, victim, &machine->error), victim);
	file_expect(machine, "old", 1, MIB);
	file_expect(machine, "unflushed", 3, 3 * MIB);
	resilverer_stop(machine->fs);
	pool_stop(machine);
}

TEST(a_member_that_has_failed_can_be_given_up)
{
	struct machine *machine = pool_start((struct plan){.disks = 3});
	machine->media[0]->dead = true;
	EXPECT_OK(store_checkpoint(&machine->fs->store));
	EXPECT_OK(device_remove_missing(machine->fs, &machine->error));
	EXPECT_EQUAL(machine->fs->pool->mirror_count, 2);
	unplug(machine, 0);
	machine_remount(machine);
	pool_stop(machine);
}

TEST(what_was_promised_room_on_a_member_that_dies_fails_only_its_own_file)
{
	struct machine *machine = machine_start((struct plan){.disks = 2, .disk_bytes = DISK_BYTES});
	struct fs *fs = machine->fs;
	make_on(machine, "filler", 0, 0, (space_device_free(&fs->space, 0) - 16) * BLOCK_BYTES);
	struct inode *inode = file_open(machine, "unlucky");
	pattern_write(machine, inode, 1, 0, 200 * KIB);
	machine->media[1]->dead = true;
	EXPECT_OK(store_checkpoint(&fs->store));
	EXPECT_EQUAL(writeback_flush(&fs->writer, inode) ? 0 : fs_fsync(fs, inode), -EIO);
	EXPECT_EQUAL(file_read(machine, inode, 199 * KIB, 1, &(char){0}), -EIO);
	file_close(machine, inode);
	EXPECT_OK(path_remove(machine, "filler"));
	make_on(machine, "later", 0, 2, MIB);
	EXPECT_EQUAL(fs_syncfs(fs), -EIO);
	machine_unmount(machine);
	repair(machine, machine->media[1]);
	machine_expect_sound(machine);
	machine_stop(machine);
}

/* Bad blocks */

TEST_EACH(a_write_goes_around_bad_free_space_and_no_later_one_tries_it, 4)
{
	const uint64_t bad_blocks = row % 2 ? BLOCKS_IN(3 * MIB) : 1, bytes = row / 2 ? 8 * MIB : 20 * KIB;
	struct machine *machine = machine_start((struct plan){0});
	struct medium *medium = machine->media[0];
	machine_unmount(machine);
	struct machine *twin = machine_copy(machine);
	machine_mount(twin);
	file_make(twin, "file", 1, bytes);
	struct inode *inode = file_open(twin, "file");
	uint64_t bad = file_address(twin, inode, 2);
	file_close(twin, inode);
	machine_stop(twin);

	medium_add_fault(medium, address_block(bad), bad_blocks, FAULT_BROKEN);
	machine_mount(machine);
	file_make(machine, "file", 1, bytes);
	EXPECT_OK(fs_syncfs(machine->fs));
	EXPECT_BETWEEN(medium->counters.errors, 1, 12);
	machine_remount(machine);
	file_expect(machine, "file", 1, bytes);
	const struct bad_range *range = pool_next_bad(machine->fs->pool, bad);
	EXPECT(range && range->start <= bad);

	uint64_t errors = medium->counters.errors;
	EXPECT_EQUAL(pool_member_record(machine->fs->pool, 0)->errors.writes, errors);
	EXPECT_OK(path_remove(machine, "file"));
	EXPECT_OK(fs_sync(machine->fs));
	file_make(machine, "file", 2, bytes);
	EXPECT_OK(fs_syncfs(machine->fs));
	EXPECT(medium->counters.errors == errors || bad_blocks > range->length);
	pool_stop(machine);
}

/* The only room is in single blocks, so the batch goes there in parts. */
TEST(an_overwrite_of_a_bad_block_moves_into_crumbs)
{
	struct machine *machine = machine_start((struct plan){.disk_bytes = DISK_BYTES});
	struct inode *inode = file_open(machine, "file"), *ballast = file_open(machine, "ballast");
	pattern_write(machine, inode, 1, 0, 100 * KIB + 5);
	uint64_t address = file_address(machine, inode, 7);
	for (uint64_t step = MIB; step >= BLOCK_BYTES; step /= 16)
		while (!fs_fallocate(machine->fs, ballast, 0, ballast->size, step))
			continue;
	for (uint64_t hole = 0; hole < 40; hole++)
		EXPECT_OK(fs_fallocate(machine->fs, ballast, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
				       4 * hole * BLOCK_BYTES, 3 * BLOCK_BYTES));
	EXPECT_OK(fs_sync(machine->fs));
	medium_add_fault(machine->media[0], address_block(address), 1, FAULT_BROKEN);
	pattern_write(machine, inode, 2, 0, 100 * KIB + 5);
	EXPECT_OK(fs_syncfs(machine->fs));
	EXPECT_BETWEEN(machine->fs->writer.redirections, 2, 26);
	file_close(machine, inode);
	file_close(machine, ballast);
	machine_crash(machine);
	machine_mount(machine);
	file_expect(machine, "file", 2, 100 * KIB + 5);
	pool_stop(machine);
}

TEST(a_full_list_of_bad_blocks_forgets_none)
{
	struct pool *pool = allocate(sizeof *pool);
	struct dice dice = {1};
	uint64_t noted[3 * BAD_RANGES_MAX], listed = 0;
	for (unsigned index = 0; index < COUNT_OF(noted); index++) {
		noted[index] = address_of(index % 2, 1 + dice_below(&dice, 100000));
		EXPECT(pool_remember_bad(pool, noted[index], 1 + index % 5));
	}
	for (unsigned index = 0; index < COUNT_OF(noted); index++)
		EXPECT(pool_next_bad(pool, noted[index] + index % 5)->start <= noted[index]);
	for (const struct bad_range *range = pool->bad; range < pool->bad + pool->bad_count; range++)
		listed += range->length;
	EXPECT_EQUAL(pool->bad_blocks[0] + pool->bad_blocks[1], listed);
	EXPECT(!pool_remember_bad(pool, address_of(2, 5), 1));
	pool_forget_bad(pool, 0);
	EXPECT_EQUAL(address_device(pool_next_bad(pool, 0)->start), 1);
	free(pool);
}

TEST_EACH(one_read_into_a_bad_mebibyte_takes_few_commands, 12)
{
	static const uint64_t lengths[] = {BLOCK_BYTES, 128 * KIB, MIB};
	const uint64_t bytes = lengths[row % 3], bad = 8 * MIB;
	bool streamed = row / 3 % 2;
	struct machine *machine = machine_start((struct plan){.disks = 1 + row / 6});
	struct medium *medium = machine->media[0];
	make_on(machine, "file", 0, 1, 10 * MIB);
	machine_remount(machine);
	struct inode *inode = file_open(machine, "file");
	medium_add_fault(medium, address_block(file_address(machine, inode, BLOCKS_IN(bad))), BLOCKS_IN(MIB),
			 FAULT_BROKEN);
	uint8_t *buffer = allocate(MIB);
	for (uint64_t offset = 0; streamed && offset < bad; offset += bytes)
		pattern_expect(machine, inode, 1, offset, bytes);
	uint64_t reads = medium->counters.reads;
	EXPECT_EQUAL(file_read(machine, inode, bad, bytes, buffer), -EIO);
	runtime_pause(machine->runtime, SECOND);
	EXPECT_BETWEEN(medium->counters.reads - reads, 1, 10);
	EXPECT_BETWEEN(medium->counters.errors, 1, 5);
	EXPECT_EQUAL(pool_member_status(machine->fs->pool, 0), STATUS_ACTIVE);
	pattern_expect(machine, inode, 1, bad + MIB, MIB);
	free(buffer);
	file_close(machine, inode);
	pool_stop(machine);
}
