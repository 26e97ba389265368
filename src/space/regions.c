/* The regions of each device: their counts, and the cache of their bitmaps. */
#include "base/bitmap.h"
#include "format/backup.h"
#include "space/region.h"
#include "store/zones.h"

enum { BITMAPS_CACHED = 128 };

struct region *region_at(const struct space *space, uint64_t address)
{
	uint64_t index = address_block(address) / REGION_BLOCKS;
	if (address_device(address) >= DEVICES_MAX)
		return NULL;
	const struct space_device *device = &space->devices[address_device(address)];
	return index < device->region_count ? device->regions[index] : NULL;
}

void region_mark(struct region *region, const struct extent *extent, bool busy)
{
	EXTENT_EACH_RUN (extent, index, run) {
		uint64_t first = extent_address(extent, index) - region->start;
		bitmap_fill(region->busy, first, first + run, busy);
	}
}

bool region_next_run(const struct region *region, uint32_t offset, uint32_t enough, uint32_t *first, uint32_t *end)
{
	*first = (uint32_t)bitmap_find(region->busy, offset, REGION_BLOCKS, false);
	*end = (uint32_t)bitmap_find(region->busy, *first, MIN((uint64_t)*first + enough, REGION_BLOCKS), true);
	return *first < *end;
}

void region_save(const struct region *region, struct txn *txn)
{
	if (region->record.used || region->record.retained)
		TXN_PUT(txn, item_key(ITEM_REGION, 0, region->start), region, &region->record);
	else
		txn_delete(txn, item_key(ITEM_REGION, 0, region->start));
}

/* Sets the region's bits, or clears them, for the part of the range that lies in it. Returns that part's length. */
static uint32_t mark_range(struct region *region, const struct block_range *range, bool busy)
{
	uint64_t base = address_block(region->start);
	uint64_t first = MAX(range->first, base), end = MIN(range->end, base + REGION_BLOCKS);
	if (first < end && region->busy)
		bitmap_fill(region->busy, first - base, end - base, busy);
	return first < end ? (uint32_t)(end - first) : 0;
}

/* Marks the device's fixed ranges in the loaded bitmaps. Adds the blocks that each region has of them to `counts`. */
static void mark_fixed(const struct space_device *device, bool busy, uint64_t *counts)
{
	ARRAY_EACH (struct block_range, range, &device->fixed) {
		for (uint64_t index = range->first / REGION_BLOCKS;
		     index < device->region_count && index * REGION_BLOCKS < range->end; index++) {
			uint32_t blocks = mark_range(device->regions[index], range, busy);
			if (counts)
				counts[index] += blocks;
		}
	}
}

uint64_t space_first_fixed(const struct space *space, unsigned device, uint64_t first, uint64_t end)
{
	uint64_t lowest = end;
	ARRAY_EACH (struct block_range, range, &space->devices[device].fixed)
		if (range->first < end && range->end > first)
			lowest = MIN(lowest, range->first);
	return lowest;
}

/* The fixed ranges but for the catalogue's areas. */
static void list_fixed(const struct space *space, unsigned number, struct bytes *fixed)
{
	const struct store *store = space->store;
	bool used = pool_device_state(store->pool, number) != MEMBER_UNUSED;
	bytes_append(fixed, &(struct block_range){used ? pool_device_blocks(store->pool, number) - 1 : 0, UINT64_MAX},
		     sizeof(struct block_range));
	if (!used)
		return;
	bytes_append(fixed, &(struct block_range){0, label_first_free_block(&store->pool->label)},
		     sizeof(struct block_range));
	struct block_range range;
	for (uint32_t zone = 0; store_zone_blocks(store, number, zone, &range.first, &range.end); zone++)
		bytes_append(fixed, &range, sizeof range);
	EACH_BACKUP_AREA (area, pool_member_record(store->pool, number)->backup_areas) {
		range = (struct block_range){backup_area_block(area), backup_area_block(area) + BACKUP_AREA_BLOCKS};
		bytes_append(fixed, &range, sizeof range);
	}
}

/*
 * Has the former zones discarded, after a durable checkpoint has dropped some. In `fixed` the zones follow the device's
 * two ends. Blocks that are still fixed, like the backup areas, are not free, and so are not discarded.
 */
static void report_old_zones(const struct space *space, unsigned number, const struct bytes *fixed)
{
	const struct block_range *ranges = (const void *)fixed->data;
	for (size_t index = 2; index < ARRAY_COUNT(struct block_range, fixed) && space->on_free; index++)
		space->on_free(space->observer, address_of(number, ranges[index].first),
			       ranges[index].end - ranges[index].first, 0);
}

static void add_regions(struct space_device *device, unsigned number, uint64_t count)
{
	if (count <= device->region_count)
		return;
	device->regions = reallocate(device->regions, count * sizeof(struct region *));
	free(device->group_longest);
	device->group_longest = allocate(divide_up(count, GROUP_REGIONS) * sizeof *device->group_longest);
	for (; device->region_count < count; device->region_count++) {
		struct region *region = device->regions[device->region_count] = allocate(sizeof *region);
		region->start = address_of(number, device->region_count * REGION_BLOCKS);
		region->loading.rank = RANK_REGION;
	}
}

/* Sets each region's `usable` from the fixed ranges. */
static void count_usable(struct space *space, struct space_device *device, bool former_changed, struct txn *hints)
{
	uint64_t *fixed = allocate((device->region_count + 1) * sizeof *fixed);
	mark_fixed(device, true, fixed);
	device->usable = 0;
	for (uint64_t index = 0; index < device->region_count; index++) {
		struct region *region = device->regions[index];
		uint32_t usable = (uint32_t)(REGION_BLOCKS - MIN(fixed[index], REGION_BLOCKS));
		if (usable > region->usable) {
			region->longest_open = region->record.longest_free = usable;
			if (region->record.used)
				region_save(region, hints);
		}
		if (former_changed)
			region->longest_open = REGION_BLOCKS;
		region->usable = usable;
		device->usable += usable;
		region_note_gain(space, region);
	}
	free(fixed);
	runtime_count_work(space->store->runtime, device->region_count / STEPS_PER_WORK);
}

/* Takes over `fixed`, and adds the areas to it. */
static void set_fixed(struct space *space, unsigned number, struct bytes fixed, struct txn *hints)
{
	struct space_device *device = &space->devices[number];
	const struct pool *pool = space->store->pool;
	struct bytes before = device->fixed;
	uint64_t usable_before = device->usable, former_before = device->former;
	bool used = pool_device_state(pool, number) != MEMBER_UNUSED;
	device->areas_offset = fixed.length;
	ARRAY_EACH (struct interval, area, &device->areas)
		if (used)
			bytes_append(&fixed, &(struct block_range){area->first, area->end}, sizeof(struct block_range));
	device->former = 0;
	ARRAY_EACH (struct node_run, run, &space->store->tree.former[number])
		device->former += (uint64_t)run->nodes * store_node_blocks(space->store);
	if (device->former == former_before && fixed.length == before.length &&
	    memcmp(fixed.data, before.data, fixed.length) == 0) {
		/* A run that became fixed while it was held has lost its bits if it was released since. */
		mark_fixed(device, true, NULL);
		bytes_free(&fixed);
		return;
	}
	mark_fixed(device, false, NULL);
	device->fixed = fixed;
	if (used)
		add_regions(device, number, divide_up(pool_device_blocks(pool, number), REGION_BLOCKS));
	count_usable(space, device, device->former != former_before, hints);
	if (device->usable > usable_before)
		report_old_zones(space, number, &before);
	bytes_free(&before);
}

uint64_t space_device_capacity(const struct space *space, unsigned device)
{
	const struct pool *pool = space->store->pool;
	if (pool_device_state(pool, device) != MEMBER_ACTIVE)
		return 0;
	return pool_is_ssd_beside_hard_disks(pool, device) ? space->devices[device].used
							   : space->devices[device].usable;
}

uint64_t space_capacity(const struct space *space)
{
	uint64_t blocks = 0;
	for (unsigned device = 0; device < space->store->pool->device_count; device++)
		blocks += space_device_capacity(space, device);
	return blocks;
}

static void note_change(void *observer)
{
	struct space *space = observer;
	space->changes++;
	waitq_wake(space->store->runtime, &space->attention);
	if (space->keeper)
		service_wake(space->keeper);
}

void space_refresh(struct space *space)
{
	NO_SLEEP(space->store->runtime);
	const struct task_state *changer = space->store->checkpointing.owner;
	ASSERT(!space->store->runtime->strict || !changer || changer == this_task(space->store->runtime));
	struct txn hints = {0};
	for (unsigned number = 0; number < DEVICES_MAX; number++) {
		struct bytes fixed = {0};
		list_fixed(space, number, &fixed);
		set_fixed(space, number, fixed, &hints);
	}
	store_commit_lazily(space->store, &hints);
	pool_open_new_members(space->store->pool);
}

void regions_refresh_areas(struct space *space, unsigned number)
{
	const struct space_device *device = &space->devices[number];
	struct bytes fixed = {0};
	struct txn hints = {0};
	bytes_append(&fixed, device->fixed.data, device->areas_offset);
	set_fixed(space, number, fixed, &hints);
	store_commit_lazily(space->store, &hints);
}

static int load_catalogues(struct space *space)
{
	struct store *store = space->store;
	struct item item;
	int result;
	for (uint64_t next = 0; !(result = store_seek(store, ITEM_CATALOGUE, 0, next, &item));
	     next = item.key.low + 1) {
		struct catalogue_record record;
		if (catalogue_decode(&record, &item) || item.key.low >= store->pool->device_count)
			return store_damaged(store, item.key);
		space->devices[item.key.low].guarded = true;
		space->devices[item.key.low].catalogue = record;
	}
	if (result != -ENOENT)
		return result;
	for (uint64_t next = 0; !(result = store_seek(store, ITEM_AREA, 0, next, &item)); next = item.key.low + 1) {
		struct area_record area;
		uint64_t first = address_block(item.key.low);
		if (area_decode(&area, &item) || first < label_first_free_block(&store->pool->label) ||
		    first + area.blocks >= pool_device_blocks(store->pool, address_device(item.key.low)))
			return store_damaged(store, item.key);
		bytes_append(&space->devices[address_device(item.key.low)].areas,
			     &(struct interval){first, first + area.blocks}, sizeof(struct interval));
	}
	return result == -ENOENT ? 0 : result;
}

static int load_counts(struct space *space)
{
	struct store *store = space->store;
	struct item item;
	int result;
	for (uint64_t next = 0; !(result = store_seek(store, ITEM_REGION, 0, next, &item)); next = item.key.low + 1) {
		struct region *region = region_at(space, item.key.low);
		if (!region || region_decode(&region->record, &item) ||
		    region->record.used + region->record.retained > region->usable)
			return store_damaged(store, item.key);
		struct space_device *device = &space->devices[address_device(region->start)];
		device->used += region->record.used - region->record.cached;
		device->cached += region->record.cached;
		device->retained += region->record.retained;
		store->budget.unwritten_blocks += region->record.unwritten;
	}
	return result == -ENOENT ? 0 : result;
}

int space_open(struct space *space, struct store *store)
{
	*space = (struct space){.store = store};
	store->pool->roles_changed = note_change;
	store->pool->observer = space;
	store->budget.unwritten_blocks = 0;
	int result = load_catalogues(space);
	if (!result) {
		space_refresh(space);
		result = load_counts(space);
	}
	if (result)
		space_close(space);
	return result;
}

void space_close(struct space *space)
{
	if (space->store)
		space->store->pool->roles_changed = NULL;
	for (struct link *link; (link = list_pop(&space->freed));)
		free(link);
	for (struct space_device *device = space->devices; device < space->devices + DEVICES_MAX; device++) {
		for (uint64_t index = 0; index < device->region_count; index++) {
			free(device->regions[index]->busy);
			free(device->regions[index]);
		}
		free(device->regions);
		free(device->group_longest);
		bytes_free(&device->fixed);
		bytes_free(&device->areas);
	}
	*space = (struct space){0};
}

int space_next_rmap(struct space *space, uint64_t address, uint64_t end, struct rmap_record *rmap)
{
	struct item item;
	if (address >= end)
		return -ENOENT;
	int result = store_next(space->store, item_key(ITEM_RMAP, 0, address), item_key(ITEM_RMAP, 0, end - 1), &item);
	return !result && rmap_decode(rmap, &item) ? store_damaged(space->store, item.key) : result;
}

int region_next_retained(struct space *space, uint64_t address, uint64_t end, struct retained_record *retained)
{
	struct item item;
	if (address >= end)
		return -ENOENT;
	int result = store_next(space->store, item_key(ITEM_RETAINED, 0, address), item_key(ITEM_RETAINED, 0, end - 1),
				&item);
	return !result && retained_decode(retained, &item) ? store_damaged(space->store, item.key) : result;
}

static uint32_t busy_blocks(const struct region *region)
{
	uint32_t blocks = 0;
	for (uint64_t word = 0; word < REGION_BLOCKS / 64; word++)
		blocks += (uint32_t)__builtin_popcountll(region->busy[word]);
	return blocks;
}

static void measure_longest(struct space *space, struct region *region)
{
	uint32_t runs = 0;
	region->record.longest_free = 0;
	for (uint32_t first, end = 0; region_next_run(region, end, REGION_BLOCKS, &first, &end); runs++)
		region->record.longest_free = MAX(region->record.longest_free, end - first);
	region_note_gain(space, region);
	runtime_count_work(space->store->runtime, BITMAP_WORK + runs / STEPS_PER_WORK);
}

/*
 * Builds the bitmap from the reverse map. Only a loaded region is ever changed, so its items cannot change while this
 * sleeps.
 */
static int load(struct space *space, struct region *region)
{
	struct region built = {.start = region->start, .busy = allocate(bitmap_bytes(REGION_BLOCKS))};
	struct rmap_record rmap;
	uint64_t owned = 0;
	int result;
	for (uint64_t next = region->start;
	     !(result = space_next_rmap(space, next, region->start + REGION_BLOCKS, &rmap));
	     next = rmap.extent.start + 1) {
		region_mark(&built, &rmap.extent, true);
		owned += rmap.extent.length;
	}
	struct retained_record retained;
	for (uint64_t next = region->start; region->record.retained && result == -ENOENT;
	     next = retained.extent.start + 1) {
		int found = region_next_retained(space, next, region->start + REGION_BLOCKS, &retained);
		if (found) {
			result = found;
			break;
		}
		region_mark(&built, &retained.extent, true);
	}
	uint64_t fixed = 0;
	ARRAY_EACH (struct block_range, range, &space->devices[address_device(region->start)].fixed)
		fixed += mark_range(&built, range, true);
	fixed = MIN(fixed, REGION_BLOCKS);
	runtime_count_work(space->store->runtime, 3 * BITMAP_WORK);
	if (result == -ENOENT)
		result = owned == region->record.used && busy_blocks(&built) == owned + region->record.retained + fixed
				 ? 0
				 : store_damaged(space->store, item_key(ITEM_REGION, 0, region->start));
	if (result) {
		free(built.busy);
		return result;
	}
	region->busy = built.busy;
	measure_longest(space, region);
	list_append(&space->loaded, &region->by_age);
	return 0;
}

void region_save_hint(struct space *space, struct region *region)
{
	if (!region->hint_stale || region->held || !space->store->writable)
		return;
	struct txn txn = {0};
	uint32_t stored = region->record.longest_free;
	region->hint_stale = false;
	measure_longest(space, region);
	if (region->record.used && region->record.longest_free != stored)
		region_save(region, &txn);
	store_commit_lazily(space->store, &txn);
}

static void unload_oldest(struct space *space)
{
	LIST_EACH_SAFE (struct region, region, &space->loaded, by_age) {
		if (space->loaded.count < BITMAPS_CACHED)
			break;
		if (region->pins || region->held)
			continue;
		region_save_hint(space, region);
		list_remove(&space->loaded, &region->by_age);
		free(region->busy);
		region->busy = NULL;
	}
}

int region_pin(struct space *space, uint64_t address, struct region **pinned)
{
	ASSERT(!this_task(space->store->runtime)->no_sleep);
	struct region *region = region_at(space, address);
	if (!region)
		return store_damaged(space->store, item_key(ITEM_REGION, 0, address));
	int result = 0;
	region->pins++;
	if (region->busy) {
		list_remove(&space->loaded, &region->by_age);
		list_append(&space->loaded, &region->by_age);
	} else {
		unload_oldest(space);
		mutex_lock(space->store->runtime, &region->loading);
		result = region->busy ? 0 : load(space, region);
		mutex_unlock(space->store->runtime, &region->loading);
	}
	region->pins -= result != 0;
	*pinned = region;
	return result;
}

int space_pin(struct space *space, uint64_t address, struct region **pinned)
{
	runtime_may_sleep(space->store->runtime);
	return region_pin(space, address, pinned);
}

void space_unpin(struct space *space, struct region *region)
{
	ASSERT(region->pins);
	region->pins--;
}
