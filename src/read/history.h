/*
 * Recent activity: the visits that the learner has not saved yet, and a table of the busiest files. A visit is a
 * sequence of reads of one file, in order, by any threads; a file may have many at once, at different places. A burst
 * is all the reads between two long pauses. Zero is empty. Nothing here sleeps.
 */
#pragma once

#include "base/runtime.h"
#include "read/order.h"

enum { VISITS_KEPT = 65536, TRAFFIC_KEPT = 32, READERS_KEPT = 251, TALLIES_KEPT = 256 };

/* A pause this long ends a burst. */
#define BURST_PAUSE (9 * SECOND)

/* The bytes read and written of one busy file. No file outside the table has moved more than a `weight` in it. */
struct traffic {
	uint64_t inode, bytes_read, bytes_written;
	uint64_t weight;
};

struct history {
	struct recent_visit *ring; /* visit n is at n % VISITS_KEPT; the visits on probation follow */
	uint64_t visit_count, probation_count;
	struct map by_end; /* the visits of this burst that a read may continue, by file and next block */
	uint32_t burst;
	uint32_t clock; /* blocks read in this burst */
	nanos last_read;
	nanos last_wait;		    /* when a read last ended */
	uint32_t last_visits[READERS_KEPT]; /* when the visit began that each thread read last, plus 1 */
	struct tally {
		uint64_t inode;
		uint32_t visits;
	} tallies[TALLIES_KEPT]; /* of the files that have had several visits in this burst */
	struct read_order order;
	uint64_t uses; /* changes whenever somebody uses the volume */
	/* If `runtime` is set, `burst_begun` is woken by the first read of each burst. */
	struct runtime *runtime;
	struct waitq burst_begun;
	struct traffic traffic[TRAFFIC_KEPT];
};

void history_note_read(struct history *history, uint64_t inode, uint32_t thread, uint64_t offset, uint64_t bytes,
		       nanos now);
/* The read of block `first` has ended, and `fetched` of its blocks came from a disk. */
void history_note_wait(struct history *history, uint64_t inode, uint64_t first, uint64_t fetched, nanos began,
		       nanos now);
void history_note_write(struct history *history, uint64_t inode, uint64_t bytes);

static inline void history_note_use(struct history *history)
{
	history->uses++;
}

/* Appends the visits, oldest first. */
void history_copy_visits(const struct history *history, struct bytes *visits);
void history_forget_visits(struct history *history); /* and ends the burst */
