/* What a caller of place() says about the blocks that it wants. */
#pragma once

#include "place/placer.h"

/* What placement remembers of a file that is being written. Its writer keeps this. Zero is nothing. */
struct place_hints {
	unsigned writers;
	bool reopened; /* it had contents when it was opened, so it is likely to be appended to again */
	struct place_mark {
		uint64_t end, next; /* the logical block and the address after the last that were placed */
	} marks[COPY_MAPS];
};

static inline bool place_expects_growth(const struct place_hints *hints)
{
	return hints->writers || hints->reopened;
}

enum place_purpose {
	/*
	 * Blocks for a file, which the caller has reserved. They come held: at least one, for the front of the range.
	 */
	PLACE_WRITEBACK,
	PLACE_PREALLOCATION, /* the range is all that the file is going to get */
	/* Blocks that come held, out of those that nobody has reserved. */
	PLACE_AT,    /* as many as are free from `goal` on, perhaps none */
	PLACE_ZONE,  /* all of them in one run, for metadata */
	PLACE_SPARE, /* the front of them, for a spare copy on `device` */
	/* A free run that is not held, for a job that fills it step by step with PLACE_AT. */
	PLACE_MOVE,	/* the longest, up to `blocks` */
	PLACE_MIRROR,	/* the same for a copy of a zone, which goes before all claims */
	PLACE_CLEARING, /* not free at all: the innermost run that would be, were file data moved out of it */
	PLACE_JOIN,	/* for fragments that should lie together: behind `goal`, where `front` is, or the longest */
};

struct place_request {
	enum place_purpose purpose;
	uint64_t blocks;

	/* For a file. */
	struct inode *inode;
	struct place_hints *hints;
	uint64_t logical;
	unsigned copy;	/* that the blocks are for; moves have these two as well */
	uint64_t avoid; /* a bit for each device that must not get them */

	/* For the others. */
	unsigned device;
	bool inner;	     /* as far in as possible, instead of as far out */
	uint64_t first, end; /* blocks of the device to stay within; `end` 0: all */
	uint64_t goal;	     /* an address, or 0 */

	/* For PLACE_JOIN. */
	uint64_t job;			      /* whose claim is given up before a search */
	uint64_t front_address, front_blocks; /* the first fragment; address 0 if it must move */
	uint64_t longest;		      /* out: if less than `blocks`, the device has no longer run */
};
