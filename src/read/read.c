#include "read/read.h"

#include "meta/lost.h"
#include "read/follow.h"
#include "read/window.h"

enum { READ_PAGES_MAX = BLOCKS_IN(TRANSFER_BYTES_MAX) + 1 };

void reader_open(struct reader *reader, struct cache *cache, const struct readahead_settings *settings)
{
	memset(reader, 0, sizeof *reader);
	reader->cache = reader->readahead.cache = cache;
	reader->readahead.settings = settings;
	readahead_forget(&reader->readahead);
}

static void deliver(struct reader *reader, struct page **pages, uint64_t offset, uint64_t bytes, read_sink *sink,
		    void *context)
{
	static uint8_t zeros[BLOCK_BYTES];
	struct iovec vectors[READ_PAGES_MAX];
	int count = 0;
	for (uint64_t skip = offset % BLOCK_BYTES; bytes; pages++, skip = 0) {
		uint8_t *start = (*pages ? (*pages)->bytes : zeros) + skip;
		size_t length = MIN(bytes, BLOCK_BYTES - skip);
		if (count && (uintptr_t)vectors[count - 1].iov_base + vectors[count - 1].iov_len == (uintptr_t)start)
			vectors[count - 1].iov_len += length;
		else
			vectors[count++] = (struct iovec){start, length};
		bytes -= length;
	}
	reader->cache->runtime->unlock(reader->cache->runtime);
	sink(context, vectors, count);
	reader->cache->runtime->lock(reader->cache->runtime);
}

static void mark_used(struct reader *reader, struct demand *demand, struct page **pages)
{
	demand->present = 0;
	for (uint64_t index = 0; index < demand->count; index++) {
		if (!pages[index])
			continue;
		bool ahead = pages[index]->flags & PAGE_AHEAD;
		/* A stream's pages are evicted early, but a block that is read a second time is worth keeping. */
		bool first_use = ahead || demand->order.fetched;
		COUNT_READAHEAD(reader->cache, pages[index], readahead_used, ahead);
		page_set_holder(reader->cache, pages[index], 0);
		demand->present++;
		demand->prefetched += ahead;
		page_mark(reader->cache, pages[index], demand->streamed && first_use ? PAGE_DROP_BEHIND : 0,
			  PAGE_AHEAD | PAGE_ABANDONED | PAGE_DROP_BEHIND);
	}
}

/* A disk may retry a bad block for half a minute. A reader that is killed meanwhile leaves; the fetch goes on. */
static int wait_unless_killed(struct cache *cache, struct file *file, const struct demand *demand, struct page **pages)
{
	const struct requester *requester = &demand->requester;
	bool killed = false;
	while (requester->was_killed && !killed &&
	       !fetch_wait(cache, file, demand->count, demand->order.class, pages,
			   runtime_now(cache->runtime) + SECOND)) {
		cache->runtime->unlock(cache->runtime);
		killed = requester->was_killed(requester->thread);
		cache->runtime->lock(cache->runtime);
	}
	return killed ? -EINTR : 0;
}

static int start_fetching(struct reader *reader, struct file *file, struct demand *demand, struct page **pages)
{
	bool follows = !demand->requester.prefetched;
	bool has_turn = follows && follow_rows_take_turn(&reader->readahead, file, demand);
	int result = fetch_begin(reader->cache, file, demand->first, demand->count, &demand->order, pages);
	if (!result)
		mark_used(reader, demand, pages);
	if (!result && follows)
		readahead_follow(&reader->readahead, file, demand);
	if (has_turn)
		follow_rows_end_turn(&reader->readahead);
	return result;
}

static int load_pages(struct reader *reader, struct file *file, struct demand *demand, const struct burst_read *burst,
		      struct page **pages)
{
	int result = start_fetching(reader, file, demand, pages);
	if (result)
		return result;
	burst_watch(&reader->bursts, burst, reader->cache, file, demand->count, pages, &demand->order);
	result = wait_unless_killed(reader->cache, file, demand, pages);
	result = result ? result : fetch_finish(reader->cache, file, demand->count, &demand->order, pages);
	for (uint64_t index = 0; !result && index < demand->count; index++)
		result = pages[index] ? 0 : lost_check(reader->cache->meta, file->inode, demand->first + index);
	return result;
}

/* Each block counts once, even if the read had to begin again. Holes do not count. */
static void count_blocks(struct read_stats *stats, const struct demand *demand)
{
	uint64_t missed = MIN(demand->order.fetched, demand->present);
	uint64_t prefetched = MIN(demand->prefetched, demand->present - missed);
	stats->cache_misses += missed;
	stats->readahead_hits += prefetched;
	stats->cache_hits += demand->present - missed - prefetched;
}

int64_t reader_read(struct reader *reader, struct inode *inode, const struct requester *requester, uint64_t offset,
		    uint64_t bytes, read_sink *sink, void *context)
{
	if (bytes > TRANSFER_BYTES_MAX)
		return -EINVAL;
	struct page *pages[READ_PAGES_MAX];
	bytes = MIN(bytes, inode->size - MIN(inode->size, offset));
	if (!bytes) {
		deliver(reader, pages, 0, 0, sink, context);
		return 0;
	}
	struct file *file = file_get(reader->cache, inode);
	struct demand demand = {.first = offset / BLOCK_BYTES, .requester = *requester};
	demand.count = divide_up(offset + bytes, BLOCK_BYTES) - demand.first;
	readahead_classify(&reader->readahead, file, &demand);
	nanos began = runtime_now(reader->cache->runtime);
	history_note_read(&reader->history, inode->number, requester->thread, offset, bytes, began);
	if (!offset && inode_size_blocks(inode) <= window_costs(&reader->readahead).seek_blocks)
		order_note(&reader->history.order, inode->number, reader->cache->settings->bytes);

	struct burst_read burst =
		burst_begin(&reader->bursts, requester, inode, demand.first, file->last_read, &demand.order);
	struct task_state *task = this_task(reader->cache->runtime);
	task->patient = demand.order.class != QUEUE_SHORT || burst.patient;
	int result;
	do {
		result = load_pages(reader, file, &demand, &burst, pages);
		if (!result)
			deliver(reader, pages, offset, bytes, sink, context);
		fetch_release(reader->cache, demand.count, pages);
	} while (result == -EAGAIN);
	task->patient = false;
	burst_end(&reader->bursts, &burst);
	count_blocks(&reader->stats, &demand);
	history_note_wait(&reader->history, inode->number, demand.first,
			  MIN(demand.order.fetched + demand.prefetched, demand.present), began,
			  runtime_now(reader->cache->runtime));
	file_put(reader->cache, file);
	return result ? result : (int64_t)bytes;
}
