/*
 * What was read and written lately: the visits that the learner has not saved yet, and a table of the busiest files.
 * A run is all reads between two pauses. Zero is empty. Nothing here sleeps.
 */
#pragma once

#include "base/runtime.h"
#include "format/items.h"

enum { VISITS_KEPT = 65536, TRAFFIC_KEPT = 32, READERS_KEPT = 61 };

/* A pause this long ends a run. */
#define RUN_PAUSE (9 * SECOND)

/* Bytes moved lately, for the busiest files. A file that is not in the table has moved less than any that is. */
struct traffic {
	uint64_t inode, bytes_read, bytes_written;
	uint64_t weight;
};

struct history {
	struct recent_visit *ring; /* visit n is at n % VISITS_KEPT */
	uint64_t visit_count;
	struct map latest; /* each file's latest visit of this run */
	uint32_t clock;	   /* blocks read in this run */
	nanos last_read;
	uint64_t last_inodes[READERS_KEPT]; /* what each thread read last */
	uint64_t uses;			    /* changes whenever somebody uses the volume */
	/* If `runtime` is set, `run_begun` is woken by the first read of each run. */
	struct runtime *runtime;
	struct waitq run_begun;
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
void history_forget_visits(struct history *history); /* and ends the run */
