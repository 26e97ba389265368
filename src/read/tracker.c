#include "read/tracker.h"

/* A random read sometimes lands where another ended, so only several returns show that a thread interleaves. */
enum { RETURNS_TO_TRUST = 3, RETURN_SCORE_MAX = 4, RETURN_SCORE_LOSS = 2 };
/* An interleaved stream has ended when its thread stays away this many times as long as ever before. */
enum { AWAY_FACTOR_TO_END = 3 };
/* How far a program may look ahead of its stream, in units of costs.seek_blocks. */
enum { PEEK_SEEKS = 4 };

static struct reading_thread *tracker_thread(struct tracker *tracker, uint32_t id)
{
	struct reading_thread *thread = &tracker->threads[id % THREADS_KEPT];
	if (thread->id != id)
		*thread = (struct reading_thread){.id = id};
	return thread;
}

/* The index */

_Static_assert(REVERSE_ORIGIN < UINT64_MAX / STREAMS_KEPT, "a key has room for a position and a slot");

static struct key index_key(uint64_t inode, bool backward, uint64_t position)
{
	return (struct key){2 * inode + backward, MIN(position, REVERSE_ORIGIN) * STREAMS_KEPT};
}

static void index_add(struct tracker *tracker, struct read_stream *stream)
{
	struct key key = index_key(stream->inode, stream->backward, stream->next);
	key.low += (uint64_t)(stream - tracker->streams);
	map_insert(&tracker->by_next, &stream->node, key);
}

/* The first stream from `key` on, if it has the same file and direction and its next position is before `end`. */
static struct read_stream *index_from(const struct tracker *tracker, struct key key, uint64_t end)
{
	struct read_stream *stream = HOLDER(map_ceiling(&tracker->by_next, key), struct read_stream, node);
	return stream && stream->node.key.high == key.high && stream->next < end ? stream : NULL;
}

#define INDEX_EACH(stream, tracker, from, end)                                    \
	for (struct read_stream *stream = index_from(tracker, from, end); stream; \
	     stream = index_from(tracker, key_after(stream->node.key), end))

bool tracker_reads_near(const struct tracker *tracker, uint64_t inode, struct block_range range)
{
	INDEX_EACH (stream, tracker, index_key(inode, false, range.first), range.end)
		if (!stream->ended || (stream->advanced && !stream->closed))
			return true;
	return false;
}

uint64_t tracker_next_start(const struct tracker *tracker, const struct read_stream *stream, uint64_t end)
{
	uint64_t overshoot = 3 * stream->longest_read; /* the kernel reads a request or two past each part */
	LIST_EACH (struct read_stream, other, &tracker->live, link)
		if (other->inode == stream->inode && other->backward == stream->backward && other->returns &&
		    other->start + overshoot > stream->next && other->start > stream->start)
			end = MIN(end, other->start);
	return end;
}

/* Ending */

static void end_stream(struct tracker *tracker, struct read_stream *stream)
{
	if (stream->ended)
		return;
	list_remove(&tracker->live, &stream->link);
	list_append(&tracker->past, &stream->link);
	stream->ended = true;
	tracker->ended(tracker, stream);
}

void tracker_note_close(struct tracker *tracker, uint64_t inode)
{
	LIST_EACH_SAFE (struct read_stream, stream, &tracker->live, link) {
		if (stream->inode != inode)
			continue;
		stream->closed = true;
		/* Some programs open the file for each read. A stream that was reopened once keeps its window. */
		if (!stream->reopened || stream->complete)
			end_stream(tracker, stream);
	}
}

static void end_overdue(struct tracker *tracker, const struct reading_thread *thread)
{
	LIST_EACH_SAFE (struct read_stream, stream, &tracker->live, link)
		if (stream->thread == thread->id &&
		    thread->jumps - stream->left_at > AWAY_FACTOR_TO_END * (stream->jumps_away + 1))
			end_stream(tracker, stream);
}

static void leave_last(struct tracker *tracker, struct reading_thread *thread)
{
	struct read_stream *last = thread->last;
	if (last && last->thread == thread->id) {
		thread->shares_disk = last->shared_reads > 1 && !last->backward;
		if (!last->jumps_away)
			end_stream(tracker, last);
	}
	thread->jumps++;
}

/* Beginning and resuming */

static struct read_stream *new_stream(struct tracker *tracker, const struct tracked_read *read)
{
	struct read_stream *stream = &tracker->streams[tracker->taken];
	if (tracker->taken < STREAMS_KEPT) {
		tracker->taken++;
	} else {
		if (!tracker->past.count)
			end_stream(tracker, HOLDER(tracker->live.first, struct read_stream, link));
		stream = HOLDER(list_pop(&tracker->past), struct read_stream, link);
		map_remove(&tracker->by_next, &stream->node);
	}
	*stream = (struct read_stream){
		.inode = read->inode,
		.directory = read->directory,
		.start = read->range.first,
		.next = read->range.first,
		.thread = read->thread,
		.used = tracker->clock,
		.left_at = tracker_thread(tracker, read->thread)->jumps,
		.jumps_away = read->range.first ? 0 : read->opened_together,
		.interleaved = !read->range.first && read->opened_together,
	};
	index_add(tracker, stream);
	list_append(&tracker->live, &stream->link);
	return stream;
}

static bool interleaves(const struct reading_thread *thread)
{
	return thread->return_score >= RETURNS_TO_TRUST;
}

static struct read_stream *begin_stream(struct tracker *tracker, struct reading_thread *thread,
					const struct tracked_read *read)
{
	leave_last(tracker, thread);
	end_overdue(tracker, thread);
	struct read_stream *stream = new_stream(tracker, read);
	if (interleaves(thread))
		stream->jumps_away = MAX(stream->jumps_away, thread->jumps_away);
	stream->shared_reads = thread->shares_disk || stream->jumps_away;
	thread->return_score -= MIN(thread->return_score, RETURN_SCORE_LOSS);
	return stream;
}

/* A stream's first return may be chance. But a thread that takes turns is away about equally long from each. */
static bool are_alike(uint64_t away, uint64_t last_away)
{
	return MAX(away, last_away) - MIN(away, last_away) <= last_away / 8 + 1;
}

static void resume_stream(struct tracker *tracker, struct predictor *predictor, struct reading_thread *thread,
			  struct read_stream *stream)
{
	predictor_charge(predictor, stream_key(stream), -stream->unused);
	stream->unused = 0;
	if (thread->last != stream) {
		leave_last(tracker, thread);
		uint64_t last_away = thread->jumps_away;
		if (stream->thread == thread->id)
			thread->jumps_away = thread->jumps - MIN(stream->left_at, thread->jumps);
		if (!thread->return_score || stream->returns || are_alike(thread->jumps_away, last_away))
			thread->return_score = MIN(thread->return_score + 1, RETURN_SCORE_MAX);
	}
	stream->returns++;
	stream->interleaved |= interleaves(thread) && thread->jumps_away > 1;
	if (interleaves(thread) || stream->returns >= RETURNS_TO_TRUST)
		stream->jumps_away = MAX(stream->jumps_away, MAX(thread->jumps_away, 1));
	stream->reopened |= stream->closed;
}

/* If the read continues several streams, a live one is preferred. */
static struct read_stream *find_stream(struct tracker *tracker, const struct reading_thread *thread,
				       const struct tracked_read *read)
{
	struct read_stream *found = thread->last;
	if (found && found->inode == read->inode && stream_continues(found, read->range, !found->ended))
		return found;
	found = NULL;
	for (unsigned backward = 0; backward < 2; backward++) {
		struct block_range range = backward ? range_reversed(read->range) : read->range;
		uint64_t reach = 5 * (range.end - range.first) + KERNEL_REQUEST_BLOCKS / 4;
		struct key from = index_key(read->inode, backward, range.first - MIN(range.first, reach));
		INDEX_EACH (stream, tracker, from, range.first + reach)
			if ((!found || found->ended) && stream_continues(stream, read->range, !stream->ended))
				found = stream;
	}
	return found;
}

/*
 * A program may look a little ahead and then go on where it was: memcpy touches the end of a mapped record before the
 * rest. So one small read in a stream's window, or just past it, belongs to that stream and does not advance it.
 */
static struct read_stream *find_peeking(const struct tracker *tracker, const struct tracked_read *read)
{
	uint64_t first = read->range.first, from = first - MIN(first, PEEK_SEEKS * read->seek_blocks);
	if (read->range.end - first > KERNEL_REQUEST_BLOCKS)
		return NULL;
	INDEX_EACH (stream, tracker, index_key(read->inode, false, from), first)
		if (!stream->ended && stream->thread == read->thread && stream->ahead &&
		    stream->peek.first <= stream->next && first < stream_fetched_end(stream) + read->seek_blocks)
			return stream;
	return NULL;
}

/* memcpy may also copy the whole record backward. Then the peek grows downward, until it meets the stream. */
static bool extends_peek(const struct read_stream *stream, const struct tracked_read *read)
{
	return stream && stream->inode == read->inode && !stream->ended && stream->peek.first > stream->next &&
	       stream->peek.first == read->range.end;
}

static void note_peek(struct read_stream *stream, struct block_range read)
{
	stream->peek = (struct block_range){read.first, stream->peek.first == read.end ? stream->peek.end : read.end};
	if (stream->peek.first <= stream->next)
		stream_advance(stream, (struct block_range){stream->next, stream->peek.end});
}

struct read_stream *tracker_note_read(struct tracker *tracker, struct predictor *predictor,
				      const struct tracked_read *read)
{
	struct reading_thread *thread = tracker_thread(tracker, read->thread);
	struct read_stream *peeking = extends_peek(thread->last, read) ? thread->last : NULL;
	struct read_stream *stream = peeking ? peeking : find_stream(tracker, thread, read);
	if (!stream || (!peeking && read->range.first > stream->next + KERNEL_REQUEST_BLOCKS))
		peeking = find_peeking(tracker, read);
	stream = peeking ? peeking : stream;
	if (!stream)
		stream = begin_stream(tracker, thread, read);
	else if (stream != thread->last || stream->ended || stream->closed)
		resume_stream(tracker, predictor, thread, stream);
	list_remove(stream->ended ? &tracker->past : &tracker->live, &stream->link);
	list_append(&tracker->live, &stream->link);
	stream->ended = stream->closed = false;
	stream->thread = thread->id;
	stream->left_at = thread->jumps;
	thread->last = stream;

	uint64_t length = stream_length(stream);
	map_remove(&tracker->by_next, &stream->node);
	if (peeking)
		note_peek(stream, read->range);
	else
		stream_advance(stream, read->range);
	index_add(tracker, stream);
	if (stream->advanced)
		predictor_note_growth(predictor, stream_key(stream), length, stream_length(stream));
	stream->shared_reads +=
		stream->shared_reads || stream->used != tracker->clock || read->disk_busy || stream->backward;
	stream->used = ++tracker->clock;
	return stream;
}
