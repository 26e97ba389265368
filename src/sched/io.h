/*
 * A slice that has been issued to the disk, with the state of its error recovery. A real drive takes 7 to 30 seconds to
 * fail a command, so we retry as little as possible. First we probe, by reading the disk's first block and then its
 * last, to tell a dead disk from a bad sector. Then each request's part is retried alone: block by block, or in one
 * command if the request is `whole`. Blocks in a known bad area fail without a command, if the request's `effort`
 * allows that.
 *
 * Only queue.c uses this. Nothing here sleeps.
 */
#pragma once

#include "sched/queue.h"

struct io {
	struct disk_command command;
	struct link link;
	struct slice slice;
	uint64_t writes_covered; /* for a flush: how many writes had completed when it was issued */
	enum { FIRST_TRY, FIRST_PROBE, SECOND_PROBE, RETRY, SKIPPED, WRITTEN_OFF } stage;
	bool outage;
	unsigned part;
	uint32_t block_in_part;
	uint8_t *gaps;	    /* takes what is read between the parts; or NULL */
	nanos sent;	    /* when its current command was */
	nanos watched;	    /* for how long the dispatcher has seen that command go unanswered */
	bool shielded;	    /* it can be written off: each part lends its memory, or goes through `bounce` */
	uint8_t *bounce;    /* for all blocks of the slice, or NULL */
	struct loan *loans; /* once it is written off */
	struct iovec vectors[SLICE_BLOCKS_MAX];
};

/* Sends the first command for `slice`. Returns false if it has failed without one. */
bool io_begin(struct queue *queue, struct io *io);
/* After each command of a read or write. Returns whether it has sent another. */
bool io_continue(struct queue *queue, struct io *io);
/* Fails what is left of the slice, and borrows the memory that the disk may still use, until io_free. */
void io_write_off(struct queue *queue, struct io *io);
void io_free(struct queue *queue, struct io *io);
