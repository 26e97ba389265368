#include "cache/fetch.h"

#include "base/bitmap.h"
#include "cache/rescue.h"
#include "cache/source.h"

struct fetch {
	struct request request;
	struct link link;
	struct cache *cache;
	struct file *file;
	struct queue *queue;
	uint16_t tail; /* of its last block */
	bool demanded;
	bool has_other_copy;
	uint8_t **buffers;
	struct page *pages[];
};

/*
 * Records which neighbours of a failed page may be the real bad block. A request that nobody waited for can have been
 * merged with others and is not retried alone, so then any block may be.
 */
static void note_suspects(const struct fetch *fetch, uint32_t index)
{
	const struct request *request = &fetch->request;
	struct page *page = fetch->pages[index];
	page->suspects.before = (uint16_t)(!request->whole ? 0 : request->awaited ? index : UINT16_MAX);
	page->suspects.after = (uint16_t)(request->whole ? request->blocks - 1 - index : 0);
}

static void fetch_end(struct fetch *fetch, bool cancelled)
{
	struct cache *cache = fetch->cache;
	uint32_t count = fetch->request.blocks;
	nanos now = runtime_now(fetch->cache->runtime);
	if (fetch->tail)
		memset(fetch->pages[count - 1]->bytes + fetch->tail, 0, BLOCK_BYTES - fetch->tail);
	for (uint32_t index = 0; index < count; index++) {
		struct page *page = fetch->pages[index];
		if (cancelled && page->file) {
			page_mark(cache, page, 0, PAGE_AHEAD);
			page_detach(cache, page);
		}
		unsigned outcome = page->sum ? PAGE_UNCHECKED : 0;
		if (!page->file) {
			outcome = PAGE_STALE;
		} else if (bitmap_test(fetch->request.failed, index)) {
			outcome = PAGE_FAILED | (fetch->request.outage ? PAGE_OUTAGE : 0);
			note_suspects(fetch, index);
		}
		outcome |= outcome & PAGE_FAILED && fetch->has_other_copy ? PAGE_MAYBE_SKIPPED : 0;
		page->fetch = NULL;
		page->entry.stamp = (uint64_t)now;
		page_mark(cache, page, outcome, PAGE_LOADING);
		page_unpin(cache, page);
	}
	list_remove(&fetch->file->fetches, &fetch->link);
	waitq_wake(fetch->cache->runtime, &fetch->file->loaded);
	file_put(cache, fetch->file);
	free(fetch);
}

static void fetch_done(struct request *request)
{
	fetch_end(CONTAINER_OF(request, struct fetch, request), false);
}

/* Cancels the reads that start in the range, if nobody waits for them and the disk has not begun them. */
static void cancel_range(struct cache *cache, struct file *file, uint64_t first, uint64_t end)
{
	LIST_EACH_SAFE (struct fetch, fetch, &file->fetches, link) {
		uint64_t index = fetch->pages[0]->index;
		if (index >= first && index < end && !fetch->demanded && queue_cancel(fetch->queue, &fetch->request)) {
			cache->stats.readahead_fetched -= fetch->request.blocks;
			fetch_end(fetch, true);
		}
	}
}

uint64_t fetch_abandon(struct cache *cache, struct file *file, uint64_t first, uint64_t end)
{
	uint64_t unused = 0;
	file_get(cache, file->inode);
	cancel_range(cache, file, first, end);
	for (struct page *page = page_next(file, first); page && page->index < end;
	     page = page_next(file, page->index + 1)) {
		unused += (page->flags & (PAGE_AHEAD | PAGE_ABANDONED)) == PAGE_AHEAD;
		page_set_abandoned(cache, page, true);
	}
	file_put(cache, file);
	return unused;
}

static void fetch_submit(struct fetch *fetch, uint64_t address, uint32_t count, const struct fetch_order *order)
{
	struct queue *queue = fetch->queue = pool_queue(fetch->cache->meta->store->pool, address_device(address));
	fetch->request = (struct request){
		.op = DISK_READ,
		.class = order->class,
		.stream = order->stream,
		.block = address_block(address),
		.blocks = count,
		.buffers = fetch->buffers,
		.awaited = fetch->demanded,
		.whole = !order->salvage || fetch->has_other_copy,
		.effort = fetch->has_other_copy ? EFFORT_LEAST : EFFORT_FULL,
		.done = fetch_done,
	};
	list_append(&fetch->file->fetches, &fetch->link);
	if (!queue || address_block(address) + count > queue->disk->blocks) {
		bitmap_fill(fetch->request.failed, 0, count, true);
		fetch->request.outage = true;
		fetch_end(fetch, false);
		return;
	}
	nanos access = model_access(&queue->sched.model, queue->sched.head, address_block(address));
	for (uint32_t index = 0; index < count; index++)
		evict_set_cost(&fetch->pages[index]->entry, access, count);
	queue_submit(queue, &fetch->request);
}

/* Reads `run`, which is contiguous, up to the first block that is cached. Returns how many blocks that is. */
static uint32_t fetch_run(struct cache *cache, struct file *file, const struct extent *run, const uint32_t *sums,
			  bool has_other_copy, struct fetch_order *order, struct page **pinned)
{
	struct fetch *fetch = allocate(sizeof *fetch + run->length * (sizeof(struct page *) + sizeof(uint8_t *)));
	fetch->buffers = (uint8_t **)(fetch->pages + run->length);
	uint32_t count = 0;
	for (struct page *page;
	     count < run->length && !page_find(file, run->logical + count) && (page = page_new(cache, !pinned));
	     count++) {
		page->flags = PAGE_LOADING | (pinned ? 0 : PAGE_AHEAD);
		page->sum = sums[count];
		page->copy = run->copy;
		page->fetch = fetch;
		page_attach(cache, file, run->logical + count, page);
		fetch->pages[count] = page;
		fetch->buffers[count] = page->bytes;
		if (pinned)
			page_pin(cache, pinned[count] = page);
	}
	if (!count) {
		free(fetch);
		return 0;
	}
	fetch->cache = cache;
	fetch->file = file_get(cache, file->inode);
	fetch->tail = count == run->length ? run->tail : 0;
	fetch->demanded = pinned != NULL;
	fetch->has_other_copy = has_other_copy;
	order->fetched += count;
	cache->stats.readahead_fetched += pinned ? 0 : count;
	fetch_submit(fetch, run->start, count, order);
	return count;
}

/*
 * Starts reading the uncached blocks from `*next` on, and advances `*next`. `pinned` receives the pages of a demand
 * read, and is NULL for readahead. -ENOBUFS: the cache has no room for more readahead.
 */
static int fetch_range(struct cache *cache, struct file *file, uint64_t *next, uint64_t end, struct fetch_order *order,
		       struct page **pinned)
{
	ASSERT_HELD(cache->runtime, &file->inode->mapping);
	uint64_t first = *next;
	struct copies copies = {0};
	while (*next < end) {
		uint64_t index = *next;
		struct page *page = page_find(file, index);
		int result = 0;
		if (page) {
			if (pinned)
				page_pin(cache, pinned[index - first] = page);
			else
				page_set_abandoned(cache, page, false);
			++*next;
		} else if (index >= copies.end) {
			result = copies_find(cache->meta, file->inode, index, end, &copies);
		} else if (!copies_written(&copies)) {
			*next = pinned ? index + 1 : copies.end;
		} else {
			uint32_t sums[REQUEST_BLOCKS_MAX];
			unsigned online = copies_online(&copies, cache->meta->store->pool);
			if (online & ~order->bad_maps)
				copies.maps &= ~order->bad_maps;
			const struct extent *extent = source_choose(cache, file->inode, &copies, order->stream);
			uint32_t count = MIN(extent_run(extent, (uint32_t)(index - copies.first)), REQUEST_BLOCKS_MAX);
			struct extent run = extent_slice(extent, index, index + count);
			result = sums_read(cache->meta, file->inode->number, index, run.length, sums);
			count = result ? 0
				       : fetch_run(cache, file, &run, sums, online & (online - 1), order,
						   pinned ? pinned + (index - first) : NULL);
			if (!result && !count && !page_find(file, index))
				return -ENOBUFS;
			*next += count;
		}
		if (result)
			return result;
	}
	return 0;
}

int fetch_begin(struct cache *cache, struct file *file, uint64_t first, uint64_t count, struct fetch_order *order,
		struct page **pages)
{
	uint64_t cached = 0;
	while (cached < count && (pages[cached] = page_find(file, first + cached)))
		page_pin(cache, pages[cached++]);
	if (cached == count)
		return 0;
	memset(pages + cached, 0, (count - cached) * sizeof(struct page *));
	uint64_t next = first + cached;
	mutex_lock(cache->runtime, &file->inode->mapping);
	int result = fetch_range(cache, file, &next, first + count, order, pages + cached);
	mutex_unlock(cache->runtime, &file->inode->mapping);
	if (result)
		fetch_release(cache, count, pages);
	return result;
}

uint64_t fetch_ahead(struct cache *cache, struct file *file, uint64_t first, uint64_t end, struct fetch_order *order)
{
	mutex_lock(cache->runtime, &file->inode->mapping);
	uint64_t limit = MIN(end, inode_size_blocks(file->inode));
	int result = fetch_range(cache, file, &first, limit, order, NULL);
	mutex_unlock(cache->runtime, &file->inode->mapping);
	return result == -ENOBUFS ? first : end;
}

static void promote_pages(uint64_t count, enum queue_class class, struct page **pages)
{
	struct fetch *last = NULL;
	for (uint64_t index = 0; index < count; index++) {
		struct fetch *fetch = pages[index] ? pages[index]->fetch : NULL;
		if (fetch && fetch != last) {
			fetch->demanded = true;
			queue_promote(fetch->queue, &fetch->request, class);
			last = fetch;
		}
	}
}

bool fetch_wait(struct cache *cache, struct file *file, uint64_t count, enum queue_class class, struct page **pages,
		nanos deadline)
{
	promote_pages(count, class, pages);
	for (uint64_t index = 0; index < count; index++) {
		while (pages[index] && pages[index]->flags & PAGE_LOADING) {
			if (runtime_now(cache->runtime) >= deadline)
				return false;
			waitq_wait(cache->runtime, &file->loaded, deadline);
		}
	}
	return true;
}

static void check_pages(struct cache *cache, uint64_t count, struct page **pages)
{
	enum { UNSEEN, SOUND, WRONG };
	uint8_t verdicts[REQUEST_BLOCKS_MAX];
	bool any = false;
	for (uint64_t index = 0; index < count; index++) {
		verdicts[index] = pages[index] && pages[index]->flags & PAGE_UNCHECKED ? SOUND : UNSEEN;
		any |= verdicts[index] != UNSEEN;
	}
	if (!any)
		return;
	cache->runtime->unlock(cache->runtime);
	for (uint64_t index = 0; index < count; index++)
		if (verdicts[index] != UNSEEN && block_sum(pages[index]->bytes) != pages[index]->sum)
			verdicts[index] = WRONG;
	cache->runtime->lock(cache->runtime);
	for (uint64_t index = 0; index < count; index++)
		if (verdicts[index] != UNSEEN)
			page_mark(cache, pages[index], verdicts[index] == WRONG ? PAGE_FAILED | PAGE_MISMATCH : 0,
				  PAGE_UNCHECKED);
}

int fetch_finish(struct cache *cache, struct file *file, uint64_t count, const struct fetch_order *order,
		 struct page **pages)
{
	promote_pages(count, order->class, pages);
	for (uint64_t done = 0; done < count; done += REQUEST_BLOCKS_MAX) {
		fetch_wait(cache, file, MIN(count - done, REQUEST_BLOCKS_MAX), order->class, pages + done, NEVER);
		check_pages(cache, MIN(count - done, REQUEST_BLOCKS_MAX), pages + done);
	}
	for (uint64_t index = 0; index < count; index++)
		if (pages[index] && pages[index]->flags & PAGE_STALE)
			return -EAGAIN;
	return rescue_pages(cache, file, count, order->class, pages);
}

void fetch_release(struct cache *cache, uint64_t count, struct page **pages)
{
	for (uint64_t index = 0; index < count; index++) {
		if (pages[index])
			page_unpin(cache, pages[index]);
		pages[index] = NULL;
	}
}

int fetch_block(struct cache *cache, struct file *file, uint64_t index, struct page **page)
{
	struct fetch_order order = {.class = QUEUE_SHORT};
	int result;
	do {
		result = fetch_begin(cache, file, index, 1, &order, page);
		result = result ? result : fetch_finish(cache, file, 1, &order, page);
		if (result)
			fetch_release(cache, 1, page);
	} while (result == -EAGAIN);
	return result;
}

bool fetch_reads_copy(const struct file *file, unsigned copy)
{
	LIST_EACH (struct fetch, fetch, &file->fetches, link)
		if (fetch->pages[0]->copy == copy)
			return true;
	return false;
}

void fetch_cancel_all(struct cache *cache)
{
	for (struct file *file = HOLDER(cache->files.first, struct file, link), *next; file; file = next) {
		file_get(cache, file->inode);
		cancel_range(cache, file, 0, UINT64_MAX);
		while (file->fetches.count)
			waitq_wait(cache->runtime, &file->loaded, NEVER);
		next = HOLDER(file->link.next, struct file, link);
		file_put(cache, file);
	}
}

uint64_t fetch_prefetch(struct cache *cache, struct inode *inode, uint64_t first, uint64_t count,
			enum queue_class class, uint64_t stream)
{
	struct file *file = file_get(cache, inode);
	file->last_read = runtime_now(cache->runtime);
	struct fetch_order order = {.class = class, .stream = stream};
	fetch_ahead(cache, file, first, first + count, &order);
	file_put(cache, file);
	return order.fetched;
}
