/*
 * A job is long work that somebody has asked for: defragmenting, compacting, packing, removing a disk, balancing,
 * scrubbing. Each kind embeds a `struct job` as the first member of its state, and advances in steps of about one
 * batch. Between two steps a job holds no blocks and no inodes, so it can be stopped there. A new job of the same
 * kind then finds the remaining work from the state of the volume.
 *
 * The learner steps its jobs itself. All others are submitted: the daemon then runs each as a service until it ends, is
 * cancelled, or the volume is unmounted or made read-only. Clients only watch, and may come and go.
 *
 * A submitted job whose type has a `kind` is saved on the volume before its first step, and deleted when it completes,
 * fails or is cancelled. An unmount, a read-only remount or a crash only suspends it: resume.h starts it again.
 */
#pragma once

#include "base/service.h"
#include "maint/walk.h"

enum { JOB_MORE = 1 };

struct job;

struct job_type {
	const char *name; /* as `platterfs status` shows it */
	/* Returns JOB_MORE, or 0 when all is done and durable, or an error, which `error` may explain. */
	int (*step)(struct job *);
	void (*close)(struct job *); /* frees the kind's own state, however the job has ended; may be NULL */
	bool read_only;		     /* it also runs on a read-only volume */
	bool needs_watcher;	     /* the job is private to one watcher, and is cancelled when that leaves */
	enum job_kind kind;	     /* under which it is saved; resume.c knows each */
};

struct job {
	/* The job's identity: submitting a job with the same four values joins the one that is running. */
	const struct job_type *type;
	uint32_t owner;	  /* an ordinary user, or ANY_OWNER for the administrators */
	unsigned device;  /* that it works on, or ANY_DEVICE */
	uint64_t subject; /* the inode that a command named, or 0 */

	/* For the kind's `step`. */
	struct fs *fs;
	size_t bytes; /* of the structure that embeds it */
	struct mover mover;
	uint64_t argument; /* saved with the job, for starting it again */
	uint64_t done_blocks, total_blocks;
	struct bytes findings; /* records for the watchers. Old ones are dropped once every watcher has seen them. */
	struct error error;
	bool awaits_room; /* it goes on by itself when there is some, or when a client joins it */

	/* Used only once the job is submitted. */
	struct link link;
	struct service service;
	uint64_t number;
	nanos deadline;
	bool restarts;	/* submitting it cancels a running job of the same identity */
	bool advanced;	/* the deadline counts only once this is true, so that every run gets further */
	bool cancelled; /* it ends after the current step */
	bool suspended; /* it was cancelled by jobs_stop, and stays saved */
	bool saved, resumed;
	nanos saved_at;
	uint64_t earlier_blocks; /* done before it was resumed; not in `done_blocks` or `total_blocks` */
	int result;		 /* JOB_MORE, or the last step's, or -ECANCELED, or -ETIME at the deadline */
	struct list watches;
	struct waitq changed;
};

/* One client's view of a submitted job, which stays in memory while it is watched. Zero watches nothing. */
struct job_watch {
	struct link link;
	struct job *job;
	size_t seen; /* bytes of `findings` */
};

/* Allocates `bytes` of zeros that start with a job. */
void *job_create(struct fs *fs, const struct job_type *type, size_t bytes);
void job_free(struct job *job); /* one that was not submitted */

static inline MUST_USE int job_step(struct job *job)
{
	return job->type->step(job);
}

/*
 * Takes over the job and starts it, and makes `watch` watch it. If the same job is running already, `watch` gets that
 * one, and the result is 1. -EAGAIN if other jobs must end first. Unless the result is 0, `job` has been freed.
 */
MUST_USE int job_submit(struct job *job, struct job_watch *watch);
void job_watch(struct job_watch *watch, struct job *job);
void job_await(struct job_watch *watch, nanos deadline); /* returns when there may be news */
void job_unwatch(struct job_watch *watch);		 /* may sleep */
void jobs_stop(struct fs *fs);				 /* suspends them all, and waits for them to end */

/* For resume.c. */
void job_resume(struct job *job, const struct job_record *record); /* takes over the job, and starts it unwatched */
MUST_USE int job_forget(struct fs *fs, struct key key);		   /* durably deletes a saved job */
