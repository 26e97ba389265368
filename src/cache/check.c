/* Finishing a read: no page is handed out before it has matched its own checksum, or its chunk the summary. */
#include "cache/fetch.h"
#include "cache/locate.h"
#include "cache/rescue.h"

static bool awaits_summary(const struct page *page)
{
	return page && page->flags & PAGE_UNCHECKED && page->summarized;
}

/* Pins the pages of the chunk and waits for them. Returns whether all of them were read. */
static bool gather_chunk(struct cache *cache, struct file *file, uint64_t first, enum queue_class class,
			 struct page **chunk)
{
	for (unsigned index = 0; index < SUMMARY_BLOCKS; index++) {
		if (!(chunk[index] = page_find(file, first + index)))
			return false;
		page_pin(cache, chunk[index]);
	}
	fetch_wait(cache, file, SUMMARY_BLOCKS, class, chunk, NEVER);
	for (unsigned index = 0; index < SUMMARY_BLOCKS; index++)
		if (chunk[index]->flags & (PAGE_FAILED | PAGE_STALE))
			return false;
	return true;
}

/* If the chunk matches the page's summary, all its pages that were waiting for that summary are good. */
static void check_chunk(struct cache *cache, struct file *file, const struct page *page, enum queue_class class)
{
	struct page *chunk[SUMMARY_BLOCKS] = {0};
	uint32_t sums[SUMMARY_BLOCKS];
	if (gather_chunk(cache, file, round_down(page->index, SUMMARY_BLOCKS), class, chunk) && awaits_summary(page)) {
		cache->runtime->unlock(cache->runtime);
		for (unsigned index = 0; index < SUMMARY_BLOCKS; index++)
			sums[index] = block_sum(chunk[index]->bytes);
		uint32_t summary = summary_of(sums);
		cache->runtime->lock(cache->runtime);
		for (unsigned index = 0; index < SUMMARY_BLOCKS; index++)
			if (awaits_summary(chunk[index]) && chunk[index]->sum == summary)
				page_mark(cache, chunk[index], 0, PAGE_UNCHECKED);
		cache->stats.chunks_checked += !awaits_summary(page);
	}
	for (unsigned index = 0; index < SUMMARY_BLOCKS && chunk[index]; index++)
		if (chunk[index]->padding && chunk[index]->file)
			page_set_abandoned(cache, chunk[index], true);
	fetch_release(cache, SUMMARY_BLOCKS, chunk);
}

/*
 * Where the summary did not decide, the pages get their own checksums, so that a bad block costs only itself. A page
 * that is still attached proves that nobody has written its block since it was read.
 */
static int use_fine_sums(struct cache *cache, struct file *file, uint64_t count, struct page **pages)
{
	struct location location;
	uint64_t first = pages[0]->index;
	int result = locate(cache, file->inode, first, first + count, false, &location);
	for (uint64_t index = 0; !result && index < location.copies.end - first; index++) {
		struct page *page = pages[index];
		if (!awaits_summary(page))
			continue;
		page->summarized = false;
		if (!page->file || !copies_written(&location.copies)) {
			if (page->file)
				page_detach(cache, page);
			page_mark(cache, page, PAGE_STALE, PAGE_UNCHECKED);
		} else if (!(page->sum = location.sums[index])) {
			page_mark(cache, page, 0, PAGE_UNCHECKED);
		}
	}
	return result;
}

static int check_summaries(struct cache *cache, struct file *file, uint64_t count, enum queue_class class,
			   struct page **pages)
{
	int result = 0;
	for (uint64_t index = 0; !result && index < count; index++) {
		if (awaits_summary(pages[index]))
			check_chunk(cache, file, pages[index], class);
		if (awaits_summary(pages[index])) {
			uint64_t left = SUMMARY_BLOCKS - pages[index]->index % SUMMARY_BLOCKS;
			result = use_fine_sums(cache, file, MIN(left, count - index), pages + index);
		}
	}
	return result;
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

int fetch_finish(struct cache *cache, struct file *file, uint64_t count, struct fetch_order *order, struct page **pages)
{
	enum queue_class class = order->class;
	fetch_promote(count, class, pages);
	for (uint64_t done = 0, step; done < count; done += step) {
		step = MIN(count - done, REQUEST_BLOCKS_MAX);
		fetch_wait(cache, file, step, class, pages + done, NEVER);
		int result = check_summaries(cache, file, step, class, pages + done);
		if (result)
			return result == -EIO ? -EUCLEAN : result;
		check_pages(cache, step, pages + done);
	}
	bool stale = false;
	for (uint64_t index = 0; index < count; index++)
		stale |= pages[index] && pages[index]->flags & PAGE_STALE;
	int result = stale ? -EAGAIN : rescue_pages(cache, file, count, class, order->salvage, pages);
	/* The padding may be what made the request fail. */
	order->unpadded |= result == -EAGAIN;
	return result;
}

int fetch_block(struct cache *cache, struct file *file, uint64_t index, struct page **page)
{
	/* The block is about to be changed, which needs its fine checksum anyway. */
	struct fetch_order order = {.class = QUEUE_SHORT, .unpadded = true};
	int result;
	do {
		result = fetch_begin(cache, file, index, 1, &order, page);
		result = result ? result : fetch_finish(cache, file, 1, &order, page);
		if (result)
			fetch_release(cache, 1, page);
	} while (result == -EAGAIN);
	return result;
}
