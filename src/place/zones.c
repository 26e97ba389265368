#include "place/zones.h"

#include "format/backup.h"
#include "place/mirrors.h"
#include "place/place.h"
#include "pool/absence.h"
#include "pool/mirrors.h"
#include "store/zones.h"

/* Zones that have just grown may be waiting for the request that needed them, so for this long they are not trimmed. */
static const nanos trim_delay = 600 * SECOND;
/* Zones grow ahead of need only by this share of what is free. */
enum { AHEAD_SHARE = 16 };

bool zones_are_exposed(const struct store *store)
{
	uint64_t blocks = pool_device_blocks(store->pool, tree_copy_device(store, 0));
	for (uint32_t index = 0; index < store->state.zone_count && store->state.duplicated; index++) {
		struct zone zone = store_zone(store, index);
		uint64_t length = (uint64_t)zone.nodes * store_node_blocks(store);
		if (is_exposed(blocks, zone.block[0], length) && is_exposed(blocks, zone.block[1], length))
			return true;
	}
	return false;
}

/*
 * The two copies keep their distance, because a scratch destroys neighbouring tracks too. If the original lies near an
 * end of the disk, the duplicate keeps away from both.
 */
int zones_place_duplicate(struct placer *placer, struct place_request *request, uint64_t original,
			  struct extent *extent)
{
	uint64_t blocks = pool_device_blocks(placer->meta->store->pool, request->device);
	request->inner = true;
	request->end = original > blocks / 2 ? original - MIN(blocks / 16, REGION_BLOCKS) : 0;
	if (is_exposed(blocks, original, request->blocks) && blocks > 2 * EXPOSED_BLOCKS + request->blocks) {
		struct place_request middle = *request;
		middle.first = EXPOSED_BLOCKS;
		middle.end = MIN(request->end ? request->end : blocks, blocks - EXPOSED_BLOCKS);
		int result = middle.first < middle.end ? place(placer, &middle, extent) : -ENOSPC;
		if (result != -ENOSPC)
			return result;
	}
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
		request.inner = space_device_is_set_aside(placer->space, request.device);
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

/* Adds zones of `least` nodes or more. */
static int grow(struct placer *placer, uint64_t nodes, uint64_t least)
{
	struct store *store = placer->meta->store;
	uint32_t before = store->state.zone_count;
	if (!store_zones_fit(store, before + 1, store_node_count(store) + nodes))
		nodes = MAX(nodes, LARGE_ZONE_NODES);
	for (uint64_t step = REGION_BLOCKS / store_node_blocks(store);
	     nodes >= least && step >= least && store->writable;) {
		step = MIN(step, nodes);
		if (add_zone(placer, (uint32_t)step))
			nodes -= step;
		else if (!pool_has_unrecorded_changes(store->pool) || store_checkpoint_held(store))
			step /= 2; /* otherwise a mirror had failed, and the checkpoint has dropped it */
	}
	return store->state.zone_count > before ? store_record_zones(store) : -ENOSPC;
}

int zones_grow(struct placer *placer, uint64_t nodes)
{
	struct store *store = placer->meta->store;
	mutex_lock(store->runtime, &store->checkpointing);
	placer->zones_stay_until = runtime_now(store->runtime) + trim_delay;
	int result = grow(placer, nodes, 1);
	mutex_unlock(store->runtime, &store->checkpointing);
	return result;
}

static uint64_t first_zone_nodes_max(const struct store *store)
{
	return FIRST_ZONE_BYTES / store_node_bytes(store);
}

/* How many nodes the zones keep, if so many more than are wanted may stay. */
static uint32_t nodes_kept(const struct store *store, uint64_t more)
{
	return (uint32_t)MIN(store_node_count(store),
			     MAX(store_permanent_nodes(store), budget_nodes_wanted(store, 0) + more));
}

/* What the zones have beyond need while there is room, so that writers do not have to wait for them to grow. */
static uint64_t spare_nodes(const struct store *store)
{
	uint64_t blocks = 0;
	for (unsigned device = 0; device < store->pool->device_count; device++)
		blocks += pool_device_state(store->pool, device) == MEMBER_ACTIVE
				  ? pool_device_blocks(store->pool, device)
				  : 0;
	return MAX(MIN(blocks / 512 / store_node_blocks(store), first_zone_nodes_max(store) / 2),
		   store->tree.survey.nodes / 4);
}

uint32_t zones_ample_nodes(const struct store *store)
{
	return nodes_kept(store, spare_nodes(store));
}

bool zones_are_small(const struct store *store)
{
	return store_node_count(store) <= first_zone_nodes_max(store);
}

int zones_cut(struct placer *placer, uint32_t nodes)
{
	struct store *store = placer->meta->store;
	if (!store->writable || nodes >= store_node_count(store))
		return 0;
	int result = store_cut_zones(store, nodes);
	space_refresh(placer->space);
	return result;
}

int zones_shrink(struct placer *placer)
{
	struct store *store = placer->meta->store;
	mutex_lock(store->runtime, &store->checkpointing);
	placer->zones_lean_until = runtime_now(store->runtime) + trim_delay;
	int result = zones_cut(placer, nodes_kept(store, 0));
	mutex_unlock(store->runtime, &store->checkpointing);
	return result;
}

static bool are_oversized(const struct store *store)
{
	return nodes_kept(store, 2 * spare_nodes(store)) < store_node_count(store);
}

/* It moves only so many nodes, because the zones cannot grow meanwhile. */
static int trim(struct placer *placer)
{
	struct store *store = placer->meta->store;
	uint32_t reach = store_nodes_after_moving(store, store->settings.headroom_nodes);
	uint32_t nodes = MAX(zones_ample_nodes(store), reach);
	int result = zones_cut(placer, nodes);
	if (store_node_count(store) > nodes) /* a damaged node is in the way */
		placer->zones_stay_until = runtime_now(store->runtime) + trim_delay;
	return result;
}

int zones_trim(struct placer *placer)
{
	struct store *store = placer->meta->store;
	mutex_lock(store->runtime, &store->checkpointing);
	int result = are_oversized(store) ? trim(placer) : 0;
	mutex_unlock(store->runtime, &store->checkpointing);
	return result;
}

/* By how many nodes the zones should grow now, ahead of need. */
static uint64_t nodes_ahead(const struct placer *placer, uint64_t more_bytes)
{
	const struct store *store = placer->meta->store;
	uint64_t spare = spare_nodes(store), goal = budget_nodes_wanted(store, more_bytes) + spare;
	uint64_t nodes = goal - MIN(goal, store_node_count(store));
	for (unsigned copy = 0; copy < tree_copy_count(store); copy++) {
		unsigned device = tree_copy_device(store, copy);
		if (space_device_free(placer->space, device) / AHEAD_SHARE < nodes * store_node_blocks(store))
			return 0;
	}
	return nodes > spare / 2 ? nodes : 0;
}

/* A failure to write sticks to the store, and one to find room does no harm yet. */
void zones_grow_ahead(struct placer *placer, uint64_t more_bytes)
{
	struct store *store = placer->meta->store;
	if (!nodes_ahead(placer, more_bytes) || pool_a_mirror_sleeps(store->pool))
		return;
	mutex_lock(store->runtime, &store->checkpointing);
	uint64_t nodes = nodes_ahead(placer, more_bytes);
	if (nodes && more_bytes)
		placer->zones_stay_until = runtime_now(store->runtime) + trim_delay;
	if (nodes)
		(void)!grow(placer, nodes, MIN(divide_up(nodes, 4), LARGE_ZONE_NODES));
	mutex_unlock(store->runtime, &store->checkpointing);
}

bool zones_adjust(struct placer *placer)
{
	struct store *store = placer->meta->store;
	uint32_t before = store_node_count(store);
	if (runtime_now(store->runtime) >= placer->zones_lean_until)
		zones_grow_ahead(placer, 0);
	if (are_oversized(store) && !pool_a_mirror_sleeps(store->pool)) {
		mutex_lock(store->runtime, &store->checkpointing);
		if (are_oversized(store) && runtime_now(store->runtime) >= placer->zones_stay_until)
			(void)!trim(placer);
		mutex_unlock(store->runtime, &store->checkpointing);
	}
	return store_node_count(store) != before;
}

/* The copies of a zone that take room from file data. */
static unsigned copies_among_data(const struct placer *placer)
{
	unsigned copies = 0;
	for (unsigned copy = 0; copy < tree_copy_count(placer->meta->store); copy++)
		copies += !space_device_is_set_aside(placer->space, tree_copy_device(placer->meta->store, copy));
	return copies;
}

static uint64_t blocks_beyond(const struct placer *placer, uint64_t nodes)
{
	const struct store *store = placer->meta->store;
	return (store_node_count(store) - nodes) * store_node_blocks(store) * copies_among_data(placer);
}

uint64_t zones_added_blocks(const struct placer *placer)
{
	return blocks_beyond(placer, store_permanent_nodes(placer->meta->store));
}

uint64_t zones_unused_blocks(const struct placer *placer)
{
	return blocks_beyond(placer, nodes_kept(placer->meta->store, 0));
}

/* The blocks by which each copy of the zones would have to grow if `blocks` were preallocated. */
static uint64_t growth_blocks(const struct store *store, uint64_t kept_nodes, uint64_t blocks)
{
	uint64_t bytes = cost_of_preallocation(store, blocks, 1);
	if (kept_nodes == store_node_count(store) && budget_allows(store, bytes, ADMIT_GROWTH))
		return 0;
	/* The file has yet to be created, which adds items, and may split some nodes of a large tree. */
	uint64_t wanted = budget_nodes_wanted(store, bytes + store_node_bytes(store));
	wanted += wanted > store->settings.headroom_nodes ? 2 * TREE_LEVELS_MAX : 0;
	return (wanted - MIN(wanted, kept_nodes)) * store_node_blocks(store);
}

/* The blocks that file data loses if each copy grows by `growth`. A copy that outgrows its SSD moves to a hard disk. */
static uint64_t cost_to_data(const struct placer *placer, uint64_t growth)
{
	const struct store *store = placer->meta->store;
	uint64_t blocks = growth * copies_among_data(placer);
	for (unsigned copy = 0; copy < tree_copy_count(store) && growth; copy++) {
		unsigned device = tree_copy_device(store, copy);
		if (space_device_is_set_aside(placer->space, device) && mirrors_outgrow(placer->space, device, growth))
			blocks += store_mirror_blocks(store) + growth;
	}
	return blocks;
}

uint64_t zones_room_for_data(const struct placer *placer, uint64_t free_blocks)
{
	const struct store *store = placer->meta->store;
	uint64_t kept_nodes = nodes_kept(store, 0), low = 0, high = free_blocks;
	while (low < high) {
		uint64_t middle = high - (high - low) / 2;
		if (middle + cost_to_data(placer, growth_blocks(store, kept_nodes, middle)) <= free_blocks)
			low = middle;
		else
			high = middle - 1;
	}
	return low;
}
