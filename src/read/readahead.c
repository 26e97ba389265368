#include "read/readahead.h"

#include "read/follow.h"
#include "read/window.h"

/* Runs that end */

static void stream_ended(struct tracker *tracker, struct read_stream *stream)
{
	struct readahead *readahead = CONTAINER_OF(tracker, struct readahead, tracker);
	struct block_range window =
		stream_range(stream, (struct block_range){stream->next, stream_fetched_end(stream)});
	stream->unused = window_give_up(readahead, stream->inode, window);
	stream->ahead = stream->next;
	stream_count_remove(&readahead->active, &stream->counted_in);
	habits_charge(&readahead->habits, stream_key(stream), stream->unused);
	/* One that reached the end of its file might have gone on. */
	if (stream->reads && !stream->complete)
		habits_note_end(&readahead->habits, stream_key(stream), stream_length(stream));
}

static void stride_ended(struct readahead *readahead, struct stride *stride)
{
	if (!stride_is_steady(stride))
		return;
	uint64_t unused = window_give_up(readahead, stride->inode, stride_fetched_range(stride));
	habits_charge(&readahead->habits, stride_key(stride), divide_up(unused, MAX(stride->run_blocks, 1)));
	habits_note_end(&readahead->habits, stride_key(stride), stride->steps);
	stride->steps = stride->fetched_steps = 0;
}

/* The thread has begun a run that no stride foresaw, in whichever file. */
static void end_strides_of_thread(struct readahead *readahead, uint32_t thread)
{
	for (struct stride *stride = readahead->strides; stride < readahead->strides + STRIDES_KEPT; stride++)
		if (stride->thread == thread)
			stride_ended(readahead, stride);
}

void readahead_init(struct readahead *readahead, struct cache *cache, const struct readahead_settings *settings)
{
	readahead->cache = cache;
	readahead->settings = settings;
	readahead->active.period = 1;
	readahead->tracker.ended = stream_ended;
}

void readahead_forget(struct readahead *readahead)
{
	struct cache *cache = readahead->cache;
	const struct readahead_settings *settings = readahead->settings;
	struct list open_files = readahead->open_files;
	memset(readahead, 0, sizeof *readahead);
	readahead_init(readahead, cache, settings);
	readahead->open_files = open_files;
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
	*file->reads = (struct file_reads){.file = file, .unread = true, .in_company = before && before->unread};
	if (before)
		before->in_company |= before->unread;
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
	return stream->backward ? MIRROR_BLOCK : inode_size_blocks(file->inode);
}

/* Returns the stride if the read is part of its latest run. */
static struct stride *note_stride(struct readahead *readahead, const struct tracked_read *read, bool begins_run)
{
	struct stride *stride = &readahead->strides[(read->inode * 7 + read->thread) % STRIDES_KEPT];
	if (stride->inode != read->inode || stride->thread != read->thread)
		*stride = (struct stride){.inode = read->inode, .thread = read->thread};
	if (!begins_run)
		return stride_extend_run(stride, read->range) ? stride : NULL;
	if (!stride_goes_on(stride, read->range.first))
		end_strides_of_thread(readahead, read->thread);
	else if (stride_is_steady(stride))
		habits_note_growth(&readahead->habits, stride_key(stride), stride->steps, stride->steps + 1);
	stride_begin_run(stride, read->range);
	return stride;
}

static void note_stream(struct readahead *readahead, struct file *file, struct demand *demand)
{
	bool listed = is_listed(readahead, file);
	struct tracked_read read = {
		.inode = file->inode->number,
		.directory = file->inode->record.parent,
		.thread = demand->requester.thread,
		.range = {demand->first, demand->first + demand->count},
		.company = listed && file->reads->in_company ? readahead->open_files.count : 0,
		.disk_busy = cache_unwritten_pages(readahead->cache) > window_costs(readahead).seek_blocks,
	};
	if (listed)
		file->reads->unread = false;
	struct read_stream *stream = demand->stream = tracker_note_read(&readahead->tracker, &readahead->habits, &read);
	stream->complete = stream->next >= end_position(stream, file);
	if (!stream->id)
		stream->id = window_new_id(readahead, file->inode);
	if (stream->reads == 1 && !stream->start && !read.company)
		follow_series_start(readahead, stream);
	demand->stride = note_stride(readahead, &read, stream->reads == 1);
}

/* A thread that streams one file and begins another with a large read is a batch job from that read on. */
static bool begins_as_batch(struct readahead *readahead, const struct demand *demand, nanos now)
{
	struct reading_thread *thread = tracker_thread(&readahead->tracker, demand->requester.thread);
	if (demand->streamed)
		thread->streams_until = now + STREAM_COUNT_PERIOD;
	return !demand->first && demand->count >= KERNEL_REQUEST_BLOCKS && now < thread->streams_until;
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
		demand->streamed = stream_is_proven(stream, window_costs(readahead)) || strided;
		demand->order.stream = strided ? file->inode->number : stream->id;
		is_long = begins_as_batch(readahead, demand, file->last_read) || demand->streamed ||
			  stream_length(stream) > short_blocks(readahead);
	} else {
		readahead->tracker.clock++;
	}
	if (requester_choice(&demand->requester, file->inode) == IO_CLASS_SHORT)
		is_long = demand->count > short_blocks(readahead);
	demand->order.class = requester_class(&demand->requester, file->inode, is_long ? QUEUE_LONG : QUEUE_SHORT);
}

/* Fetching */

static struct outlook outlook_for(struct readahead *readahead, struct run_key key, uint64_t length, double stake)
{
	return (struct outlook){.costs = window_costs(readahead),
				.forecast = habits_forecast(&readahead->habits, key, length, stake),
				.power_save = readahead->cache->settings->power_save};
}

static void refill_stream(struct readahead *readahead, struct file *file, const struct demand *demand,
			  struct outlook *outlook, enum queue_class class)
{
	struct read_stream *stream = demand->stream;
	struct share share = window_share(readahead, stream);
	struct block_range refill = stream_refill(stream, outlook, share, &readahead->active);
	if (refill.first == refill.end)
		return;
	/* Streams in one file most likely divide it among them. */
	uint64_t next_start = tracker_next_start(&readahead->tracker, stream, refill.end);
	uint64_t wanted = next_start - MIN(next_start, refill.first);
	uint64_t room = window_make_room(readahead, wanted);
	/* What belongs to a short read goes with it. */
	if (refill.end - stream->start <= short_blocks(readahead))
		class = demand->order.class;
	/* A part of a refill costs a whole seek, so it waits for room until the window is nearly empty. */
	if (room >= wanted || refill.first - stream->next <= 2 * demand->count)
		window_extend(readahead, file, stream, refill.first + MIN(wanted, room), class);
}

static void follow_stream(struct readahead *readahead, struct file *file, const struct demand *demand,
			  enum queue_class class)
{
	struct read_stream *stream = demand->stream;
	struct outlook outlook = outlook_for(readahead, stream_key(stream), stream_length(stream),
					     stream_stake(stream, window_costs(readahead)));
	outlook.end = end_position(stream, file);
	uint64_t limit = stream_window_limit(stream, &outlook);
	if (limit) {
		stream_count_add(&readahead->active, &stream->counted_in, runtime_now(readahead->cache->runtime));
		if (!stream->complete && !follow_rows(readahead, file, stream, limit, class))
			refill_stream(readahead, file, demand, &outlook, class);
	} else if (!stream->start && outlook.forecast.trusted) {
		/* The first read of a file takes a little more, which costs no seek. */
		window_extend(readahead, file, stream, MIN(costs_small_blocks(outlook.costs), outlook.forecast.stop),
			      demand->order.class);
	}
	if (!stream->start && stream_fetched_end(stream) >= MIN(outlook.end, outlook.forecast.stop))
		follow_series(readahead, stream, class);
}

static void follow_stride(struct readahead *readahead, struct file *file, const struct demand *demand,
			  enum queue_class class)
{
	struct stride *stride = demand->stride;
	struct outlook outlook =
		outlook_for(readahead, stride_key(stride), stride->steps,
			    stride_stake(stride, window_costs(readahead), demand->stream->shared_reads));
	struct stride_plan plan;
	if (!stride_plan(stride, &outlook, window_share(readahead, demand->stream).blocks, &plan) ||
	    window_make_room(readahead, plan.last_step * plan.run_blocks) < plan.last_step * plan.run_blocks)
		return;
	stride_note_fetched(stride, &plan);
	uint64_t id = plan.distance < 0 ? window_new_id(readahead, file->inode) : file->inode->number;
	struct fetch_order order = {.class = class, .stream = id};
	for (uint64_t step = plan.first_step; step <= plan.last_step; step++) {
		struct block_range run = stride_run(&plan, step);
		if (run.first >= inode_size_blocks(file->inode) ||
		    fetch_ahead(readahead->cache, file, run.first, run.end, &order) < run.end)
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
	/* What was fetched has been dropped or taken back. */
	struct block_range read = {demand->first, demand->first + demand->count};
	if (demand->order.fetched && stream_range(stream, read).end == stream->next)
		stream->ahead = MIN(stream->ahead, stream->next);
	uint64_t window = window_fixed(readahead, file->inode);
	if (window != READAHEAD_AUTO)
		window_extend(readahead, file, stream, stream_refill_fixed(stream, window).end, class);
	else if (demand->stride && stride_predicts(demand->stride))
		follow_stride(readahead, file, demand, class);
	else
		follow_stream(readahead, file, demand, class);
}
