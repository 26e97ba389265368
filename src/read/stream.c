#include "read/stream.h"

#include <math.h>

static const uint64_t power_save_refill_max = BLOCKS_IN(256 * MIB); /* long enough for the disk to spin down */
/* The kernel's threads deliver its readahead, which comes in requests of at least this size, slightly out of order. */
static const uint64_t reordered_min = KERNEL_REQUEST_BLOCKS / 4;

/* The time constant of a stream's `recent_blocks`. */
static const double recent_seconds = 2;

/*
 * The window as a multiple of what the stream has read. A wrong guess wastes the whole window, so it grows fast only
 * for a reader that most likely wants much more, and hardly at all while the predictor is in debt.
 */
enum { GROWTH_INTERLEAVED = 128, GROWTH_BOLD = 32, GROWTH_MATURE = 4, GROWTH_IN_DEBT_DIVISOR = 16 };
/* In units of costs.seek_blocks. */
enum { YOUNG_SEEKS = 3, FIRST_WINDOW_SEEKS = 2 };

/* A backward reader first needs the end of a refill, and so waits for all of it. Its refills are therefore shorter. */
uint64_t refill_blocks_max(struct costs costs, bool backward)
{
	return costs_run_blocks(costs, backward ? 8 : 28);
}

/* Following reads */

static uint64_t slack_of(struct block_range read)
{
	return read.end - read.first >= reordered_min ? 4 * (read.end - read.first) : 0;
}

static bool descends(const struct read_stream *stream, struct block_range read, bool lenient)
{
	uint64_t gap = lenient && slack_of(read) ? read.end - read.first : 0;
	return !stream->advanced && read.first < stream->start && read.end <= stream->start + 1 &&
	       read.end + gap >= stream->start;
}

bool stream_continues(const struct read_stream *stream, struct block_range read, bool lenient)
{
	read = stream_range(stream, read);
	uint64_t count = read.end - read.first, length = stream_length(stream);
	uint64_t slack = lenient ? slack_of(read) : 0;
	if (read.first > stream->next)
		return read.first <= stream->next + MIN(slack, MAX(length, count)) ||
		       (lenient && read.first < stream->ahead && read.first - stream->next <= MAX(slack, length / 4));
	if (read.first < stream->start)
		return descends(stream, read, lenient);
	/* An unaligned reader asks for its last block again. */
	return read.first + MAX(slack, 1) >= stream->next && (slack || read.end + lenient > stream->next);
}

/* A single step down may be two requests that were reordered. A second one makes the stream a backward one. */
void stream_advance(struct read_stream *stream, struct block_range read)
{
	read = stream_range(stream, read);
	bool turns = read.first < stream->start && stream->reads >= 2;
	stream->advanced |= stream->reads && read.end > stream->next;
	stream->start = MIN(stream->start, read.first);
	stream->next = MAX(stream->next, read.end);
	stream->reads++;
	stream->longest_read = MAX(stream->longest_read, read.end - read.first);
	if (!turns)
		return;
	struct block_range all = range_reversed((struct block_range){stream->start, stream->next});
	stream->start = all.first;
	stream->next = stream->ahead = all.end;
	stream->first_stop = 0;
	stream->peek = (struct block_range){0};
	stream->backward = stream->advanced = true;
}

void stream_note_pace(struct read_stream *stream, uint64_t blocks, nanos now)
{
	stream->recent_blocks =
		stream->recent_blocks * exp(to_seconds(stream->last_read - now) / recent_seconds) + (double)blocks;
	stream->last_read = now;
}

struct run_key stream_key(const struct read_stream *stream)
{
	enum run_kind kind = stream->interleaved ? RUN_INTERLEAVED
			     : stream->backward	 ? RUN_BACKWARD
			     : stream->start	 ? RUN_FROM_MIDDLE
						 : RUN_FROM_START;
	return (struct run_key){kind, stream->thread, stream->start ? stream->inode : stream->directory};
}

bool stream_is_sequential(const struct read_stream *stream, struct costs costs)
{
	return stream_length(stream) > costs.track_blocks ||
	       (!stream->start && stream_length(stream) > costs_cheap_blocks(costs));
}

bool stream_is_young(const struct read_stream *stream, struct costs costs)
{
	return stream_length(stream) < YOUNG_SEEKS * costs.seek_blocks;
}

/* The window */

/* A miss is cheap for a stream that has the disk to itself: the head is still there, and the drive has read on. */
double stream_miss_cost(const struct read_stream *stream, struct costs costs)
{
	return (double)costs.seek_blocks / (stream->shared_reads ? 2 : 32);
}

/* The window beyond the lengths that earlier runs reached. On a shared disk, each read would have cost a seek. */
static uint64_t guess_window(const struct read_stream *stream, struct costs costs, bool trusted)
{
	uint64_t length = stream_length(stream), bold = GROWTH_BOLD * length;
	uint64_t seek_cost = MIN(stream->shared_reads * costs.seek_blocks, bold);
	if (stream->reads < 2 && (stream->start || length < KERNEL_REQUEST_BLOCKS))
		return 0;
	if (!trusted)
		return length / GROWTH_IN_DEBT_DIVISOR + seek_cost / 8;
	if (!stream->start || stream->interleaved)
		return MAX(stream->interleaved && stream->returns ? GROWTH_INTERLEAVED * length : bold,
			   FIRST_WINDOW_SEEKS * costs.seek_blocks);
	if (!stream_is_sequential(stream, costs))
		return seek_cost;
	return MAX(stream_is_young(stream, costs) ? length : GROWTH_MATURE * length, seek_cost);
}

/*
 * In a crowd, a large window for one reader keeps the others waiting, and takes their memory. So a refill lasts a slow
 * reader for some seconds, and a newcomer's is small. A fast reader earns a large one during its turn.
 */
static uint64_t paced_refill(const struct read_stream *stream, const struct window_context *context)
{
	/* Files that were opened together may still have a thread each. */
	bool takes_turns = stream->interleaved && stream->left_at > 1;
	if (!context->crowded || context->power_save || takes_turns)
		return UINT64_MAX;
	return MAX((uint64_t)(GROWTH_MATURE * stream->recent_blocks), context->costs.track_blocks);
}

uint64_t stream_window_limit(const struct read_stream *stream, const struct window_context *context)
{
	const struct forecast *forecast = &context->forecast;
	struct costs costs = context->costs;
	uint64_t length = stream_length(stream);
	uint64_t guess = guess_window(stream, costs, forecast->trusted || context->power_save);
	if (context->power_save && guess && (!stream->start || !stream_is_young(stream, costs)))
		return power_save_refill_max;
	uint64_t known = forecast->known - length;
	if (!stream->shared_reads)
		known = MIN(known, forecast->trusted ? FIRST_WINDOW_SEEKS * costs.seek_blocks : costs.track_blocks / 4);
	uint64_t most = MIN(refill_blocks_max(costs, stream->backward), paced_refill(stream, context));
	return forecast->stop > length ? MIN(MAX(guess, known), most) : 0;
}

/* Fetch `blocks` more once only `lead` blocks of the window are left. */
struct refill {
	uint64_t blocks, lead;
};

/*
 * On average a window holds its lead and half a refill, so a refill may exceed the stream's share of memory. That only
 * works if the streams refill at different times, which also keeps the disk busy while their reader consumes. So when
 * memory is short, the streams' first refills get staggered lengths.
 */
static struct refill size_refill(struct read_stream *stream, uint64_t limit, const struct window_context *context,
				 struct share share, struct stream_count *active)
{
	struct costs costs = context->costs;
	uint64_t largest = share.blocks + share.blocks / 2;
	uint64_t blocks = MIN(limit, largest);
	/* Two paced refills must not wait in the queue together, or the turn would be twice as long. */
	if (blocks == paced_refill(stream, context))
		return (struct refill){blocks, MIN(share.blocks - blocks / 2, blocks / 3)};
	if (!stream->first_stop && share.blocks < refill_blocks_max(costs, false) && !stream->backward &&
	    limit > costs.seek_blocks) {
		uint64_t rank = active->staggered++ % share.streams + 1;
		/* An interleaving reader waits for every stream's first refill, so none may be a whole file. */
		uint64_t rest = stream->interleaved ? MAX(context->end - stream->next, YOUNG_SEEKS * costs.seek_blocks)
						    : UINT64_MAX;
		stream->first_stop =
			stream->next + MIN(share.blocks, rest) / 4 + MIN(largest, rest) * rank / share.streams;
	}
	if (stream_fetched_end(stream) < stream->first_stop)
		return (struct refill){MIN(limit, stream->first_stop - stream_fetched_end(stream)), limit - limit / 4};
	/* A backward reader sleeps until a refill is complete, so the next one must be queued earlier. */
	bool asks_early = stream->backward && blocks == refill_blocks_max(costs, true);
	return (struct refill){blocks, MIN(share.blocks - blocks / 2, asks_early ? blocks : blocks - blocks / 4)};
}

struct block_range stream_refill(struct read_stream *stream, const struct window_context *context, struct share share,
				 struct stream_count *active)
{
	uint64_t limit = stream_window_limit(stream, context), first = stream_fetched_end(stream);
	uint64_t left = first - CLAMP(stream->peek.first, stream->next, first), end = context->end;
	bool stops = limit != power_save_refill_max && context->forecast.stop < end - stream->start;
	end = stops ? stream->start + context->forecast.stop : end;
	struct block_range none = {first, first};
	if (!limit || first >= end)
		return none;
	struct refill refill = context->power_save
				       ? (struct refill){MIN(limit, share.blocks), MIN(limit, share.blocks) / 16}
				       : size_refill(stream, limit, context, share, active);
	if (left > refill.lead)
		return none;
	/* A little more now is cheaper than a seek for the last bit. */
	if (end - first > refill.blocks + refill.blocks / 4)
		return (struct block_range){first, first + refill.blocks};
	/* The predicted end may advance with the stream. Follow it in few, large steps. */
	return stops && left > (end - first) / 2 ? none : (struct block_range){first, end};
}

struct block_range stream_refill_fixed(const struct read_stream *stream, uint64_t window)
{
	uint64_t first = stream_fetched_end(stream);
	bool sequential = !stream->start || stream->advanced;
	bool half_used = stream->ahead <= stream->next + window / 2;
	uint64_t end = MIN(stream->next + window, REVERSE_ORIGIN);
	return (struct block_range){first, sequential && half_used ? end : first};
}
