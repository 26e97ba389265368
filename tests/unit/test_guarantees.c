/* The sentences of GUARANTEES in platterfs(5) that no other suite could refute. */
#include "pool.h"
#include "write/dirty.h"

#include <fcntl.h>
#include <stdio.h>

TEST(filling_a_gap_does_not_pass_zeros_off_as_what_was_lost)
{
	struct machine *machine = machine_start((struct plan){0});
	struct store *store = &machine->fs->store;
	struct inode *inode = file_open(machine, "mapped");
	EXPECT_OK(fs_truncate(machine->fs, inode, 10 * BLOCK_BYTES));
	fs_write_lost(machine->fs, inode, 2 * BLOCK_BYTES, BLOCK_BYTES, -ENOSPC);
	EXPECT_OK(fs_fallocate(machine->fs, inode, 0, 0, 10 * BLOCK_BYTES));
	struct credit shortage = {0};
	while (budget_allows(store, 0, ADMIT_GROWTH))
		credit_resize(store, &shortage, shortage.bytes + KIB);
	pattern_write(machine, inode, 1, 5 * BLOCK_BYTES, BLOCK_BYTES);
	credit_return(store, &shortage);

	uint8_t block[BLOCK_BYTES];
	EXPECT_EQUAL(file_read(machine, inode, 2 * BLOCK_BYTES, sizeof block, block), -EIO);
	/* The gap on the other side has lost nothing, and is filled as ever. */
	EXPECT_EQUAL(inode->file->dirty, 5);
	EXPECT_EQUAL(fs_syncfs(machine->fs), -EIO);
	file_close(machine, inode);
	pool_stop(machine);
}

TEST(a_writer_that_is_held_back_only_by_unpublished_data_does_not_wait_for_the_commit)
{
	struct machine *machine = machine_start((struct plan){0});
	machine->options.commit_seconds = 600;
	machine_remount(machine);
	struct writer *writer = &machine->fs->writer;
	struct inode *inode = file_open(machine, "file");
	inode->record.policy.io_class = IO_CLASS_IDLE;
	uint64_t share = round_up(dirty_limit(writer) / 4 * BLOCK_BYTES, MIB);
	pattern_write(machine, inode, 1, 0, share);
	runtime_pause(machine->runtime, SECOND);
	EXPECT(writer->written.count && !writer->writing.count && !inode->file->dirty);
	/* As the publisher leaves it, if somebody else's flush ends while it is at work. */
	writer->disks[0].unflushed = 0;

	nanos began = runtime_now(machine->runtime);
	pattern_write(machine, inode, 1, share, BLOCK_BYTES);
	EXPECT_BETWEEN(runtime_now(machine->runtime) - began, 0, SECOND / 2);
	file_close(machine, inode);
	machine_stop(machine);
}

/* Rows: the kernel passes sync(2) on, or not. */
TEST_EACH(a_pause_starts_a_commit_only_where_sync_is_unheard, 2)
{
	struct machine *machine = machine_start((struct plan){0});
	machine->fs->sync_is_unheard = row;
	struct inode *inode = file_open(machine, "file");
	uint64_t flushes = machine_counters(machine).flushes;
	for (unsigned step = 0; step < 10; step++) {
		runtime_pause(machine->runtime, SECOND / 10);
		pattern_write(machine, inode, 1, 0, 3000);
	}
	file_close(machine, inode);
	EXPECT_EQUAL(machine_counters(machine).flushes, flushes);
	runtime_pause(machine->runtime, SECOND * 6 / 10);
	machine_crash(machine);
	machine_mount(machine);
	EXPECT_EQUAL(path_find(machine, "file", &inode), row ? 0 : -ENOENT);
	inode_put(&machine->fs->meta, inode);
	if (row)
		file_expect(machine, "file", 1, 3000);
	machine_stop(machine);
}

/* Rows: one disk or a pool; a file that fits into the log, or not. */
TEST_EACH(a_replacement_has_its_contents_before_its_name_on_any_volume, 4)
{
	uint64_t bytes = row / 2 ? 3 * MIB : 3000;
	struct machine *machine = machine_start((struct plan){row, .disks = row % 2 ? 3 : 1});
	file_make(machine, "file", 1, 300000);
	EXPECT_OK(fs_sync(machine->fs));
	file_make(machine, "draft", 2, bytes);
	uint64_t flushes = machine_counters(machine).flushes;
	EXPECT_OK(path_rename(machine, "draft", "file", 0));
	EXPECT_EQUAL(machine_counters(machine).flushes > flushes, row == 3);
	EXPECT_OK(store_sync(&machine->fs->store, machine->fs->store.committed));
	machine_crash(machine);
	machine_mount(machine);
	file_expect(machine, "file", 2, bytes);
	machine_stop(machine);
}

static uint64_t fill(struct machine *machine, struct inode *inode)
{
	static const uint8_t zeros[MIB];
	while (file_write(machine, inode, inode->size, sizeof zeros, zeros) > 0)
		continue;
	EXPECT_OK(fs_sync(machine->fs));
	return inode->size;
}

TEST(plain_writes_get_what_statfs_shows_and_about_a_hundredth_more)
{
	struct machine *machine = machine_start((struct plan){.disk_bytes = GIB});
	struct inode *inode = file_open(machine, "all");
	struct statvfs space;
	fs_statfs(machine->fs, &space);
	EXPECT_BETWEEN((double)fill(machine, inode) / (double)(space.f_bavail * BLOCK_BYTES), 1, 1.02);
	file_close(machine, inode);
	machine_stop(machine);
}

/* Rows: the data may move, or not. */
TEST_EACH(metadata_moves_no_file_that_is_never_to_be_defragmented, 2)
{
	struct machine *machine = machine_start((struct plan){.disk_bytes = DISK_BYTES});
	struct inode *inode = file_open(machine, "holes");
	inode->record.policy.never_defragment = (uint8_t)row;
	uint64_t bytes = fill(machine, inode);
	for (uint64_t offset = 0; offset < bytes; offset += 16 * BLOCK_BYTES)
		EXPECT_OK(fs_fallocate(machine->fs, inode, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, offset,
				       3 * BLOCK_BYTES));
	int result = 0;
	for (unsigned made = 0; !result && !machine->fs->writer.stats.blocks_moved; made++) {
		char path[32];
		snprintf(path, sizeof path, "empty%u", made);
		result = path_create(machine, path, S_IFREG | 0644);
	}
	EXPECT_EQUAL(machine->fs->writer.stats.blocks_moved > 0, !row);
	EXPECT_EQUAL(result, row ? -ENOSPC : 0);
	file_close(machine, inode);
	pool_stop(machine);
}

/* Rows: a stream, or scattered blocks, faster than the disk can take them; the usual interval, or the shortest. */
TEST_EACH(a_backlog_is_durable_within_the_commit_time_or_as_soon_as_the_disk_allows, 4)
{
	struct machine *machine =
		machine_start((struct plan){.drive = "desktop", .disk_bytes = 400 * GIB, .cache_bytes = 512 * MIB});
	machine->options.commit_seconds = row / 2;
	machine_remount(machine);
	struct inode *inode = file_open(machine, "file");
	uint64_t piece = row % 2 ? BLOCK_BYTES : MIB, step = row % 2 ? 100 * MIB : MIB, count = row % 2 ? 2000 : 250;
	for (uint64_t index = 0; index < count; index++)
		pattern_write(machine, inode, 0, index * step, piece);
	nanos commit = (nanos)fs_commit_seconds(&machine->options) * SECOND;
	/* The drive needs more than the shortest interval for so much. */
	runtime_pause(machine->runtime, row == 2 ? 2 * SECOND : commit);
	struct machine *left = machine_copy(machine);
	machine_cut_power(left);
	machine_mount(left);
	struct inode *survivor = file_open(left, "file");
	EXPECT_EQUAL(survivor->record.blocks, count * BLOCKS_IN(piece));
	file_close(left, survivor);
	machine_stop(left);
	file_close(machine, inode);
	machine_stop(machine);
}

TEST(nothing_is_written_after_the_last_disk_has_failed_a_flush_although_it_works_again)
{
	struct machine *machine = machine_start((struct plan){0});
	struct inode *inode = file_open(machine, "file");
	pattern_write(machine, inode, 1, 0, MIB);
	file_make(machine, "waiting", 2, 100 * KIB);
	machine->media[0]->flushes_fail = true;
	EXPECT_EQUAL(fs_fsync(machine->fs, inode), -EIO);
	machine->media[0]->flushes_fail = false;
	uint64_t writes = machine_counters(machine).writes;
	EXPECT_EQUAL(file_write(machine, inode, 0, 1, "x"), -EIO);
	runtime_pause(machine->runtime, 600 * SECOND);
	file_close(machine, inode);
	EXPECT_EQUAL(machine_try_unmount(machine), -EIO);
	EXPECT_EQUAL(machine_counters(machine).writes, writes);
	machine_stop(machine);
}
