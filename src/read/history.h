/*
 * Recent activity: the visits that the learner has not saved yet, and a table of the busiest files. A visit is a
 * sequence of reads of one file, in order. A burst is all the reads between two long pauses. Zero is empty. Nothing
 * here sleeps.
 */
#pragma once

#include "base/runtime.h"
#include "format/items.h"

enum { VISITS_KEPT = 65536, TRAFFIC_KEPT = 32, READERS_KEPT = 61 };

/* A pause this long ends a burst. */
#define BURST_PAUSE (9 * SECOND)

/* The bytes read and written of one busy file. No file outside the table has moved more than a `weight` in it. */
struct traffic {
	uint64_t inode, bytes_read, bytes_written;
	uint64_t weight;
};

struct history {
	struct recent_visit *ring; /* visit n is at n % VISITS_KEPT */
	uint64_t visit_count;
	struct map latest; /* each file's latest visit of this burst */
	uint32_t clock;	   /* blocks read in this burst */
	nanos last_read;
	uint64_t last_inodes[READERS_KEPT]; /* what each thread read last */
	uint64_t uses;			    /* changes whenever somebody uses the volume */
	/* If `runtime` is set, `burst_begun` is woken by the first read of each burst. */
	struct runtime *runtime;
	struct waitq burst_begun;
	struct traffic traffic[TRAFFIC_KEPT];
};

void history_note_read(struct history *history, uint64_t inode, uint32_t thread, uint64_t offset, uint64_t bytes,
		       nanos now);
void history_note_write(struct history *history, uint64_t inode, uint64_t bytes);

static inline void history_note_use(struct history *history)
{
	history->uses++;
}

/* Appends the visits, oldest first. */
void history_copy_visits(const struct history *history, struct bytes *visits);
void history_forget_visits(struct history *history); /* and ends the burst */
