/* Retired blocks: free ones that the pool lists as bad. */
#include "base/bitmap.h"
#include "pool/bad.h"
#include "space/region.h"

int space_hold_retired(struct space *space, uint64_t address, uint32_t most, struct extent *run)
{
	const struct pool *pool = space->store->pool;
	space_reclaim(space);
	for (const struct bad_range *bad; (bad = pool_next_bad(pool, address));) {
		uint64_t start = MAX(address, bad->start), base = round_down(start, REGION_BLOCKS);
		struct region *region;
		address = MIN(bad->start + bad->length, base + REGION_BLOCKS);
		/* The old zones of a former mirror count as free, and may hold the only good copy of a node. */
		if (!pool_member_works(pool, address_device(start)) || !region_at(space, start) ||
		    space->store->tree.former[address_device(start)].length)
			continue;
		int result = space_pin(space, start, &region);
		if (result)
			return result;
		uint64_t first = bitmap_find(region->busy, start - base, address - base, false);
		uint64_t end = bitmap_find(region->busy, first, MIN(first + most, address - base), true);
		*run = (struct extent){.start = base + first, .length = (uint32_t)(end - first)};
		region_mark(region, run, true);
		region->held += run->length;
		space->devices[address_device(start)].held += run->length;
		space_unpin(space, region);
		if (run->length)
			return 0;
	}
	return -ENOENT;
}
