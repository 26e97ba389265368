/* Finding, holding, allocating and freeing blocks. */
#include "base/bitmap.h"
#include "pool/bad.h"
#include "space/region.h"

struct freed {
	struct link link; /* first, for space_close */
	struct extent extent;
	uint64_t transaction;
	uint32_t counted; /* in `freed_blocks` */
};

static struct space_device *device_of(struct space *space, uint64_t address)
{
	return &space->devices[address_device(address)];
}

void space_release(struct space *space, const struct extent *extent)
{
	if (!extent->length)
		return;
	struct region *region = region_at(space, extent->start);
	ASSERT(region->held >= extent->length);
	region_mark(region, extent, false);
	region->held -= extent->length;
	region->longest_open = REGION_BLOCKS;
	region_note_gain(space, region);
	device_of(space, extent->start)->held -= extent->length;
}

void space_reclaim(struct space *space)
{
	bool delay = runtime_keeps(space->store->runtime, SAFEGUARD_REUSE_DELAY);
	struct freed *oldest;
	while ((oldest = HOLDER(space->freed.first, struct freed, link)) &&
	       (oldest->transaction <= space->store->durable || !delay)) {
		list_pop(&space->freed);
		space->freed_blocks -= oldest->counted;
		space_release(space, &oldest->extent);
		free(oldest);
	}
}

void space_save_hints(struct space *space)
{
	space_reclaim(space);
	struct bytes stale = {0};
	LIST_EACH (struct region, region, &space->loaded, by_age)
		if (region->hint_stale)
			bytes_append(&stale, &region, sizeof(struct region *));
	ARRAY_EACH (struct region *, region, &stale) {
		runtime_may_sleep(space->store->runtime);
		if ((*region)->busy)
			region_save_hint(space, *region);
	}
	bytes_free(&stale);
}

/*
 * The first range that ends after `address` and must not be handed out, even where it is free: bad blocks, or a zone of
 * a former mirror. It may lie on a later device, and starts at UINT64_MAX if there is none.
 */
static struct block_range next_excluded(const struct space *space, uint64_t address)
{
	const struct bad_range *bad = pool_next_bad(space->store->pool, address);
	struct block_range excluded = {bad ? bad->start : UINT64_MAX, bad ? bad->start + bad->length : UINT64_MAX};
	ARRAY_EACH (struct node_run, run, &space->store->tree.former[address_device(address)]) {
		uint64_t first = address_of(address_device(address), run->block);
		uint64_t end = first + (uint64_t)run->nodes * store_node_blocks(space->store);
		if (end > address && first < excluded.first)
			excluded = (struct block_range){first, end};
	}
	return excluded;
}

uint64_t space_device_free(const struct space *space, unsigned number)
{
	const struct space_device *device = &space->devices[number];
	/* A bad block that a file still uses counts twice, which errs on the safe side. */
	uint64_t taken = device->used + device->cached + device->retained + device->held +
			 space->store->pool->bad_blocks[number];
	return device->usable - MIN(device->usable, taken + device->former);
}

/* Like region_next_run, but it skips excluded blocks. A region that is wholly free need not be loaded. */
static bool next_good_run(const struct space *space, const struct region *region, uint32_t offset, uint32_t enough,
			  uint32_t *first, uint32_t *end)
{
	while (offset < REGION_BLOCKS) {
		*first = offset;
		*end = REGION_BLOCKS;
		if (region->busy && !region_next_run(region, offset, enough, first, end))
			break;
		struct block_range excluded = next_excluded(space, region->start + *first);
		if (excluded.first > region->start + *first) {
			*end = (uint32_t)MIN(*end, excluded.first - region->start);
			return true;
		}
		offset = (uint32_t)MIN(excluded.end - region->start, REGION_BLOCKS);
	}
	return false;
}

/* The same, and it also skips the avoided ranges. A run that is too short for the search anyway is returned uncut. */
static bool next_open_run(const struct space *space, const struct region *region, const struct search *search,
			  uint32_t offset, uint32_t *first, uint32_t *end)
{
	while (next_good_run(space, region, offset, search->from_end ? REGION_BLOCKS : search->blocks, first, end)) {
		const struct avoided *range = NULL;
		if (search->avoid && *end - *first >= search->blocks)
			range = HOLDER(map_ceiling(search->avoid, (struct key){0, region->start + *first}),
				       struct avoided, node);
		if (!range || range->start > region->start + *first) {
			*end = range ? (uint32_t)MIN(*end, range->start - region->start) : *end;
			return true;
		}
		offset = (uint32_t)(range->start + range->length - region->start);
	}
	return false;
}

static bool search_region(const struct space *space, struct region *region, const struct search *search,
			  uint64_t *address)
{
	uint64_t base = address_block(region->start);
	uint32_t low = (uint32_t)(MAX(search->first, base) - base);
	uint32_t high = (uint32_t)(search->end ? MIN(search->end - base, REGION_BLOCKS) : REGION_BLOCKS);
	uint32_t longest = 0, runs = 0;
	for (uint32_t first, end = low; next_open_run(space, region, search, end, &first, &end) && first < high;) {
		uint32_t length = MIN(end, high) - first;
		longest = MAX(longest, length);
		runs++;
		if (length < search->blocks)
			continue;
		*address = region->start + first + (search->from_end ? length - search->blocks : 0);
		if (!search->from_end)
			break;
	}
	runtime_count_work(space->store->runtime, BITMAP_WORK + runs / STEPS_PER_WORK);
	if (longest < search->blocks && !low && high == REGION_BLOCKS)
		region->longest_open = longest;
	return longest >= search->blocks;
}

/* No free run of the region is longer than this, by its counts. */
static uint32_t longest_possible(const struct region *region)
{
	return MIN(region_free(region), MAX(region->record.longest_free, 1));
}

static bool promising(const struct region *region, const struct search *search)
{
	return longest_possible(region) >= search->blocks && (!search->avoid || region->longest_open >= search->blocks);
}

/* Whether a region of that group may have a free run of so many blocks. It brings the group's bound up to date. */
static bool group_is_promising(const struct space *space, unsigned number, uint64_t group, uint32_t blocks)
{
	const struct space_device *device = &space->devices[number];
	if (device->group_longest[group] < blocks)
		return false;
	uint64_t end = MIN((group + 1) * GROUP_REGIONS, device->region_count);
	uint32_t longest = 0;
	for (uint64_t index = group * GROUP_REGIONS; index < end; index++)
		longest = MAX(longest, longest_possible(device->regions[index]));
	device->group_longest[group] = longest;
	runtime_count_work(space->store->runtime, 2 * GROUP_REGIONS / STEPS_PER_WORK); /* the caller's pass too */
	return longest >= blocks;
}

static bool takes(const struct space *space, unsigned device, bool zone)
{
	return zone ? pool_member_works(space->store->pool, device) : space_device_takes_pinned(space, device);
}

int space_find(struct space *space, const struct search *search, uint64_t *address)
{
	const struct space_device *device = &space->devices[search->device];
	uint64_t first = search->first / REGION_BLOCKS;
	uint64_t end =
		search->end ? MIN(divide_up(search->end, REGION_BLOCKS), device->region_count) : device->region_count;
	ASSERT(search->blocks);
	space_reclaim(space);
	uint64_t group = UINT64_MAX;
	for (uint64_t step = first; step < end && takes(space, search->device, search->for_zone); step++) {
		uint64_t index = search->from_end ? end - 1 - (step - first) : step;
		if (index / GROUP_REGIONS != group) {
			group = index / GROUP_REGIONS;
			if (!group_is_promising(space, search->device, group, search->blocks)) {
				step += search->from_end ? index % GROUP_REGIONS
							 : GROUP_REGIONS - 1 - index % GROUP_REGIONS;
				continue;
			}
		}
		struct region *region = device->regions[index];
		/* A region whose reverse map cannot be read is as good as full. */
		if (!promising(region, search) || space_pin(space, region->start, &region))
			continue;
		bool found = search_region(space, region, search, address);
		space_unpin(space, region);
		if (found && takes(space, search->device, search->for_zone))
			return 0;
	}
	return -ENOSPC;
}

void space_stop_avoiding(struct space *space, const struct avoided *range)
{
	region_at(space, range->start)->longest_open = REGION_BLOCKS;
}

int space_next_free(struct space *space, uint64_t address, uint64_t *start, uint32_t *blocks)
{
	runtime_may_sleep(space->store->runtime);
	space_reclaim(space);
	uint64_t steps = 0;
	for (struct region *region; (region = region_at(space, address)); address = region->start + REGION_BLOCKS) {
		runtime_count_work(space->store->runtime, steps++ % STEPS_PER_WORK == 0);
		uint32_t first = (uint32_t)(address - region->start);
		uint32_t end = REGION_BLOCKS;
		bool found = false;
		if (region_free(region) == REGION_BLOCKS) {
			found = next_good_run(space, region, first, REGION_BLOCKS, &first, &end);
		} else if (region_free(region)) {
			int result = space_pin(space, address, &region);
			if (result)
				return result;
			found = next_good_run(space, region, first, REGION_BLOCKS, &first, &end);
			space_unpin(space, region);
		}
		if (found) {
			*start = region->start + first;
			*blocks = end - first;
			return 0;
		}
	}
	return -ENOENT;
}

static uint32_t free_front(const struct space *space, const struct region *region, const struct extent *extent)
{
	EXTENT_EACH_RUN (extent, index, run) {
		uint64_t first = extent_address(extent, index) - region->start;
		uint64_t free_run = bitmap_find(region->busy, first, first + run, true) - first;
		uint64_t excluded = next_excluded(space, region->start + first).first;
		free_run = MIN(free_run, excluded - MIN(excluded, region->start + first));
		if (free_run < run)
			return index + (uint32_t)free_run;
	}
	return extent->length;
}

static int hold(struct space *space, struct extent *extent, bool zone)
{
	struct region *region = region_at(space, extent->start);
	int result = region ? region_pin(space, extent->start, &region) : 0;
	if (!region || result) {
		extent->length = 0;
		return result;
	}
	space_reclaim(space);
	extent->length = extent_blocks_below(extent, region->start + REGION_BLOCKS);
	extent->length = takes(space, address_device(extent->start), zone) ? free_front(space, region, extent) : 0;
	region_mark(region, extent, true);
	region->held += extent->length;
	device_of(space, extent->start)->held += extent->length;
	space_unpin(space, region);
	return 0;
}

int space_hold(struct space *space, struct extent *extent)
{
	return hold(space, extent, false);
}

int space_hold_zone(struct space *space, struct extent *extent)
{
	return hold(space, extent, true);
}

static void retain(struct space *space, struct txn *txn, struct region *region, const struct extent *extent)
{
	struct retained_record retained = {store_now(space->store), *extent};
	retained.time.transaction++;
	TXN_PUT(txn, item_key(ITEM_RETAINED, 0, extent->start), retained, &retained);
	region->record.retained += extent->length;
	device_of(space, extent->start)->retained += extent->length;
}

static void count_freed(struct space *space, struct txn *txn, struct region *region, const struct extent *extent)
{
	struct space_device *device = device_of(space, extent->start);
	uint32_t blocks = MIN(extent->length, region->record.used);
	if (blocks < extent->length)
		store_fail(space->store, -EUCLEAN, "an extent has no owner");
	region->record.used -= blocks;
	if (device->guarded && runtime_keeps(space->store->runtime, SAFEGUARD_RETENTION)) {
		retain(space, txn, region, extent);
		return;
	}
	region->held += extent->length;
	device->held += extent->length;
	region->record.longest_free = region->usable - region->record.used;
	region_note_gain(space, region);

	struct freed *freed = allocate(sizeof *freed);
	*freed = (struct freed){.extent = *extent, .transaction = space->store->committed + 1};
	list_append(&space->freed, &freed->link);
	freed->counted = space_device_is_set_aside(space, address_device(extent->start)) ? 0 : extent->length;
	space->freed_blocks += freed->counted;
	EXTENT_EACH_RUN (extent, index, run)
		if (space->on_free)
			space->on_free(space->observer, extent_address(extent, index), run, freed->transaction);
}

static void count_owned(struct space *space, struct region *region, const struct extent *extent, bool gains)
{
	struct space_device *device = device_of(space, extent->start);
	uint64_t *count = extent_is_cached(extent) ? &device->cached : &device->used;
	uint32_t cached = extent_is_cached(extent) ? extent->length : 0, before = region->record.cached;
	if (gains && !cached) {
		device->gained = space->store->committed + 1;
		if (!device->used && space->keeper)
			service_wake(space->keeper);
	}
	*count = gains ? *count + extent->length : *count - MIN(*count, extent->length);
	region->record.cached = gains ? before + cached : before - MIN(before, cached);
}

void space_account(struct space *space, struct txn *txn, const struct extent *extent, enum space_change change)
{
	struct region *region = region_at(space, extent->start);
	uint32_t unwritten = extent->unwritten ? extent->length : 0;
	bool gains = change == SPACE_OWN || change == SPACE_RETURN;
	ASSERT(region->busy);
	count_owned(space, region, extent, gains);
	if (change == SPACE_OWN) {
		ASSERT(region->held >= extent->length);
		region->held -= extent->length;
		region->record.used += extent->length;
		device_of(space, extent->start)->held -= extent->length;
	} else if (change == SPACE_FREE) {
		count_freed(space, txn, region, extent);
	} else if (!unwritten && !extent_is_cached(extent)) {
		return;
	}
	uint32_t before = region->record.unwritten;
	region->record.unwritten = gains ? before + unwritten : before - MIN(before, unwritten);
	space->store->budget.unwritten_blocks += (uint64_t)region->record.unwritten - before;
	region->hint_stale = true;
	region_save(region, txn);
}
