/* The adaptive eviction against LRU: alone, on requests that cost one access if any block misses, and in a volume. */
#include "machine.h"

enum { PLACE_BLOCKS = 1024 }; /* objects lie this far apart */

/* A cache of whole objects, whose blocks are evicted one by one. */
struct shelf {
	struct evictor evictor;
	struct map blocks;
	uint64_t accesses;
};

struct shelved {
	struct map_node node;
	struct evict_entry entry;
};

static void shelf_shrink(struct shelf *shelf, uint64_t count)
{
	while (shelf->blocks.count > count) {
		struct shelved *block = CONTAINER_OF(evict_choose(&shelf->evictor), struct shelved, entry);
		evict_remove(&shelf->evictor, &block->entry);
		map_remove(&shelf->blocks, &block->node);
		free(block);
	}
}

static void shelf_read(struct shelf *shelf, uint64_t object, uint64_t blocks)
{
	bool missed = false;
	for (uint64_t number = object * PLACE_BLOCKS; number < object * PLACE_BLOCKS + blocks; number++) {
		struct shelved *block = HOLDER(map_find(&shelf->blocks, (struct key){0, number}), struct shelved, node);
		if (block) {
			evict_remove(&shelf->evictor, &block->entry);
		} else {
			missed = true;
			block = allocate(sizeof *block);
			map_insert(&shelf->blocks, &block->node, (struct key){0, number});
			evict_set_cost(&block->entry, EVICT_TYPICAL_ACCESS, blocks);
		}
		evict_insert(&shelf->evictor, &block->entry);
		evict_note_use(&shelf->evictor, 0, number, false);
	}
	shelf->accesses += missed;
	shelf_shrink(shelf, shelf->evictor.capacity);
}

typedef void shelf_workload(struct shelf *shelf, struct dice *dice);

/* Records that fill half the cache, between long reads that never repeat. */
static void records_and_scans(struct shelf *shelf, struct dice *dice)
{
	uint64_t records = shelf->evictor.capacity / 2;
	for (uint64_t turn = 0; turn < records; turn++) {
		for (unsigned i = 0; i < 6; i++)
			shelf_read(shelf, dice_below(dice, records), 1);
		shelf_read(shelf, records + dice_below(dice, UINT32_MAX), 24);
	}
}

/* The other way round, where any weight does harm: long objects that repeat, between records that do not. */
static void objects_and_noise(struct shelf *shelf, struct dice *dice)
{
	uint64_t objects = shelf->evictor.capacity / 2 / 16;
	for (uint64_t turn = 0; turn < 4 * shelf->evictor.capacity; turn++) {
		shelf_read(shelf, UINT32_MAX + dice_below(dice, UINT32_MAX), 1);
		shelf_read(shelf, 2 * (uint64_t)UINT32_MAX + dice_below(dice, objects), 16);
	}
}

/* Returns ATCA's accesses as a share of LRU's, during `measured`. */
static double share_of_lru(unsigned seed, uint64_t capacity, shelf_workload *before, shelf_workload *measured)
{
	struct shelf shelves[] = {{{CACHE_ATCA, capacity}}, {{CACHE_LRU, capacity}}};
	for (struct shelf *shelf = shelves; shelf < shelves + COUNT_OF(shelves); shelf++) {
		struct dice dice = {seed};
		if (before)
			before(shelf, &dice);
		shelf->accesses = 0;
		measured(shelf, &dice);
		for (unsigned i = 0; i < EVICT_SHADOWS; i++)
			EXPECT_BETWEEN(shelf->evictor.shadows[i].ghosts.count, 0, SHADOW_KEYS_MAX);
		shelf_shrink(shelf, 0);
		evict_forget(&shelf->evictor);
	}
	return (double)shelves[0].accesses / (double)shelves[1].accesses;
}

TEST_SEEDS(eviction_keeps_records_through_scans, 2)
{
	EXPECT_BETWEEN(share_of_lru(seed, 1024, NULL, records_and_scans), 0, 0.6);
}

TEST_SEEDS(eviction_learns_from_a_sample_of_a_large_cache, 1)
{
	EXPECT_BETWEEN(share_of_lru(seed, 3 * (uint64_t)SHADOW_KEYS_MAX, NULL, records_and_scans), 0, 0.6);
}

TEST_SEEDS(eviction_stays_with_lru_where_access_time_misleads, 2)
{
	EXPECT_BETWEEN(share_of_lru(seed, 1024, NULL, objects_and_noise), 0, 1.01);
}

TEST_SEEDS(eviction_follows_a_workload_that_changes, 2)
{
	EXPECT_BETWEEN(share_of_lru(seed, 1024, objects_and_noise, records_and_scans), 0, 0.6);
	EXPECT_BETWEEN(share_of_lru(seed, 1024, records_and_scans, objects_and_noise), 0, 1.1);
}

/* Reads and rewrites records of one file, between long reads of another. Returns how many blocks of records missed. */
static uint64_t record_misses(unsigned seed, enum cache_policy policy)
{
	enum { RECORDS = 300, RECORD_GAP = 64 * KIB, OBJECTS = 600, OBJECT_BYTES = 128 * KIB };
	struct machine *machine =
		machine_start((struct plan){.seed = seed, .drive = "desktop", .cache_bytes = 4 * MIB});
	file_make(machine, "records", 0, (uint64_t)RECORDS * RECORD_GAP);
	file_make(machine, "objects", 0, (uint64_t)OBJECTS * OBJECT_BYTES);
	machine->options.cache.policy = policy;
	machine->options.readahead.window_bytes = 0; /* so that only eviction differs */
	machine_remount(machine);
	struct inode *records = file_open(machine, "records"), *objects = file_open(machine, "objects");
	struct dice dice = {seed};
	uint64_t misses = 0;
	for (unsigned turn = 0; turn < OBJECTS; turn++) {
		uint64_t before = machine->fs->reader.stats.cache_misses;
		for (unsigned i = 0; i < 3; i++)
			pattern_expect(machine, records, 0, dice_below(&dice, RECORDS) * RECORD_GAP, BLOCK_BYTES);
		misses += machine->fs->reader.stats.cache_misses - before;
		pattern_write(machine, records, 0, dice_below(&dice, RECORDS) * RECORD_GAP, BLOCK_BYTES);
		if (turn % 8 == 0)
			EXPECT_OK(fs_sync(machine->fs));
		pattern_expect(machine, objects, 0, (uint64_t)turn * 377 % OBJECTS * OBJECT_BYTES, OBJECT_BYTES);
	}
	file_close(machine, records);
	file_close(machine, objects);
	machine_stop(machine);
	return misses;
}

TEST_SEEDS(a_volume_keeps_records_that_it_rewrites, 1)
{
	uint64_t lru = record_misses(seed, CACHE_LRU);
	EXPECT_BETWEEN(record_misses(seed, CACHE_ATCA), 0, lru / 3);
}
