/*
 * The records from which undo works. Each past_record says what a name led to, or what a file held, until some moment.
 * It counts as a link that nobody sees, so the inode stays with its blocks where they are. Each record also waits in
 * the queue for its `keep_seconds`, which therefore is in the order of expiry.
 *
 * Locking: none. Adding never sleeps, and the other changes look at the record again after their last sleep.
 */
#pragma once

#include "meta/meta.h"

/* Moments are multiples of this. One change may use those in between for its further records. */
enum { MOMENT_STEP = 4 };

struct past_queue {
	struct map_node node; /* its seconds are the key's low word */
	uint64_t first;	      /* no record is older */
};

/* Where a record is. */
struct past_place {
	uint64_t holder, until;
	uint32_t keep_seconds;
};

static inline struct past_place past_place_of(uint64_t holder, const struct past_record *record)
{
	return (struct past_place){holder, record->until, record->keep_seconds};
}

MUST_USE int past_open(struct meta *meta);
uint64_t past_now(const struct meta *meta); /* not before any moment that has been given out lately */
uint64_t past_tick(struct meta *meta);	    /* a new moment */

/* The holder's first record whose `until` is later than `moment`. Or -ENOENT. */
MUST_USE int past_next(struct meta *meta, uint64_t holder, uint64_t moment, struct past_record *record);
/* The next record after `*place` in all queues, which starts as zero. Or -ENOENT. */
MUST_USE int past_next_queued(struct meta *meta, struct past_place *place);
/* The oldest record of all, or with `expiring` the one that expires first. Or -ENOENT. */
MUST_USE int past_first(struct meta *meta, bool expiring, struct past_place *place);
uint64_t past_reach(const struct meta *meta);	    /* no record is older; 0 if there is none. Never sleeps. */
uint64_t past_next_expiry(const struct meta *meta); /* none expires earlier; likewise */
MUST_USE int past_get(struct meta *meta, struct past_place place, struct past_record *record);

/* Makes the record lead to `inode`, and adds it to `txn`. The caller saves the inode. */
void past_add(struct meta *meta, struct txn *txn, uint64_t holder, struct past_record *record, struct inode *inode);
/* Commits a changed record, which was read since the last sleep, and had `old_seconds`. */
void past_replace(struct meta *meta, uint64_t holder, const struct past_record *record, uint32_t old_seconds);
/*
 * Deletes a record, if it is still there. With `forgets` the holder notes that its past is incomplete now, unless the
 * record was brief. If that leaves an orphan, `*orphan` gets a reference to it; else NULL.
 */
MUST_USE int past_drop(struct meta *meta, struct past_place place, bool forgets, struct inode **orphan);
