/* Reads that are checked against summaries, and summaries that stay in step with the fine checksums. */
#include "meta/sums.h"
#include "tamper.h"

#include <linux/falloc.h>
#include <sys/stat.h>

enum { TAG = 5, FILE_BLOCKS = 10 * SUMMARY_BLOCKS + 7, VICTIM = 3 * SUMMARY_BLOCKS + 9 };
static const uint64_t file_bytes = FILE_BLOCKS * BLOCK_BYTES - 100;

static struct machine *start(struct plan plan)
{
	struct machine *machine = machine_start(plan);
	machine->options.cache.prefers_summaries = true;
	machine->options.readahead.window_bytes = 0;
	file_make(machine, "file", TAG, file_bytes);
	machine_remount(machine);
	return machine;
}

/* Returns how many chunks have a summary. Each must have exactly the one that its fine checksums give. */
static unsigned expect_in_step(struct machine *machine, uint64_t number, uint64_t blocks)
{
	unsigned count = 0;
	for (uint64_t chunk = 0; chunk < divide_up(blocks, SUMMARY_BLOCKS); chunk++) {
		uint32_t sums[SUMMARY_BLOCKS], summary;
		EXPECT_OK(sums_read(&machine->fs->meta, number, chunk * SUMMARY_BLOCKS, SUMMARY_BLOCKS, sums));
		EXPECT_OK(summaries_read(&machine->fs->meta, number, chunk, 1, &summary));
		EXPECT_EQUAL(summary, summary_of(sums));
		count += summary != 0;
	}
	return count;
}

TEST(a_read_takes_in_its_chunk_and_the_neighbours_are_then_cached)
{
	struct machine *machine = start((struct plan){0});
	struct inode *inode = file_open(machine, "file");
	pattern_expect(machine, inode, TAG, VICTIM * BLOCK_BYTES, 10);
	EXPECT_EQUAL(machine->fs->cache.stats.chunks_checked, 1);
	EXPECT_EQUAL(machine->fs->cache.slabs.pages, SUMMARY_BLOCKS);
	uint64_t reads = machine_counters(machine).reads;
	pattern_expect(machine, inode, TAG, 3 * SUMMARY_BLOCKS * BLOCK_BYTES, SUMMARY_BLOCKS * BLOCK_BYTES);
	EXPECT_EQUAL(machine_counters(machine).reads, reads);
	pattern_expect(machine, inode, TAG, 0, file_bytes);
	EXPECT_EQUAL(machine->fs->cache.stats.chunks_checked, 10);
	file_close(machine, inode);
	machine_stop(machine);
}

/* Bit 0: it cannot be read, rather than rotten. Bit 1: it has a second copy. Bit 2: its neighbour is read first. */
TEST_EACH(one_bad_sector_costs_one_block, 8)
{
	bool copies = row & 2;
	struct machine *machine = start((struct plan){.disks = 1 + copies, .copies = 1 + copies});
	struct inode *inode = file_open(machine, "file");
	uint64_t address = file_address(machine, inode, VICTIM);
	struct medium *medium = machine->media[address_device(address)];
	if (row & 1)
		medium_add_fault(medium, address_block(address), 1, FAULT_UNREADABLE);
	else
		medium_flip_bit(medium, address_block(address), 77);
	for (uint64_t step = 0; step < FILE_BLOCKS - 1; step++) {
		uint64_t block = (VICTIM + (row >> 2) + step) % (FILE_BLOCKS - 1);
		uint8_t bytes[BLOCK_BYTES];
		if (block == VICTIM && !copies)
			EXPECT_EQUAL(file_read(machine, inode, block * BLOCK_BYTES, BLOCK_BYTES, bytes), -EIO);
		else
			pattern_expect(machine, inode, TAG, block * BLOCK_BYTES, BLOCK_BYTES);
	}
	const struct cache_stats *stats = &machine->fs->cache.stats;
	/* With another copy at hand, a failed request is not tried again block by block, so all its blocks count. */
	EXPECT_BETWEEN(row & 1 ? stats->read_errors : stats->checksum_errors, !copies,
		       copies && row & 1 ? SUMMARY_BLOCKS : 1);
	file_close(machine, inode);
	machine_stop(machine);
}

TEST(a_lost_overwrite_does_not_pass_under_the_old_summary)
{
	struct machine *machine = start((struct plan){0});
	struct inode *inode = file_open(machine, "file");
	uint64_t block = file_address(machine, inode, VICTIM);
	uint8_t old[BLOCK_BYTES];
	medium_peek(machine->media[0], block, old);
	pattern_write(machine, inode, TAG + 1, VICTIM * BLOCK_BYTES, BLOCK_BYTES);
	file_close(machine, inode);
	machine_remount(machine);
	medium_poke(machine->media[0], block, old);
	inode = file_open(machine, "file");
	EXPECT_EQUAL(file_read(machine, inode, VICTIM * BLOCK_BYTES, BLOCK_BYTES, old), -EIO);
	file_close(machine, inode);
	machine_stop(machine);
}

TEST_SEEDS(summaries_follow_every_change_and_go_with_their_file, 12)
{
	enum { BLOCKS = SUMS_BLOCKS * SUMMARY_BLOCKS + 600 };
	struct machine *machine = start((struct plan){.seed = seed, .shuffle = true});
	struct dice *dice = &machine->dice;
	struct inode *inode = file_open(machine, "file");
	uint64_t number = inode->number, seen = 0;
	for (unsigned step = 0; step < 40; step++) {
		/* Around the end of the first item of summaries. */
		uint64_t offset = (BLOCKS - 1100) * BLOCK_BYTES + dice_below(dice, 700 * BLOCK_BYTES);
		uint64_t bytes = 1 + dice_below(dice, dice_one_in(dice, 2) ? 400 * BLOCK_BYTES : 2 * BLOCK_BYTES);
		if (dice_one_in(dice, 8))
			EXPECT_OK(fs_truncate(machine->fs, inode, offset));
		else if (dice_one_in(dice, 4))
			EXPECT_OK(fs_fallocate(machine->fs, inode,
					       dice_one_in(dice, 2) ? FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE
								    : FALLOC_FL_ZERO_RANGE,
					       offset, bytes));
		else
			pattern_write(machine, inode, step + 1, offset, bytes);
		EXPECT_OK(fs_sync(machine->fs));
		seen = MAX(seen, expect_in_step(machine, number, BLOCKS));
	}
	EXPECT(seen > 12);
	file_close(machine, inode);
	EXPECT_OK(path_remove(machine, "file"));
	machine_remount(machine);
	struct item item;
	EXPECT_EQUAL(store_seek(&machine->fs->store, ITEM_SUMMARY, number, 0, &item), -ENOENT);
	machine_stop(machine);
}

static void await_summarizer(struct machine *machine)
{
	for (unsigned tick = 0; machine->fs->meta.volume.summarized != ALL_SUMMARIZED; tick++) {
		EXPECT(tick < 100000);
		runtime_pause(machine->runtime, MILLISECOND);
	}
}

/* As on a volume of format version 2. */
static void strip_summaries(struct machine *machine)
{
	struct tamper *tamper = tamper_open(machine);
	struct item item = tamper_get(tamper, ITEM_VOLUME, 0, 0);
	struct volume_record volume;
	EXPECT_OK(volume_decode(&volume, &item));
	volume.summarized = 0;
	TAMPER_PUT(tamper, item_key(ITEM_VOLUME, 0, 0), volume, &volume);
	while (!store_next(&tamper->store, item_key(ITEM_SUMMARY, 0, 0), item_key(ITEM_SUMMARY, ID_MAX, UINT64_MAX),
			   &item))
		tamper_delete(tamper, item.key);
	tamper_close(tamper);
}

TEST_SEEDS(an_older_volume_gets_summaries_without_a_read_of_data_and_through_power_cuts, 6)
{
	enum { FILES = 150, BLOCKS = 2 * SUMMARY_BLOCKS + 1 };
	struct machine *machine = start((struct plan){.seed = seed, .shuffle = true, .table_bytes = 16 * KIB});
	char name[16];
	for (unsigned index = 0; index < FILES; index++) {
		snprintf(name, sizeof name, "%u", index);
		file_make(machine, name, 0, BLOCKS * BLOCK_BYTES);
	}
	machine_unmount(machine);
	strip_summaries(machine);
	for (unsigned cut = 0; cut < 3; cut++) {
		machine_mount(machine);
		struct inode *inode = file_open(machine, "file");
		runtime_pause(machine->runtime, (nanos)dice_below(&machine->dice, 2 * MILLISECOND));
		pattern_write(machine, inode, TAG, VICTIM * BLOCK_BYTES, BLOCK_BYTES);
		EXPECT_OK(fs_fsync(machine->fs, inode));
		file_close(machine, inode);
		machine_crash(machine);
	}
	machine_mount(machine);
	uint64_t blocks_read = machine_counters(machine).blocks_read, nodes = machine->fs->store.stats.node_reads;
	await_summarizer(machine);
	EXPECT_BETWEEN(machine_counters(machine).blocks_read - blocks_read, 0,
		       (machine->fs->store.stats.node_reads - nodes + 1) * store_node_blocks(&machine->fs->store));
	machine_remount(machine);
	EXPECT_EQUAL(machine->fs->meta.volume.summarized, ALL_SUMMARIZED);
	EXPECT_EQUAL(expect_in_step(machine, number_of(machine, "file"), FILE_BLOCKS), 10);
	for (unsigned index = 0; index < FILES; index++) {
		snprintf(name, sizeof name, "%u", index);
		EXPECT_EQUAL(expect_in_step(machine, number_of(machine, name), BLOCKS), 2);
	}
	machine_unmount(machine);
	machine_expect_sound(machine);
	machine_stop(machine);
}

TEST(a_wrong_summary_fails_no_read_and_fsck_has_it_made_again)
{
	struct machine *machine = start((struct plan){0});
	uint64_t number = number_of(machine, "file");
	machine_unmount(machine);
	struct tamper *tamper = tamper_open(machine);
	TAMPER_PUT(tamper, item_key(ITEM_SUMMARY, number, 0), sums, &((struct sums_record){{1, 2, 3, [50] = 4}}));
	tamper_close(tamper);
	machine_mount(machine);
	file_expect(machine, "file", TAG, file_bytes);
	EXPECT_EQUAL(machine->fs->cache.stats.checksum_errors, 0);
	machine_unmount(machine);
	struct verdict verdict = machine_check(machine, (struct check_settings){.repair = true});
	EXPECT(verdict_names(&verdict, "summary"));
	machine_expect_clean(machine);
	machine_mount(machine);
	await_summarizer(machine);
	EXPECT_EQUAL(expect_in_step(machine, number, SUMS_BLOCKS * SUMMARY_BLOCKS), 10);
	machine_stop(machine);
}

static void read_beside(struct machine *machine, unsigned index, void *context)
{
	struct inode *inode = context;
	if (!index) {
		pattern_expect(machine, inode, 0, 0, BLOCK_BYTES);
		return;
	}
	while (!machine->fs->cache.slabs.pages) {
		EXPECT(!inode->mapping.owner);
		runtime_pause(machine->runtime, 100 * MICROSECOND);
	}
}

TEST(a_reader_holds_no_lock_of_its_file_while_a_node_loads)
{
	struct machine *machine =
		machine_start((struct plan){.drive = "desktop", .disk_bytes = GIB, .node_bytes = NODE_BYTES_MIN});
	file_make(machine, "file", 0, 64 * MIB);
	machine_remount(machine);
	struct inode *inode = file_open(machine, "file");
	tree_drop_cache(&machine->fs->store);
	uint64_t nodes = machine->fs->store.stats.node_reads;
	machine_run(machine, 2, read_beside, inode);
	EXPECT(machine->fs->store.stats.node_reads > nodes);
	file_close(machine, inode);
	machine_stop(machine);
}
