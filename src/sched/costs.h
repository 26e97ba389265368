/*
 * Size thresholds that follow from a drive's speed. Nearly all derive from one figure, the blocks that the drive could
 * transfer in the time of a seek: about 2.4 MB on a desktop disk. Code that must know whether a file is small, or an
 * extent long enough, asks here.
 */
#pragma once

#include "sched/model.h"

struct costs {
	uint64_t seek_blocks;	/* what could be transferred during a seek to an unrelated place */
	uint64_t track_blocks;	/* and during one revolution: reading over a shorter gap is as quick as skipping it */
	uint64_t second_blocks; /* and in a second */
};

/* From the calibration alone, so that the thresholds do not change while the volume is mounted. */
struct costs costs_of(const struct model *model);

/* The cost of one more request. For an SSD, costs_of gives a typical hard disk's figures, but this gives its own. */
struct costs costs_of_request(const struct model *model);

/* The length of an extent whose seek takes 1/`parts` of the time to read it. */
static inline uint64_t costs_run_blocks(struct costs costs, uint64_t parts)
{
	return costs.seek_blocks * (parts - 1);
}

/* Up to this size the transfer adds at most a tenth to the seek, so only the position of the data matters. */
static inline uint64_t costs_cheap_blocks(struct costs costs)
{
	return costs.seek_blocks / 10;
}

/* Beyond this size the seek adds less than a tenth to the transfer. Such a file gains most from a disk of its own. */
static inline uint64_t costs_large_blocks(struct costs costs)
{
	return costs.seek_blocks * 10;
}
