/*
 * The core's clock, tasks and lock, passed in so that a seeded simulation runs the same code as the daemon.
 *
 * Locking: one lock covers all state of a volume, and every function of the core is called with it held.
 * It is dropped to sleep, and around bulk copies and checksums. So code between two calls that may sleep is atomic;
 * what must hold across a sleep is guarded by a `mutex`.
 */
#pragma once

#include "base/cause.h"
#include "base/list.h"

#include <time.h>

struct task;

struct waiter {
	struct link link;
	void *sleeper; /* `sleep` sets it, to anything but NULL; waking clears it */
};

/* A condition variable; zero is empty. Wakeups may be spurious, so wait in a loop. */
struct waitq {
	struct list waiters;
};

/* The order in which a task takes mutexes. Only those of RANK_CALLER and RANK_INODE may be held several at a time. */
enum rank {
	RANK_CALLER, /* those of the layers above the core */
	RANK_RETUNING,
	RANK_RENAMING,
	RANK_MAINTAINING,
	RANK_MAKING_ROOM,
	RANK_INODE, /* an inode's `changing`; several in the order of their numbers */
	RANK_SSD_CACHE,
	RANK_MAPPING,
	RANK_GROUPING,
	RANK_CHECKPOINTING,
	RANK_LOG,
	RANK_REGION,
	RANKS
};

/* Per-task state for the lock order and NO_SLEEP checks, and for cancellation. It starts as zero. */
struct task_state {
	unsigned ranks_held; /* a bit for each rank with a nonzero count in `held` */
	uint16_t held[RANKS];
	const bool *cancelled; /* NULL, or the flag by which its service or job is told to end */
	bool patient;	       /* it does long work, so the metadata that it reads is `patient`: see struct request */
	bool restores;	       /* its idle requests restore copies: see sched/restoring.h */
	unsigned no_sleep;     /* the depth of NO_SLEEP scopes */
	uint64_t work;	       /* since it last dropped the lock, as runtime_count_work counts it */
	struct cause cause;    /* of the I/O that it submits */
	/* With `cache_only`, a lookup that would have to read a tree node fails with -ENODATA, and sets `cache_missed`.
	 */
	bool cache_only, cache_missed;
};

/* A lock that may be held while sleeping. Only its owner unlocks it. Zero is unlocked, with RANK_CALLER. */
struct mutex {
	enum rank rank;
	const struct task_state *owner;
	struct mutex_waiter *waiters; /* in order of arrival */
};

/* Each step that makes a power cut harmless. A test leaves one out to prove that it would notice. */
enum safeguard {
	SAFEGUARD_DATA_FLUSH = 1 << 0,	      /* data before the metadata that exposes it */
	SAFEGUARD_LOG_FLUSH = 1 << 1,	      /* a frame before fsync returns */
	SAFEGUARD_FAILED_FRAME = 1 << 8,      /* or a checkpoint, if the frame met a bad block */
	SAFEGUARD_NODE_FLUSH = 1 << 2,	      /* nodes and stamps before the slot that names them */
	SAFEGUARD_FIRST_SLOT_FLUSH = 1 << 3,  /* one slot before the other is touched */
	SAFEGUARD_SECOND_SLOT_FLUSH = 1 << 4, /* both slots before old nodes and log are reused */
	SAFEGUARD_RECOVERY_FLUSH = 1 << 5, /* what a killed daemon left in the drive's cache, before building on it */
	SAFEGUARD_REUSE_DELAY = 1 << 6,	   /* a free is durable before the block is reused */
	SAFEGUARD_OVERWRITE_BARRIER = 1 << 7, /* intents and moves are durable before an overwrite */
	SAFEGUARD_EXPOSED_FLUSH = 1 << 20,    /* data that was published early, before the next frame */
	SAFEGUARD_FAILURE_RECORD = 1 << 12,   /* a member's failure is in a checkpoint before fsync returns */
	SAFEGUARD_FENCE = 1 << 13,	      /* and the other members have stamps that it cannot match */
	SAFEGUARD_ABSENCE_RECORD = 1 << 14,   /* a member is recorded as missing before any node is written */
	SAFEGUARD_RETURN_RECORD = 1 << 15,    /* one that is back is recorded as such before it is stamped */
	SAFEGUARD_COPY_FLUSH = 1 << 24,	      /* every copy of data, and not only the first, before it is published */
	SAFEGUARD_MISSED_COPY = 1 << 25,      /* a copy that missed a write is unmapped, and before fsync returns */
	SAFEGUARD_EQUAL_COPIES = 1 << 26,     /* recovery makes the copies under an intent equal */
	SAFEGUARD_EQUAL_FLUSH = 1 << 27,      /* and flushes that before it deletes the intent */
	SAFEGUARD_CATALOGUE_FLUSH = 1 << 22,  /* a catalogue's cells before its anchors */
	SAFEGUARD_RETENTION = 1 << 23,	      /* blocks that a catalogue maps are not reused */
	SAFEGUARD_CACHED_FLUSH = 1 << 29,     /* a cached copy before it is mapped */
};

enum { WORK_BETWEEN_YIELDS = 2048 };

struct runtime {
	nanos (*now)(struct runtime *);
	struct timespec (*wall_time)(struct runtime *); /* for files: as coarse as the kernel's */
	struct timespec (*exact_time)(struct runtime *);
	uint64_t (*random)(struct runtime *);
	void (*lock)(struct runtime *);
	void (*unlock)(struct runtime *);
	/* Drops the lock until `rouse` is called for this waiter or the deadline passes. */
	void (*sleep)(struct runtime *, struct waiter *, nanos deadline);
	void (*rouse)(struct runtime *, struct waiter *);
	/* Drops the lock until the tasks that are waiting for it have had it. */
	void (*yield)(struct runtime *);
	/* `run` is called with the lock held. Every task is joined or detached. */
	struct task *(*spawn)(struct runtime *, const char *name, void (*run)(void *), void *argument);
	void (*join)(struct runtime *, struct task *);
	/* For a running task that may be stuck in the kernel for good: nobody will wait for it. */
	void (*detach)(struct runtime *, struct task *);
	struct task_state *(*self)(struct runtime *);
	nanos longest_hold;	      /* of the lock so far, in processor time; the simulation counts units of work */
	uint64_t work_between_yields; /* WORK_BETWEEN_YIELDS, but a shuffled simulation yields sooner */
	unsigned omitted_safeguards;  /* zero outside tests */
	bool strict; /* in tests: taking mutexes out of order ends the process, and is not only logged */
};

/* Real threads and the real clock. The lock starts unlocked. */
struct runtime *runtime_create(void);
void runtime_destroy(struct runtime *runtime);
/* If a real thread has set this, it is called, with the lock held, whenever that thread is about to sleep. */
extern _Thread_local void (*runtime_before_sleep)(void);

static inline nanos runtime_now(struct runtime *runtime)
{
	return runtime->now(runtime);
}

static inline bool runtime_keeps(const struct runtime *runtime, enum safeguard safeguard)
{
	return !(runtime->omitted_safeguards & safeguard);
}

static inline struct task_state *this_task(struct runtime *runtime)
{
	return runtime->self(runtime);
}

/* Calls `run` on each of `count` items of an array, all at once in tasks of their own, and waits for them. */
void runtime_run_each(struct runtime *runtime, void (*run)(void *), void *items, size_t count, size_t item_bytes);
void runtime_pause(struct runtime *runtime, nanos span);

/* Whether the service or job that this task runs was told to end. Long loops poll this. */
static inline bool task_is_cancelled(struct runtime *runtime)
{
	return this_task(runtime)->cancelled && *this_task(runtime)->cancelled;
}

/*
 * A unit of work is about a microsecond under the lock, such as one lookup in the store. A loop whose length grows with
 * the volume or the cache counts its work, and calls runtime_may_sleep.
 */
static inline void runtime_count_work(struct runtime *runtime, uint64_t units)
{
	this_task(runtime)->work += units;
}

/*
 * Like Linux's might_sleep and cond_resched together: asserts that the caller may sleep, and yields if the task has
 * held the volume's lock for a few milliseconds. Call it at the top of a function that only sometimes sleeps.
 */
void runtime_may_sleep(struct runtime *runtime);

/* From here to the end of the block, whatever may sleep is a failed assertion. */
#define NO_SLEEP(runtime) \
	__attribute__((cleanup(no_sleep_end), unused)) struct task_state *no_sleep_scope = no_sleep_begin(runtime)

static inline struct task_state *no_sleep_begin(struct runtime *runtime)
{
	struct task_state *task = this_task(runtime);
	task->no_sleep++;
	return task;
}

static inline void no_sleep_end(struct task_state **task)
{
	(*task)->no_sleep--;
}

/* From here to the end of the block, the task's I/O is charged to that `struct cause`. */
#define ACT_FOR(runtime, other) \
	__attribute__((cleanup(acting_end), unused)) struct acting acting_scope = acting_begin(runtime, other)

struct acting {
	struct task_state *task;
	struct cause own;
};

static inline struct acting acting_begin(struct runtime *runtime, struct cause other)
{
	struct task_state *task = this_task(runtime);
	struct acting acting = {task, task->cause};
	task->cause = other;
	return acting;
}

static inline void acting_end(struct acting *acting)
{
	acting->task->cause = acting->own;
}

void waitq_wait(struct runtime *runtime, struct waitq *queue, nanos deadline);
void waitq_wake(struct runtime *runtime, struct waitq *queue); /* all of them */

void mutex_lock(struct runtime *runtime, struct mutex *mutex);
/*
 * Like Linux's might_lock: checks the order as if a mutex of that rank were taken. Call it at the top of a function
 * that only sometimes takes one, or that waits for a task which does.
 */
void mutex_may_lock(struct runtime *runtime, enum rank rank);
/* For a second mutex of one rank. The caller knows that nobody takes the two in the other order. */
void mutex_lock_nested(struct runtime *runtime, struct mutex *mutex);
void mutex_unlock(struct runtime *runtime, struct mutex *mutex);

#define ASSERT_HELD(runtime, mutex) ASSERT((mutex)->owner == this_task(runtime))
