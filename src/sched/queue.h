/*
 * The I/O scheduler of one disk. All I/O to the disk passes through its queue, and only the queue's dispatcher task
 * talks to the disk. policy.h decides what goes next. io.h turns that into commands and retries failures. This part
 * completes requests, watches for commands that hang, and keeps statistics.
 *
 * The kernel cannot take a command back. So once a queue is dead, a command that is late is *written off*: its requests
 * fail, but the memory that it may yet read or write stays untouched until it returns. As long as one is out, the disk
 * stays open and locked and must not be used again, since a write that lands late would overwrite newer data.
 */
#pragma once

#include "sched/bad_areas.h"
#include "sched/condition.h"
#include "sched/ledger.h"
#include "sched/policy.h"

enum { LATENCY_BUCKETS = 128 };

struct class_stats {
	uint64_t requests, bytes;
	uint64_t depth; /* requests waiting or in flight */
	uint64_t latency[LATENCY_BUCKETS];
};

#define QUEUE_COUNTERS(X)                                               \
	X(reads, "read commands")                                       \
	X(writes, "write commands")                                     \
	X(flushes, "flush commands")                                    \
	X(bytes_read, "bytes read")                                     \
	X(bytes_written, "bytes written")                               \
	X(bytes_discarded, "bytes of an SSD that were discarded")       \
	X(errors, "failed commands")                                    \
	X(slow_commands, "commands with no answer for five seconds")    \
	X(seeks, "commands that began more than a track from the last") \
	X(seek_bytes, "distance of those seeks")                        \
	X(seek_ns, "estimated time spent positioning the head")         \
	X(busy_ns, "time with a command in flight")                     \
	X(wakeups, "commands after ten seconds or more of rest")        \
	X(spin_ups, "times that the disk was woken from sleep")         \
	X(asleep_ns, "time asleep")

#define COUNTER_FIELD(name, meaning) uint64_t name;

struct queue_stats {
	QUEUE_COUNTERS(COUNTER_FIELD)
	struct class_stats classes[QUEUE_CLASSES];
	nanos since;
};

struct queue;

/* Whoever decides what becomes of a disk in trouble. None of these may sleep. */
struct queue_watcher {
	void (*silent)(struct queue *); /* a command has failed, and so have the probes after it */
	void (*hung)(struct queue *);	/* it has not answered for the `timeout` of its settings; may kill the queue */
	void (*sick)(struct queue *);	/* a command has failed, and the disk keeps doing that */
	/* If not, the queue will never be killed for hanging, and takes no precautions for that. */
	bool (*is_expendable)(const struct queue *);
};

struct queue {
	struct runtime *runtime;
	struct disk *disk;
	unsigned device; /* its number in the volume, for the trace */
	struct sched sched;
	struct queue_stats stats;
	struct queue_stats at_reset; /* what they were at `stat --reset`; they themselves only ever grow */
	uint64_t slow_forgiven;	     /* `slow_commands` at the last `status --reset-errors` */
	struct task *dispatcher;
	bool stopping, interrupted;
	nanos rested_since;
	nanos used_at;	   /* when the last command ended that was not for the catalogue */
	uint64_t modified; /* writes completed so far, likewise */
	struct standby *standby;
	struct meter *meter;
	struct ledger *ledger; /* if set, is charged for every command */
	/* Writes completed so far, and how many of them a flush has covered. */
	uint64_t written, durable;
	uint64_t exposed; /* committed transactions refer to the first so many writes; flush them before the log */
	int flush_error;  /* sticky: after one failed flush no later write counts as durable */
	unsigned in_flight;
	struct list ios, written_off;	/* the slices in flight, oldest first; those that were, and are still out */
	nanos waiting_since;		/* for the oldest slice or a power command; or NEVER */
	nanos answered_at, finished_at; /* when a command last returned, and a slice was last finished */
	nanos watch_at;			/* when to look at the commands in flight again */
	nanos silence;			/* since the last answer, less any time in which this process stood still */
	bool counted_slow;		/* this silence is in `slow_commands` */
	uint8_t *spare_bounce;		/* of SLICE_BLOCKS_MAX, kept while there is work */
	unsigned discarding;
	struct waitq progress; /* a discard has ended, or the queue has run dry after it was told to stop */
	bool drained, closes_disk;
	bool dead;
	bool outage; /* whether the latest failure was an outage, as in struct request */
	struct bad_areas bad_areas;
	struct condition condition;
	struct member_errors *errors;	     /* if set, counts the commands that fail */
	const struct queue_watcher *watcher; /* may be NULL */
	void *owner;
	uint8_t *probe_buffer; /* allocated by the first probe */
};

/* `settings` stays the caller's, who may change it at any time. The queue does not own the disk. */
struct queue *queue_start(struct runtime *runtime, struct disk *disk, const struct sched_settings *settings);
void queue_stop(struct queue *queue); /* waits for what is queued or written off, and frees */
/* Stops the queue and closes its disk. If commands that were written off are out, the disk closes when they return. */
void queue_close(struct queue *queue);

static inline bool queue_is_hung(const struct queue *queue)
{
	return queue->written_off.count;
}

/*
 * Sleeps. A discard is only a hint, so errors are ignored and `queue` may be NULL. Nothing may write there meanwhile.
 */
void queue_discard(struct queue *queue, uint64_t block, uint64_t blocks);

/* From now on every request fails without reaching the disk. */
void queue_kill(struct queue *queue);

/* `done` is called later, by the dispatcher, and must not sleep. */
void queue_submit(struct queue *queue, struct request *request);

/* A caller of that class now waits for this unfinished request, so raise the request to that class. */
void queue_promote(struct queue *queue, struct request *request, enum queue_class class);

/* Takes the request back if none of it has gone to the disk. Then `done` is not called. */
bool queue_cancel(struct queue *queue, struct request *request);

/* Any number of transfers, on any queues, that are waited for together. */
struct transfers {
	struct runtime *runtime;
	enum queue_class class;
	uint64_t stream;
	bool patient;
	bool whole;
	enum effort effort;
	/* If `failed` is set, all transfers lie within `buffer`, and `failed` gets a bit for each failed block. */
	const uint8_t *buffer;
	uint64_t *failed;
	bool outage; /* whether any request's failure was an outage */
	unsigned pending;
	int result;		 /* the first error */
	uint64_t failed_devices; /* a bit for each device that gave an error */
	struct waitq idle;
};

void transfers_add(struct transfers *transfers, struct queue *queue, enum disk_op op, uint64_t block, uint64_t blocks,
		   void *buffer);
/* A write of one request and then a flush, with no long work let in between. */
void transfers_add_durable(struct transfers *transfers, struct queue *queue, uint64_t block, uint32_t blocks,
			   void *buffer);
/* A flush, unless the first `written` writes of the queue are durable already. */
void transfers_add_flush(struct transfers *transfers, struct queue *queue, uint64_t written);
MUST_USE int transfers_wait(struct transfers *transfers);

/* One transfer or flush, waited for. */
MUST_USE int queue_transfer(struct queue *queue, enum queue_class class, enum disk_op op, uint64_t block,
			    uint64_t blocks, void *buffer);

nanos latency_bucket_limit(unsigned bucket); /* the longest latency that is counted there */
/* The latency below which that share (0 to 1) of the class's requests finished. */
nanos class_latency(const struct class_stats *stats, double share);
