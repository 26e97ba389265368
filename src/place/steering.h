/*
 * Keeps the copies of new data from stranding free space (see space/spread.h). A disk's leeway is how much more data
 * may pass it over before some of its room is stranded. While all disks have leeway, copies go where they like, and
 * stay there. A disk that has none left must get a copy of each new block: a new copy starts there, or else a growing
 * one changes over to it. Such a disk gains no leeway from then on, so a file changes disks only a few times. Nothing
 * here sleeps.
 */
#pragma once

#include "place/placer.h"
#include "space/spread.h"

/* The caller sets the first fields, and zeros the rest. */
struct steering {
	const struct inode *inode;
	unsigned maps;		   /* the copies that need blocks */
	unsigned homes[COPY_MAPS]; /* for each copy that the policy asks for, the device that it is on, or ANY_DEVICE */
	uint64_t taken;		   /* the devices that have these blocks already */
	uint64_t blocks;	   /* that the file is expected to get from here on */

	uint64_t devices;     /* out: those that the copies should lie on, as far as that is settled */
	struct spread spread; /* before the blocks were placed */
	uint64_t capacity;
};

/* For each copy, the devices that it should keep off: the other copies' homes, or all but the one that needs it. */
void steering_choose(struct steering *steering, const struct placer *placer, uint64_t avoided[COPY_MAPS]);
/* How many blocks may go to those devices before the file must be steered again. */
uint64_t steering_reach(const struct steering *steering, const struct placer *placer, uint64_t devices);
