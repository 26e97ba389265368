#include "cache/rescue.h"

#include "cache/verify.h"

static bool is_failed(const struct page *page)
{
	return page && page->flags & PAGE_FAILED;
}

/*
 * A failed request does not say which block was bad. If the suspects reach beyond this reader's range, its own blocks
 * may be fine, so this drops them to be read again. So it does for a reader that will `salvage` them one by one.
 * Returns whether it dropped any.
 */
static bool drop_collateral_failures(struct cache *cache, uint64_t count, struct page **pages, bool salvage)
{
	bool any = false;
	for (uint64_t index = 0; index < count; index++) {
		struct page *page = pages[index];
		if (!is_failed(page) || page->flags & PAGE_MISMATCH)
			continue;
		if (salvage ? !page->suspects.before && !page->suspects.after
			    : page->suspects.before <= index && index + page->suspects.after < count)
			continue;
		any = true;
		if (page->file)
			page_detach(cache, page);
	}
	return any;
}

void rescue_queue_repair(struct cache *cache, struct repair repair)
{
	for (struct repair *known = cache->repairs; known < cache->repairs + cache->repair_count; known++) {
		if (known->inode != repair.inode || known->copy != repair.copy)
			continue;
		if (known->first <= repair.first && repair.end <= known->end)
			return;
		/* The rebuilder may be working on the first entry, so that one must not grow. */
		if (known != cache->repairs && known->end == repair.first) {
			known->end = repair.end;
			return;
		}
	}
	if (cache->repair_count < REPAIRS_MAX)
		cache->repairs[cache->repair_count++] = repair;
	waitq_wake(cache->runtime, &cache->meta->space->attention);
}

static void note_pages(struct verification *range, struct page *const *pages, bool sole_copy)
{
	for (uint32_t index = 0; range->blocks && index < verify_count(range); index++) {
		const struct page *page = pages[index];
		if (range->copies.maps >> page->copy & 1)
			verify_note(range, index, page->copy, page->flags & PAGE_MISMATCH ? block_sum(page->bytes) : 0,
				    page->flags & PAGE_OUTAGE);
		/* A sole copy is not asked again, which takes seconds, unless its read may have skipped the block. */
		range->blocks[index].retried = sole_copy && !(page->flags & PAGE_MAYBE_SKIPPED) ? ALL_MAPS : 0;
	}
}

/* A page that no copy can replace leaves the cache, so that the next read asks the disk again. */
static void replace_page(const struct verification *range, uint32_t index, struct page **page)
{
	struct cache *cache = range->cache;
	struct page *old = *page;
	unsigned good = range->blocks ? verdict_good(&range->blocks[index]) : 0;
	page_detach(cache, old);
	if (!good)
		return;
	*page = page_new(cache, false);
	(*page)->copy = (uint8_t)__builtin_ctz(good);
	(*page)->entry.cost_class = old->entry.cost_class;
	memcpy((*page)->bytes, range->bytes[(*page)->copy] + index * BLOCK_BYTES, BLOCK_BYTES);
	page_attach(cache, range->inode->file, range->copies.first + index, *page);
	page_unpin(cache, old);
	cache->stats.blocks_rescued++;
}

/* A page that is still attached proves that nobody has written its block since it was read. */
static int rescue_range(struct verification *range, struct page **pages, bool sole_copy)
{
	note_pages(range, pages, sole_copy);
	int result = verify_confirm(range, 1U << pages[0]->copy);
	for (uint32_t index = 0; !result && index < verify_count(range); index++)
		result = pages[index]->file ? 0 : -EAGAIN;
	for (uint32_t index = 0; !result && index < verify_count(range); index++)
		replace_page(range, index, &pages[index]);
	mutex_unlock(range->cache->runtime, &range->inode->mapping);
	if (result)
		return result;
	EACH_COPY (copy, range->copies.maps)
		for (uint32_t first, end = 0; verify_next_repairable(range, copy, &first, &end);)
			rescue_queue_repair(range->cache,
					    (struct repair){range->inode->number, range->copies.first + first,
							    range->copies.first + end, copy});
	verify_report(range, ALL_MAPS);
	return 0;
}

int rescue_pages(struct cache *cache, struct file *file, uint64_t count, enum queue_class class, bool salvage,
		 struct page **pages)
{
	struct verification range = {
		cache, file->inode, MIN(class, QUEUE_LONG), file->inode->number, .salvages = true, .unchanged = true};
	unsigned maps = inode_maps(&file->inode->record);
	bool sole_copy = !(maps & (maps - 1));
	int result = sole_copy && drop_collateral_failures(cache, count, pages, salvage) ? -EAGAIN : 0;
	for (uint64_t first = 0, end; !result && first < count; first = MAX(end, first + 1)) {
		for (end = first; end < count && is_failed(pages[end]) && pages[end]->copy == pages[first]->copy;)
			end++;
		if (end == first)
			continue;
		uint64_t logical = pages[first]->index;
		result = verify_begin(&range, logical, logical + end - first);
		result = result ? result : rescue_range(&range, pages + first, sole_copy);
		end = first + range.copies.end - logical;
	}
	verify_end(&range);
	if (result)
		return result == -EIO ? -EUCLEAN : result;
	for (uint64_t index = 0; index < count; index++)
		result = is_failed(pages[index]) ? -EIO : result;
	return result;
}
