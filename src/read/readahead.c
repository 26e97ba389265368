#include "read/readahead.h"

#include "read/follow.h"
#include "read/window.h"

/* With more streams than the first, full turns for all take a second. More than the second are a crowd. */
enum { PACED_STREAMS = 4, CROWD_STREAMS = 12 };

/* Streams and strides that end */

static void stream_ended(struct tracker *tracker, struct read_stream *stream)
{
	struct readahead *readahead = CONTAINER_OF(tracker, struct readahead, tracker);
	struct block_range window =
		stream_range(stream, (struct block_range){stream->next, stream_fetched_end(stream)});
	stream->unused = (int64_t)window_give_up(readahead, stream->inode, window);
	stream->ahead = stream->next;
	stream_count_remove(&readahead->active, &stream->counted_in);
	predictor_charge(&readahead->predictor, stream_key(stream), stream->unused);
	/* A stream that was ended by its file says nothing about the reader's run lengths. */
	if (stream->reads && !stream->complete)
		predictor_note_end(&readahead->predictor, stream_key(stream), stream_length(stream));
}

static void stride_ended(struct readahead *readahead, struct stride *stride)
{
	if (!stride_is_steady(stride))
		return;
	uint64_t unused = window_give_up(readahead, stride->inode, stride_fetched_range(stride));
	predictor_charge(&readahead->predictor, stride_key(stride),
			 (int64_t)divide_up(unused, MAX(stride->record_blocks, 1)));
	predictor_note_end(&readahead->predictor, stride_key(stride), stride->steps);
	stride->steps = stride->fetched_steps = 0;
}

/*
 * The thread has jumped to a place that no stride predicted, so its own strides in all files are over. Woven strides
 * belong to no thread, and end after many such jumps.
 */
static void end_strides_of_thread(struct readahead *readahead, uint32_t thread)
{
	for (unsigned index = 0; index < STRIDES_KEPT; index++) {
		struct stride *stride = &readahead->strides[index];
		if (index < THREAD_STRIDES ? stride->thread == thread
					   : readahead->recent_records.count - stride->seen_at > RECORDS_KEPT / 2)
			stride_ended(readahead, stride);
	}
}

void readahead_forget(struct readahead *readahead)
{
	memset(&readahead->ids_given, 0, sizeof *readahead - offsetof(struct readahead, ids_given));
	readahead->active.period = 1;
	readahead->tracker.ended = stream_ended;
	if (readahead->rows)
		rows_forget(readahead->rows);
}

void readahead_free(struct readahead *readahead)
{
	free(readahead->rows);
	readahead->rows = NULL;
}

/* Open files */

static bool is_large(const struct readahead *readahead, const struct file *file)
{
	return inode_size_blocks(file->inode) > small_file_blocks(window_costs(readahead));
}

static bool is_listed(const struct readahead *readahead, const struct file *file)
{
	return file->reads && list_holds(&readahead->open_files, &file->reads->open_link);
}

static void list_if_large(struct readahead *readahead, struct file *file)
{
	if (!file->opens || is_listed(readahead, file) || !is_large(readahead, file))
		return;
	if (!file->reads)
		file->reads = allocate(sizeof *file->reads);
	struct file_reads *before = HOLDER(readahead->open_files.last, struct file_reads, open_link);
	*file->reads =
		(struct file_reads){.file = file, .unread = true, .opened_with_others = before && before->unread};
	if (before)
		before->opened_with_others |= before->unread;
	list_append(&readahead->open_files, &file->reads->open_link);
}

void readahead_opened(struct readahead *readahead, struct file *file)
{
	file->opens++;
	list_if_large(readahead, file);
}

void readahead_closed(struct readahead *readahead, struct file *file)
{
	if (--file->opens)
		return;
	uint64_t number = file->inode->number;
	tracker_note_close(&readahead->tracker, number);
	if (!is_listed(readahead, file))
		return;
	follow_rows_close(readahead, file);
	list_remove(&readahead->open_files, &file->reads->open_link);
	for (struct stride *stride = readahead->strides; stride < readahead->strides + STRIDES_KEPT; stride++) {
		if (stride->inode != number)
			continue;
		stride_ended(readahead, stride);
		*stride = (struct stride){0};
	}
}

/* Classifying */

static uint64_t short_blocks(const struct readahead *readahead)
{
	return BLOCKS_IN(readahead->cache->meta->store->settings.sched->short_max_bytes);
}

static uint64_t end_position(const struct read_stream *stream, const struct file *file)
{
	return stream->backward ? REVERSE_ORIGIN : inode_size_blocks(file->inode);
}

static struct stride *begin_record(struct readahead *readahead, struct stride *stride, const struct tracked_read *read)
{
	stride->thread = read->thread;
	stride->seen_at = readahead->recent_records.count;
	if (!stride_goes_on(stride, read->range.first))
		end_strides_of_thread(readahead, read->thread);
	else if (stride_is_steady(stride))
		predictor_note_growth(&readahead->predictor, stride_key(stride), stride->steps, stride->steps + 1);
	stride_begin_record(stride, read->range);
	return stride;
}

/* Returns the stride of whose latest record the read is a part, or NULL. */
static struct stride *note_stride(struct readahead *readahead, const struct tracked_read *read, bool begins_record)
{
	uint64_t first = read->range.first;
	struct stride *woven = readahead->strides + THREAD_STRIDES, found;
	for (struct stride *stride = woven; stride < woven + WOVEN_STRIDES; stride++) {
		if (stride->inode != read->inode || !stride->steps)
			continue;
		if (!begins_record && stride_extend_record(stride, read->range))
			return stride;
		if (begins_record && stride_catch_up(stride, first))
			return first > stride->last ? begin_record(readahead, stride, read) : NULL;
	}
	struct stride *own = &readahead->strides[(read->inode * 7 + read->thread) % THREAD_STRIDES];
	if (own->inode != read->inode || own->thread != read->thread)
		*own = (struct stride){.inode = read->inode, .thread = read->thread};
	if (!begins_record)
		return stride_extend_record(own, read->range) ? own : NULL;
	if (stride_goes_on(own, first) || !stride_find(&readahead->recent_records, read->inode, read->range, &found))
		return begin_record(readahead, own, read);
	woven += readahead->woven_found++ % WOVEN_STRIDES;
	stride_ended(readahead, woven);
	*woven = found;
	return begin_record(readahead, woven, read);
}

static void note_stream(struct readahead *readahead, struct file *file, struct demand *demand)
{
	bool listed = is_listed(readahead, file);
	struct tracked_read read = {
		.inode = file->inode->number,
		.directory = file->inode->record.parent,
		.thread = demand->requester.thread,
		.range = {demand->first, demand->first + demand->count},
		.opened_together = listed && file->reads->opened_with_others ? readahead->open_files.count : 0,
		.seek_blocks = window_costs(readahead).seek_blocks,
		.disk_busy = cache_unwritten_pages(readahead->cache) > window_costs(readahead).seek_blocks,
	};
	if (listed)
		file->reads->unread = false;
	struct read_stream *stream = demand->stream =
		tracker_note_read(&readahead->tracker, &readahead->predictor, &read);
	stream_note_pace(stream, demand->count, file->last_read);
	stream->complete = stream->next >= end_position(stream, file);
	if (!stream->id)
		stream->id = window_new_id(readahead, file->inode);
	if (stream->reads == 1 && !stream->start && !read.opened_together)
		follow_series_start(readahead, stream);
	demand->stride = note_stride(readahead, &read, stream->reads == 1);
}

/* Among many streams, a first read that opens a window goes with that window, which saves a seek for each. */
static bool joins_crowd(const struct readahead *readahead, const struct demand *demand)
{
	return !demand->first && demand->count >= KERNEL_REQUEST_BLOCKS &&
	       (demand->stream->interleaved || stream_count_total(&readahead->active) > CROWD_STREAMS);
}

void readahead_classify(struct readahead *readahead, struct file *file, struct demand *demand)
{
	bool is_long = demand->count > short_blocks(readahead);
	file->last_read = runtime_now(readahead->cache->runtime);
	demand->order.stream = STREAM_SMALL_FILES;
	list_if_large(readahead, file);
	if (is_large(readahead, file) || window_fixed(readahead, file->inode) != READAHEAD_AUTO) {
		note_stream(readahead, file, demand);
		const struct read_stream *stream = demand->stream;
		bool strided = demand->stride && stride_is_steady(demand->stride);
		const struct row_stream *rows = follow_rows_find(readahead, file, demand);
		demand->streamed = stream_is_sequential(stream, window_costs(readahead)) || strided || rows;
		demand->order.sequential = demand->streamed && stream->reads > 1;
		demand->order.stream = rows ? rows->id : strided ? file->inode->number : stream->id;
		is_long = joins_crowd(readahead, demand) || demand->streamed ||
			  stream_length(stream) > short_blocks(readahead);
	} else {
		readahead->tracker.clock++;
	}
	if (requester_choice(&demand->requester, file->inode) == IO_CLASS_SHORT)
		is_long = demand->count > short_blocks(readahead);
	demand->order.class = requester_class(&demand->requester, file->inode, is_long ? QUEUE_LONG : QUEUE_SHORT);
}

/* Fetching */

static struct window_context context_for(struct readahead *readahead, struct run_key key, uint64_t length,
					 double miss_cost)
{
	return (struct window_context){.costs = window_costs(readahead),
				       .forecast = predictor_forecast(&readahead->predictor, key, length, miss_cost),
				       .power_save = readahead->cache->settings->power_save};
}

static void refill_stream(struct readahead *readahead, struct file *file, const struct demand *demand,
			  struct window_context *context, enum queue_class class)
{
	struct read_stream *stream = demand->stream;
	struct share share = window_share(readahead, stream);
	struct block_range refill = stream_refill(stream, context, share, &readahead->active);
	if (refill.first == refill.end)
		return;
	/* Several streams in one file most likely divide it among them, so stop where the next began. */
	uint64_t next_start = tracker_next_start(&readahead->tracker, stream, refill.end);
	uint64_t wanted = next_start - MIN(next_start, refill.first);
	uint64_t room = window_make_room(readahead, wanted);
	/* Readahead that keeps the whole stream within the short limit shares the demand read's class. */
	if (refill.end - stream->start <= short_blocks(readahead))
		class = demand->order.class;
	/* A partial refill costs a whole seek, so wait for memory until the window is nearly empty. */
	if (room >= wanted || refill.first - stream->next <= 2 * demand->count)
		window_extend(readahead, file, stream, refill.first + MIN(wanted, room), class);
}

static struct window_context stream_context(struct readahead *readahead, const struct file *file,
					    const struct read_stream *stream)
{
	struct window_context context = context_for(readahead, stream_key(stream), stream_length(stream),
						    stream_miss_cost(stream, window_costs(readahead)));
	context.end = end_position(stream, file);
	context.crowded = stream_count_total(&readahead->active) > PACED_STREAMS;
	return context;
}

static bool follow_striped(struct readahead *readahead, struct file *file, const struct demand *demand,
			   enum queue_class class)
{
	const struct inode_record *record = &file->inode->record;
	if (!(record->group || record->flags & INODE_INTERLEAVED) || !is_listed(readahead, file))
		return false;
	struct window_context context = stream_context(readahead, file, demand->stream);
	/* memcpy may go backward through each record of a mapped file, while the records go forward. */
	uint64_t limit = demand->stream->backward ? 0 : stream_window_limit(demand->stream, &context);
	return follow_rows(readahead, file, demand, limit, context.forecast.trusted, class);
}

static void follow_stream(struct readahead *readahead, struct file *file, const struct demand *demand,
			  enum queue_class class)
{
	struct read_stream *stream = demand->stream;
	struct window_context context = stream_context(readahead, file, stream);
	uint64_t limit = stream_window_limit(stream, &context);
	if (limit) {
		stream_count_add(&readahead->active, &stream->counted_in, runtime_now(readahead->cache->runtime));
		if (!stream->complete)
			refill_stream(readahead, file, demand, &context, class);
	} else if (!stream->start && context.forecast.trusted) {
		/* The first read of a file takes a little more, which costs no seek. */
		window_extend(readahead, file, stream, MIN(costs_cheap_blocks(context.costs), context.forecast.stop),
			      demand->order.class);
	}
	if (!stream->start && stream_fetched_end(stream) >= MIN(context.end, context.forecast.stop))
		follow_series(readahead, stream, class);
}

static void follow_stride(struct readahead *readahead, struct file *file, const struct demand *demand,
			  enum queue_class class)
{
	struct stride *stride = demand->stride;
	struct window_context context =
		context_for(readahead, stride_key(stride), stride->steps,
			    stride_miss_cost(stride, window_costs(readahead), demand->stream->shared_reads));
	struct stride_plan plan;
	if (!stride_plan(stride, &context, window_share(readahead, demand->stream).blocks, &plan) ||
	    window_make_room(readahead, plan.last_step * plan.record_blocks) < plan.last_step * plan.record_blocks)
		return;
	stride_note_fetched(stride, &plan);
	uint64_t id = plan.distance < 0 ? window_new_id(readahead, file->inode) : file->inode->number;
	struct fetch_order order = {.class = class, .stream = id, .detector = DETECTOR_stride};
	for (uint64_t step = plan.first_step; step <= plan.last_step; step++) {
		struct block_range record = stride_record(&plan, step);
		if (record.first >= inode_size_blocks(file->inode) ||
		    fetch_ahead(readahead->cache, file, record.first, record.end, &order) < record.end)
			break;
	}
}

void readahead_follow(struct readahead *readahead, struct file *file, struct demand *demand)
{
	struct read_stream *stream = demand->stream;
	enum queue_class class = requester_class(&demand->requester, file->inode, QUEUE_LONG);
	if (!stream) {
		follow_small_file(readahead, file, demand, class);
		return;
	}
	if (stream->inode != file->inode->number || stream->ended)
		return;
	/* The read missed although it was in the window, so the window has been evicted or cancelled. */
	struct block_range read = {demand->first, demand->first + demand->count};
	if (demand->order.fetched && stream_range(stream, read).end == stream->next)
		stream->ahead = MIN(stream->ahead, stream->next);
	uint64_t window = window_fixed(readahead, file->inode);
	if (window != READAHEAD_AUTO)
		window_extend(readahead, file, stream, stream_refill_fixed(stream, window).end, class);
	else if (follow_striped(readahead, file, demand, class))
		return;
	else if (demand->stride && stride_predicts(demand->stride))
		follow_stride(readahead, file, demand, class);
	else
		follow_stream(readahead, file, demand, class);
}
