/* Allocating blocks for the copies that a range lacks, each on a different disk. */
#pragma once

#include "write/writer.h"

struct copy_order {
	struct inode *inode;
	struct place_hints *hints;
	enum place_purpose purpose;
	unsigned maps;	   /* a bit for each copy that should get blocks */
	unsigned reserved; /* how many of them have space reserved; the others get only unreserved space */
	uint64_t taken;	   /* a bit for each device that has a copy besides those in `copies` */
	unsigned placed;   /* out: the copies that got blocks */
};

/*
 * Adds held extents to `copies`, for as many copies as find room, perhaps none. Shortens the range to what all of them
 * cover. After an error nothing is held. May sleep.
 */
MUST_USE int copies_place(struct writer *writer, struct copy_order *order, struct copies *copies);
void copies_release(struct writer *writer, const struct copies *copies, unsigned maps);
