/* Claims, by their last address and by their owner's last logical block. */
#include "space/region.h"

enum { CLAIMS_MAX = 8192 };

static void claim_link(struct space *space, struct claim *claim)
{
	map_insert(&space->claims_by_address, &claim->by_address, (struct key){0, claim->start + claim->length - 1});
	map_insert(&space->claims_by_owner, &claim->by_owner,
		   (struct key){claim->owner, claim->logical + claim->length - 1});
}

/* To nothing, which drops it. */
static void claim_shorten(struct space *space, struct claim *claim, uint32_t length)
{
	map_remove(&space->claims_by_address, &claim->by_address);
	map_remove(&space->claims_by_owner, &claim->by_owner);
	region_at(space, claim->start)->longest_open = REGION_BLOCKS;
	claim->length = length;
	if (length) {
		claim_link(space, claim);
		return;
	}
	list_remove(&space->claims_by_age, &claim->by_age);
	free(claim);
}

struct claim *claim_from(const struct space *space, uint64_t address)
{
	return HOLDER(map_ceiling(&space->claims_by_address, (struct key){0, address}), struct claim, by_address);
}

static struct claim *owners_claim_from(const struct space *space, uint64_t owner, uint64_t logical)
{
	struct claim *claim =
		HOLDER(map_ceiling(&space->claims_by_owner, (struct key){owner, logical}), struct claim, by_owner);
	return claim && claim->owner == owner ? claim : NULL;
}

struct claim *claim_make(struct space *space, uint64_t owner, uint64_t logical, uint64_t start, uint64_t length)
{
	struct claim *own = owners_claim_from(space, owner, logical);
	if (own && own->logical <= logical) {
		claim_shorten(space, own, (uint32_t)(logical - own->logical));
		own = owners_claim_from(space, owner, logical);
	}
	const struct claim *next = claim_from(space, start);
	length = MIN(length, REGION_BLOCKS - start % REGION_BLOCKS);
	length = own ? MIN(length, own->logical - logical) : length;
	length = next ? MIN(length, next->start - MIN(next->start, start)) : length;
	if (!length || !region_at(space, start))
		return NULL;
	if (space->claims_by_age.count == CLAIMS_MAX)
		claim_shorten(space, HOLDER(space->claims_by_age.first, struct claim, by_age), 0);

	struct claim *claim = allocate(sizeof *claim);
	*claim = (struct claim){.owner = owner,
				.logical = logical,
				.start = start,
				.length = (uint32_t)length,
				.used = runtime_now(space->store->runtime)};
	claim_link(space, claim);
	list_append(&space->claims_by_age, &claim->by_age);
	return claim;
}

struct claim *claim_find(struct space *space, uint64_t owner, uint64_t logical)
{
	struct claim *claim = owners_claim_from(space, owner, logical);
	if (!claim || claim->logical > logical)
		return NULL;
	claim->used = runtime_now(space->store->runtime);
	list_remove(&space->claims_by_age, &claim->by_age);
	list_append(&space->claims_by_age, &claim->by_age);
	return claim;
}

void claims_trim(struct space *space, uint64_t owner, uint64_t logical_end)
{
	for (struct claim *claim; (claim = owners_claim_from(space, owner, logical_end));)
		claim_shorten(space, claim, (uint32_t)(logical_end - MIN(logical_end, claim->logical)));
}

nanos claims_expire(struct space *space, nanos before)
{
	struct claim *oldest;
	while ((oldest = HOLDER(space->claims_by_age.first, struct claim, by_age)) && oldest->used < before)
		claim_shorten(space, oldest, 0);
	return oldest ? oldest->used : NEVER;
}
