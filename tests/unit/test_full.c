/* A volume that is full, or whose free space is in crumbs. */
#include "meta/sums.h"
#include "pool.h"

#include <fcntl.h>
#include <stdio.h>

static uint64_t available_bytes(struct machine *machine)
{
	struct statvfs space;
	fs_statfs(machine->fs, &space);
	return space.f_bavail * BLOCK_BYTES;
}

/* Returns how many files it made. */
static unsigned create_files(struct machine *machine, unsigned count)
{
	for (unsigned made = 0; made < count; made++) {
		char path[32];
		snprintf(path, sizeof path, "empty%u", made);
		int result = path_create(machine, path, S_IFREG | 0644);
		if (result) {
			EXPECT_EQUAL(result, -ENOSPC);
			return made;
		}
	}
	return count;
}

static uint64_t fill_with_zeros(struct machine *machine, const char *path)
{
	static const uint8_t zeros[MIB];
	struct inode *inode = file_open(machine, path);
	while (file_write(machine, inode, inode->size, sizeof zeros, zeros) > 0)
		continue;
	uint64_t size = inode->size;
	file_close(machine, inode);
	EXPECT_OK(fs_sync(machine->fs));
	return size;
}

static uint64_t *shuffled(struct dice *dice, uint64_t count)
{
	uint64_t *numbers = allocate(count * sizeof *numbers);
	for (uint64_t index = 0; index < count; index++) {
		uint64_t other = dice_below(dice, index + 1);
		numbers[index] = numbers[other];
		numbers[other] = index;
	}
	return numbers;
}

/* Rows: the file has its size or only its blocks; the blocks beside it have checksums or not. */
TEST_EACH(a_full_volume_takes_small_random_writes_to_every_block_that_a_file_has, 3)
{
	struct machine *machine =
		machine_start((struct plan){row, .disk_bytes = 128 * MIB, .cache_bytes = CACHE_BYTES_MIN});
	uint64_t bytes = round_down(available_bytes(machine) / (row == 2 ? 8 : 2), BLOCK_BYTES);
	struct inode *reserved = file_open(machine, "reserved");
	EXPECT_OK(fs_fallocate(machine->fs, reserved, row == 1 ? FALLOC_FL_KEEP_SIZE : 0, 0, bytes));
	machine->fs->options.write.no_checksums = row == 2;
	uint64_t rest_bytes = fill_with_zeros(machine, "rest");
	machine->fs->options.write.no_checksums = false;
	EXPECT_BETWEEN(create_files(machine, 100000), 0, 99999);

	uint64_t *order = shuffled(&machine->dice, BLOCKS_IN(bytes));
	for (uint64_t index = 0; index < BLOCKS_IN(bytes); index++)
		pattern_write(machine, reserved, 1, order[index] * BLOCK_BYTES, BLOCK_BYTES);
	free(order);
	file_close(machine, reserved);
	struct inode *rest = file_open(machine, "rest");
	for (uint64_t offset = 0; offset + BLOCK_BYTES <= rest_bytes; offset += 127 * BLOCK_BYTES)
		pattern_write(machine, rest, 2, offset, BLOCK_BYTES);
	file_close(machine, rest);

	machine_remount(machine);
	file_expect(machine, "reserved", 1, bytes);
	uint32_t sums[SUMS_BLOCKS];
	for (uint64_t first = 0; first + SUMS_BLOCKS <= BLOCKS_IN(bytes); first += SUMS_BLOCKS) {
		EXPECT_OK(sums_read(&machine->fs->meta, number_of(machine, "reserved"), first, SUMS_BLOCKS, sums));
		for (unsigned index = 0; index < SUMS_BLOCKS; index++)
			EXPECT(sums[index]);
	}
	pool_stop(machine);
}

/* The first task's write waits for the checkpointer. Meanwhile the second has the block before it written back. */
static void write_beside_writeback(struct machine *machine, unsigned index, void *inode)
{
	struct store *store = &machine->fs->store;
	static uint64_t table_bytes;
	if (!index) {
		table_bytes = store->settings.table_bytes;
		store->settings.table_bytes = 1;
		pattern_write(machine, inode, 1, 101 * BLOCK_BYTES, BLOCK_BYTES);
		return;
	}
	runtime_pause(machine->runtime, MILLISECOND);
	store->settings.table_bytes = table_bytes;
	EXPECT_OK(writeback_flush(&machine->fs->writer, inode));
	fs_drop_cache(machine->fs);
	EXPECT(!page_find(((struct inode *)inode)->file, 101));
	waitq_wake(machine->runtime, &store->progress);
}

TEST(filling_a_gap_spares_a_block_that_was_written_back_while_the_write_waited)
{
	struct machine *machine = machine_start((struct plan){0});
	struct store *store = &machine->fs->store;
	struct inode *inode = file_open(machine, "reserved");
	EXPECT_OK(fs_fallocate(machine->fs, inode, 0, 0, 256 * BLOCK_BYTES));
	pattern_write(machine, inode, 1, 0, 90 * BLOCK_BYTES);
	EXPECT_OK(writeback_flush(&machine->fs->writer, inode));
	pattern_write(machine, inode, 1, 90 * BLOCK_BYTES, 11 * BLOCK_BYTES);
	struct credit shortage = {0};
	while (budget_allows(store, 0, ADMIT_GROWTH))
		credit_resize(store, &shortage, shortage.bytes + KIB);
	credit_resize(store, &shortage, shortage.bytes + 8 * KIB);
	machine_run(machine, 2, write_beside_writeback, inode);
	credit_return(store, &shortage);
	pattern_expect(machine, inode, 1, 0, 102 * BLOCK_BYTES);
	file_close(machine, inode);
	machine_stop(machine);
}

TEST(metadata_finds_room_on_full_mirrors_by_moving_data_to_a_new_disk)
{
	struct machine *machine = machine_start((struct plan){.disks = 2, .disk_bytes = DISK_BYTES});
	file_make(machine, "kept", 1, 40 * MIB);
	uint64_t bytes = fill_with_zeros(machine, "filler");
	plug_in(machine, GIB);
	EXPECT_EQUAL(add_disk(machine, 2), 2);
	EXPECT_EQUAL(create_files(machine, 15000), 15000);
	machine_remount(machine);
	file_expect(machine, "kept", 1, 40 * MIB);
	file_expect(machine, "filler", 0, bytes);
	pool_stop(machine);
}

TEST_EACH(what_statfs_shows_can_be_preallocated_and_little_more, 4)
{
	static const struct plan plans[] = {{.disk_bytes = GIB},
					    {.disk_bytes = 100 * GIB},
					    {.disk_bytes = 1863 * GIB},
					    {.disks = 3, .disk_bytes = 300 * GIB}};
	struct machine *machine = machine_start(plans[row]);
	file_make(machine, "other", 1, 3 * MIB);
	EXPECT_OK(fs_sync(machine->fs));
	uint64_t shown = available_bytes(machine);
	struct inode *inode = file_open(machine, "all");
	EXPECT_OK(fs_fallocate(machine->fs, inode, 0, 0, shown));
	EXPECT_EQUAL(fs_fallocate(machine->fs, inode, 0, 0, shown + 64 * MIB), -ENOSPC);
	EXPECT_BETWEEN(available_bytes(machine), 0, 64 * MIB);
	file_close(machine, inode);
	machine_stop(machine);
}

TEST(metadata_finds_room_when_every_other_block_is_free)
{
	struct machine *machine = machine_start((struct plan){.disk_bytes = DISK_BYTES});
	uint64_t bytes = fill_with_zeros(machine, "holes");
	struct inode *inode = file_open(machine, "holes");
	pattern_write(machine, inode, 1, 0, bytes);
	for (uint64_t offset = 0; offset < bytes; offset += 2 * BLOCK_BYTES)
		EXPECT_OK(fs_fallocate(machine->fs, inode, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, offset,
				       BLOCK_BYTES));
	EXPECT_EQUAL(create_files(machine, 3000), 3000);
	fs_drop_cache(machine->fs);
	for (uint64_t offset = 0; offset + BLOCK_BYTES <= bytes; offset += BLOCK_BYTES)
		pattern_expect(machine, inode, BLOCKS_IN(offset) % 2, offset, BLOCK_BYTES);
	file_close(machine, inode);
	pool_stop(machine);
}

static int64_t read_block(struct machine *machine, struct inode *inode, uint64_t index)
{
	uint8_t block[BLOCK_BYTES];
	return file_read(machine, inode, index * BLOCK_BYTES, sizeof block, block);
}

TEST(lost_stores_give_errors_until_their_blocks_are_written_punched_or_cut_off)
{
	struct machine *machine = machine_start((struct plan){0});
	struct inode *inode = file_open(machine, "mapped");
	EXPECT_OK(fs_truncate(machine->fs, inode, 100 * BLOCK_BYTES));
	fs_write_lost(machine->fs, inode, 10 * BLOCK_BYTES, 20 * BLOCK_BYTES, -ENOSPC);
	fs_write_lost(machine->fs, inode, 40 * BLOCK_BYTES, 20 * BLOCK_BYTES, -ENOSPC);
	EXPECT_EQUAL(unit_logged("/mapped"), 2);
	EXPECT_EQUAL(fs_syncfs(machine->fs), -EIO);
	file_close(machine, inode);
	machine_remount(machine);

	inode = file_open(machine, "mapped");
	EXPECT_EQUAL(seek_data_or_hole(&machine->fs->cache, inode, 12 * BLOCK_BYTES, false), 12 * BLOCK_BYTES);
	EXPECT_EQUAL(file_write(machine, inode, 11 * BLOCK_BYTES, 1, "x"), -EIO);
	pattern_write(machine, inode, 1, 12 * BLOCK_BYTES, BLOCK_BYTES);
	EXPECT_OK(fs_fallocate(machine->fs, inode, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 14 * BLOCK_BYTES,
			       BLOCK_BYTES));
	EXPECT_OK(fs_truncate(machine->fs, inode, 50 * BLOCK_BYTES));
	EXPECT_OK(fs_truncate(machine->fs, inode, 100 * BLOCK_BYTES));
	for (uint64_t index = 0; index < 100; index++) {
		bool lost = (index >= 10 && index < 30 && index != 12 && index != 14) || (index >= 40 && index < 50);
		EXPECT_EQUAL(read_block(machine, inode, index), lost ? -EIO : (int64_t)BLOCK_BYTES);
	}
	file_close(machine, inode);
	machine_unmount(machine);
	machine_expect_sound(machine);
	machine_mount(machine);
	EXPECT_OK(path_remove(machine, "mapped"));
	pool_stop(machine);
}
