#include "place/mirrors.h"

#include "place/request.h"
#include "pool/mirrors.h"

static uint64_t mirrors_without(const struct pool *pool, unsigned leaving)
{
	return pool_mirror_set(pool) & ~(leaving == ANY_DEVICE ? 0 : UINT64_C(1) << leaving);
}

static unsigned rank_of(const struct space *space, unsigned device, unsigned leaving)
{
	return pool_mirror_rank(space->store->pool, device, mirrors_without(space->store->pool, leaving));
}

static bool is_better(const struct space *space, unsigned device, unsigned rival, unsigned leaving)
{
	unsigned rank = rank_of(space, device, leaving), rival_rank = rank_of(space, rival, leaving);
	return rank != rival_rank ? rank > rival_rank
				  : space_device_free(space, device) > space_device_free(space, rival);
}

static unsigned best_heir(const struct space *space, unsigned leaving, uint64_t refused)
{
	uint64_t excluded = refused | pool_mirror_set(space->store->pool);
	unsigned best = ANY_DEVICE;
	for (unsigned device = 0; device < DEVICES_MAX; device++)
		if (!(excluded >> device & 1) && space_device_is_open(space, device) &&
		    (best == ANY_DEVICE || is_better(space, device, best, leaving)))
			best = device;
	return best;
}

unsigned mirrors_choose_heir(const struct placer *placer, unsigned leaving)
{
	return best_heir(placer->space, leaving, 0);
}

bool mirrors_next_change(const struct placer *placer, uint64_t refused, struct mirror_change *change)
{
	const struct space *space = placer->space;
	const struct pool *pool = space->store->pool;
	if (pool_mirror_count(pool) < pool_mirrors_wanted(pool)) {
		*change = (struct mirror_change){best_heir(space, ANY_DEVICE, refused), ANY_DEVICE};
		return change->device != ANY_DEVICE;
	}
	for (unsigned mirror = pool_mirror_count(pool); mirror--;) {
		unsigned leaving = pool_mirror_device(pool, mirror), heir = best_heir(space, leaving, refused);
		*change = (struct mirror_change){heir, leaving};
		if (heir != ANY_DEVICE && rank_of(space, heir, leaving) > rank_of(space, leaving, leaving))
			return true;
	}
	return false;
}
