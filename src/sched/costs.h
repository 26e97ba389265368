/*
 * The sizes that follow from a drive. Nearly all rest on one figure, the blocks that it could have transferred during
 * a seek: about 2.4 MB on a desktop disk. Whoever needs to know whether something is small, or long enough, asks here.
 */
#pragma once

#include "sched/model.h"

struct costs {
	uint64_t seek_blocks;	/* what could be transferred during a seek to an unrelated place */
	uint64_t turn_blocks;	/* and during one revolution: reading over a shorter gap is as quick as skipping it */
	uint64_t second_blocks; /* and in a second */
};

/* By the calibration alone, so that sizes hold still while the volume is mounted. */
struct costs costs_of(const struct model *model);

/* What one more request costs on that device. Sizes on an SSD are those of a hard disk, but this is not. */
struct costs costs_of_request(const struct model *model);

/* A run so long that its seek takes one part in `parts` of the time. */
static inline uint64_t costs_run_blocks(struct costs costs, uint64_t parts)
{
	return costs.seek_blocks * (parts - 1);
}

/* A file or request up to this size costs a tenth more than its seek alone, so it matters where it lies, not how. */
static inline uint64_t costs_cheap_blocks(struct costs costs)
{
	return costs.seek_blocks / 10;
}

/* Beyond this size the seek adds less than a tenth: the file is large, and a disk of its own is worth most to it. */
static inline uint64_t costs_middling_blocks(struct costs costs)
{
	return costs.seek_blocks * 10;
}
