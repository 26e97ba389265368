/*
 * Estimates how long a drive spends positioning its head, from the times at which its commands complete.
 *
 * The model alone would give far too much: it does not know in which order the drive serves its queue and its cache,
 * nor which reads it has cached. So we take the time that the drive has worked, less what the transfers took. The model
 * bounds that from above, so that a slow host, a spin-up or a retry does not count as seeking. It also stands in for
 * what no clock outside the drive can show: a seek that follows reading ahead, and the emptying of a journal.
 *
 * Nothing here sleeps.
 */
#pragma once

#include "sched/policy.h"

enum { SEGMENTS_KEPT = 32, WRITE_ENDS_KEPT = 8 };

/* A place where a read has ended, and so where the drive may have read ahead. */
struct read_segment {
	uint64_t end;
	bool sequential; /* its last read continued another */
	nanos idle;	 /* for how long the head was left alone there, less what has been read of that since */
	nanos departure; /* what the move away from there took, less what has turned out to be reading ahead */
	nanos withheld;	 /* the part of that which has not been counted as seeking */
};

/* Writes that a drive with a journal would put there. */
struct short_writes {
	unsigned count; /* a write that continues another adds nothing to this, nor to `seeks` */
	nanos began;	/* when the first was sent */
	nanos least;	/* the time to get from each to the next, if none were further away than the next track */
	nanos transfers, seeks; /* by the model, and with no wait for the platter */
};

/* Zero is a drive that has done nothing yet. */
struct seek_time {
	uint64_t head;	 /* the end of the last command that needed the platter */
	nanos allowance; /* the most that the seeks of the commands so far can still take */
	nanos surplus;	 /* working time beyond that, which transfers that complete later may explain */
	nanos owed;	 /* transfer time that is still to be taken off: of cached writes, or counted as seeking */

	struct read_segment segments[SEGMENTS_KEPT]; /* a ring */
	struct read_segment *current;		     /* the one under the head, or NULL */
	unsigned segment_count;
	int read_ahead_score; /* above 0 if the drive reads ahead of a stream even while other commands wait */
	nanos queued_access;  /* the recent average for reads among which the drive could choose */
	unsigned peers;	      /* each of those may stand in for one other, so that an old average is not used */

	bool unflushed; /* there have been writes since the last flush */
	bool too_quick; /* for a drive that puts them in their places before a flush */
	struct short_writes cached, journalled;
	uint64_t write_ends[WRITE_ENDS_KEPT]; /* of the latest short writes; a ring */
	unsigned write_end_count;
};

/*
 * Both return the time to add to the estimate. With no command in flight, the drive has first been `writing` its cache
 * out, and then `resting`. `took` is the time since the previous completion, or since the drive was last idle.
 */
nanos seek_time_of_pause(struct seek_time *estimate, const struct sched *sched, nanos writing, nanos resting);
nanos seek_time_of_command(struct seek_time *estimate, const struct sched *sched, const struct slice *slice, nanos took,
			   nanos now);
