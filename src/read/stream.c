#include "read/stream.h"

static const uint64_t power_save_refill_max = BLOCKS_IN(256 * MIB);
/* A stream that begins inside a file may be one random read that the kernel has cut up, until it has read this. */
static const uint64_t proof_blocks = BLOCKS_IN(1536 * KIB);
static const uint64_t young_blocks = BLOCKS_IN(8 * MIB);
/* The kernel's threads deliver its readahead, which comes in requests of at least this size, slightly out of order. */
static const uint64_t reordered_min = BLOCKS_IN(32 * KIB);

/*
 * The window as a multiple of what was read. A wrong guess wastes all of it, so it grows fast only for a reader that
 * began at the start of the file, and most likely wants the whole.
 */
enum { GROWTH_FROM_START = 32, GROWTH_MATURE = 4 };
static const uint64_t first_window_from_start = BLOCKS_IN(4 * MIB);

/* A stream with a window ages this much more slowly, so that random reads do not push out one that is merely slow. */
enum { WINDOW_AGE_DIVISOR = 64 };

static bool continues(const struct read_stream *stream, struct block_range read)
{
	uint64_t count = read.end - read.first;
	uint64_t slack = count >= reordered_min ? 4 * count : 0;
	if (!stream->run && !stream->ahead)
		return false;
	if (read.first > stream->next)
		return read.first <= stream->next + MIN(slack, MAX(stream->run, count)) ||
		       (read.first < stream->ahead && read.first - stream->next <= MAX(slack, stream->run / 4));
	/* An unaligned reader asks for its last block again. */
	return read.first + MAX(slack, 1) >= stream->next && read.first + slack >= stream->start &&
	       (slack || read.end >= stream->next);
}

struct read_stream *streams_find(struct streams *streams, struct block_range read)
{
	STREAM_EACH(stream, streams)
	if (continues(stream, read))
		return stream;
	return NULL;
}

static uint64_t age_of(const struct read_stream *stream, uint64_t clock)
{
	return (clock - stream->used) / (stream->ahead > stream->next ? WINDOW_AGE_DIVISOR : 1);
}

struct read_stream *streams_begin(struct streams *streams, uint64_t first, uint64_t owner, uint64_t clock)
{
	struct read_stream *oldest = streams->all;
	STREAM_EACH(stream, streams)
	if (age_of(stream, clock) > age_of(oldest, clock))
		oldest = stream;
	uint64_t id = (uint64_t)(oldest - streams->all) << 56 | owner;
	*oldest = (struct read_stream){.start = first, .next = first, .id = id};
	return oldest;
}

bool streams_close(struct streams *streams)
{
	bool returns = false;
	STREAM_EACH(stream, streams)
	{
		returns |= stream->crossed_opens;
		stream->closed = stream->run != 0;
	}
	return returns;
}

void stream_advance(struct read_stream *stream, struct block_range read, uint64_t clock)
{
	uint64_t count = read.end - read.first;
	bool repeats_a_block = count < reordered_min && read.first < stream->next;
	stream->run += repeats_a_block ? read.end - stream->next : count;
	stream->start = MIN(stream->start, read.first);
	stream->next = MAX(stream->next, read.end);
	stream->used = clock;
	stream->crossed_opens |= stream->closed;
}

bool stream_is_proven(const struct read_stream *stream)
{
	return stream->run > proof_blocks || stream->ahead > stream->start + 2 * REFILL_BLOCKS_MIN;
}

bool stream_is_young(const struct read_stream *stream)
{
	return stream->run < young_blocks;
}

uint64_t stream_window_limit(const struct read_stream *stream, uint64_t read_blocks, bool power_save)
{
	bool from_start = !stream->start, mature = stream->run > young_blocks;
	if (from_start ? stream->run == read_blocks && stream->run < REFILL_BLOCKS_MIN : stream->run <= proof_blocks)
		return 0;
	if (power_save && (from_start || mature))
		return power_save_refill_max;
	if (from_start)
		return CLAMP(GROWTH_FROM_START * stream->run, first_window_from_start, REFILL_BLOCKS_MAX);
	return MIN(mature ? GROWTH_MATURE * stream->run : stream->run, REFILL_BLOCKS_MAX);
}

/* A stream fetches `blocks` more when it has no more than `lead` left. */
struct refill {
	uint64_t blocks, lead;
};

/*
 * A window holds its lead and half a refill on average, so a refill may be larger than the stream's share. That works
 * only while streams refill at different times, which also keeps the disk busy while a reader of all of them consumes.
 * So when memory is short, their first refills differ in length.
 */
static struct refill size_refill(struct read_stream *stream, uint64_t limit, struct share share, struct census *census)
{
	uint64_t largest = share.blocks + share.blocks / 2;
	uint64_t blocks = MIN(limit, largest);
	if (!stream->first_stop && share.blocks < REFILL_BLOCKS_MAX) {
		uint64_t rank = census->staggered++ % share.streams + 1;
		stream->first_stop = stream->next + share.blocks / 4 + largest * rank / share.streams;
	}
	if (stream_fetched_end(stream) < stream->first_stop)
		return (struct refill){MIN(limit, stream->first_stop - stream_fetched_end(stream)), limit - limit / 4};
	return (struct refill){blocks, MIN(share.blocks - blocks / 2, blocks - blocks / 4)};
}

struct block_range stream_refill(struct read_stream *stream, uint64_t limit, uint64_t file_blocks, struct share share,
				 struct census *census, bool power_save)
{
	struct refill refill = power_save ? (struct refill){MIN(limit, share.blocks), MIN(limit, share.blocks) / 16}
					  : size_refill(stream, limit, share, census);
	uint64_t first = stream_fetched_end(stream);
	if (first >= file_blocks || first - stream->next > refill.lead)
		return (struct block_range){first, first};
	/* A little more now is cheaper than a seek for the last bit. */
	bool takes_rest = file_blocks - first <= refill.blocks + refill.blocks / 4;
	return (struct block_range){first, takes_rest ? file_blocks : first + refill.blocks};
}

struct block_range stream_refill_fixed(const struct read_stream *stream, uint64_t read_blocks, uint64_t window)
{
	uint64_t first = stream_fetched_end(stream);
	bool sequential = !stream->start || stream->run > read_blocks;
	bool half_used = stream->ahead <= stream->next + window / 2;
	return (struct block_range){first, sequential && half_used ? stream->next + window : first};
}
