/* Blocks for the copies that a range lacks, each on a disk of its own. */
#pragma once

#include "write/writer.h"

struct copy_order {
	struct inode *inode;
	struct place_hints *hints;
	enum place_purpose purpose;
	unsigned maps;	   /* a bit for each that should get blocks */
	unsigned reserved; /* for how many the caller has reserved. The others get only what nobody has. */
	uint64_t taken;	   /* a bit for each device that has a copy besides those in `copies` */
	unsigned placed;   /* out: the maps that got some */
};

/*
 * Adds held extents to `copies`, as many as can be had, perhaps none, and shortens its range to what they all cover.
 * After an error nothing is held. May sleep.
 */
MUST_USE int copies_place(struct writer *writer, struct copy_order *order, struct copies *copies);
void copies_release(struct writer *writer, const struct copies *copies, unsigned maps);
