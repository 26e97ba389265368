/*
 * `platterfs undo`: jobs that list, restore or purge what is kept at and below a path. fs/keep.h says what is recorded.
 *
 * At a moment T, a directory had the names of its records and present entries that began by T and had not ended. An
 * undo makes its changes by the usual operations, which are recorded in turn. So it leaves that past as it is: it can
 * be stopped anywhere, run again, and undone.
 *
 * The kernel knows nothing of these inodes, so the jobs check permissions themselves.
 */
#pragma once

#include "fs/acl.h"
#include "maint/job.h"

struct undo_request {
	uint64_t top; /* a directory */
	char *path;   /* from there, without "." and ".."; may be empty. The job frees it. */
	bool privileged;
	struct identity who; /* the job frees the groups */
	bool dry_run;
	bool verbose; /* a finding for each record or change, and not only for each failure */

	/* For restoring. */
	uint64_t moment;
	uint64_t into; /* a directory that gets a copy; or 0 */
	/* If set, it hears of each inode that has changed, and which `name` in it, if any. It may drop the lock. */
	void (*notify)(void *context, uint64_t inode, const char *name);
	void *context;
};

/* The first are those of enum past_kind, for a record that is listed or purged. */
enum undo_event {
	UNDO_RESTORED = PAST_KINDS,
	UNDO_DISPLACED, /* it was not there at that moment, and is kept in its turn */
	UNDO_DAMAGED,	/* it is restored, but with blocks that cannot be read */
	UNDO_FORGOTTEN, /* some of its past since that moment is no longer kept */
	UNDO_FAILED,
	UNDO_REFUSED, /* for the user's rights; it gets no finding */
	UNDO_EVENTS
};

/* In the job's `findings`, each followed by its path below the request's, with a terminator. */
struct undo_finding {
	enum undo_event event;
	int error;
	uint32_t mode, owner;
	uint64_t bytes;
	uint64_t since, until; /* these and the next two are a record's */
	uint32_t uid, keep_seconds;
	size_t path_bytes;
};

struct undo_totals {
	uint64_t events[UNDO_EVENTS];
	uint64_t inodes, blocks; /* that only the listed or purged records keep; all durable copies count */
};

struct job *undo_list_start(struct fs *fs, const struct undo_request *request);
struct job *undo_purge_start(struct fs *fs, const struct undo_request *request);
struct job *undo_restore_start(struct fs *fs, const struct undo_request *request);
const struct undo_totals *undo_totals_of(const struct job *job);
