#include "cache/fetch.h"

#include "base/bitmap.h"
#include "cache/loans.h"
#include "cache/locate.h"
#include "cache/rescue.h"
#include "cache/source.h"
#include "sched/hindrance.h"

struct fetch {
	struct request request;
	struct link link;
	struct cache *cache;
	struct file *file;
	struct queue *queue;
	struct waitq ended; /* its readers; a file may have hundreds, who must not all wake for each fetch */
	uint16_t tail;	    /* of its last block */
	bool demanded;
	bool has_other_copy;
	bool diverted;	       /* its readers have gone to another copy */
	uint64_t alternatives; /* the devices with a copy that would do as well */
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

static void drop_page(struct cache *cache, struct page *page)
{
	if (!page->file)
		return;
	COUNT_READAHEAD(cache, page, readahead_fetched, -1);
	page_mark(cache, page, 0, PAGE_AHEAD);
	page_detach(cache, page);
}

static void fetch_end(struct fetch *fetch, bool cancelled)
{
	struct cache *cache = fetch->cache;
	uint32_t count = fetch->request.blocks;
	nanos now = runtime_now(cache->runtime);
	if (fetch->tail)
		memset(fetch->pages[count - 1]->bytes + fetch->tail, 0, BLOCK_BYTES - fetch->tail);
	for (uint32_t index = 0; index < count; index++) {
		struct page *page = fetch->pages[index];
		if (cancelled)
			drop_page(cache, page);
		unsigned outcome = page->sum ? PAGE_UNCHECKED : 0;
		if (!page->file) {
			outcome = PAGE_STALE;
		} else if (bitmap_test(fetch->request.failed, index)) {
			outcome = PAGE_FAILED | (fetch->request.outage ? PAGE_OUTAGE : 0) |
				  (fetch->has_other_copy ? PAGE_MAYBE_SKIPPED : 0);
			note_suspects(fetch, index);
		}
		page->fetch = NULL;
		page->entry.stamp = (uint64_t)now;
		page_mark(cache, page, outcome, PAGE_LOADING);
		page_unpin(cache, page);
	}
	list_remove(&fetch->file->fetches, &fetch->link);
	waitq_wake(cache->runtime, &fetch->ended);
	waitq_wake(cache->runtime, &fetch->file->loaded);
	file_put(cache, fetch->file);
	free(fetch);
}

/*
 * Makes the file's readers begin again wherever another disk has become the better choice. A read that the disk has
 * already goes on, into pages that nobody will look at. The caller holds the file.
 */
static void divert_fetches(struct cache *cache, struct file *file)
{
	LIST_EACH_SAFE (struct fetch, fetch, &file->fetches, link) {
		if (fetch->diverted || !source_has_better(cache, fetch->queue, fetch->alternatives))
			continue;
		cache->stats.reads_diverted++;
		if (queue_cancel(fetch->queue, &fetch->request)) {
			fetch_end(fetch, true);
			continue;
		}
		fetch->diverted = true;
		for (uint32_t index = 0; index < fetch->request.blocks; index++) {
			drop_page(cache, fetch->pages[index]);
			fetch->pages[index]->fetch = NULL;
			page_mark(cache, fetch->pages[index], PAGE_STALE, PAGE_LOADING);
		}
		waitq_wake(cache->runtime, &fetch->ended);
	}
}

static void fetch_done(struct request *request)
{
	struct fetch *fetch = CONTAINER_OF(request, struct fetch, request);
	struct cache *cache = fetch->cache;
	struct file *file = file_get(cache, fetch->file->inode);
	const struct page *first = fetch->pages[0];
	bool bad = request->result && !request->outage;
	/* No reader is left to find the failure. */
	if (bad && fetch->diverted)
		rescue_queue_repair(cache, (struct repair){file->inode->number, first->index,
							   first->index + request->blocks, first->copy});
	fetch_end(fetch, false);
	if (bad)
		divert_fetches(cache, file);
	file_put(cache, file);
}

static struct loan *lend_pages(struct request *request, uint32_t first, uint32_t blocks)
{
	struct fetch *fetch = CONTAINER_OF(request, struct fetch, request);
	return loan_pages(fetch->cache, fetch->pages + first, blocks);
}

bool fetch_cancel(struct page *page)
{
	struct fetch *fetch = page->fetch;
	bool cancelled = fetch && !fetch->demanded && queue_cancel(fetch->queue, &fetch->request);
	if (cancelled)
		fetch_end(fetch, true);
	return cancelled;
}

/* Cancels the reads that start in the range, if nobody is known to need them and the disk has not begun them. */
static void cancel_range(struct cache *cache, struct file *file, uint64_t first, uint64_t end)
{
	LIST_EACH_SAFE (struct fetch, fetch, &file->fetches, link) {
		uint64_t index = fetch->pages[0]->index;
		if (index >= first && index < end && !fetch->pages[0]->holder)
			fetch_cancel(fetch->pages[0]);
	}
}

uint64_t fetch_abandon(struct cache *cache, struct file *file, uint64_t first, uint64_t end)
{
	uint64_t unused = 0;
	file_get(cache, file->inode);
	cancel_range(cache, file, first, end);
	EACH_PAGE (page, file, first, end) {
		unused += (page->flags & (PAGE_AHEAD | PAGE_ABANDONED)) == PAGE_AHEAD;
		page_set_abandoned(cache, page, true);
	}
	file_put(cache, file);
	return unused;
}

/* `wanted` of the blocks share the cost of the access. The others are padding. */
static void fetch_submit(struct fetch *fetch, uint64_t address, uint32_t count, uint32_t wanted,
			 const struct fetch_order *order)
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
		.sequential = fetch->demanded && order->sequential,
		.whole = !order->salvage || fetch->has_other_copy,
		.effort = fetch->has_other_copy ? EFFORT_LEAST : EFFORT_FULL,
		.done = fetch_done,
		.lend = lend_pages,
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
		evict_set_cost(&fetch->pages[index]->entry, access, wanted ? wanted : count);
	queue_submit(queue, &fetch->request);
	fetch->request.cause.inode = fetch->file->inode->number; /* readahead also reads other files */
}

/* A range that is being fetched. Blocks outside it may be read too, as padding, so that summaries can check them. */
struct fetching {
	struct cache *cache;
	struct file *file;
	struct fetch_order *order;
	uint64_t first, end;
	struct page **pinned; /* receives the pages of a demand read; NULL for readahead */
	uint64_t next;	      /* the first block that has not been dealt with */
};

static bool is_wanted(const struct fetching *fetching, uint64_t index)
{
	return index >= fetching->first && index < fetching->end;
}

static void hand_over(struct fetching *fetching, struct page *page)
{
	if (!is_wanted(fetching, page->index))
		return;
	page->padding = false;
	if (fetching->pinned)
		page_pin(fetching->cache, fetching->pinned[page->index - fetching->first] = page);
	else
		page_set_abandoned(fetching->cache, page, false);
}

/* Reads `run`, which is contiguous, up to the first block that is cached. Returns how many blocks that is. */
static uint32_t fetch_run(struct fetching *fetching, const struct extent *run, const struct location *location,
			  bool has_other_copy)
{
	struct cache *cache = fetching->cache;
	struct file *file = fetching->file;
	struct fetch *fetch = allocate(sizeof *fetch + run->length * (sizeof(struct page *) + sizeof(uint8_t *)));
	fetch->buffers = (uint8_t **)(fetch->pages + run->length);
	uint32_t count = 0, wanted = 0;
	bool distrusted = cache->meta->store->pool->members[address_device(run->start)].distrusted;
	for (struct page *page; count < run->length && !page_find(file, run->logical + count) &&
				(page = page_new(cache, !fetching->pinned));
	     count++) {
		uint64_t index = run->logical + count;
		page->padding = !is_wanted(fetching, index);
		page->flags = PAGE_LOADING | (fetching->pinned && !page->padding ? 0 : PAGE_AHEAD);
		page->sum = location->sums[index - location->copies.first];
		/* Without a checksum the block is to fail its check, so that the verifier looks for another copy. */
		page->sum = page->sum ? page->sum : distrusted;
		page->summarized = location->summarized;
		page->copy = run->copy;
		page->detector = (uint8_t)(fetching->pinned ? DETECTOR_other : fetching->order->detector);
		COUNT_READAHEAD(cache, page, readahead_fetched, (page->flags & PAGE_AHEAD) != 0);
		page->fetch = fetch;
		page_attach(cache, file, index, page);
		fetch->pages[count] = page;
		fetch->buffers[count] = page->bytes;
		hand_over(fetching, page);
		wanted += !page->padding;
	}
	if (!count) {
		free(fetch);
		return 0;
	}
	fetch->cache = cache;
	fetch->file = file_get(cache, file->inode);
	fetch->tail = count == run->length ? run->tail : 0;
	fetch->demanded = fetching->pinned != NULL;
	fetch->has_other_copy = has_other_copy;
	fetch->alternatives = copies_devices(&location->copies, ~(1U << run->copy));
	fetching->order->fetched += wanted;
	fetch_submit(fetch, run->start, count, wanted, fetching->order);
	return count;
}

/* -ENOBUFS: the cache has no room for more readahead. */
static int fetch_located(struct fetching *fetching, struct location *location)
{
	NO_SLEEP(fetching->cache->runtime);
	struct copies *copies = &location->copies;
	bool written = copies_written(copies);
	unsigned online = copies_online(copies, fetching->cache->meta->store->pool);
	if (online & ~fetching->order->bad_maps)
		copies->maps &= ~fetching->order->bad_maps;
	while (fetching->next < copies->end) {
		uint64_t index = fetching->next;
		struct page *page = page_find(fetching->file, index);
		if (page)
			hand_over(fetching, page);
		if (page || !written) {
			fetching->next = page || fetching->pinned ? index + 1 : copies->end;
			continue;
		}
		const struct extent *extent = source_choose(fetching->cache, fetching->file->inode, copies,
							    fetching->order->stream, fetching->order->class);
		uint64_t end = index + extent_run(extent, (uint32_t)(index - copies->first));
		/* A run that the location cuts short is left to the next, so that it stays one request. */
		if (index > copies->first && end == copies->end && location->goes_on)
			return 0;
		struct extent run = extent_slice(extent, index, end);
		fetching->next += fetch_run(fetching, &run, location, online & (online - 1));
		if (fetching->next == index)
			return -ENOBUFS;
	}
	return 0;
}

static void skip_cached(struct fetching *fetching, uint64_t end)
{
	for (struct page *page; fetching->next < end && (page = page_find(fetching->file, fetching->next));
	     fetching->next++)
		hand_over(fetching, page);
}

/* Starts reading the blocks that are not cached, and advances `next`. */
static int fetch_range(struct fetching *fetching)
{
	struct fetch_order *order = fetching->order;
	uint64_t end = fetching->end;
	fetching->next = fetching->first;
	skip_cached(fetching, end);
	if (fetching->next >= end)
		return 0;
	/* From here on the cached pages before `next` count as padding, so that they are not handed over twice. */
	if (fetching->pinned)
		fetching->pinned += fetching->next - fetching->first;
	fetching->first = fetching->next;
	/* Padding would multiply the memory that small records take, if they are read ahead by the thousand. */
	bool may_pad =
		!order->unpadded && !order->salvage && (fetching->pinned || end - fetching->next >= SUMMARY_BLOCKS);
	bool summaries = may_pad && locate_prefers_summaries(fetching->cache, fetching->file, &fetching->next, &end);
	for (skip_cached(fetching, end); fetching->next < end; skip_cached(fetching, end)) {
		struct location location;
		int result = locate(fetching->cache, fetching->file->inode, fetching->next, end, summaries, &location);
		result = result ? result : fetch_located(fetching, &location);
		if (result)
			return result;
	}
	return 0;
}

int fetch_begin(struct cache *cache, struct file *file, uint64_t first, uint64_t count, struct fetch_order *order,
		struct page **pages)
{
	memset(pages, 0, count * sizeof(struct page *));
	int result = fetch_range(&(struct fetching){cache, file, order, first, first + count, .pinned = pages});
	if (result)
		fetch_release(cache, count, pages);
	return result;
}

uint64_t fetch_ahead(struct cache *cache, struct file *file, uint64_t first, uint64_t end, struct fetch_order *order)
{
	struct fetching fetching = {cache, file, order, first, .end = MIN(end, inode_size_blocks(file->inode))};
	return fetch_range(&fetching) == -ENOBUFS ? CLAMP(fetching.next, first, end) : end;
}

void fetch_promote(uint64_t count, enum queue_class class, struct page **pages)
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
	fetch_promote(count, class, pages);
	for (uint64_t index = 0; index < count; index++) {
		while (pages[index] && pages[index]->flags & PAGE_LOADING) {
			struct fetch *fetch = pages[index]->fetch;
			nanos now = runtime_now(cache->runtime);
			if (source_has_better(cache, fetch->queue, fetch->alternatives))
				divert_fetches(cache, file);
			else if (now >= deadline)
				return false;
			else
				waitq_wait(cache->runtime, &fetch->ended,
					   fetch->alternatives ? MIN(deadline, now + HINDRANCE_POLL) : deadline);
		}
	}
	return true;
}

void fetch_release(struct cache *cache, uint64_t count, struct page **pages)
{
	for (uint64_t index = 0; index < count; index++) {
		if (pages[index])
			page_unpin(cache, pages[index]);
		pages[index] = NULL;
	}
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
			struct fetch_order order)
{
	struct file *file = file_get(cache, inode);
	file->last_read = runtime_now(cache->runtime);
	fetch_ahead(cache, file, first, first + count, &order);
	file_put(cache, file);
	return order.fetched;
}
