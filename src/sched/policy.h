/*
 * Decides which I/O goes to the disk next. It is a function of the queues, the head's position and the time, and does
 * no I/O and no sleeping.
 *
 * There are three classes. Short requests (metadata, log writes, small reads) want low latency, long ones (readahead,
 * writeback) want throughput, and idle ones (scrub, moving data) want only time that nobody else needs. Short and long
 * work together are foreground work.
 *
 * A command that the drive already has cannot be recalled. So short requests go first and all at once, for NCQ to
 * order. Long requests are cut into slices, which go one at a time, or three if they write, and not at all while a
 * short request is in flight. Long and idle requests belong to streams, usually one for each file, which take turns
 * with the head (turns.h). Idle streams run when the disk is quiet. Each class has a share of the disk's time that the
 * others cannot take, and so has the idle work that restores copies (restoring.h).
 *
 * A long read that needs a seek, and then takes less time than one, is independent. While no short work is about, such
 * reads go whole and several at once, so that the drive can order them too.
 *
 * All reads of a scattered stream are independent. They fill most of the drive's queue, and those that lie close
 * together become one command, which reads over the gaps.
 *
 * On an SSD all three classes go at once, each within its part of the drive's queue.
 */
#pragma once

#include "base/cause.h"
#include "disk/disk.h"
#include "sched/burst.h"
#include "sched/pacer.h"

#include <stdio.h>

enum queue_class { QUEUE_SHORT, QUEUE_LONG, QUEUE_IDLE, QUEUE_CLASSES };

enum { REQUEST_BLOCKS_MAX = 256, SLICE_BLOCKS_MAX = 1024 };

/* How long a command may have no answer. A healthy disk is seldom late, and slow only when it spins up. */
#define COMMAND_LATE SECOND
#define COMMAND_SLOW (5 * SECOND)
/* No drive takes longer to spin up. */
#define SPIN_UP_MAX (20 * SECOND)

/* Streams that belong to no one file. All others are named by an inode or group number. */
#define STREAM_METADATA (UINT64_MAX - 1)
#define STREAM_SMALL_FILES (UINT64_MAX - 2)
/* The first of some streams whose reads are not needed in the order of their addresses, or in any other. */
#define STREAM_SCATTERED (UINT64_MAX - 1024)
enum { SCATTERED_STREAMS = 256 };
#define STREAM_CATALOGUE (UINT64_MAX - 9) /* it does not count as use of the disk */

struct sched_settings {
	bool fifo;		  /* arrival order, whole requests: the baseline for experiments */
	uint64_t short_max_bytes; /* a read that continues no stream is short up to this length */
	uint64_t slice_bytes;	  /* 0: derived from the drive */
	nanos spindown;		  /* a disk that has been idle for so long is put to sleep; 0: never */
	unsigned rebuild_share;	  /* of a busy disk's time, in percent; below 100 */
	nanos timeout;		  /* a disk that answers nothing for so long is hung; 0: never */
	struct trace *trace;	  /* may be NULL */
};

#define DISK_TIMEOUT_DEFAULT (60 * SECOND)
#define SCHED_SETTINGS_DEFAULT                                                                     \
	{                                                                                          \
		.short_max_bytes = 256 * KIB, .rebuild_share = 50, .timeout = DISK_TIMEOUT_DEFAULT \
	}

/* How hard to try in an area that is known to be bad (see bad_areas.h). Skipped blocks count as failed. */
enum effort {
	EFFORT_FULL,  /* try every block */
	EFFORT_SOME,  /* send the request, but do not retry the blocks in the area */
	EFFORT_LEAST, /* do not send the request: another copy will do */
};

/* Memory that its owner keeps as it is, until `repay` is called. That must not sleep, and frees the loan. */
struct loan {
	void (*repay)(struct loan *);
	struct loan *next; /* for the borrower's use */
};

struct request {
	/* Set by the submitter. */
	enum disk_op op;
	enum queue_class class;
	uint64_t stream;
	uint64_t block;
	uint32_t blocks;
	uint8_t *buffer;   /* one buffer for the whole request, or */
	uint8_t **buffers; /* one for each block */
	bool then_flush;   /* for a write: done only when it is durable */
	bool awaited;	   /* somebody sleeps until it is done */
	bool sequential;   /* a read that continues a stream, whose reader is likely to ask for what follows */
	bool patient;	   /* short, but part of bulk work, so it does not turn on the pacing of writes */
	bool whole;	   /* if it fails, do not retry block by block to find the bad one */
	enum effort effort;
	void (*done)(struct request *);
	/*
	 * A request on a hung disk fails while the kernel still has its buffers. Just before that, this is asked to
	 * keep those blocks' memory. If it is NULL, the queue copies the data through a buffer of its own.
	 */
	struct loan *(*lend)(struct request *, uint32_t first, uint32_t blocks);

	/* The outcome. Unless it is `whole`, a bad sector fails only its own block. */
	int result;
	uint64_t failed[REQUEST_BLOCKS_MAX / 64];
	bool outage; /* the failure says nothing of these blocks: the disk was away, or what lies below it was full */
	uint64_t written; /* of a write: it is durable once the queue's `durable` has reached this */

	/* Private to the scheduler. */
	struct link link;
	struct map_node node;
	struct stream *queued_in;
	enum queue_class counted_as;
	bool queued;
	bool restores; /* as the task that submitted it */
	uint32_t dispatched, finished;
	nanos arrival;
	struct cause cause; /* of the task that submitted it */
};

/* Adjacent parts of requests that go to the disk as one command. */
struct slice {
	enum disk_op op;
	enum queue_class class;
	uint64_t block;
	uint32_t blocks;
	unsigned part_count;
	struct slice_part {
		struct request *request;
		uint32_t first, blocks;
		uint32_t gap; /* blocks before it that nobody wants, but that are quicker read than skipped */
	} parts[REQUEST_BLOCKS_MAX];
	nanos start, expected;
	nanos seek;    /* if it is `queued`: the part of `expected` that the drive cannot save by reordering */
	uint64_t from; /* where the head was */
	bool alone;    /* no other command was in flight when it started */
	bool queued;   /* an independent read, which others may join in the drive's queue */
	bool spun_up;  /* it waited for a spin-up, so its duration must not correct the model */
};

struct restoring {
	uint64_t requests;	    /* that are queued */
	nanos owed;		    /* negative if it has had more than its share */
	nanos run_time, short_time; /* what it has had in this run; what short requests had before that */
	unsigned shorts_first;	    /* short requests that the last run kept waiting, and that go before the next */
	bool running;
	bool has_head; /* the last slice was its own */
};

struct sched {
	const struct sched_settings *settings;
	struct model model;
	uint32_t command_blocks_max, optimal_blocks;
	unsigned stream_writes; /* slices in flight that write for a stream */
	unsigned queued_reads;	/* slices in flight that are `queued` */
	nanos queued_seeks;	/* the sum of their `seek` */
	bool bulk_cached;	/* the last slice was a stream's write, and no flush has followed */
	uint64_t head, serial;
	nanos last_read_start, last_read_end;
	unsigned in_flight[QUEUE_CLASSES];

	struct burst short_burst;      /* arrivals of short requests */
	struct burst foreground_burst; /* short and long transfers on the disk */
	struct burst idle_burst;       /* from the arrival of idle work to its latest slice */

	struct list shorts;
	nanos short_excess, share_updated;
	bool shorts_throttled; /* short requests have had more than their share, and wait */

	struct map streams;
	struct list turns[QUEUE_CLASSES]; /* streams with work, in the order of their turns */
	struct stream *current;
	nanos turn_time;       /* the modelled time of the current stream's slices in this turn */
	bool turn_interrupted; /* a short request has moved the head since the stream's last slice */
	bool turn_guaranteed;  /* an idle stream has the turn although others want the disk */

	bool sweeping; /* the latest long turn was a light stream's */
	nanos sweep_began, sweep_due;
	uint64_t sweep_block; /* where the sweep goes on */

	/* Anticipatory scheduling: keeping the disk free for a synchronous reader's next request. */
	nanos anticipating_until;
	int anticipation_score;
	uint64_t anticipation_probes;

	nanos last_rival; /* when a short request last met long work */
	nanos unqueued_until;

	struct restoring restoring;

	struct pacer pacer;
	nanos crowded_until; /* several short requests have been in flight at once, and are likely to be until then */
	nanos sync_expected_until; /* a small sync has just ended, and streams wait in case another follows */
	nanos bunch_began;
	bool bunching;	    /* writes are going to the drive in a bunch */
	nanos short_pause;  /* the longest recent gap between short requests */
	nanos pacing_until; /* more short requests are likely until then */
};

void sched_init(struct sched *sched, const struct sched_settings *settings, const struct disk *disk);
void sched_destroy(struct sched *sched);
void sched_add(struct sched *sched, struct request *request, nanos now);
void sched_remove(struct sched *sched, struct request *request);
void sched_promote(struct sched *sched, struct request *request, enum queue_class class, nanos now);

/* Fills `slice` and returns true, or says in `retry` when to ask again if nothing else happens. */
bool sched_next(struct sched *sched, nanos now, struct slice *slice, nanos *retry);
bool sched_may_queue(const struct sched *sched, nanos now); /* an independent read could go to the drive now */
void sched_finished(struct sched *sched, const struct slice *slice, nanos now);

unsigned sched_in_flight(const struct sched *sched);		 /* commands */
bool sched_contended(const struct sched *sched, nanos now);	 /* idle work would get only its guaranteed share */
unsigned sched_load(const struct sched *sched, uint64_t stream); /* other streams and requests that wait */
uint32_t sched_slice_blocks(const struct sched *sched);
