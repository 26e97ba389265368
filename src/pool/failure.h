/*
 * What happens when a member fails. Whoever sees a failed write or flush reports it here, and says what it was for. A
 * member is marked as failed if it fails a write that the volume relies on, or stops answering. The volume goes on as
 * long as one mirror works, and otherwise stops all writing. absence.h describes how a failure is made durable.
 */
#pragma once

#include "pool/pool.h"

enum write_need {
	WRITE_ESSENTIAL, /* committed state relies on it: the log, a checkpoint, the flush of file data */
	WRITE_OPTIONAL,	 /* the volume is sound without it: a repair, or a change that can be abandoned */
};

/*
 * `what` is for the message, such as "cannot write the log". Returns the error that the caller should pass on. That is
 * 0 if the write was essential and the volume goes on without the member. Never sleeps.
 */
int pool_write_failed(struct pool *pool, unsigned device, int error, enum write_need need, const char *what);
/* Flushes each member that has `exposed` writes (data that metadata already points to) in its cache. */
MUST_USE int pool_flush_exposed(struct pool *pool);
/* Waits for the writes and flushes, and reports each member that failed one. After 0, `writes` can be reused. */
MUST_USE int pool_wait(struct pool *pool, struct transfers *writes, enum write_need need, const char *what);

bool pool_survives_without(const struct pool *pool, unsigned device); /* a mirror other than this device works */
/* Makes a member's queue report here when its disk stops answering. */
void pool_watch_queue(struct pool *pool, struct queue *queue);

/*
 * Marks a member as failed: it takes no more data, and its queue refuses every request. Returns 0 if the volume can go
 * on. Otherwise it stops the volume, and returns the error for the caller to pass on. Never sleeps.
 */
int pool_fail_member(struct pool *pool, unsigned device, int error, const char *what);
void pool_leave_out(struct pool *pool, unsigned device); /* the same for a working member that the volume survives */

/* A member's queue counts its failed reads and writes by itself. The next checkpoint keeps the counts. */
void pool_count_checksum_errors(struct pool *pool, unsigned device, uint64_t count);
void pool_reset_errors(struct pool *pool, unsigned device);

/*
 * Whether the system has lost the disk; `queue` may be NULL. Asking wakes no disk. Only a command that fails sets a
 * member aside, so one that has vanished is sent a read. Never sleeps.
 */
bool pool_probe_if_vanished(struct queue *queue);
