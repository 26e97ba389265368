#include "place/claims.h"

enum { CLAIMS_MAX = 8192 };

#define JOB_OWNER (UINT64_C(1) << 61) /* no inode or group has such a number */

static void claim_link(struct placer *placer, struct claim *claim)
{
	map_insert(&placer->claims_by_address, &claim->range.node,
		   (struct key){0, claim->range.start + claim->range.length - 1});
	map_insert(&placer->claims_by_owner, &claim->by_owner,
		   (struct key){claim->owner, claim->logical + claim->range.length - 1});
}

/* A length of 0 drops the claim. */
static void claim_shorten(struct placer *placer, struct claim *claim, uint32_t length)
{
	map_remove(&placer->claims_by_address, &claim->range.node);
	map_remove(&placer->claims_by_owner, &claim->by_owner);
	space_stop_avoiding(placer->space, &claim->range);
	claim->range.length = length;
	if (length) {
		claim_link(placer, claim);
		return;
	}
	list_remove(&placer->claims_by_age, &claim->by_age);
	free(claim);
}

static struct claim *claim_from(const struct placer *placer, uint64_t address)
{
	return HOLDER(map_ceiling(&placer->claims_by_address, (struct key){0, address}), struct claim, range.node);
}

static struct claim *owners_claim_from(const struct placer *placer, uint64_t owner, uint64_t logical)
{
	struct claim *claim =
		HOLDER(map_ceiling(&placer->claims_by_owner, (struct key){owner, logical}), struct claim, by_owner);
	return claim && claim->owner == owner ? claim : NULL;
}

struct claim *claim_make(struct placer *placer, uint64_t owner, uint64_t logical, uint64_t start, uint64_t length)
{
	struct claim *own = owners_claim_from(placer, owner, logical);
	if (own && own->logical <= logical) {
		claim_shorten(placer, own, (uint32_t)(logical - own->logical));
		own = owners_claim_from(placer, owner, logical);
	}
	const struct claim *next = claim_from(placer, start);
	length = MIN(length, REGION_BLOCKS - start % REGION_BLOCKS);
	length = own ? MIN(length, own->logical - logical) : length;
	length = next ? MIN(length, next->range.start - MIN(next->range.start, start)) : length;
	if (!length || !region_at(placer->space, start))
		return NULL;
	if (placer->claims_by_age.count == CLAIMS_MAX)
		claim_shorten(placer, HOLDER(placer->claims_by_age.first, struct claim, by_age), 0);

	struct claim *claim = allocate(sizeof *claim);
	*claim = (struct claim){.owner = owner,
				.logical = logical,
				.range = {.start = start, .length = (uint32_t)length},
				.used = runtime_now(placer->meta->runtime)};
	claim_link(placer, claim);
	list_append(&placer->claims_by_age, &claim->by_age);
	return claim;
}

struct claim *claim_find(struct placer *placer, uint64_t owner, uint64_t logical)
{
	struct claim *claim = owners_claim_from(placer, owner, logical);
	if (!claim || claim->logical > logical)
		return NULL;
	claim->used = runtime_now(placer->meta->runtime);
	list_remove(&placer->claims_by_age, &claim->by_age);
	list_append(&placer->claims_by_age, &claim->by_age);
	return claim;
}

void claims_trim(struct placer *placer, uint64_t owner, uint64_t logical_end)
{
	for (struct claim *claim; (claim = owners_claim_from(placer, owner, logical_end));)
		claim_shorten(placer, claim, (uint32_t)(logical_end - MIN(logical_end, claim->logical)));
}

void claims_trim_file(struct placer *placer, uint64_t inode, uint64_t logical_end)
{
	EACH_COPY (copy, ALL_MAPS)
		claims_trim(placer, claim_owner(inode, copy), logical_end);
}

nanos claims_expire(struct placer *placer, nanos before)
{
	struct claim *oldest;
	while ((oldest = HOLDER(placer->claims_by_age.first, struct claim, by_age)) && oldest->used < before)
		claim_shorten(placer, oldest, 0);
	return oldest ? oldest->used : NEVER;
}

uint64_t claims_room_at(const struct placer *placer, uint64_t address, uint64_t owner)
{
	const struct claim *claim = claim_from(placer, address);
	if (claim && claim->owner == owner)
		return claim->range.start + claim->range.length - address;
	return claim ? claim->range.start - MIN(claim->range.start, address) : UINT64_MAX;
}

void claims_set_for_job(struct placer *placer, uint64_t job, uint64_t address, uint64_t blocks)
{
	claims_trim(placer, JOB_OWNER | job, 0);
	for (uint64_t done = 0; done < blocks;) {
		const struct claim *claim = claim_make(placer, JOB_OWNER | job, done, address + done, blocks - done);
		if (!claim)
			break;
		done += claim->range.length;
	}
}
