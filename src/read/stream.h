/*
 * The sequential pattern. A read that goes on where another ended is part of a stream. A stream's window, the blocks
 * fetched ahead of it, is refilled in large steps, since each refill costs a seek. It reaches as far as earlier runs
 * went, and beyond that it grows with what the stream has read.
 *
 * A stream that goes backward counts its positions from the far end, so that they too only grow. Pure; all sizes are
 * in blocks.
 */
#pragma once

#include "base/map.h"
#include "read/habit.h"
#include "read/share.h"
#include "sched/costs.h"

#define KERNEL_REQUEST_BLOCKS BLOCKS_IN(128 * KIB) /* the size that its readahead grows to, by default */
#define MIRROR_BLOCK (UINT64_C(1) << 52)	   /* past the end of any file */

struct block_range {
	uint64_t first, end;
};

struct read_stream {
	uint64_t inode, directory;
	uint64_t start, next; /* what it has asked for */
	uint64_t ahead;	      /* up to here it is fetched */
	uint64_t first_stop;  /* when memory is short: where its first refill ends */
	uint64_t reads, longest_read;
	uint64_t shared_reads; /* since others first had the disk between two of them */
	uint64_t id;	       /* for the scheduler */
	uint64_t counted_in;   /* for struct stream_count */
	bool backward;
	bool advanced; /* in its direction, since its first read */
	bool in_turn;  /* its thread reads several streams in turn, or has opened several files to do so */
	bool grouped;  /* it is fetched by rows */
	bool complete; /* it has reached the end of its file */

	/* The tracker's. */
	struct map_node node;
	struct link link;
	uint32_t thread;  /* the last to read it */
	uint64_t used;	  /* by the tracker's clock */
	uint64_t left_at; /* by its thread's count of jumps */
	uint64_t absence; /* the most jumps that its thread has made before coming back */
	unsigned returns;
	bool ended, closed, reopened;
	uint64_t unused; /* what its habits were charged when it ended */
};

static inline uint64_t stream_length(const struct read_stream *stream)
{
	return stream->next - stream->start;
}

static inline uint64_t stream_fetched_end(const struct read_stream *stream)
{
	return MAX(stream->ahead, stream->next);
}

static inline struct block_range range_mirrored(struct block_range range)
{
	return (struct block_range){MIRROR_BLOCK - range.end, MIRROR_BLOCK - range.first};
}

/* From blocks of the file to the stream's positions, or back. */
static inline struct block_range stream_range(const struct read_stream *stream, struct block_range range)
{
	return stream->backward ? range_mirrored(range) : range;
}

/* One refill, or one plan of strides, is at most so long. */
uint64_t refill_blocks_max(struct costs costs, bool backward);

/* In the next two, `read` is in blocks of the file. Unless `lenient`, it has to touch what was read before. */
bool stream_continues(const struct read_stream *stream, struct block_range read, bool lenient);
void stream_advance(struct read_stream *stream, struct block_range read);

struct run_key stream_key(const struct read_stream *stream);
bool stream_is_proven(const struct read_stream *stream, struct costs costs); /* it is more than one random read */
bool stream_is_young(const struct read_stream *stream, struct costs costs);
double stream_stake(const struct read_stream *stream, struct costs costs); /* for habits_forecast */

/* What bounds a stream's window. */
struct outlook {
	struct costs costs;
	struct forecast forecast;
	bool power_save;
	uint64_t end; /* the position where its file ends, or another stream began */
};

/* The most that may be fetched at once; 0 while it may be no stream at all. */
uint64_t stream_window_limit(const struct read_stream *stream, const struct outlook *outlook);

/* What to fetch now; empty while enough is left of the window. */
struct block_range stream_refill(struct read_stream *stream, const struct outlook *outlook, struct share share,
				 struct stream_count *active);
/* The same for a window whose size the user has set. */
struct block_range stream_refill_fixed(const struct read_stream *stream, uint64_t window);
