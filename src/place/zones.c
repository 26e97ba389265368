#include "place/zones.h"

#include "place/mirrors.h"
#include "place/place.h"
#include "pool/absence.h"
#include "store/zones.h"

/* The two copies keep their distance, because a scratch destroys neighbouring tracks too. */
int zones_place_duplicate(struct placer *placer, struct place_request *request, uint64_t original,
			  struct extent *extent)
{
	uint64_t blocks = pool_device_blocks(placer->meta->store->pool, request->device);
	request->inner = true;
	request->end = original > blocks / 2 ? original - MIN(blocks / 16, REGION_BLOCKS) : 0;
	int result = place(placer, request, extent);
	if (result != -ENOSPC || !request->end)
		return result;
	request->end = 0;
	return place(placer, request, extent);
}

static bool add_zone(struct placer *placer, uint32_t nodes)
{
	struct store *store = placer->meta->store;
	struct extent copies[MIRRORS_MAX] = {0};
	struct zone zone = {.nodes = nodes};
	bool placed = store_zones_fit(store, store->state.zone_count + 1, (uint64_t)store_node_count(store) + nodes);
	for (unsigned copy = 0; copy < tree_copy_count(store) && placed; copy++) {
		struct place_request request = {.purpose = PLACE_ZONE,
						.blocks = (uint64_t)nodes * store_node_blocks(store),
						.device = tree_copy_device(store, copy)};
		placed = copy && store->state.duplicated
				 ? !zones_place_duplicate(placer, &request, zone.block[0], &copies[copy])
				 : !place(placer, &request, &copies[copy]);
		zone.block[copy] = address_block(copies[copy].start);
	}
	for (unsigned copy = 0; copy < tree_copy_count(store); copy++)
		space_release(placer->space, &copies[copy]);
	if (!placed)
		return false;
	store_add_zone(store, zone);
	space_refresh(placer->space);
	return true;
}

int zones_grow(struct placer *placer, uint64_t nodes)
{
	struct store *store = placer->meta->store;
	mutex_lock(store->runtime, &store->checkpointing);
	uint32_t before = store->state.zone_count;
	for (uint64_t step = REGION_BLOCKS / store_node_blocks(placer->meta->store);
	     nodes && step && store->writable;) {
		step = MIN(step, nodes);
		if (add_zone(placer, (uint32_t)step))
			nodes -= step;
		else if (!pool_has_unrecorded_changes(store->pool) || store_checkpoint_held(store, NO_REWRITE))
			step /= 2; /* otherwise a mirror had failed, and the checkpoint has dropped it */
	}
	int result = store->state.zone_count > before ? store_record_zones(store) : -ENOSPC;
	mutex_unlock(store->runtime, &store->checkpointing);
	return result;
}

/* How many zones to keep. */
static uint32_t zones_needed(const struct store *store)
{
	uint64_t needed = budget_nodes_wanted(store, 0);
	uint32_t zones = 0, nodes = 0;
	do
		nodes += store_zone(store, zones++).nodes;
	while (zones < store->state.zone_count && nodes < needed);
	return zones;
}

/* The copies of a zone that take room from file data. */
static unsigned copies_among_data(const struct placer *placer)
{
	unsigned copies = 0;
	for (unsigned copy = 0; copy < tree_copy_count(placer->meta->store); copy++)
		copies += !space_device_is_set_aside(placer->space, tree_copy_device(placer->meta->store, copy));
	return copies;
}

uint64_t zones_blocks_after(const struct placer *placer, uint32_t kept)
{
	const struct store *store = placer->meta->store;
	uint64_t nodes = store_node_count(store) - store_nodes_in_zones(store, kept);
	return nodes * store_node_blocks(store) * copies_among_data(placer);
}

uint64_t zones_unused_blocks(const struct placer *placer)
{
	return zones_blocks_after(placer, zones_needed(placer->meta->store));
}

int zones_shrink(struct placer *placer)
{
	struct store *store = placer->meta->store;
	mutex_lock(store->runtime, &store->checkpointing);
	uint32_t before = store->state.zone_count, kept = zones_needed(store);
	int result = store->writable && kept < before ? store_cut_zones(store, store_nodes_in_zones(store, kept)) : 0;
	int dropped = (int)(before - store->state.zone_count);
	if (dropped)
		space_refresh(placer->space);
	mutex_unlock(store->runtime, &store->checkpointing);
	return result ? result : dropped;
}

/* The blocks by which each copy of the zones would have to grow if `blocks` were preallocated. */
static uint64_t growth_blocks(const struct store *store, uint64_t kept_nodes, uint64_t blocks)
{
	uint64_t bytes = cost_of_preallocation(blocks);
	if (kept_nodes == store_node_count(store) && budget_allows(store, bytes, ADMIT_GROWTH))
		return 0;
	/* One node more, since the file has yet to be created. */
	uint64_t wanted = budget_nodes_wanted(store, bytes + store_node_bytes(store));
	return (wanted - MIN(wanted, kept_nodes)) * store_node_blocks(store);
}

/* The blocks that file data loses if each copy grows by `growth`. A copy that outgrows its SSD moves to a hard disk. */
static uint64_t cost_to_data(const struct placer *placer, uint64_t growth)
{
	const struct store *store = placer->meta->store;
	uint64_t blocks = growth * copies_among_data(placer);
	for (unsigned copy = 0; copy < tree_copy_count(store); copy++)
		if (growth && mirrors_outgrow(placer->space, tree_copy_device(store, copy), growth))
			blocks += store_mirror_blocks(store) + growth;
	return blocks;
}

uint64_t zones_room_for_data(const struct placer *placer, uint64_t free_blocks)
{
	const struct store *store = placer->meta->store;
	uint64_t kept_nodes = 0, low = 0, high = free_blocks;
	for (uint32_t zone = zones_needed(store); zone--;)
		kept_nodes += store_zone(store, zone).nodes;
	while (low < high) {
		uint64_t middle = high - (high - low) / 2;
		if (middle + cost_to_data(placer, growth_blocks(store, kept_nodes, middle)) <= free_blocks)
			low = middle;
		else
			high = middle - 1;
	}
	return low;
}
