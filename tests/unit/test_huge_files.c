/*
 * Random access to data that is 16,000 times all the memory for caching, pages and tree nodes together. The yardstick
 * is the bare drive doing the same reads or writes, which no filesystem can beat.
 */
#include "machine.h"
#include "meta/sums.h"

enum { DATA_PER_CACHE = 16000, READS = 1600 };
static const uint64_t cache_bytes = 8 * MIB, node_cache_bytes = 4 * MIB;

struct huge {
	struct machine *machine;
	unsigned files;
	uint64_t file_blocks;
	struct inode **inodes;
};

static struct inode *open_file(struct machine *machine, unsigned index)
{
	char name[16];
	snprintf(name, sizeof name, "%u", index);
	return file_open(machine, name);
}

static struct huge huge_start(struct plan plan, unsigned files, uint64_t bytes)
{
	plan.disk_bytes = 400 * GIB;
	plan.cache_bytes = plan.cache_bytes ? plan.cache_bytes : cache_bytes;
	struct machine *machine = machine_create(plan);
	machine->options.node_cache_bytes = node_cache_bytes;
	machine_format(machine);
	machine_mount(machine);
	struct huge huge = {machine, files, BLOCKS_IN(bytes / files), allocate(files * sizeof(struct inode *))};
	for (unsigned index = 0; index < files; index++) {
		struct inode *inode = open_file(machine, index);
		file_pretend(machine, inode, huge.file_blocks);
		file_close(machine, inode);
	}
	machine_remount(machine);
	for (unsigned index = 0; index < files; index++)
		huge.inodes[index] = open_file(machine, index);
	return huge;
}

static void huge_stop(struct huge *huge)
{
	for (unsigned index = 0; index < huge->files; index++)
		file_close(huge->machine, huge->inodes[index]);
	free(huge->inodes);
	machine_stop(huge->machine);
}

struct accesses {
	unsigned next, count;
	uint64_t bytes;
	bool bare;
	struct {
		struct inode *inode;
		uint64_t block, address;
	} places[READS];
};

static struct accesses *draw_accesses(struct huge *huge, unsigned count, uint64_t bytes)
{
	struct accesses *accesses = allocate(sizeof *accesses);
	*accesses = (struct accesses){.count = count, .bytes = bytes};
	for (unsigned index = 0; index < count; index++) {
		struct inode *inode = huge->inodes[dice_below(&huge->machine->dice, huge->files)];
		uint64_t block = dice_below(&huge->machine->dice, huge->file_blocks - BLOCKS_IN(bytes));
		accesses->places[index].inode = inode;
		accesses->places[index].block = block;
		accesses->places[index].address = file_address(huge->machine, inode, block);
	}
	return accesses;
}

static void read_some(struct machine *machine, unsigned thread, void *context)
{
	struct accesses *accesses = context;
	uint8_t *buffer = allocate_aligned(accesses->bytes);
	while (accesses->next < accesses->count) {
		unsigned index = accesses->next++;
		if (accesses->bare)
			EXPECT_OK(queue_transfer(pool_queue(machine->fs->pool, 0), QUEUE_SHORT, DISK_READ,
						 accesses->places[index].address, (uint32_t)BLOCKS_IN(accesses->bytes),
						 buffer));
		else
			EXPECT_EQUAL(file_read(machine, accesses->places[index].inode,
					       accesses->places[index].block * BLOCK_BYTES, accesses->bytes, buffer),
				     accesses->bytes);
	}
	free(buffer);
}

/* Random reads, as a multiple of the bare drive's time for them. */
static double time_reads(struct huge *huge, unsigned threads, unsigned count, uint64_t bytes)
{
	struct machine *machine = huge->machine;
	struct accesses *accesses = draw_accesses(huge, count, bytes);
	nanos took[2];
	for (unsigned bare = 0; bare < 2; bare++) {
		nanos began = runtime_now(machine->runtime);
		accesses->next = 0;
		accesses->bare = bare;
		machine_run(machine, threads, read_some, accesses);
		took[bare] = runtime_now(machine->runtime) - began;
	}
	free(accesses);
	return (double)took[0] / (double)took[1];
}

/* Overwrites with a sync after each hundred, until all of it is in its place, checksums included. */
static double time_overwrites(struct huge *huge)
{
	struct machine *machine = huge->machine;
	struct accesses *accesses = draw_accesses(huge, READS, BLOCK_BYTES);
	uint8_t *zeros = allocate_aligned(BLOCK_BYTES);
	memset(zeros, 0, BLOCK_BYTES);
	nanos began = runtime_now(machine->runtime);
	struct transfers writes = {.runtime = machine->runtime, .class = QUEUE_SHORT};
	struct queue *queue = pool_queue(machine->fs->pool, 0);
	for (unsigned index = 0; index < READS; index++) {
		transfers_add(&writes, queue, DISK_WRITE, accesses->places[index].address, 1, zeros);
		if (index % 100 < 99)
			continue;
		EXPECT_OK(transfers_wait(&writes));
		transfers_add_flush(&writes, queue, queue->written);
		EXPECT_OK(transfers_wait(&writes));
	}
	nanos bare = runtime_now(machine->runtime) - began;
	for (unsigned index = 0; index < READS; index++) {
		struct inode *inode = accesses->places[index].inode;
		pattern_write(machine, inode, 7, accesses->places[index].block * BLOCK_BYTES, BLOCK_BYTES);
		if (index % 100 == 99)
			EXPECT_OK(fs_fsync(machine->fs, inode));
	}
	EXPECT_OK(fs_sync(machine->fs));
	EXPECT_OK(store_checkpoint(&machine->fs->store));
	nanos took = runtime_now(machine->runtime) - began - bare;
	for (unsigned index = 0; index < READS; index += 16)
		pattern_expect(machine, accesses->places[index].inode, 7, accesses->places[index].block * BLOCK_BYTES,
			       BLOCK_BYTES);
	free(zeros);
	free(accesses);
	return (double)took / (double)bare;
}

static uint64_t memory_in_use(const struct fs *fs)
{
	return fs->cache.slabs.pages * PAGE_COST_BYTES +
	       fs->store.tree.cache.nodes.count * store_node_bytes(&fs->store);
}

TEST_EACH(a_random_read_takes_one_seek_when_data_is_16000_times_the_cache, 2)
{
	struct huge huge = huge_start((struct plan){.drive = row ? "budget" : "desktop"}, row ? 300 : 1,
				      (cache_bytes + node_cache_bytes) * DATA_PER_CACHE);
	time_reads(&huge, 16, READS, BLOCK_BYTES); /* loads the summaries, and fills the cache with pages */
	double one = time_reads(&huge, 1, READS, BLOCK_BYTES), many = time_reads(&huge, 16, READS, BLOCK_BYTES);
	/* Large reads pass many times the cache's size through it, and must not push the summaries out. */
	double large = time_reads(&huge, 1, READS / 4, 256 * KIB);
	double overwrites = row ? 0 : time_overwrites(&huge);
	double after = time_reads(&huge, 1, READS, BLOCK_BYTES);
	log_line("times the bare drive: %.2f, with 16 threads %.2f, large %.2f; overwrites %.2f, reads after them %.2f",
		 one, many, large, overwrites, after);
	EXPECT_BETWEEN(one, 1, 1.15);
	EXPECT_BETWEEN(many, 1, 1.25);
	EXPECT_BETWEEN(large, 1, 1.15);
	/* Each also goes to the log, and its leaf is read twice, since so small a cache loses it before the checkpoint.
	 */
	EXPECT_BETWEEN(overwrites, 0, 5);
	EXPECT_BETWEEN(after, 1, 1.15);
	EXPECT_BETWEEN(memory_in_use(huge.machine->fs), 0, cache_bytes + node_cache_bytes);
	huge_stop(&huge);
}

static void read_randomly(struct huge *huge, unsigned count)
{
	struct accesses *accesses = draw_accesses(huge, count, BLOCK_BYTES);
	read_some(huge->machine, 0, accesses);
	free(accesses);
}

TEST(a_tree_on_an_ssd_needs_no_summaries)
{
	struct huge huge = huge_start((struct plan){.drive = "desktop", .disks = 2, .ssds = 2}, 1, 20 * GIB);
	read_randomly(&huge, 100);
	EXPECT(!node_cache_holds_tree(&huge.machine->fs->store));
	EXPECT_EQUAL(huge.machine->fs->cache.stats.chunks_checked, 0);
	huge_stop(&huge);
}

TEST(a_small_file_that_is_read_often_comes_to_need_no_padding)
{
	struct huge huge = huge_start((struct plan){.drive = "desktop"}, 40, 20 * GIB);
	const struct cache_stats *stats = &huge.machine->fs->cache.stats;
	unsigned files = huge.files;
	huge.files = 1;
	huge.file_blocks = BLOCKS_IN(100 * MIB);
	read_randomly(&huge, 200);
	EXPECT_BETWEEN(stats->chunks_checked, 100, 200);
	read_randomly(&huge, READS);
	uint64_t checked = stats->chunks_checked;
	read_randomly(&huge, 200);
	EXPECT_EQUAL(stats->chunks_checked, checked);
	huge.files = files;
	huge_stop(&huge);
}

TEST(nodes_and_pages_take_memory_from_each_other_and_give_it_back)
{
	struct huge huge = huge_start((struct plan){.cache_bytes = 32 * MIB}, 1, 40 * GIB);
	struct fs *fs = huge.machine->fs;
	fs->options.readahead.window_bytes = 0;
	for (unsigned round = 0; round < 2; round++) {
		enum { HOT_BLOCKS = 6400 };
		for (uint64_t read = 0; read < 12 * HOT_BLOCKS; read++)
			pattern_expect(huge.machine, huge.inodes[0], 0,
				       dice_below(&huge.machine->dice, HOT_BLOCKS) * BLOCK_BYTES, BLOCK_BYTES);
		EXPECT_BETWEEN(fs->cache.slabs.pages, HOT_BLOCKS * 0.95, BLOCKS_IN(32 * MIB));
		for (unsigned lookup = 0; lookup < 12000; lookup++) {
			uint32_t sum;
			EXPECT_OK(sums_read(&fs->meta, huge.inodes[0]->number,
					    dice_below(&huge.machine->dice, huge.file_blocks), 1, &sum));
		}
		uint64_t borrowed = node_cache_borrowed_bytes(&fs->store);
		EXPECT_BETWEEN(borrowed, 24 * MIB, 32 * MIB);
		EXPECT_BETWEEN(borrowed + (uint64_t)fs->cache.slabs.mapped * SLAB_PAGES * BLOCK_BYTES, 0, 36 * MIB);
	}
	huge_stop(&huge);
}

TEST_EACH(random_overwrites_cost_little_more_than_their_seeks_when_the_checksums_are_cached, 2)
{
	struct huge huge =
		huge_start((struct plan){.drive = row ? "nearline" : "desktop", .cache_bytes = GIB}, 1, 48 * GIB);
	read_randomly(&huge, READS);
	double overwrites = time_overwrites(&huge);
	EXPECT_BETWEEN(overwrites, 0.5, 1.5);
	huge_stop(&huge);
}
