/*
 * Which I/O goes to the disk next: a function of the queues, the head and the time, with no I/O and no sleeping.
 *
 * Priority cannot recall a command that the drive already has. So short requests go first and all at once, for NCQ
 * to order; long work goes one slice at a time, or three if they write, and not at all while a short request is out.
 * Long requests belong to streams, which take turns with the head. Idle streams run when the disk is quiet. Each class
 * has a share of the disk's time that the others cannot take. Short and long work together are foreground work.
 *
 * An SSD needs none of that care: all three classes go at once, each within its part of the drive's queue.
 */
#pragma once

#include "disk/disk.h"
#include "sched/model.h"
#include "sched/spell.h"

#include <stdio.h>

enum queue_class { QUEUE_SHORT, QUEUE_LONG, QUEUE_IDLE, QUEUE_CLASSES };

enum { REQUEST_BLOCKS_MAX = 256, SLICE_BLOCKS_MAX = 1024 };

/* Streams that belong to no one file. All others are named by an inode or group number. */
#define STREAM_METADATA (UINT64_MAX - 1)
#define STREAM_SMALL_FILES (UINT64_MAX - 2)

struct sched_settings {
	bool fifo;		  /* arrival order, whole requests: the baseline for experiments */
	uint64_t short_max_bytes; /* a read that continues no stream is short up to this length */
	uint64_t slice_bytes;	  /* 0: derived from the drive */
	nanos spindown;		  /* a disk that has been idle for so long is put to sleep; 0: never */
	FILE *trace;		  /* if set, gets a line of MSR Cambridge CSV for each request */
};

#define SCHED_SETTINGS_DEFAULT               \
	{                                    \
		.short_max_bytes = 256 * KIB \
	}

/* What a request may leave out of an area that is known to be bad. Skipped blocks count as failed. */
enum effort {
	EFFORT_FULL,  /* nothing */
	EFFORT_SOME,  /* it is sent, but the search for the blocks at fault skips the area */
	EFFORT_LEAST, /* it is not even sent: another copy will do */
};

struct request {
	/* Set by the submitter. */
	enum disk_op op;
	enum queue_class class;
	uint64_t stream;
	uint64_t block;
	uint32_t blocks;
	uint8_t *buffer;   /* all of it, or */
	uint8_t **buffers; /* one for each block */
	bool then_flush;   /* for a write: done only when it is durable */
	bool awaited;	   /* somebody sleeps until it is done */
	bool patient;	   /* it is short, but part of bulk work: no reason to keep the drive ready for more */
	bool whole;	   /* if it fails, no time is spent on finding the block at fault */
	enum effort effort;
	void (*done)(struct request *);

	/* The outcome. Unless it is `whole`, a bad sector fails only its own block. */
	int result;
	uint64_t failed[REQUEST_BLOCKS_MAX / 64];
	bool outage; /* the failure says nothing of these blocks: the disk was away, or what lies below it was full */
	uint64_t written; /* of a write: it is durable once the queue's `durable` has reached this */

	/* The scheduler's. */
	struct link link;
	struct map_node node;
	struct stream *queued_in;
	enum queue_class counted_as;
	bool queued;
	uint32_t dispatched, finished;
	nanos arrival;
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
	} parts[REQUEST_BLOCKS_MAX];
	nanos start, expected;
	uint64_t from; /* where the head was */
	bool alone;    /* the disk had nothing else */
	bool spun_up;  /* it waited for the drive to wake, so its time says nothing about the drive */
};

struct sched {
	const struct sched_settings *settings;
	struct model model;
	uint32_t command_blocks_max, optimal_blocks;
	unsigned stream_writes; /* slices in flight that write for a stream */
	bool bulk_cached;	/* the last slice was such a write, and no flush has followed */
	uint64_t head, serial;
	nanos last_read_end;
	unsigned in_flight[QUEUE_CLASSES];

	struct spell short_spell;      /* arrivals of short requests */
	struct spell foreground_spell; /* short and long transfers on the disk */
	struct spell idle_spell;       /* from the arrival of idle work to its latest slice */

	struct list shorts;
	nanos short_excess, share_updated;
	bool shorts_throttled; /* short requests have had more than their share, and wait */

	struct map streams;
	struct list turns[QUEUE_CLASSES]; /* streams with work, in the order of their turns */
	struct stream *current;
	nanos turn_time;       /* the expected time of its slices in this turn */
	bool turn_interrupted; /* a short request has gone since its last slice */
	bool turn_guaranteed;  /* an idle stream has the turn although others want the disk */

	/* Waiting for a synchronous reader to come back. */
	nanos anticipating_until;
	int anticipation_score;
	uint64_t anticipation_probes;

	struct pacer pacer;
	nanos short_pause;  /* the longest between short requests lately */
	nanos pacing_until; /* more short requests are likely until then */
};

void sched_init(struct sched *sched, const struct sched_settings *settings, const struct disk *disk);
void sched_destroy(struct sched *sched);
void sched_add(struct sched *sched, struct request *request, nanos now);
void sched_remove(struct sched *sched, struct request *request);
void sched_promote(struct sched *sched, struct request *request, enum queue_class class, nanos now);

/* Fills `slice` and returns true, or says in `retry` when to ask again if nothing else happens. */
bool sched_next(struct sched *sched, nanos now, struct slice *slice, nanos *retry);
void sched_finished(struct sched *sched, const struct slice *slice, nanos now);

bool sched_contended(const struct sched *sched, nanos now);	 /* idle work would get only its guaranteed share */
unsigned sched_load(const struct sched *sched, uint64_t stream); /* how many others wait for the disk */
uint32_t sched_slice_blocks(const struct sched *sched);
