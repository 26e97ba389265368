/*
 * Orders the requests within a stream, as an elevator, and cuts them into slices. policy.c and turns.c decide which
 * stream has the turn, and this decides what that stream sends.
 */
#pragma once

#include "sched/policy.h"

/* The requests of one file or group in one direction, by address. It exists while it has work or the turn. */
struct stream {
	struct map_node node;
	struct link turn;
	enum queue_class class;
	enum disk_op op;
	struct map requests;
	uint64_t blocks;    /* of all its requests */
	unsigned awaited;   /* how many of its requests have a waiter */
	unsigned restoring; /* how many restore copies */
	uint64_t position;  /* the block after its last slice */
	uint64_t sweep;	    /* for writes: the number of the elevator's current pass */
	nanos sweep_began;
	nanos waiting_since;
	nanos awaited_since;
	bool synchronous; /* its last request was `sequential`, and nothing was queued behind it */
};

static inline bool stream_is_scattered(const struct stream *stream)
{
	return stream->node.key.high - STREAM_SCATTERED < SCATTERED_STREAMS;
}

void stream_insert(struct sched *sched, struct stream *stream, struct request *request, nanos now);
void stream_note_waiter(struct stream *stream, nanos now);    /* for one more of its requests */
void stream_free(struct sched *sched, struct stream *stream); /* it must be empty, and in no list of turns */
/* The first request of the current sweep that ends after `block`, or NULL. */
struct request *stream_request_after(const struct stream *stream, uint64_t block);

/* Whether its next slice begins an independent read. It needs at least one queued request. */
bool stream_next_is_independent(const struct sched *sched, const struct stream *stream);

/* Both need at least one queued request, and dequeue each request whose last block they take. */
void slice_from_shorts(struct sched *sched, struct slice *slice);
void slice_from_stream(struct sched *sched, struct slice *slice, struct stream *stream, bool whole, nanos now);
