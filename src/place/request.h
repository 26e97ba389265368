/* The arguments of place(). */
#pragma once

#include "place/placer.h"

/* What placement remembers of a file that is being written. The file's writer owns it; zero is a fresh state. */
struct place_hints {
	unsigned writers;
	bool reopened; /* it had contents when it was opened, so it is likely to be appended to again */
	struct place_mark {
		uint64_t end, next; /* the logical block and the address behind the last placed block */
	} marks[COPY_MAPS];
};

static inline bool place_expects_growth(const struct place_hints *hints)
{
	return hints->writers || hints->reopened;
}

enum place_purpose {
	/*
	 * For these two the caller has reserved space. The result is held (taken, but in no extent yet), and covers at
	 * least the first block of the range.
	 */
	PLACE_WRITEBACK,
	PLACE_PREALLOCATION, /* the range is all that the file is going to get */
	/* These three also hold their result, but take only space that nobody has reserved. */
	PLACE_AT,     /* as many as are free from `goal` on, perhaps none */
	PLACE_ZONE,   /* all of them in one run, for metadata */
	PLACE_CACHED, /* the front of the range, for a cached copy on `device` */
	/* These only find a run. A job then takes it piece by piece, with PLACE_AT. */
	PLACE_MOVE,	/* the longest, up to `blocks` */
	PLACE_MIRROR,	/* the same for a mirror's copy of a metadata zone; it ignores claims */
	PLACE_CLEARING, /* the innermost run that would be free if file data were moved out */
	PLACE_JOIN,	/* to join fragments: at `goal`, behind the first fragment, or the longest */
};

struct place_request {
	enum place_purpose purpose;
	uint64_t blocks;

	/* For a file. */
	struct inode *inode;
	struct place_hints *hints;
	uint64_t logical;
	unsigned copy;	/* the copy that the blocks are for; moves set this too */
	uint64_t avoid; /* a bit for each device that must not get them */

	/* For the other purposes. */
	unsigned device;
	bool inner;	     /* as far in as possible, instead of as far out */
	uint64_t first, end; /* blocks of the device to stay within; `end` 0: all */
	uint64_t goal;	     /* an address, or 0 */

	/* For PLACE_JOIN. */
	uint64_t job;			      /* the job whose claim is dropped before a search */
	uint64_t front_address, front_blocks; /* the first fragment; address 0 if it must move */
	uint64_t longest;		      /* out: if less than `blocks`, the device has no longer run */
};
