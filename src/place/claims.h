/*
 * A claim is speculative preallocation: a free range that is kept for a file, a directory, a stripe group or a job.
 * Claims exist only in memory. Other searches avoid a claim, but its blocks still count as free. Nothing here sleeps.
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

/* Claims the front of the range, up to the next claim or the region's end. Returns NULL if that is nothing. */
struct claim *claim_make(struct placer *placer, uint64_t owner, uint64_t logical, uint64_t start, uint64_t length);
/* The owner's claim that covers `logical`, or NULL. Finding a claim renews it. */
struct claim *claim_find(struct placer *placer, uint64_t owner, uint64_t logical);
/* How many blocks from `address` on are claimed by nobody other than `owner`. With `owner` 0: by nobody at all. */
uint64_t claims_room_at(const struct placer *placer, uint64_t address, uint64_t owner);
void claims_trim(struct placer *placer, uint64_t owner, uint64_t logical_end); /* cuts at that block; 0 drops all */
void claims_trim_file(struct placer *placer, uint64_t inode, uint64_t logical_end); /* of all its copies */
/* Claims a range for a job, to keep other writers out of it. Each job has one range; 0 blocks drops it. */
void claims_set_for_job(struct placer *placer, uint64_t job, uint64_t address, uint64_t blocks);
/* Drops the claims that were last used before that time. Returns when the oldest other one was used, or NEVER. */
nanos claims_expire(struct placer *placer, nanos before);
