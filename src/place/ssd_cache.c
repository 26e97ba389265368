#include "place/ssd_cache.h"

#include "place/moves.h"
#include "store/zones.h"

/* This fraction of an SSD is kept free. New cached copies may use half of it while evictions wait for a commit. */
enum { FREE_SHARE = 16 };

struct ssd_room ssd_cache_room(const struct placer *placer, unsigned device)
{
	const struct space *space = placer->space;
	const struct store *store = space->store;
	if (!space_device_is_set_aside(space, device))
		return (struct ssd_room){0};
	/* All zones but the first lie at the inner end, and new ones come before those. */
	uint64_t zones = pool_is_mirror(store->pool, device) ? store_mirror_blocks(store) : 0;
	uint64_t inner = zones - MIN(zones, (uint64_t)store_zone(store, 0).nodes * store_node_blocks(store));
	uint64_t doubled = 2 * budget_nodes_wanted(store, 0) * store_node_blocks(store);
	uint64_t growth = doubled - MIN(doubled, zones), kept = space->devices[device].usable / FREE_SHARE;
	uint64_t size = pool_device_blocks(store->pool, device), free_blocks = space_device_free(space, device);
	uint64_t lacking = growth + kept - MIN(growth + kept, free_blocks + space->devices[device].held);
	return (struct ssd_room){.end = size - MIN(size, inner + growth),
				 .blocks = free_blocks - MIN(free_blocks, growth + kept / 2),
				 .excess = MIN(lacking, space->devices[device].cached)};
}

unsigned ssd_cache_choose_device(const struct placer *placer)
{
	unsigned best = ANY_DEVICE;
	uint64_t most = 0;
	for (unsigned device = 0; device < placer->space->store->pool->device_count; device++) {
		uint64_t blocks = ssd_cache_room(placer, device).blocks;
		best = blocks > most ? device : best;
		most = MAX(most, blocks);
	}
	return best;
}

/* The longest free run of the ring from the block `first` on, up to `blocks`. It may be empty. */
static struct extent longest_run(struct placer *placer, unsigned device, uint64_t first, uint64_t blocks)
{
	struct place_request request = {.purpose = PLACE_MOVE,
					.device = device,
					.blocks = blocks,
					.first = first,
					.end = ssd_cache_room(placer, device).end};
	struct extent run = {0};
	return first < request.end && !moves_find_longest(placer, &request, &run) ? run : (struct extent){0};
}

/* The position in the ring is not stored, but the last mount has left the longest gap there. */
struct ssd_ring *ssd_cache_ring(struct placer *placer, unsigned device)
{
	struct ssd_ring *ring = &placer->rings[device];
	if (!ring->next && placer->space->devices[device].cached)
		ring->oldest = ring->next = address_block(longest_run(placer, device, 0, REGION_BLOCKS).start);
	return ring;
}

int ssd_cache_place(struct placer *placer, const struct place_request *request, struct extent *extent)
{
	struct ssd_ring *ring = ssd_cache_ring(placer, request->device);
	if (ssd_cache_room(placer, request->device).blocks < request->blocks)
		return -ENOSPC;
	struct extent run = longest_run(placer, request->device, ring->next, request->blocks);
	if (run.length < request->blocks) {
		struct extent wrapped = longest_run(placer, request->device, 0, request->blocks);
		run = wrapped.length > run.length ? wrapped : run;
	}
	extent->start = run.start;
	extent->length = run.length;
	int result = run.length ? space_hold(placer->space, extent) : 0;
	if (result || !extent->length)
		return result ? result : -ENOSPC;
	/* Cached copies that the ring has skipped count as new. Unsigned differences wrap as the ring does. */
	uint64_t next = address_block(extent->start) + extent->length;
	if (ring->oldest - ring->next < next - ring->next)
		ring->oldest = next;
	ring->next = next;
	return 0;
}
