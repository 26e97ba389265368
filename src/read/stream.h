/*
 * The sequential pattern. A read that goes on where another ended is part of a stream. A stream's window, the blocks
 * fetched ahead of it, grows with what it has read, and faster if it began at the start of the file. The window is
 * refilled in large steps, since each refill costs a seek. Pure; all sizes are in blocks.
 */
#pragma once

#include "read/share.h"

enum { STREAMS_PER_FILE = 16 };

#define REFILL_BLOCKS_MIN BLOCKS_IN(128 * KIB)
#define REFILL_BLOCKS_MAX BLOCKS_IN(64 * MIB) /* its seek costs a stream about 2% */

struct block_range {
	uint64_t first, end;
};

struct read_stream {
	uint64_t start, next; /* what it has asked for */
	uint64_t ahead;	      /* up to here it is fetched */
	uint64_t first_stop;  /* when memory is short: where its first refill ends */
	uint64_t run;	      /* blocks that it has asked for */
	uint64_t id;	      /* for the scheduler */
	uint64_t counted_in;  /* for the census */
	uint64_t used;	      /* by the caller's clock, which ticks once for each read */
	bool crossed_opens;   /* it went on after the file was closed */
	bool closed, grouped;
};

/* Those of one file. Zero is none. */
struct streams {
	struct read_stream all[STREAMS_PER_FILE];
};

#define STREAM_EACH(stream, streams) \
	for (struct read_stream *stream = (streams)->all; stream < (streams)->all + STREAMS_PER_FILE; stream++)

struct read_stream *streams_find(struct streams *streams, struct block_range read); /* that it continues, or NULL */
/* Replaces the stream that matters least. `owner` is the number of the file, or of its stripe group. */
struct read_stream *streams_begin(struct streams *streams, uint64_t first, uint64_t owner, uint64_t clock);
/* The file's last descriptor was closed. Returns whether its reader is known to come back for more. */
bool streams_close(struct streams *streams);

void stream_advance(struct read_stream *stream, struct block_range read, uint64_t clock);
bool stream_is_proven(const struct read_stream *stream); /* it is more than one random read */
bool stream_is_young(const struct read_stream *stream);

static inline uint64_t stream_fetched_end(const struct read_stream *stream)
{
	return MAX(stream->ahead, stream->next);
}

/* The most that may be fetched at once, after a read of `read_blocks`; 0 while it may be no stream at all. */
uint64_t stream_window_limit(const struct read_stream *stream, uint64_t read_blocks, bool power_save);

/* What to fetch now; empty while enough is left of the window. */
struct block_range stream_refill(struct read_stream *stream, uint64_t limit, uint64_t file_blocks, struct share share,
				 struct census *census, bool power_save);
/* The same for a window whose size the user has set. */
struct block_range stream_refill_fixed(const struct read_stream *stream, uint64_t read_blocks, uint64_t window);
