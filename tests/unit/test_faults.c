/* Full volumes, dead disks, bad sectors and flipped bits. */
#include "check/check.h"
#include "workload.h"

#include <fcntl.h>
#include <stdio.h>

static uint64_t free_blocks(struct machine *machine)
{
	struct statvfs statistics;
	fs_finish_deletions(machine->fs);
	EXPECT_OK(fs_sync(machine->fs));
	fs_statfs(machine->fs, &statistics);
	return statistics.f_bfree * statistics.f_frsize / BLOCK_BYTES;
}

/* Writes pieces of the pattern, `step` apart, until the volume is full. Returns where it stopped. */
static uint64_t write_until_full(struct machine *machine, struct inode *inode, uint64_t tag, uint64_t piece,
				 uint64_t step, uint64_t limit)
{
	uint8_t *bytes = allocate(piece);
	uint64_t offset = 0;
	for (; offset < limit; offset += step) {
		pattern_fill(bytes, tag, offset, piece);
		int64_t result = file_write(machine, inode, offset, piece, bytes);
		EXPECT(result > 0 || result == -ENOSPC);
		if (result != (int64_t)piece)
			break;
	}
	free(bytes);
	return offset;
}

static void stop_sound(struct machine *machine)
{
	machine_unmount(machine);
	machine_expect_sound(machine);
	machine_stop(machine);
}

static const struct filling {
	unsigned disks;
	uint64_t piece, step, file_bytes;
} fillings[] = {
	{1, MIB, MIB, GIB},
	{3, 100000, 100000, GIB},
	{1, 5000, 5000, 5000},			/* many inodes */
	{1, 100, 2 * BLOCK_BYTES, GIB},		/* many extents */
	{2, 100, 200 * BLOCK_BYTES, 100 * MIB}, /* and many checksum items */
};

TEST_EACH(only_write_runs_out_of_space_and_deleting_gives_all_of_it_back, COUNT_OF(fillings))
{
	const struct filling *filling = &fillings[row];
	struct machine *machine = machine_start(
		(struct plan){.disks = filling->disks, .disk_bytes = DEVICE_BYTES_MIN, .cache_bytes = 8 * MIB});
	uint64_t empty = free_blocks(machine);
	char path[32];
	unsigned files = 0;
	uint64_t reached = filling->file_bytes;
	while (reached >= filling->file_bytes) {
		snprintf(path, sizeof path, "%u", files);
		int result = path_create(machine, path, S_IFREG | 0644);
		if (result == -ENOSPC)
			break;
		struct inode *inode = file_open(machine, path);
		reached = write_until_full(machine, inode, ++files, filling->piece, filling->step, filling->file_bytes);
		file_close(machine, inode);
	}
	EXPECT_BETWEEN(free_blocks(machine), 0, 0.05 * (double)empty);

	machine_remount(machine);
	for (unsigned i = 0; i < files; i++) {
		snprintf(path, sizeof path, "%u", i);
		struct inode *inode = file_open(machine, path);
		for (uint64_t offset = 0; offset < (i + 1 < files ? filling->file_bytes : reached);
		     offset += filling->step)
			pattern_expect(machine, inode, i + 1, offset, filling->piece);
		file_close(machine, inode);
		EXPECT_OK(path_remove(machine, path));
	}
	EXPECT_EQUAL(free_blocks(machine), empty);
	stop_sound(machine);
}

TEST_EACH(a_full_volume_takes_overwrites_and_what_was_preallocated, 3)
{
	const uint64_t reserved = 20 * MIB;
	struct machine *machine = machine_start((struct plan){.disk_bytes = DEVICE_BYTES_MIN, .cache_bytes = 8 * MIB});
	struct inode *kept = file_open(machine, "kept");
	struct inode *filler = file_open(machine, "filler");
	EXPECT_OK(fs_fallocate(machine->fs, kept, 0, 0, reserved));
	uint64_t filled = write_until_full(machine, filler, 1, BLOCK_BYTES, BLOCK_BYTES, GIB);
	char path[32];
	int result = 0;
	for (unsigned i = 0; !result; i++) {
		snprintf(path, sizeof path, "%u", i);
		result = path_create(machine, path, S_IFREG | 0644);
	}
	EXPECT_EQUAL(result, -ENOSPC);

	uint64_t piece = (uint64_t[]){reserved / 2, 64 * KIB, BLOCK_BYTES}[row];
	for (uint64_t half = 0; half < 2; half++) {
		for (uint64_t offset = half * piece; offset < reserved; offset += 2 * piece)
			pattern_write(machine, kept, 2, offset, piece);
		EXPECT_OK(fs_fsync(machine->fs, kept));
	}
	pattern_write(machine, filler, 3, 0, filled);
	file_close(machine, kept);
	file_close(machine, filler);
	machine_remount(machine);
	file_expect(machine, "kept", 2, reserved);
	file_expect(machine, "filler", 3, filled);
	EXPECT_OK(path_remove(machine, "0"));
	EXPECT_OK(path_remove(machine, "filler"));
	file_make(machine, "new", 4, filled / 2);
	stop_sound(machine);
}

static void forget_late_or_write(struct machine *machine, unsigned index, void *deleted)
{
	if (index) {
		file_make(machine, "new", 2, MIB);
		return;
	}
	waitq_wait(machine->runtime, &(struct waitq){0}, runtime_now(machine->runtime) + 50 * MILLISECOND);
	file_close(machine, deleted);
}

TEST(a_write_after_a_deletion_waits_for_the_kernel_to_forget_the_file)
{
	struct machine *machine = machine_start((struct plan){.disk_bytes = DEVICE_BYTES_MIN});
	EXPECT_OK(path_create(machine, "new", S_IFREG | 0644));
	struct inode *filler = file_open(machine, "filler");
	write_until_full(machine, filler, 1, MIB, MIB, GIB);
	EXPECT_OK(path_remove(machine, "filler"));
	machine_run(machine, 2, forget_late_or_write, filler);
	file_expect(machine, "new", 2, MIB);
	stop_sound(machine);
}

TEST_EACH(a_dead_disk_gives_errors_and_can_be_unmounted, 4)
{
	struct machine *machine =
		machine_start((struct plan){.disks = row % 2 ? 3 : 1, .cache_bytes = CACHE_BYTES_MIN});
	bool only_flushes = row / 2;
	file_make(machine, "old", 1, MIB);
	machine_remount(machine);
	struct inode *old = file_open(machine, "old");
	struct inode *new = file_open(machine, "new");
	pattern_write(machine, new, 2, 0, 100 * KIB);
	for (unsigned i = 0; i < machine->disk_count; i++)
		*(only_flushes ? &machine->media[i]->flushes_fail : &machine->media[i]->dead) = true;

	uint8_t *bytes = allocate(MIB);
	EXPECT_EQUAL(file_read(machine, old, 0, MIB, bytes), only_flushes ? (int64_t)MIB : -EIO);
	EXPECT_EQUAL(fs_fsync(machine->fs, new), -EIO);
	int64_t result = 0;
	for (uint64_t offset = 0; offset < 100 * MIB && result >= 0; offset += MIB)
		result = file_write(machine, new, offset, MIB, bytes);
	EXPECT_EQUAL(result, -EIO);
	free(bytes);
	EXPECT_EQUAL(fs_sync(machine->fs), -EIO);
	EXPECT_EQUAL(path_create(machine, "later", S_IFREG | 0644), -EIO);
	runtime_pause(machine->runtime, 60 * SECOND);
	file_close(machine, old);
	file_close(machine, new);
	EXPECT_EQUAL(machine_try_unmount(machine), -EIO);

	for (unsigned i = 0; i < machine->disk_count; i++)
		machine->media[i]->dead = machine->media[i]->flushes_fail = false;
	machine_cut_power(machine);
	machine_mount(machine);
	file_expect(machine, "old", 1, MIB);
	stop_sound(machine);
}

static uint64_t block_of(struct machine *machine, const char *path, uint64_t logical)
{
	struct inode *inode = file_open(machine, path);
	uint64_t block = address_block(file_address(machine, inode, logical));
	file_close(machine, inode);
	return block;
}

TEST_EACH(a_bad_sector_or_a_flipped_bit_costs_only_its_block, 4)
{
	const uint64_t size = 3 * MIB + 100;
	const uint64_t bad = row / 2 ? round_down(size, BLOCK_BYTES) : 300 * BLOCK_BYTES;
	const uint64_t after = MIN(size, bad + BLOCK_BYTES);
	struct machine *machine = machine_start((struct plan){0});
	file_make(machine, "precious", 1, size);
	uint64_t block = block_of(machine, "precious", BLOCKS_IN(bad));
	machine_remount(machine);
	if (row % 2)
		medium_flip_bit(machine->media[0], block, 77);
	else
		medium_add_fault(machine->media[0], block, 1, FAULT_UNREADABLE);

	struct inode *inode = file_open(machine, "precious");
	uint8_t bytes[BLOCK_BYTES];
	pattern_expect(machine, inode, 1, 0, bad);
	for (int attempt = 0; attempt < 2; attempt++)
		EXPECT_EQUAL(file_read(machine, inode, bad, sizeof bytes, bytes), -EIO);
	pattern_expect(machine, inode, 1, after, size - after);
	runtime_pause(machine->runtime, SECOND);
	char offset[32];
	snprintf(offset, sizeof offset, "%" PRIu64, bad);
	EXPECT(unit_logged("/precious") && unit_logged(offset));

	/* A part of the block cannot be written without blessing the rest. The whole of it can. */
	EXPECT_EQUAL(file_write(machine, inode, bad + 20, 1, "x"), -EIO);
	pattern_write(machine, inode, 1, bad, after - bad);
	file_close(machine, inode);
	machine_remount(machine);
	file_expect(machine, "precious", 1, size);
	stop_sound(machine);
}

/* So that what cannot be written has nowhere else to go. */
static void promise_all_room(struct machine *machine)
{
	EXPECT_OK(space_reserve(&machine->fs->space, space_available(&machine->fs->space), 1));
}

TEST(on_a_full_volume_a_sector_that_cannot_be_written_fails_only_its_own_file)
{
	struct machine *machine = machine_start((struct plan){0});
	struct inode *unlucky = file_open(machine, "unlucky");
	EXPECT_OK(fs_fallocate(machine->fs, unlucky, 0, 0, MIB));
	medium_add_fault(machine->media[0], address_block(file_address(machine, unlucky, 10)), 1, FAULT_BROKEN);
	struct inode *lucky = file_open(machine, "lucky");
	pattern_write(machine, lucky, 2, 0, MIB);
	promise_all_room(machine);
	pattern_write(machine, unlucky, 1, 0, MIB);
	EXPECT_EQUAL(fs_fsync(machine->fs, unlucky), -EIO);
	EXPECT_OK(fs_fsync(machine->fs, lucky));
	EXPECT_EQUAL(fs_syncfs(machine->fs), -EIO);
	EXPECT_OK(fs_syncfs(machine->fs));
	file_close(machine, unlucky);
	file_close(machine, lucky);
	machine_crash(machine);
	machine_mount(machine);
	file_expect(machine, "lucky", 2, MIB);
	unlucky = file_open(machine, "unlucky");
	pattern_expect(machine, unlucky, 1, 0, 10 * BLOCK_BYTES);
	pattern_expect(machine, unlucky, 1, 11 * BLOCK_BYTES, MIB - 11 * BLOCK_BYTES);
	file_close(machine, unlucky);
	stop_sound(machine);
}

TEST_EACH(what_was_synced_inside_the_log_outlasts_a_sector_that_cannot_be_written, 2)
{
	struct machine *machine = machine_start((struct plan){0});
	struct inode *inode = file_open(machine, "file");
	pattern_write(machine, inode, 1, 0, 2 * BLOCK_BYTES);
	medium_add_fault(machine->media[0], address_block(file_address(machine, inode, 1)), 1, FAULT_BROKEN);
	promise_all_room(machine);
	pattern_write(machine, inode, 2, 0, 2 * BLOCK_BYTES);
	EXPECT_OK(fs_fsync(machine->fs, inode));
	EXPECT_OK(fs_syncfs(machine->fs));
	EXPECT(machine->fs->writer.stats.write_errors);
	EXPECT_EQUAL(fs_truncate(machine->fs, inode, BLOCK_BYTES + 1), -EIO);
	file_close(machine, inode);
	(row ? machine_crash : machine_unmount)(machine);
	machine_mount(machine);
	file_expect(machine, "file", 2, 2 * BLOCK_BYTES);

	medium_clear_faults(machine->media[0]);
	machine_remount(machine);
	EXPECT_EQUAL(cache_unwritten_pages(&machine->fs->cache), 0);
	file_expect(machine, "file", 2, 2 * BLOCK_BYTES);
	stop_sound(machine);
}

static void expect_readable_after_a_cut(void *context, struct medium *medium, const struct disk_command *command)
{
	struct machine *copy = machine_copy(context);
	uint8_t byte;
	medium_tear_cache(copy->media[0]);
	machine_mount(copy);
	struct inode *inode = file_open(copy, "file");
	EXPECT_EQUAL(file_read(copy, inode, 0, 1, &byte), 1);
	file_close(copy, inode);
	machine_stop(copy);
}

TEST(a_checksum_that_an_append_drops_is_gone_before_its_block_is_overwritten)
{
	struct machine *machine = machine_start((struct plan){0});
	file_make(machine, "file", 1, 3000);
	machine->options.write.no_checksums = true;
	machine_remount(machine);
	struct inode *inode = file_open(machine, "file");
	pattern_write(machine, inode, 1, 3000, 100);
	EXPECT_OK(writeback_flush(&machine->fs->writer, inode));
	machine->media[0]->observer = expect_readable_after_a_cut;
	machine->media[0]->observer_context = machine;
	pattern_write(machine, inode, 2, 0, 3100);
	EXPECT_OK(writeback_flush(&machine->fs->writer, inode));
	machine->media[0]->observer = NULL;
	file_close(machine, inode);
	stop_sound(machine);
}

TEST_EACH(either_slot_may_be_lost_and_is_rewritten, 4)
{
	struct machine *machine = machine_start((struct plan){0});
	struct label label = machine->fs->pool->label;
	for (unsigned round = 1; round <= 2; round++) {
		file_make(machine, "file", round, MIB);
		EXPECT_OK(fs_sync(machine->fs));
		machine_crash(machine);
		uint64_t block = label_slot_block(&label, (row + round) % 2);
		if (row / 2)
			medium_add_fault(machine->media[0], block, 1, FAULT_UNREADABLE);
		else
			medium_flip_bit(machine->media[0], block, 300);
		machine_mount(machine);
		file_expect(machine, "file", round, MIB);
	}
	stop_sound(machine);
}

TEST_EACH(a_bad_node_is_healed_from_its_twin, 2)
{
	struct machine *machine = machine_start((struct plan){.disks = 3});
	file_make(machine, "file", 1, MIB);
	machine_remount(machine);
	struct store *store = &machine->fs->store;
	uint64_t block = tree_node_block(store, store->state.root.number, 0);
	struct medium *medium = machine->media[store->state.mirrors[0]];
	if (row)
		medium_add_fault(medium, block + 1, 1, FAULT_UNREADABLE);
	else
		medium_flip_bit(medium, block, 999);
	tree_drop_cache(store);
	for (int time = 0; time < 2; time++) {
		file_expect(machine, "file", 1, MIB);
		EXPECT_EQUAL(store->stats.node_errors, 1);
		EXPECT_EQUAL(store->stats.nodes_healed, 1);
		tree_drop_cache(store);
	}
	stop_sound(machine);
}

TEST(a_bad_log_block_is_read_from_its_twin)
{
	struct machine *machine = machine_start((struct plan){.disks = 2});
	struct store *store = &machine->fs->store;
	uint64_t block = label_log_block(&store->pool->label) + store->log.head.block;
	file_make(machine, "file", 1, MIB);
	EXPECT_OK(fs_sync(machine->fs));
	machine_crash(machine);
	medium_flip_bit(machine->media[0], block, 999);
	machine_mount(machine);
	file_expect(machine, "file", 1, MIB);
	stop_sound(machine);
}

TEST(damage_in_the_middle_of_the_only_log_is_not_taken_for_its_end)
{
	struct machine *machine = machine_start((struct plan){0});
	struct store *store = &machine->fs->store;
	uint64_t block = label_log_block(&store->pool->label) + store->log.head.block;
	for (unsigned frame = 0; frame < 2; frame++) {
		EXPECT_OK(path_create(machine, frame ? "second" : "first", S_IFREG | 0644));
		EXPECT_OK(fs_sync(machine->fs));
	}
	machine_crash(machine);
	medium_flip_bit(machine->media[0], block, 999);
	EXPECT_EQUAL(machine_try_mount(machine), -EIO);
	EXPECT(strstr(machine->error.text, "fsck.platterfs"));

	struct disk *disk = medium_open(machine->media[0], machine->runtime);
	struct check_result result;
	EXPECT_OK(check_volume(machine->runtime, &disk, 1, &(struct check_settings){.repair = true}, &result,
			       &machine->error));
	disk->close(disk);
	EXPECT(result.found);
	machine_mount(machine);
	stop_sound(machine);
}
