/* What writing costs on the emulated drives, in flushes and in simulated time. */
#include "base/bitmap.h"
#include "jobs.h"

#include <stdio.h>

static const char *const drives[] = {"desktop", "budget", "nearline", "laptop"};

static struct machine *start(const char *drive)
{
	return machine_start((struct plan){.disk_bytes = 400 * GIB, .drive = drive, .cache_bytes = GIB});
}

static double seconds_since(struct machine *machine, nanos start)
{
	return (double)(runtime_now(machine->runtime) - start) / (double)SECOND;
}

/* A write of zeros that takes as long as one through FUSE does. */
static void write_at(struct machine *machine, struct inode *inode, uint64_t offset, uint64_t bytes)
{
	for (uint64_t done = 0; done < bytes; done += MIB) {
		runtime_pause(machine->runtime, 20 * MICROSECOND + (nanos)MIN(bytes - done, MIB) * 3 / 2);
		pattern_write(machine, inode, 0, offset + done, MIN(bytes - done, MIB));
	}
}

static struct inode *cold_file(struct machine *machine, const char *path, uint64_t bytes)
{
	file_make(machine, path, 0, bytes);
	machine_remount(machine);
	return file_open(machine, path);
}

static void finish(struct machine *machine, struct inode *inode)
{
	file_close(machine, inode);
	machine_stop(machine);
}

TEST_EACH(a_file_is_overwritten_at_nearly_the_platters_rate, COUNT_OF(drives))
{
	struct machine *machine = start(drives[row]);
	struct inode *inode = cold_file(machine, "file", 512 * MIB);
	nanos began = runtime_now(machine->runtime);
	write_at(machine, inode, 0, inode->size);
	EXPECT_OK(fs_fsync(machine->fs, inode));
	EXPECT_BETWEEN((double)inode->size / seconds_since(machine, began) / platter_rate(machine), 0.92, 1);
	finish(machine, inode);
}

TEST(a_drive_without_a_write_cache_is_written_at_nearly_its_rate)
{
	struct machine *machine = start("uncached");
	struct inode *inode = file_open(machine, "file");
	nanos began = runtime_now(machine->runtime);
	write_at(machine, inode, 0, 256 * MIB);
	EXPECT_OK(fs_fsync(machine->fs, inode));
	EXPECT_BETWEEN((double)inode->size / seconds_since(machine, began) / platter_rate(machine), 0.9, 1);
	finish(machine, inode);
}

enum { STRIPE_BLOCKS = 384 };

static void count_partial_stripes(void *count, struct medium *medium, const struct disk_command *command)
{
	*(unsigned *)count +=
		command->op == DISK_WRITE && command->blocks > 64 && (command->block + command->blocks) % STRIPE_BLOCKS;
}

TEST(a_stream_is_written_to_a_raid_in_whole_stripes)
{
	struct machine *machine = start("desktop");
	unsigned partial = 0;
	machine->media[0]->optimal_blocks = STRIPE_BLOCKS;
	machine_remount(machine);
	machine->media[0]->observer = count_partial_stripes;
	machine->media[0]->observer_context = &partial;
	file_make(machine, "file", 0, 96 * MIB);
	machine_stop(machine);
	EXPECT_BETWEEN(partial, 0, 2);
}

TEST_EACH(a_synced_overwrite_takes_two_flushes_at_most_and_its_time_has_no_step, 2)
{
	struct machine *machine = start(drives[row]);
	struct inode *inode = cold_file(machine, "file", 64 * MIB);
	double before = 1;
	for (uint64_t bytes = BLOCK_BYTES; bytes <= 16 * MIB; bytes += round_up(bytes / 3, BLOCK_BYTES)) {
		double took = 0;
		for (uint64_t turn = 0; turn < 3; turn++) {
			uint64_t flushes = machine_counters(machine).flushes,
				 checkpoints = machine->fs->store.stats.checkpoints;
			nanos began = runtime_now(machine->runtime);
			write_at(machine, inode, turn * 20 * MIB, bytes);
			EXPECT_OK(fs_fsync(machine->fs, inode));
			EXPECT_EQUAL(machine->fs->store.stats.checkpoints, checkpoints);
			EXPECT_BETWEEN(machine_counters(machine).flushes - flushes, 1, 2);
			EXPECT_OK(fs_sync(machine->fs));
			took += seconds_since(machine, began) / 3;
			EXPECT_OK(store_checkpoint(&machine->fs->store));
		}
		EXPECT_BETWEEN(took, 0, 1.5 * before);
		/* One size may be lucky with the rotation. */
		before = bytes == BLOCK_BYTES ? took : MAX(before, took);
	}
	finish(machine, inode);
}

static void commit_pages(struct machine *machine, struct inode *inode, unsigned pages)
{
	while (pages--)
		write_at(machine, inode, dice_below(&machine->dice, inode->size / (8 * KIB)) * 8 * KIB, 8 * KIB);
	EXPECT_OK(fs_fsync(machine->fs, inode));
}

TEST_EACH(scattered_pages_are_committed_in_a_revolution_or_two_and_written_in_one_sweep, 2)
{
	struct machine *machine = start(drives[row]);
	struct inode *inode = cold_file(machine, "file", 512 * MIB);
	nanos began = runtime_now(machine->runtime);
	for (unsigned commit = 0; commit < 60; commit++)
		commit_pages(machine, inode, 16);
	EXPECT_BETWEEN(seconds_since(machine, began) / 60, 0, row ? 0.030 : 0.015);
	began = runtime_now(machine->runtime);
	commit_pages(machine, inode, 3000);
	/* The budget drive is too slow to catch a page soon after another, and so loses some revolutions. */
	EXPECT_BETWEEN(seconds_since(machine, began), 0,
		       (row ? 3.2 : 1.1) * (double)inode->size / platter_rate(machine));
	finish(machine, inode);
}

TEST(inline_data_that_is_soon_written_brings_no_checkpoint_about)
{
	struct machine *machine = start("desktop");
	struct inode *inode = cold_file(machine, "file", 64 * MIB);
	uint64_t checkpoints = machine->fs->store.stats.checkpoints, capacity = cache_capacity(&machine->fs->cache);
	for (uint64_t offset = 0; offset < 10 * MIB; offset += 512 * KIB) {
		write_at(machine, inode, 2 * offset, 512 * KIB);
		EXPECT_OK(fs_fsync(machine->fs, inode));
	}
	EXPECT_EQUAL(machine->fs->cache.inlined_pages, BLOCKS_IN(10 * MIB));
	EXPECT_BETWEEN(capacity - cache_capacity(&machine->fs->cache), BLOCKS_IN(9 * MIB), BLOCKS_IN(12 * MIB));
	EXPECT_OK(fs_sync(machine->fs));
	EXPECT_EQUAL(machine->fs->store.stats.checkpoints, checkpoints);
	finish(machine, inode);
}

TEST(inline_data_that_has_come_and_gone_does_not_scatter_the_checksums)
{
	enum { FILES = 8, FILE_BYTES = 48 * MIB, PIECE = 384 * KIB };
	struct machine *machine = start("desktop");
	for (unsigned step = 0; step < FILES * (FILE_BYTES / PIECE); step++) {
		struct inode *inode = file_open(machine, (char[]){(char)('a' + step % FILES), 0});
		write_at(machine, inode, inode->size, PIECE);
		EXPECT_OK(fs_fsync(machine->fs, inode));
		file_close(machine, inode);
	}
	EXPECT(machine->fs->writer.stats.inline_syncs > FILES && machine->fs->store.stats.checkpoints > 2);
	machine_remount(machine);
	const struct store *store = &machine->fs->store;
	uint64_t used = 0, near = 0;
	for (uint64_t number = 0; number < store->node_limit; number++) {
		used += bitmap_test(store->state.nodes_used, number);
		near += bitmap_test(store->state.nodes_used, number) && number * store_node_bytes(store) < 4 * MIB;
	}
	EXPECT_BETWEEN((double)near / (double)used, 0.9, 1);
	machine_stop(machine);
}

TEST_EACH(sparse_files_that_are_filled_at_random_are_written_in_sweeps, 2)
{
	enum { FILES = 4, PIECES = 512 };
	struct machine *machine = start(drives[row]);
	struct inode *inodes[FILES];
	for (unsigned file = 0; file < FILES; file++) {
		inodes[file] = file_open(machine, (char[]){(char)('a' + file), 0});
		EXPECT_OK(fs_truncate(machine->fs, inodes[file], PIECES * 256 * KIB));
	}
	unsigned order[FILES * PIECES];
	for (unsigned index = 0; index < FILES * PIECES; index++) {
		unsigned other = (unsigned)dice_below(&machine->dice, index + 1);
		order[index] = order[other];
		order[other] = index;
	}
	nanos began = runtime_now(machine->runtime);
	for (unsigned index = 0; index < FILES * PIECES; index++) {
		write_at(machine, inodes[order[index] % FILES], order[index] / FILES * 256 * KIB, 256 * KIB);
		for (unsigned file = 0; file < FILES && index % 256 == 255; file++)
			EXPECT_OK(fs_fsync(machine->fs, inodes[file]));
	}
	EXPECT_BETWEEN(FILES * PIECES * 256 * KIB / seconds_since(machine, began) / platter_rate(machine),
		       row ? 0.24 : 0.37, 1);
	for (unsigned file = 1; file < FILES; file++)
		file_close(machine, inodes[file]);
	finish(machine, inodes[0]);
}

TEST_EACH(a_copy_within_one_disk_gets_nearly_half_its_rate, 2)
{
	struct machine *machine = start(drives[row]);
	struct inode *from = cold_file(machine, "from", 512 * MIB), *to = file_open(machine, "to");
	nanos began = runtime_now(machine->runtime);
	for (uint64_t offset = 0; offset < from->size; offset += MIB) {
		pattern_expect(machine, from, 0, offset, MIB);
		write_at(machine, to, offset, MIB);
	}
	EXPECT_OK(fs_fsync(machine->fs, to));
	EXPECT_BETWEEN((double)to->size / seconds_since(machine, began) / platter_rate(machine), 0.47, 0.5);
	file_close(machine, from);
	finish(machine, to);
}

TEST_EACH(replacing_files_by_rename_waits_for_no_flush, 3)
{
	static const uint64_t sizes[] = {3000, 100000, 3 * MIB};
	struct machine *machine = start("desktop");
	char path[16];
	unsigned count = row == 2 ? 20 : 200;
	uint64_t flushes = 0;
	for (unsigned number = 0; number < 2 * count; number++) {
		snprintf(path, sizeof path, "%u", number % count);
		file_make(machine, "new", 0, sizes[row]);
		EXPECT_OK(path_rename(machine, "new", path, 0));
		if (number == count - 1) {
			EXPECT_OK(fs_sync(machine->fs));
			flushes = machine_counters(machine).flushes;
		}
	}
	EXPECT_OK(fs_sync(machine->fs));
	EXPECT_BETWEEN(machine_counters(machine).flushes - flushes, 1, 3);
	machine_stop(machine);
}

/* Rows: into holes; into preallocated blocks; with a long commit interval; on a slower drive. */
TEST_EACH(scattered_writes_are_held_back_so_that_unmounting_is_quick, 4)
{
	struct machine *machine = start(drives[row == 3]);
	machine->options.cache.power_save = row == 2;
	machine_remount(machine);
	struct inode *inode = file_open(machine, "file");
	EXPECT_OK(row ? fs_fallocate(machine->fs, inode, 0, 0, 200 * GIB) : fs_truncate(machine->fs, inode, 200 * GIB));
	nanos began = runtime_now(machine->runtime);
	for (unsigned count = 0; count < 8000; count++)
		write_at(machine, inode, dice_below(&machine->dice, BLOCKS_IN(inode->size)) * BLOCK_BYTES, BLOCK_BYTES);
	/* Most of them are published by now, and would survive a crash. */
	struct machine *left = machine_copy(machine);
	machine_cut_power(left);
	machine_mount(left);
	struct inode *survivor = file_open(left, "file");
	uint64_t written = 0;
	struct extent extent;
	for (uint64_t next = 0; !extents_find(&left->fs->meta, survivor->number, 0, next, &extent);
	     next = extent_end(&extent))
		written += !extent.unwritten; /* not its blocks: a short gap beside a write may be filled with zeros */
	EXPECT_BETWEEN(written, row == 2 ? 0 : 5000, 8000);
	finish(left, survivor);
	EXPECT_BETWEEN(seconds_since(machine, began), 0, 8000 * 0.012);
	file_close(machine, inode);
	began = runtime_now(machine->runtime);
	machine_unmount(machine);
	EXPECT_BETWEEN(seconds_since(machine, began), 0, row == 2 ? 10 : 6);
	machine_stop(machine);
}
