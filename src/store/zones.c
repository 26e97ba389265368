#include "store/zones.h"

#include "base/bitmap.h"
#include "store/touch.h"

struct zone store_zone(const struct store *store, uint32_t zone)
{
	ASSERT(zone < store->state.zone_count);
	return store->state.zones[zone];
}

bool store_zone_blocks(const struct store *store, unsigned device, uint32_t index, uint64_t *first, uint64_t *end)
{
	uint32_t zone = index % store->state.zone_count, round = index / store->state.zone_count;
	if (round > store->state.duplicated || !pool_is_mirror(store->pool, device))
		return false;
	*first = store->state.zones[zone].block[pool_mirror_of(store->pool, device) + round];
	*end = *first + (uint64_t)store->state.zones[zone].nodes * store_node_blocks(store);
	return true;
}

uint64_t store_mirror_blocks(const struct store *store)
{
	return (uint64_t)store_node_count(store) * store_node_blocks(store);
}

uint32_t store_node_count(const struct store *store)
{
	return checkpoint_node_count(&store->state);
}

uint32_t store_permanent_nodes(const struct store *store)
{
	return (uint32_t)MIN(store->state.zones[0].nodes, FIRST_ZONE_BYTES / store_node_bytes(store));
}

bool store_node_in_use(const struct store *store, uint32_t number)
{
	return bitmap_test(store->state.nodes_used, number);
}

uint64_t store_nodes_in_use(const struct store *store)
{
	uint64_t nodes = 0, words = divide_up(store_node_count(store), 64);
	for (uint64_t word = 0; word < words; word++)
		nodes += (uint64_t)__builtin_popcountll(store->state.nodes_used[word]);
	return nodes;
}

/* Half of the list is kept for large zones, or a full volume could use it up on crumbs and never grow again. */
bool store_zones_fit(const struct store *store, uint32_t zones, uint64_t nodes)
{
	return zones <= MIN(ZONES_MAX, ZONES_MAX / 2 + nodes / LARGE_ZONE_NODES) &&
	       checkpoint_fits(&store->pool->label, zones, nodes);
}

void store_add_zone(struct store *store, struct zone zone)
{
	struct checkpoint *state = &store->state;
	uint64_t before = store_node_count(store);
	state->zones = reallocate(state->zones, (state->zone_count + 1) * sizeof zone);
	state->zones[state->zone_count++] = zone;
	state->nodes_used = reallocate(state->nodes_used, bitmap_bytes(before + zone.nodes));
	bitmap_fill(state->nodes_used, before, round_up(before + zone.nodes, 64), false);
}

int store_record_zones(struct store *store)
{
	int result = store_checkpoint_held(store);
	if (!result)
		store->node_limit = store_node_count(store);
	return result;
}

/* The zones, cut wherever a run ends, and with the runs as the places of that copy. */
static struct bytes zones_with_copy(const struct store *store, unsigned copy, const struct bytes *runs)
{
	struct bytes zones = {0};
	const struct node_run *run = ARRAY_AT(struct node_run, runs, 0);
	for (uint32_t index = 0, used = 0; index < store->state.zone_count; index++) {
		for (struct zone rest = store->state.zones[index]; rest.nodes;) {
			struct zone part = rest;
			part.nodes = MIN(rest.nodes, run->nodes - used);
			part.block[copy] = run->block + (uint64_t)used * store_node_blocks(store);
			bytes_append(&zones, &part, sizeof part);
			rest.nodes -= part.nodes;
			for (unsigned other = 0; other < tree_copy_count(store); other++)
				rest.block[other] += (uint64_t)part.nodes * store_node_blocks(store);
			used = (used + part.nodes) % run->nodes;
			run += !used;
		}
	}
	return zones;
}

bool store_copy_fits(const struct store *store, const struct bytes *runs)
{
	struct bytes zones = zones_with_copy(store, 0, runs);
	bool fits = store_zones_fit(store, (uint32_t)ARRAY_COUNT(struct zone, &zones), store_node_count(store));
	bytes_free(&zones);
	return fits;
}

void store_place_copy(struct store *store, unsigned copy, const struct bytes *runs)
{
	ASSERT(copy < MIRRORS_MAX);
	struct bytes zones = zones_with_copy(store, copy, runs);
	free(store->state.zones);
	store->state.zones = ARRAY_AT(struct zone, &zones, 0);
	store->state.zone_count = (uint32_t)ARRAY_COUNT(struct zone, &zones);
}

int store_add_duplicate(struct store *store, const struct bytes *runs)
{
	ASSERT(store->state.mirror_count == 1);
	store_place_copy(store, 1, runs);
	store->state.duplicated = true;
	return store_checkpoint_held(store);
}

/* The number behind the `count`th last node in use, or `least` if that is higher. */
static uint32_t number_behind(const struct store *store, uint64_t count, uint32_t least)
{
	uint32_t number = store_node_count(store);
	while (number > least) {
		if (!store->state.nodes_used[(number - 1) / 64])
			number = (uint32_t)round_down(number - 1, 64);
		else if (store_node_in_use(store, number - 1) && !--count)
			break;
		else
			number--;
	}
	return MAX(number, least);
}

uint32_t store_nodes_after_moving(const struct store *store, uint64_t moves)
{
	return number_behind(store, moves + 1, 1);
}

static bool is_used_beyond_limit(const struct store *store)
{
	uint32_t total = store_node_count(store);
	return bitmap_find(store->state.nodes_used, store->node_limit, total, true) < total;
}

static int vacate(struct store *store)
{
	int result = 0;
	for (struct key cursor = KEY_FIRST; !result && !key_equal(cursor, KEY_LAST) && is_used_beyond_limit(store) &&
					    !task_is_cancelled(store->runtime);) {
		touch_nodes(store, store->node_limit, &cursor);
		result = store_checkpoint_held(store);
	}
	return result;
}

int store_cut_zones(struct store *store, uint32_t nodes)
{
	struct checkpoint *state = &store->state;
	ASSERT(nodes && nodes <= store_node_count(store));
	store->node_limit = nodes;
	int result = vacate(store);
	store->node_limit = nodes = number_behind(store, 1, nodes);
	if (result || nodes == store_node_count(store))
		return result;
	for (state->zone_count = 1; nodes > state->zones[state->zone_count - 1].nodes; state->zone_count++)
		nodes -= state->zones[state->zone_count - 1].nodes;
	state->zones[state->zone_count - 1].nodes = nodes;
	return store_checkpoint_held(store);
}
