/*
 * An agenda is the list of ranges that a program has said it will read, in that order, and how far the program has got.
 * A position counts the blocks of all ranges before it. Pure; prefetch.h does the I/O.
 */
#pragma once

#include "base/map.h"

enum { AGENDA_THREADS = 128 };

struct agenda_range {
	uint64_t inode, first, blocks;
};

/* Consecutive reads that each went to a later range than the one before. */
struct ascent_run {
	uint64_t range_end; /* the position after the range that was read last */
	unsigned steps;
};

/* Zero is empty. */
struct agenda {
	struct map by_position, by_block;
	uint64_t end;	 /* the position after the last range */
	uint64_t cursor; /* the program has read up to here, but for stragglers */
	uint64_t leap;	 /* where the program went on after it last left out much of the list */
	uint64_t stray;	 /* the position of the last read, if that was far ahead of the cursor; or 0 */
	struct ascent_run all, threads[AGENDA_THREADS];
};

/* A read of something that is on the agenda. */
struct agenda_read {
	uint64_t position;
	bool in_order; /* its thread, or all threads together, have lately kept to the agenda's order */
};

void agenda_add(struct agenda *agenda, struct agenda_range range); /* not an empty one */
void agenda_forget(struct agenda *agenda, uint64_t position);	   /* the ranges that end by there */
uint64_t agenda_bytes(const struct agenda *agenda);		   /* of memory */
/* What lies from `position` on, as far as one range goes and no further than `end`. It must not be forgotten. */
struct agenda_range agenda_at(const struct agenda *agenda, uint64_t position, uint64_t end);

/*
 * Returns false if the range is not on the agenda. Otherwise the cursor advances to it. If that is more than `slack`
 * blocks, it takes a second read to confirm the leap.
 */
bool agenda_note_read(struct agenda *agenda, struct agenda_range range, uint32_t thread, uint64_t slack,
		      struct agenda_read *read);
