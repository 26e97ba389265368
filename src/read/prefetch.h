/*
 * Prefetching what a program has declared that it will read: its agenda (agenda.h).
 *
 * A window of the agenda is kept in the cache, where its pages are the last to be evicted. It is filled by sweeps, one
 * at a time: thousands of ranges are queued at once, and the scheduler serves them in disk order. An agenda that fits
 * takes one sweep. For a longer one, the next sweep begins when the program has used half of the window.
 *
 * A program that reads in the agenda's order and catches up waits for the sweep. If its reads went first, as others do,
 * they would cost a seek each, and leave the sweep no time to get ahead.
 *
 * One task calls prefetch_step and prefetch_end. Any may add ranges.
 */
#pragma once

#include "read/agenda.h"
#include "read/readahead.h"
#include "read/scattered.h"

#define PREFETCH_FOR_ALL UINT32_MAX /* as a `user` */

/* All that run on a volume. Zero is none. */
struct prefetches {
	struct list running;
	struct waitq progress; /* for readers */
	struct waitq work;     /* for prefetch_step */
};

struct prefetch {
	struct link link;
	struct prefetches *all;
	struct readahead *readahead;
	uint32_t user; /* whose reads it follows */
	enum queue_class class;
	uint8_t holder; /* marks its pages: see page_set_holder */
	struct agenda agenda;
	/* Positions, in ascending order. */
	uint64_t tail;	  /* what lies before this is no longer held */
	uint64_t loaded;  /* the current sweep begins here */
	uint64_t head;	  /* and ends here */
	uint64_t offered; /* ranges from here on wait for prefetch_offer */
	bool complete;	  /* no more ranges will come */

	struct bytes sweep;	/* of struct agenda_range, by inode and block */
	size_t queued, arrived; /* how many of those */
	uint64_t done_blocks;	/* of the agenda: swept, or left out by the program */
	uint64_t fetched_blocks;
	nanos active_at; /* when it last had work, or saw a read */
	struct prefetch_worker {
		uint64_t position;
		nanos seen_at;
	} workers[AGENDA_THREADS]; /* the program's threads that read in order */
};

/* -EBUSY if too many are running. */
MUST_USE int prefetch_begin(struct prefetch *prefetch, struct prefetches *all, struct readahead *readahead,
			    uint32_t user, enum queue_class class);
/* What has been read stays, as ordinary cached data. */
void prefetch_end(struct prefetch *prefetch);

/* These five never sleep. */
uint64_t prefetch_window_blocks(const struct prefetch *prefetch);
bool prefetch_has_room(const struct prefetch *prefetch);   /* for another range */
nanos prefetch_idle_time(const struct prefetch *prefetch); /* how long its window has been full and unread, or 0 */
/* The part of the range that the file has. */
void prefetch_add(struct prefetch *prefetch, const struct inode *inode, uint64_t offset, uint64_t bytes);
/* Lets sweeps take all that was added. The longer the caller can put this off, the more there is to sort. */
void prefetch_offer(struct prefetch *prefetch, bool complete);

/* Works, or waits for work, for about a tenth of a second. Returns false once all has been read. */
bool prefetch_step(struct prefetch *prefetch);

/*
 * Call this before each read. It may wait for a sweep. Returns whether the read is in a window, and so needs no
 * readahead.
 */
bool prefetch_note_read(struct prefetches *all, struct inode *inode, uint32_t user, uint32_t thread, uint64_t offset,
			uint64_t bytes);
