#include "space/retained.h"

#include "space/region.h"

uint64_t space_retained_blocks(const struct space *space)
{
	uint64_t blocks = 0;
	for (unsigned device = 0; device < space->store->pool->device_count; device++)
		blocks += space_device_is_open(space, device) ? space->devices[device].retained : 0;
	return blocks;
}

static void release(struct space *space, struct region *region, const struct extent *extent)
{
	struct txn txn = {0};
	uint32_t blocks = MIN(extent->length, region->record.retained);
	region_mark(region, extent, false);
	region->record.retained -= blocks;
	space->devices[address_device(extent->start)].retained -= blocks;
	region->longest_open = REGION_BLOCKS;
	region->record.longest_free = region->usable - region->record.used;
	region->hint_stale = true;
	region_note_gain(space, region);
	txn_delete(&txn, item_key(ITEM_RETAINED, 0, extent->start));
	region_save(region, &txn);
	/* Whatever gets these blocks next is committed later, so it cannot outlive this in a crash. */
	store_commit_lazily(space->store, &txn);
	EXTENT_EACH_RUN (extent, index, run)
		if (space->on_free)
			space->on_free(space->observer, extent_address(extent, index), run, 0);
}

int space_release_retained(struct space *space, unsigned device, struct store_time until)
{
	struct store *store = space->store;
	uint64_t before = space->devices[device].retained;
	struct retained_record retained;
	int result = 0;
	for (uint64_t next = address_of(device, 0); !result && space->devices[device].retained;
	     next = retained.extent.start + 1) {
		struct region *region;
		result = task_is_cancelled(store->runtime) ? -ECANCELED : store_pace(store);
		result = result ? result : region_next_retained(space, next, address_of(device + 1, 0), &retained);
		if (result)
			break;
		if (store_time_before(until, retained.time) ||
		    (result = space_pin(space, retained.extent.start, &region)))
			continue;
		release(space, region, &retained.extent);
		space_unpin(space, region);
	}
	if (space->devices[device].retained != before) {
		space->changes++;
		waitq_wake(store->runtime, &space->attention);
	}
	return result == -ENOENT ? 0 : result;
}

void space_add_area(struct space *space, const struct extent *held)
{
	struct txn txn = {0};
	struct interval area = {address_block(held->start), address_block(held->start) + held->length};
	TXN_PUT(&txn, item_key(ITEM_AREA, 0, held->start), area, &(struct area_record){held->length});
	store_commit_lazily(space->store, &txn);
	space_release(space, held);
	bytes_append(&space->devices[address_device(held->start)].areas, &area, sizeof area);
	regions_refresh_areas(space, address_device(held->start));
}

void space_remove_area(struct space *space, unsigned device, uint64_t block)
{
	struct bytes *areas = &space->devices[device].areas;
	struct txn txn = {0};
	ARRAY_EACH (struct interval, area, areas) {
		if (area->first != block)
			continue;
		*area = *ARRAY_LAST(struct interval, areas);
		areas->length -= sizeof *area;
		txn_delete(&txn, item_key(ITEM_AREA, 0, address_of(device, block)));
		break;
	}
	store_commit_lazily(space->store, &txn);
	regions_refresh_areas(space, device);
}
