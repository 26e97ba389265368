#include "write/dirty.h"

static const uint64_t limit_max = BLOCKS_IN(256 * MIB);
/* A file with so many fresh pages is worth a write of its own. */
static const uint64_t eager_max = BLOCKS_IN(4 * MIB);

uint64_t dirty_limit(const struct writer *writer)
{
	uint64_t half = cache_capacity(writer->cache) / 2;
	return writer->cache->settings->power_save ? half : MIN(half, limit_max);
}

static uint64_t eager_pages(const struct writer *writer)
{
	return writer->cache->settings->power_save ? dirty_limit(writer) : MIN(dirty_limit(writer) / 16, eager_max);
}

void dirty_relist(struct writer *writer, struct file *file)
{
	file->writes->fresh = MIN(file->writes->fresh, file->dirty);
	if (file->dirty && !list_holds(&writer->dirty_files, &file->writes->dirty_link))
		list_append(&writer->dirty_files, &file->writes->dirty_link);
	if (!file->dirty && list_holds(&writer->dirty_files, &file->writes->dirty_link))
		list_remove(&writer->dirty_files, &file->writes->dirty_link);
	bool eager = file->writes->fresh && file->writes->fresh >= eager_pages(writer);
	if (eager && !list_holds(&writer->eager_files, &file->writes->eager_link))
		list_append(&writer->eager_files, &file->writes->eager_link);
	if (!eager && list_holds(&writer->eager_files, &file->writes->eager_link))
		list_remove(&writer->eager_files, &file->writes->eager_link);
}

void dirty_note_unsynced(struct writer *writer)
{
	if (writer->dirty_since != NEVER)
		return;
	writer->dirty_since = runtime_now(writer->runtime);
	waitq_wake(writer->runtime, &writer->store->activity);
}

bool dirty_round_due(const struct writer *writer)
{
	return writer->start_all || writer->fresh_pages >= MIN(4 * eager_pages(writer), dirty_limit(writer));
}

void dirty_note(struct writer *writer, struct file *file, uint64_t pages)
{
	file->writes->fresh += pages;
	writer->fresh_pages += pages;
	dirty_relist(writer, file);
	dirty_note_unsynced(writer);
	if (writer->eager_files.count || dirty_round_due(writer))
		waitq_wake(writer->runtime, &writer->starter_work);
}

void dirty_drop(struct writer *writer, struct file *file, uint64_t first, uint64_t end)
{
	for (struct page *page; (page = page_next(file, first)) && page->index < end;) {
		ASSERT(!(page->flags & PAGE_BUSY));
		credit_return(writer->store, &page->credit);
		space_unreserve(writer->space, (page->flags & PAGE_RESERVED) != 0);
		first = page->index + 1;
		page_detach(writer->cache, page);
	}
	dirty_relist(writer, file);
	waitq_wake(writer->runtime, &writer->progress);
}

bool dirty_install(struct writer *writer, struct file *file, uint64_t index, struct page *page)
{
	struct page *old = page_find(file, index);
	bool was_dirty = old && old->flags & PAGE_DIRTY;
	if (was_dirty) {
		page->changed_from = MIN(page->changed_from, old->changed_from);
		uint64_t larger = MAX(page->credit.bytes, old->credit.bytes);
		credit_merge(&page->credit, &old->credit);
		credit_resize(writer->store, &page->credit, larger);
		space_unreserve(writer->space, (page->flags & old->flags & PAGE_RESERVED) != 0);
	}
	if (old) {
		page->flags |= old->flags & (PAGE_BUSY | PAGE_INLINED | PAGE_RESERVED);
		page_detach(writer->cache, old);
	}
	page->flags |= PAGE_DIRTY;
	page_attach(writer->cache, file, index, page);
	page_unpin(writer->cache, page);
	return !was_dirty;
}
