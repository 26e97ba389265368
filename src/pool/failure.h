/*
 * What happens when a member fails a write or a flush. Whoever sees the failure says what it was for, and this alone
 * decides: a failed write that the volume relies on stops all writing, and any other is logged.
 */
#pragma once

#include "pool/pool.h"

enum write_need {
	WRITE_ESSENTIAL, /* what is committed relies on it: the log, a checkpoint, the flush of file data */
	WRITE_OPTIONAL,	 /* the volume is sound without it: healing, or preparing a change that can be given up */
};

/* `what` is as in "cannot write the log". Returns the error for the caller to pass on. Never sleeps. */
int pool_write_failed(struct pool *pool, unsigned device, int error, enum write_need need, const char *what);
/* Flushes each member whose `exposed` writes are not durable yet. */
MUST_USE int pool_flush_exposed(struct pool *pool);
/* transfers_wait for writes and flushes, which reports each member that failed one. */
MUST_USE int pool_wait(struct pool *pool, struct transfers *writes, enum write_need need, const char *what);

/*
 * Gives a member up for this mount: it takes no more data, and its queue refuses everything. Returns 0 if the volume
 * goes on. If it cannot, this stops it and returns the error for the caller to pass on. Never sleeps.
 */
int pool_fail_member(struct pool *pool, unsigned device, int error, const char *what);

/* A member's queue counts its failed reads and writes by itself. The next checkpoint keeps the counts. */
void pool_count_checksum_errors(struct pool *pool, unsigned device, uint64_t count);
void pool_reset_errors(struct pool *pool, unsigned device);
