/*
 * Metadata zones beyond the first are cut from the inner end of the mirrors, out of the way of file data.
 * A new zone counts only once a checkpoint names it: recovery must have room for whatever the log holds.
 */
#include "base/bitmap.h"
#include "space/region.h"

static uint32_t node_blocks(const struct space *space)
{
	return BLOCKS_IN(space->store->label.node_bytes);
}

static int hold_copy(struct space *space, unsigned device, uint32_t blocks, struct extent *copy)
{
	struct search search = {.device = device, .blocks = blocks, .from_end = true, .over_claims = true};
	int result = space_reserve(space, blocks);
	if (result)
		return result;
	result = space_find(space, &search, &copy->start);
	copy->length = result ? 0 : blocks;
	result = result ? result : space_hold(space, copy);
	space_unreserve(space, blocks);
	return result;
}

static bool add_zone(struct space *space, uint32_t nodes)
{
	struct checkpoint *state = &space->store->state;
	struct extent copies[MIRRORS_MAX] = {0};
	struct zone zone = {.nodes = nodes};
	uint32_t before = checkpoint_node_count(state);
	bool placed = state->zone_count < ZONES_MAX &&
		      checkpoint_bytes_max(state->zone_count + 1, (uint64_t)before + nodes) <=
			      space->store->label.slot_blocks * BLOCK_BYTES;
	for (unsigned mirror = 0; mirror < state->mirror_count && placed; mirror++) {
		placed = !hold_copy(space, state->mirrors[mirror], nodes * node_blocks(space), &copies[mirror]);
		zone.block[mirror] = address_block(copies[mirror].start);
	}
	for (unsigned mirror = 0; mirror < state->mirror_count; mirror++)
		space_release(space, &copies[mirror]);
	if (!placed)
		return false;
	state->zones = reallocate(state->zones, (state->zone_count + 1) * sizeof zone);
	state->zones[state->zone_count++] = zone;
	state->nodes_used = reallocate(state->nodes_used, bitmap_bytes((uint64_t)before + nodes));
	bitmap_fill(state->nodes_used, before, round_up((uint64_t)before + nodes, 64), false);
	space_refresh(space);
	return true;
}

int zones_grow(struct space *space, uint64_t nodes)
{
	struct store *store = space->store;
	gate_enter(store->runtime, &store->checkpointing);
	uint32_t before = store->state.zone_count;
	for (uint64_t piece = REGION_BLOCKS / node_blocks(space); nodes && piece && store->writable;) {
		piece = MIN(piece, nodes);
		if (add_zone(space, (uint32_t)piece))
			nodes -= piece;
		else
			piece /= 2;
	}
	int result = store->state.zone_count > before ? store_checkpoint_held(store, NO_REWRITE) : -ENOSPC;
	if (!result)
		store->node_limit = checkpoint_node_count(&store->state);
	gate_leave(store->runtime, &store->checkpointing);
	return result;
}

/* How many zones to keep. A margin keeps a volume that is steady from growing and shrinking by turns. */
static uint32_t zones_needed(const struct store *store, uint32_t *nodes)
{
	uint64_t needed = store_nodes_needed(store, store_bytes_held(store));
	uint32_t zones = 0;
	*nodes = 0;
	do
		*nodes += store->state.zones[zones++].nodes;
	while (zones < store->state.zone_count && *nodes < needed + needed / 4);
	return zones;
}

uint64_t zones_spare_blocks(const struct space *space)
{
	const struct checkpoint *state = &space->store->state;
	uint32_t kept;
	zones_needed(space->store, &kept);
	return (uint64_t)(checkpoint_node_count(state) - kept) * node_blocks(space) * state->mirror_count;
}

int zones_shrink(struct space *space)
{
	struct store *store = space->store;
	gate_enter(store->runtime, &store->checkpointing);
	uint32_t nodes;
	uint32_t kept = zones_needed(store, &nodes);
	int result = 0;
	int dropped = store->writable ? (int)(store->state.zone_count - kept) : 0;
	if (dropped) {
		uint32_t total = checkpoint_node_count(&store->state);
		store->node_limit = nodes;
		if (bitmap_find(store->state.nodes_used, nodes, total, true) < total)
			result = store_checkpoint_held(store, nodes);
	}
	if (dropped && !result) {
		store->state.zone_count = kept;
		result = store_checkpoint_held(store, NO_REWRITE);
		space_refresh(space);
	}
	gate_leave(store->runtime, &store->checkpointing);
	return result ? result : dropped;
}
