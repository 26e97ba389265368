/*
 * What happens when a member fails. Whoever sees a failed write or flush says what it was for, and this alone decides.
 * A member that fails a write that the volume relies on, or that answers nothing any more, is given up. The volume goes
 * on as long as a mirror is left, and otherwise stops all writing. pool/absence.h says how that is made to last.
 */
#pragma once

#include "pool/pool.h"

enum write_need {
	WRITE_ESSENTIAL, /* what is committed relies on it: the log, a checkpoint, the flush of file data */
	WRITE_OPTIONAL,	 /* the volume is sound without it: healing, or preparing a change that can be given up */
};

/*
 * `what` is as in "cannot write the log". Returns the error for the caller to pass on, which is 0 if the write was
 * essential and the volume goes on without the member. Never sleeps.
 */
int pool_write_failed(struct pool *pool, unsigned device, int error, enum write_need need, const char *what);
/* Flushes each member whose `exposed` writes are not durable yet. */
MUST_USE int pool_flush_exposed(struct pool *pool);
/* transfers_wait for writes and flushes, which reports each member that failed one. After 0 they can be used again. */
MUST_USE int pool_wait(struct pool *pool, struct transfers *writes, enum write_need need, const char *what);

bool pool_can_spare(const struct pool *pool, unsigned device); /* another mirror works */
void pool_watch_members(struct pool *pool);		       /* has their queues report a disk that answers nothing */

/*
 * Gives a member up for this mount: it takes no more data, and its queue refuses everything. Returns 0 if the volume
 * goes on. If it cannot, this stops it and returns the error for the caller to pass on. Never sleeps.
 */
int pool_fail_member(struct pool *pool, unsigned device, int error, const char *what);

/* A member's queue counts its failed reads and writes by itself. The next checkpoint keeps the counts. */
void pool_count_checksum_errors(struct pool *pool, unsigned device, uint64_t count);
void pool_reset_errors(struct pool *pool, unsigned device);
