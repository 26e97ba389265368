/*
 * A claim is speculative preallocation: a free range that is kept for a file, a directory, a stripe group or a job, in
 * memory only. Searches go around it, and its blocks count as free. Nothing here sleeps.
 */
#pragma once

#include "place/placer.h"

struct claim {
	struct avoided range;
	struct map_node by_owner;
	struct link by_age;
	uint64_t owner; /* a group number, or claim_owner() */
	uint64_t logical;
	nanos used;
};

static inline uint64_t claim_owner(uint64_t inode, unsigned copy)
{
	return (uint64_t)copy << 56 | inode;
}

/* Claims the front of the range, up to the next claim or the region's end. NULL if that leaves nothing. */
struct claim *claim_make(struct placer *placer, uint64_t owner, uint64_t logical, uint64_t start, uint64_t length);
/* The owner's claim that covers `logical`, which counts as a use of it; or NULL. */
struct claim *claim_find(struct placer *placer, uint64_t owner, uint64_t logical);
/* How many blocks from `address` on are claimed by nobody but `owner`, which may be 0. */
uint64_t claims_room_at(const struct placer *placer, uint64_t address, uint64_t owner);
void claims_trim(struct placer *placer, uint64_t owner, uint64_t logical_end);	    /* 0 drops them all */
void claims_trim_file(struct placer *placer, uint64_t inode, uint64_t logical_end); /* of all its copies */
void claims_set_for_job(struct placer *placer, uint64_t job, uint64_t address, uint64_t blocks);
/* Drops the claims last used before then. Returns when the oldest of the rest was used, or NEVER. */
nanos claims_expire(struct placer *placer, nanos before);
