/*
 * The sequential pattern. A read that starts where another ended continues a stream. The stream's window is what has
 * been read ahead of it. Each refill of the window costs a seek, so refills are large. The window reaches as far as
 * earlier runs went, and beyond that grows in proportion to what the stream has read.
 *
 * A backward stream counts its positions from REVERSE_ORIGIN down, so that they too only grow. Pure; all sizes are in
 * blocks.
 */
#pragma once

#include "base/map.h"
#include "read/predictor.h"
#include "read/share.h"
#include "sched/costs.h"

#define KERNEL_REQUEST_BLOCKS BLOCKS_IN(128 * KIB) /* the kernel's largest readahead request, by default */
#define REVERSE_ORIGIN (UINT64_C(1) << 52)	   /* past the end of any file */

struct block_range {
	uint64_t first, end;
};

struct read_stream {
	uint64_t inode, directory;
	uint64_t start, next;	 /* the positions that the reader has asked for */
	uint64_t ahead;		 /* the end of the window */
	struct block_range peek; /* what its reader has last looked at out of order; see tracker.c */
	uint64_t first_stop;	 /* where the first refill ends, if memory is short; see size_refill */
	uint64_t reads, longest_read;
	double recent_blocks; /* what it has read, decaying with time */
	nanos last_read;
	uint64_t shared_reads; /* reads since other work first came between two of them */
	uint64_t id;	       /* for the scheduler */
	uint64_t counted_in;   /* for struct stream_count */
	bool backward;
	bool advanced;	  /* it has moved on since its first read */
	bool interleaved; /* its thread reads several streams in turn, or has opened several files to do so */
	bool complete;	  /* it has reached the end of its file */

	/* The rest belongs to tracker.c. */
	struct map_node node;
	struct link link;
	uint32_t thread;     /* the last to read it */
	uint64_t used;	     /* the tracker's clock at its last read */
	uint64_t left_at;    /* its thread's count of jumps at that read */
	uint64_t jumps_away; /* the most jumps that its thread has made before coming back */
	unsigned returns;
	bool ended, closed, reopened;
	int64_t unused; /* the debt that it caused when it ended */
};

static inline uint64_t stream_length(const struct read_stream *stream)
{
	return stream->next - stream->start;
}

static inline uint64_t stream_fetched_end(const struct read_stream *stream)
{
	return MAX(stream->ahead, stream->next);
}

static inline struct block_range range_reversed(struct block_range range)
{
	return (struct block_range){REVERSE_ORIGIN - range.end, REVERSE_ORIGIN - range.first};
}

/* Converts blocks of the file to the stream's positions, or back. */
static inline struct block_range stream_range(const struct read_stream *stream, struct block_range range)
{
	return stream->backward ? range_reversed(range) : range;
}

/* The limit of one refill, or of one plan of strides. */
uint64_t refill_blocks_max(struct costs costs, bool backward);

/* In these two, `read` is in blocks of the file. `lenient` allows for small gaps and for reordered requests. */
bool stream_continues(const struct read_stream *stream, struct block_range read, bool lenient);
void stream_advance(struct read_stream *stream, struct block_range read);
void stream_note_pace(struct read_stream *stream, uint64_t blocks, nanos now); /* for each read */

struct run_key stream_key(const struct read_stream *stream);
bool stream_is_sequential(const struct read_stream *stream, struct costs costs); /* too long to be one random read */
bool stream_is_young(const struct read_stream *stream, struct costs costs);
double stream_miss_cost(const struct read_stream *stream, struct costs costs);

/* What a decision on readahead depends on, besides the stream or stride itself. */
struct window_context {
	struct costs costs;
	struct forecast forecast;
	bool power_save;
	uint64_t end; /* the position where its file ends, or another stream began */
	bool crowded;
};

/* The most that one refill may fetch; 0 while the reads may still be random. */
uint64_t stream_window_limit(const struct read_stream *stream, const struct window_context *context);

/* The positions to fetch now; none while enough of the window is left. */
struct block_range stream_refill(struct read_stream *stream, const struct window_context *context, struct share share,
				 struct stream_count *active);
/* The same for a window whose size the user has set. */
struct block_range stream_refill_fixed(const struct read_stream *stream, uint64_t window);
