#include "place/mirrors.h"

#include "place/request.h"
#include "pool/failure.h"
#include "pool/mirrors.h"
#include "store/zones.h"

enum { MINOR_RATIO = 4 };

uint64_t mirrors_blocks_needed(const struct store *store)
{
	return MIN(store_node_count(store), budget_nodes_wanted(store, 0)) * store_node_blocks(store);
}

/* Whether the volume could go on well without metadata on that device: an SSD, or a disk beside a much larger one. */
static bool is_minor(const struct space *space, unsigned device)
{
	const struct pool *pool = space->store->pool;
	bool minor = space_device_is_set_aside(space, device);
	for (unsigned other = 0; other < pool->device_count && !minor; other++)
		minor = space_device_is_open(space, other) &&
			pool_device_blocks(pool, other) / MINOR_RATIO >= pool_device_blocks(pool, device);
	return minor;
}

bool mirrors_outgrow(const struct space *space, unsigned device, uint64_t more_blocks)
{
	return space->devices[device].usable < more_blocks + (store_mirror_blocks(space->store) + more_blocks) / 4 &&
	       is_minor(space, device);
}

/*
 * The zones grow on all mirrors alike, so a mirror that is too small would leave the other disks' room unusable. It
 * becomes a mirror only with room for twice what the tree needs, and ceases to be one before the zones have filled it.
 */
static bool has_room_to_grow(const struct space *space, unsigned device)
{
	const struct store *store = space->store;
	if (pool_is_mirror(store->pool, device))
		return !mirrors_outgrow(space, device, 0);
	uint64_t room = space_device_is_set_aside(space, device) ? space_device_free(space, device)
								 : space->devices[device].usable;
	return room >= 2 * budget_nodes_wanted(store, 0) * store_node_blocks(store) || !is_minor(space, device);
}

bool mirrors_are_cramped(const struct placer *placer)
{
	const struct pool *pool = placer->space->store->pool;
	for (unsigned mirror = 0; mirror < pool->mirror_count; mirror++)
		if (!has_room_to_grow(placer->space, pool_mirror_device(pool, mirror)))
			return true;
	return false;
}

bool mirrors_can_make_room(const struct placer *placer, unsigned device, uint64_t nodes)
{
	struct space *space = placer->space;
	return space_device_is_open(space, device) &&
	       nodes * store_node_blocks(space->store) <= MIN(space_available(space), space->devices[device].usable);
}

uint32_t mirrors_nodes_for(const struct placer *placer, unsigned device, uint32_t ample)
{
	const struct store *store = placer->space->store;
	uint64_t room = space_device_free(placer->space, device) / store_node_blocks(store);
	uint64_t fewer = MIN(ample, MAX(room / 2, budget_nodes_wanted(store, 0)));
	bool cuts = space_device_is_set_aside(placer->space, device) ||
		    (room / 2 < ample && mirrors_can_make_room(placer, device, fewer));
	return cuts ? (uint32_t)fewer : ample;
}

static unsigned rank_of(const struct space *space, unsigned device, unsigned leaving)
{
	uint64_t others = pool_mirror_set(space->store->pool) & ~(leaving == ANY_DEVICE ? 0 : UINT64_C(1) << leaving);
	return pool_mirror_rank(space->store->pool, device, others);
}

static bool is_better(const struct space *space, unsigned device, unsigned rival, unsigned leaving)
{
	unsigned rank = rank_of(space, device, leaving), rival_rank = rank_of(space, rival, leaving);
	return rank != rival_rank ? rank > rival_rank
				  : space_device_free(space, device) > space_device_free(space, rival);
}

static unsigned best_successor(const struct space *space, unsigned leaving, uint64_t refused)
{
	uint64_t excluded = refused | pool_mirror_set(space->store->pool);
	unsigned best = ANY_DEVICE;
	for (unsigned device = 0; device < DEVICES_MAX; device++)
		if (!(excluded >> device & 1) && space_device_takes_pinned(space, device) &&
		    has_room_to_grow(space, device) && (best == ANY_DEVICE || is_better(space, device, best, leaving)))
			best = device;
	return best;
}

unsigned mirrors_choose_heir(const struct placer *placer, unsigned leaving)
{
	return best_successor(placer->space, leaving, 0);
}

bool mirrors_are_too_few(const struct placer *placer)
{
	const struct pool *pool = placer->space->store->pool;
	return pool->mirror_count < pool->mirrors_wanted && best_successor(placer->space, ANY_DEVICE, 0) != ANY_DEVICE;
}

/* The mirror with the lowest pool_mirror_rank; among equals, the last one. */
static unsigned worst_mirror(const struct space *space)
{
	const struct pool *pool = space->store->pool;
	unsigned worst = pool_mirror_device(pool, 0);
	for (unsigned mirror = 1; mirror < pool->mirror_count; mirror++) {
		unsigned device = pool_mirror_device(pool, mirror);
		worst = rank_of(space, device, device) <= rank_of(space, worst, worst) ? device : worst;
	}
	return worst;
}

bool mirrors_next_change(const struct placer *placer, uint64_t refused, struct mirror_change *change)
{
	const struct space *space = placer->space;
	const struct pool *pool = space->store->pool;
	*change = (struct mirror_change){best_successor(space, ANY_DEVICE, refused), ANY_DEVICE};
	if (pool->mirror_count < pool->mirrors_wanted && change->device != ANY_DEVICE)
		return true;
	*change = (struct mirror_change){ANY_DEVICE, worst_mirror(space)};
	if (pool->mirror_count > pool->mirrors_wanted)
		return true;
	for (unsigned mirror = pool->mirror_count; mirror--;) {
		unsigned leaving = pool_mirror_device(pool, mirror),
			 successor = best_successor(space, leaving, refused);
		*change = (struct mirror_change){successor, leaving};
		bool cramped = !has_room_to_grow(space, leaving);
		if (successor != ANY_DEVICE &&
		    (cramped || rank_of(space, successor, leaving) > rank_of(space, leaving, leaving)))
			return true;
		if (cramped && best_successor(space, leaving, 0) == ANY_DEVICE && pool_survives_without(pool, leaving))
			return true;
	}
	return false;
}
