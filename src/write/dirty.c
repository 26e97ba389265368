#include "write/dirty.h"

static const uint64_t limit_max = BLOCKS_IN(256 * MIB);
/* A file with this many newly dirty pages is written back without waiting for a pass over all files. */
static const uint64_t write_behind_max = BLOCKS_IN(4 * MIB);

uint64_t dirty_limit(const struct writer *writer)
{
	uint64_t half = cache_capacity(writer->cache) / 2;
	return writer->cache->settings->power_save ? half : MIN(half, limit_max);
}

static uint64_t write_behind_pages(const struct writer *writer)
{
	return writer->cache->settings->power_save ? dirty_limit(writer)
						   : MIN(dirty_limit(writer) / 16, write_behind_max);
}

nanos dirty_drain_time(const struct writer *writer)
{
	double blocks = (double)(writer->seek_cost + cache_unwritten_pages(writer->cache));
	return (nanos)(blocks / (double)pool_costs(writer->store->pool).second_blocks * (double)SECOND);
}

uint64_t dirty_seek_cost_limit(const struct writer *writer)
{
	return pool_costs(writer->store->pool).second_blocks * (uint64_t)(writer->settings->drain_limit / MILLISECOND) /
	       1000;
}

/*
 * Writeback goes in disk order, so a gap between dirty pages costs the time that it takes to pass under the head, or a
 * short seek if that is less. Distances in the file stand in for distances on the disk.
 */
uint16_t dirty_seek_cost(const struct writer *writer, struct file *file, uint64_t first, uint64_t end)
{
	uint64_t seek = MIN(pool_costs(writer->store->pool).seek_blocks / 2, UINT16_MAX), before = seek;
	const struct page *page;
	if (first && page_flags(file, first - 1) & PAGE_NOT_ON_DISK)
		return 0;
	for (page = page_next_dirty(file, first - MIN(first, seek)); page && page->index < first;
	     page = page_next_dirty(file, page->index + 1))
		before = first - page->index - 1;
	uint64_t after = page ? MIN(page->index - MIN(page->index, end), seek) : seek;
	return (uint16_t)(before + after - MIN(before + after, seek));
}

void dirty_relist(struct writer *writer, struct file *file)
{
	file->writes->newly_dirty = MIN(file->writes->newly_dirty, file->dirty);
	if (file->dirty && !list_holds(&writer->dirty_files, &file->writes->dirty_link))
		list_append(&writer->dirty_files, &file->writes->dirty_link);
	if (!file->dirty && list_holds(&writer->dirty_files, &file->writes->dirty_link))
		list_remove(&writer->dirty_files, &file->writes->dirty_link);
	bool write_behind = file->writes->newly_dirty && file->writes->newly_dirty >= write_behind_pages(writer);
	if (write_behind && !list_holds(&writer->write_behind_files, &file->writes->write_behind_link))
		list_append(&writer->write_behind_files, &file->writes->write_behind_link);
	if (!write_behind && list_holds(&writer->write_behind_files, &file->writes->write_behind_link))
		list_remove(&writer->write_behind_files, &file->writes->write_behind_link);
}

void dirty_note_unsynced(struct writer *writer)
{
	if (writer->dirty_since != NEVER)
		return;
	writer->dirty_since = runtime_now(writer->runtime);
	waitq_wake(writer->runtime, &writer->store->activity);
}

bool dirty_pass_due(const struct writer *writer)
{
	return writer->start_all ||
	       writer->newly_dirty_pages >= MIN(4 * write_behind_pages(writer), dirty_limit(writer));
}

void dirty_note(struct writer *writer, struct file *file, uint64_t pages)
{
	file->writes->newly_dirty += pages;
	file->writes->unsynced += pages;
	writer->newly_dirty_pages += pages;
	writer->changes++;
	dirty_relist(writer, file);
	dirty_note_unsynced(writer);
	if (writer->write_behind_files.count || dirty_pass_due(writer))
		service_wake(&writer->submitter);
}

void dirty_unreserve(struct writer *writer, struct page *page)
{
	if (!page->reserved)
		return;
	space_unreserve(writer->space, 1, page->reserved);
	page->reserved = 0;
	page_mark(writer->cache, page, 0, PAGE_RESERVED);
}

void dirty_drop(struct writer *writer, struct file *file, uint64_t first, uint64_t end)
{
	for (struct page *page; (page = page_next(file, first)) && page->index < end;) {
		ASSERT(!(page->flags & PAGE_BUSY));
		credit_return(writer->store, &page->credit);
		file->writes->seek_cost -= page->seek_cost;
		writer->seek_cost -= page->seek_cost;
		space_unreserve(writer->space, 1, page->reserved);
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
	page->seek_cost = was_dirty ? old->seek_cost : page->seek_cost;
	file->writes->seek_cost += was_dirty ? 0 : page->seek_cost;
	writer->seek_cost += was_dirty ? 0 : page->seek_cost;
	if (was_dirty) {
		page->changed_from = MIN(page->changed_from, old->changed_from);
		uint64_t larger = MAX(page->credit.bytes, old->credit.bytes);
		credit_merge(&page->credit, &old->credit);
		credit_resize(writer->store, &page->credit, larger);
		space_unreserve(writer->space, 1, MIN(page->reserved, old->reserved));
		page->reserved = MAX(page->reserved, old->reserved);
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
