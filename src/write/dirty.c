#include "write/dirty.h"

static const uint64_t limit_max = BLOCKS_IN(256 * MIB);
/* A file with this many newly dirty pages is written back without waiting for a pass over all files. */
static const uint64_t write_behind_max = BLOCKS_IN(4 * MIB);
static const uint64_t pass_max = BLOCKS_IN(16 * MIB); /* newly dirty pages of all files, between two such passes */

uint64_t dirty_limit(const struct writer *writer)
{
	uint64_t half = cache_capacity(writer->cache) / 2;
	return writer->cache->settings->power_save ? half : MIN(half, limit_max);
}

/* The disks share half of the cache. Each is sure of a small part of that, however much a slow disk has piled up. */
uint64_t dirty_disk_limit(const struct writer *writer, const struct disk_writes *disk)
{
	uint64_t half = cache_capacity(writer->cache) / 2, all = cache_unwritten_pages(writer->cache);
	uint64_t others = all - MIN(all, disk->dirty + disk->busy);
	uint64_t assured = half / 2 / writer->store->pool->device_count;
	return MIN(MAX(half - MIN(half, others), assured), dirty_limit(writer));
}

uint64_t dirty_write_behind_pages(const struct writer *writer)
{
	return writer->cache->settings->power_save ? dirty_limit(writer)
						   : MIN(dirty_limit(writer) / 16, write_behind_max);
}

/* Files that grow side by side lie near each other, and the drive picks among many of their writes by their angle. */
static double sweep_step_seconds(const struct drive_spec *spec)
{
	return spec->seek_track + spec->revolution / 8;
}

nanos dirty_drain_time(const struct writer *writer, unsigned device)
{
	const struct pool *pool = writer->store->pool;
	const struct disk_writes *disk = &writer->disks[device];
	const struct queue *queue = pool_queue(pool, device);
	if (!queue)
		return 0;
	const struct model *model = &queue->sched.model;
	double seconds = (double)disk->seek_cost / (double)pool_costs(pool).second_blocks +
			 (double)(disk->dirty + disk->busy) / (double)costs_of(model).second_blocks +
			 (model->solid_state ? 0 : (double)disk->growing * sweep_step_seconds(&model->spec));
	return (nanos)(seconds * (double)SECOND);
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

static void count_against(struct writer *writer, struct file *file, uint64_t devices)
{
	struct file_writes *writes = file->writes;
	struct file_share *share = &writes->share;
	EACH_DEVICE (device, writes->devices) {
		writer->disks[device].dirty -= share->dirty;
		writer->disks[device].seek_cost -= share->seek_cost;
		writer->disks[device].growing -= share->growing;
		writer->disks[device].files -= share->files;
	}
	bool packed = !writes->placed && inode_size_blocks(file->inode) <= PACKED_FILE_BLOCKS;
	bool may_grow = place_expects_growth(&writes->hints);
	writes->devices = devices;
	*share = (struct file_share){
		.dirty = file->dirty,
		.seek_cost = writes->seek_cost,
		.files = (file->dirty || writes->batches.count) && may_grow,
		.growing = file->dirty && !writes->seek_cost && !packed && may_grow,
	};
	EACH_DEVICE (device, devices) {
		writer->disks[device].dirty += share->dirty;
		writer->disks[device].seek_cost += share->seek_cost;
		writer->disks[device].growing += share->growing;
		writer->disks[device].files += share->files;
	}
}

void dirty_note_disks(struct writer *writer, struct file *file, const struct copies *copies)
{
	if (!copies_durable(copies))
		return;
	count_against(writer, file, copies_devices(copies, copies_durable(copies)));
	writer->latest_devices = file->writes->placed ? writer->latest_devices : file->writes->devices;
	file->writes->placed = true;
}

static void set_listed(struct list *list, struct link *link, bool listed)
{
	if (listed != list_holds(list, link))
		(listed ? list_append : list_remove)(list, link);
}

void dirty_relist(struct writer *writer, struct file *file)
{
	struct file_writes *writes = file->writes;
	count_against(writer, file, writes->devices);
	writes->newly_dirty = MIN(writes->newly_dirty, file->dirty);
	set_listed(&writer->dirty_files, &writes->dirty_link, file->dirty);
	set_listed(&writer->write_behind_files, &writes->write_behind_link,
		   writes->newly_dirty && writes->newly_dirty >= dirty_write_behind_pages(writer));
}

void dirty_note_unsynced(struct writer *writer)
{
	if (writer->dirty_since != NEVER)
		return;
	writer->dirty_since = runtime_now(writer->runtime);
	writer->dirty_cause = this_task(writer->runtime)->cause;
	waitq_wake(writer->runtime, &writer->store->activity);
}

bool dirty_pass_due(const struct writer *writer)
{
	uint64_t step =
		writer->cache->settings->power_save ? dirty_limit(writer) : MIN(dirty_limit(writer) / 8, pass_max);
	return writer->pass_wanted || writer->newly_dirty_pages >= step;
}

void dirty_note(struct writer *writer, struct file *file, uint64_t pages)
{
	file->writes->cause = this_task(writer->runtime)->cause;
	EACH_DEVICE (device, file->writes->devices) {
		struct disk_writes *disk = &writer->disks[device];
		const struct queue *queue = pool_queue(writer->store->pool, device);
		if (!disk->dirty && queue) {
			disk->dirty_since = runtime_now(writer->runtime);
			disk->bytes_read_before = queue->stats.bytes_read;
		}
	}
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
	EACH_PAGE (page, file, first, end) {
		ASSERT(!(page->flags & PAGE_BUSY));
		credit_return(writer->store, &page->credit);
		file->writes->seek_cost -= page->seek_cost;
		space_unreserve(writer->space, 1, page->reserved);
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
	if (was_dirty) {
		page->changed_from = (uint16_t)MIN(page->changed_from, old->changed_from);
		uint64_t larger = MAX(page->credit.bytes, old->credit.bytes);
		credit_merge(&page->credit, &old->credit);
		credit_resize(writer->store, &page->credit, larger);
		space_unreserve(writer->space, 1, (unsigned)MIN(page->reserved, old->reserved));
		page->reserved = (uint8_t)MAX(page->reserved, old->reserved);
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
