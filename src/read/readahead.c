#include "read/readahead.h"

#include "read/rows.h"
#include "read/stride.h"

#include <sys/stat.h>

enum { STRIDES_PER_FILE = 4 };

/* Only a large file, or one with a fixed window, has this. */
struct file_reads {
	struct file *file;
	struct link open_link;
	bool followed; /* else whatever is being fetched is not readahead */
	struct streams streams;
	struct stride strides[STRIDES_PER_FILE];
};

void readahead_init(struct readahead *readahead, struct cache *cache, const struct readahead_settings *settings)
{
	*readahead = (struct readahead){.cache = cache, .settings = settings, .census.period = 1};
}

void readahead_forget(struct readahead *readahead)
{
	*readahead = (struct readahead){.cache = readahead->cache,
					.settings = readahead->settings,
					.open_files = readahead->open_files,
					.census.period = readahead->census.period + 1};
	LIST_EACH (struct file, file, &readahead->cache->files, link)
		if (file->reads)
			*file->reads = (struct file_reads){
				.file = file, .open_link = file->reads->open_link, .followed = file->reads->followed};
}

static struct file_reads *reads_of(struct file *file)
{
	if (!file->reads) {
		file->reads = allocate(sizeof *file->reads);
		file->reads->file = file;
	}
	return file->reads;
}

static uint64_t size_blocks(const struct file *file)
{
	return divide_up(file->inode->size, BLOCK_BYTES);
}

/* In blocks, or READAHEAD_AUTO. */
static uint64_t fixed_window(const struct readahead *readahead, const struct file *file)
{
	const struct policy *policy = &file->inode->record.policy;
	uint64_t bytes = readahead->settings->window_bytes;
	return policy->has_readahead	 ? policy->readahead_blocks
	       : bytes == READAHEAD_AUTO ? READAHEAD_AUTO
					 : BLOCKS_IN(bytes);
}

/* Open files */

static bool is_listed(const struct readahead *readahead, const struct file *file)
{
	return file->reads && list_holds(&readahead->open_files, &file->reads->open_link);
}

static void list_if_large(struct readahead *readahead, struct file *file)
{
	if (file->opens && size_blocks(file) > SIBLING_BLOCKS_MAX && !is_listed(readahead, file))
		list_append(&readahead->open_files, &reads_of(file)->open_link);
}

void readahead_opened(struct readahead *readahead, struct file *file)
{
	file->opens++;
	list_if_large(readahead, file);
}

void readahead_closed(struct readahead *readahead, struct file *file)
{
	if (--file->opens || !file->reads)
		return;
	if (is_listed(readahead, file))
		list_remove(&readahead->open_files, &file->reads->open_link);
	/* Some programs open the file for each read; they keep their window once they have shown that. */
	if (file->reads->followed && !streams_close(&file->reads->streams))
		fetch_cancel(readahead->cache, file);
}

/* The budget */

static uint64_t budget_blocks(const struct readahead *readahead)
{
	return share_budget(cache_capacity(readahead->cache), cache_unwritten_pages(readahead->cache));
}

/* What is left of it, after dropping pages that were read ahead in vain if `wanted` blocks need their room. */
static uint64_t make_room(struct readahead *readahead, uint64_t wanted)
{
	uint64_t budget = budget_blocks(readahead);
	cache_drop_abandoned(readahead->cache, budget - MIN(budget, wanted));
	return budget - MIN(budget, readahead->cache->ahead_pages);
}

static struct share share_for(const struct readahead *readahead, const struct read_stream *stream)
{
	uint64_t open_files = stream_is_young(stream) ? readahead->open_files.count : 0;
	return share_of(&readahead->census, budget_blocks(readahead), open_files);
}

/* Classifying */

static struct read_stream *begin_stream(struct readahead *readahead, struct file *file, uint64_t first)
{
	const struct inode *inode = file->inode;
	uint64_t owner = inode->record.group ? inode->record.group : inode->number;
	reads_of(file)->followed = true;
	return streams_begin(&file->reads->streams, first, owner, readahead->clock);
}

static struct stride *stride_of(struct file *file, const struct demand *demand)
{
	return &reads_of(file)->strides[demand->requester.thread % STRIDES_PER_FILE];
}

static struct read_stream *stream_of(struct readahead *readahead, struct file *file, const struct demand *demand)
{
	struct block_range read = {demand->first, demand->first + demand->count};
	struct read_stream *stream = streams_find(&reads_of(file)->streams, read);
	if (!stream) {
		stride_end_run(stride_of(file, demand));
		stream = begin_stream(readahead, file, read.first);
		stride_begin_run(stride_of(file, demand), stream);
	}
	stream_advance(stream, read, ++readahead->clock);
	return stream;
}

/* A thread that streams one file and begins another with a large read is a batch job from that read on. */
static bool begins_as_batch(struct readahead *readahead, const struct demand *demand, nanos now)
{
	uint32_t thread = demand->requester.thread;
	struct streaming_thread *known = &readahead->threads[thread % STREAMING_THREADS];
	if (demand->streamed)
		*known = (struct streaming_thread){thread, now + CENSUS_PERIOD};
	return !demand->first && demand->count >= REFILL_BLOCKS_MIN && known->thread == thread && now < known->until;
}

void readahead_classify(struct readahead *readahead, struct file *file, struct demand *demand)
{
	uint64_t short_blocks = BLOCKS_IN(readahead->cache->meta->store->settings.sched->short_max_bytes);
	bool is_long = demand->count > short_blocks;
	file->last_read = runtime_now(readahead->cache->runtime);
	demand->order.stream = STREAM_SMALL_FILES;
	list_if_large(readahead, file);
	if (size_blocks(file) > SIBLING_BLOCKS_MAX || fixed_window(readahead, file) != READAHEAD_AUTO) {
		struct read_stream *stream = demand->stream = stream_of(readahead, file, demand);
		bool strided = stride_is_steady(stride_of(file, demand), stream);
		demand->streamed = stream_is_proven(stream) || strided;
		demand->order.stream = strided ? file->inode->number : stream->id;
		is_long = begins_as_batch(readahead, demand, file->last_read) || demand->streamed ||
			  stream->run > short_blocks;
	}
	if (requester_choice(&demand->requester, file->inode) == IO_CLASS_SHORT)
		is_long = demand->count > short_blocks;
	demand->order.class = requester_class(&demand->requester, file->inode, is_long ? QUEUE_LONG : QUEUE_SHORT);
}

/* Fetching */

static void extend_window(struct readahead *readahead, struct file *file, struct read_stream *stream, uint64_t end,
			  enum queue_class class)
{
	struct fetch_order order = {.class = class, .stream = stream->id};
	uint64_t first = stream_fetched_end(stream);
	if (first >= end)
		return;
	stream->ahead = end;
	uint64_t reached = fetch_ahead(readahead->cache, file, first, end, &order);
	if (reached < end && stream->ahead == end)
		stream->ahead = reached;
}

/* A member of a stripe group that is being read with the others. */
struct companion {
	struct file *file;
	struct read_stream *stream;
};

static size_t find_companions(struct readahead *readahead, struct file *file, struct read_stream *stream,
			      uint64_t reach, struct companion *companions)
{
	size_t count = 0;
	LIST_EACH (struct file_reads, reads, &readahead->open_files, open_link) {
		struct file *member = reads->file;
		if (member->inode->record.group != file->inode->record.group ||
		    fixed_window(readahead, member) != READAHEAD_AUTO)
			continue;
		struct read_stream *theirs = member == file ? stream : rows_companion(&reads->streams, stream, reach);
		if (!theirs && !rows_expects_companion(stream, reach))
			continue;
		if (!theirs) {
			theirs = begin_stream(readahead, member, 0);
			theirs->used = ++readahead->clock;
		}
		theirs->id = stream->id;
		member->last_read = file->last_read;
		companions[count++] = (struct companion){file_get(readahead->cache, member->inode), theirs};
	}
	return count;
}

static int by_column(const void *left, const void *right)
{
	uint32_t a = ((const struct companion *)left)->file->inode->record.column;
	uint32_t b = ((const struct companion *)right)->file->inode->record.column;
	return (a > b) - (a < b);
}

/* In the order of the disk, and so that a lack of room leaves no gaps. */
static void fetch_rows(struct readahead *readahead, struct companion *companions, size_t count, uint64_t unit,
		       const struct rows_plan *plan, enum queue_class class)
{
	uint64_t row = plan->end;
	qsort(companions, count, sizeof *companions, by_column);
	for (size_t index = 0; index < count; index++)
		row = MIN(row, stream_fetched_end(companions[index].stream));
	for (row = round_down(row, unit); row < plan->end; row += plan->step) {
		for (struct companion *member = companions; member < companions + count; member++) {
			struct block_range missing = rows_missing(plan, member->stream, row);
			uint64_t wanted = missing.end - missing.first, room = make_room(readahead, wanted);
			extend_window(readahead, member->file, member->stream, missing.first + MIN(wanted, room),
				      class);
			if (room < wanted)
				return;
		}
	}
}

/* False if the file is not read together with other members of its group. */
static bool follow_rows(struct readahead *readahead, struct file *file, struct read_stream *stream, uint64_t limit,
			enum queue_class class)
{
	uint64_t unit = MAX(file->inode->record.policy.stripe_unit_blocks, 1);
	size_t open = readahead->open_files.count;
	struct rows_plan plan;
	if (!file->inode->record.group || !is_listed(readahead, file) ||
	    !rows_plan(stream, unit, limit, share_for(readahead, stream).blocks, open, &plan))
		return false;
	if (!plan.due)
		return true;
	struct companion *companions = allocate(open * sizeof *companions);
	size_t count = find_companions(readahead, file, stream, plan.reach, companions);
	for (size_t index = 0; index < count; index++)
		companions[index].stream->grouped = count > 1;
	if (count > 1)
		fetch_rows(readahead, companions, count, unit, &plan, class);
	for (size_t index = 0; index < count; index++)
		file_put(readahead->cache, companions[index].file);
	free(companions);
	return count > 1;
}

static void follow_stream(struct readahead *readahead, struct file *file, struct demand *demand, enum queue_class class)
{
	struct read_stream *stream = demand->stream;
	bool power_save = readahead->cache->settings->power_save;
	uint64_t limit = stream_window_limit(stream, demand->count, power_save);
	if (!limit) {
		/* The first read of a file takes a little more, which costs no seek. */
		if (!stream->start)
			extend_window(readahead, file, stream, 2 * REFILL_BLOCKS_MIN, demand->order.class);
		return;
	}
	census_count(&readahead->census, &stream->counted_in, runtime_now(readahead->cache->runtime));
	if (stream->next >= size_blocks(file) || follow_rows(readahead, file, stream, limit, class))
		return;
	struct block_range refill = stream_refill(stream, limit, size_blocks(file), share_for(readahead, stream),
						  &readahead->census, power_save);
	uint64_t wanted = refill.end - refill.first;
	uint64_t room = wanted ? make_room(readahead, wanted) : 0;
	/* A part of a refill costs a whole seek, so it waits for room until the window is nearly empty. */
	if (room >= wanted || refill.first - stream->next <= 2 * demand->count)
		extend_window(readahead, file, stream, refill.first + MIN(wanted, room), class);
}

static void follow_stride(struct readahead *readahead, struct file *file, struct demand *demand, enum queue_class class)
{
	struct fetch_order order = {.class = class, .stream = file->inode->number};
	struct stride *stride = stride_of(file, demand);
	struct stride_plan plan;
	if (!stride_plan(stride, share_for(readahead, demand->stream).blocks, &plan) ||
	    make_room(readahead, plan.last_step * plan.run_blocks) < plan.last_step * plan.run_blocks)
		return;
	stride_note_fetched(stride, &plan);
	for (uint64_t step = plan.first_step; step <= plan.last_step; step++) {
		struct block_range run = stride_run(&plan, step);
		if (run.first >= size_blocks(file) ||
		    fetch_ahead(readahead->cache, file, run.first, run.end, &order) < run.end)
			break;
	}
}

/* False if there is no further inode. */
static bool fetch_next_sibling(struct readahead *readahead, struct sibling_scan *scan, enum queue_class class)
{
	struct meta *meta = readahead->cache->meta;
	struct item item;
	struct inode *inode;
	if (scan->next > ID_MAX ||
	    store_next(meta->store, item_key(ITEM_INODE, scan->next, 0), item_key(ITEM_INODE, ID_MAX, 0), &item))
		return false;
	if (inode_get(meta, key_id(item.key), &inode)) {
		sibling_scan_take(scan, key_id(item.key), 0, 0);
		return true;
	}
	bool eligible = S_ISREG(inode->record.mode) && !inode->record.policy.has_readahead;
	uint64_t blocks = eligible ? divide_up(inode->size, BLOCK_BYTES) : 0;
	if (sibling_scan_take(scan, inode->number, inode->record.parent, blocks))
		fetch_prefetch(readahead->cache, inode, 0, blocks, class, STREAM_SMALL_FILES);
	inode_put(meta, inode);
	return true;
}

static void follow_small_file(struct readahead *readahead, struct file *file, const struct demand *demand,
			      enum queue_class class)
{
	if (demand->first)
		return;
	struct fetch_order order = demand->order;
	if (demand->order.fetched)
		fetch_ahead(readahead->cache, file, demand->count, size_blocks(file), &order);
	struct sibling_scan scan;
	if (!siblings_note_read(&readahead->siblings, file->inode->number, file->inode->record.parent,
				demand->order.fetched, &scan))
		return;
	uint64_t room = make_room(readahead, scan.window);
	scan.window = MIN(scan.window, room / 2);
	while (sibling_scan_goes_on(&scan))
		if (!fetch_next_sibling(readahead, &scan, class))
			return;
	siblings_end_scan(&readahead->siblings, &scan);
}

void readahead_follow(struct readahead *readahead, struct file *file, struct demand *demand)
{
	struct read_stream *stream = demand->stream;
	enum queue_class class = requester_class(&demand->requester, file->inode, QUEUE_LONG);
	if (!stream) {
		follow_small_file(readahead, file, demand, class);
		return;
	}
	uint64_t window = fixed_window(readahead, file);
	/* What was fetched has been dropped or taken back. */
	if (demand->order.fetched && demand->first + demand->count == stream->next)
		stream->ahead = MIN(stream->ahead, stream->next);
	if (window != READAHEAD_AUTO)
		extend_window(readahead, file, stream, stream_refill_fixed(stream, demand->count, window).end, class);
	else if (stride_predicts(stride_of(file, demand), stream))
		follow_stride(readahead, file, demand, class);
	else
		follow_stream(readahead, file, demand, class);
}
