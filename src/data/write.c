#include "data/write.h"

#include "data/readahead.h"
#include "data/traffic.h"
#include "data/writeback.h"

enum { WRITE_PAGES_MAX = BLOCKS_IN(TRANSFER_BYTES_MAX) + 1 };

/* Bytes of metadata that publishing a block may add. */
enum {
	CREDIT_SUM = 8,
	CREDIT_NEW_BLOCK = 104, /* an extent and an owner of its own, if free space is in crumbs */
	CREDIT_NEW_RUN = 256,	/* splitting an extent, and the inode */
	CREDIT_SUMS_ITEM = ITEM_OVERHEAD + 2 + 4 * SUMS_BLOCKS,
};

struct write {
	struct data *data;
	struct file *file;
	uint64_t offset, bytes, first, count;
	struct page *edges[2]; /* what the first and last block hold now, if the write covers only part of them */
	bool hole[WRITE_PAGES_MAX];
	uint16_t credit[WRITE_PAGES_MAX];
};

static bool is_dirty(struct file *file, uint64_t index)
{
	const struct page *page = page_find(file, index);
	return page && page->flags & PAGE_DIRTY;
}

static int find_holes(struct write *write)
{
	struct inode *inode = write->file->inode;
	struct extent extent = {0};
	for (uint64_t at = 0; at < write->count; at++) {
		uint64_t index = write->first + at;
		int result = 0;
		if (index >= extent_end(&extent))
			result = inode->record.blocks ? extents_find(write->data->meta, inode->number, index, &extent)
						      : -ENOENT;
		if (result == -ENOENT)
			extent = (struct extent){.logical = write->first + write->count, .length = 1};
		else if (result)
			return result;
		write->hole[at] = index < extent.logical;
		if (!write->hole[at] && !store_queue(write->data->store, address_device(extent.start)))
			return -EIO;
	}
	return 0;
}

static int reserve(struct write *write)
{
	struct data *data = write->data;
	uint64_t blocks = 0;
	uint64_t bytes = 0;
	for (uint64_t at = 0; at < write->count; at++) {
		uint64_t index = write->first + at;
		bool new_run = !at && !is_dirty(write->file, index) && !(index && is_dirty(write->file, index - 1));
		write->credit[at] = (uint16_t)(CREDIT_SUM + (write->hole[at] ? CREDIT_NEW_BLOCK : 0) +
					       (new_run ? CREDIT_NEW_RUN + (index ? CREDIT_SUMS_ITEM : 0) : 0));
		blocks += write->hole[at];
		bytes += write->credit[at];
	}
	int result = store_admit(data->store, bytes, blocks ? ADMIT_GROWTH : ADMIT_PROMISED);
	result = result ? result : space_reserve(data->space, blocks);
	data->store->reserved_bytes += result ? 0 : bytes;
	return result;
}

static int load_edges(struct write *write)
{
	uint64_t size = write->file->inode->size;
	uint64_t end = write->offset + write->bytes;
	bool keeps_front = write->offset % BLOCK_BYTES && write->first * BLOCK_BYTES < size;
	bool keeps_back = end % BLOCK_BYTES && end < size;
	int result = keeps_front ? fetch_block(write->data, write->file, write->first, &write->edges[0]) : 0;
	if (!result && keeps_back)
		result = fetch_block(write->data, write->file, write->first + write->count - 1, &write->edges[1]);
	return result;
}

static void keep_part(uint8_t *bytes, const struct page *old, size_t from, size_t to)
{
	if (old)
		memcpy(bytes + from, old->bytes + from, to - from);
	else
		memset(bytes + from, 0, to - from);
}

static void fill_pages(const struct write *write, struct page **pages, const uint8_t *source)
{
	uint64_t left = write->bytes;
	for (size_t at = 0, from = write->offset % BLOCK_BYTES; left; at++, from = 0) {
		size_t length = MIN(left, BLOCK_BYTES - from);
		keep_part(pages[at]->bytes, write->edges[0], 0, from);
		memcpy(pages[at]->bytes + from, source, length);
		keep_part(pages[at]->bytes, write->edges[1], from + length, BLOCK_BYTES);
		source += length;
		left -= length;
	}
}

bool write_install(struct data *data, struct file *file, uint64_t index, struct page *page)
{
	struct page *old = page_find(file, index);
	bool was_dirty = old && old->flags & PAGE_DIRTY;
	if (was_dirty) {
		page->changed_from = MIN(page->changed_from, old->changed_from);
		data->store->reserved_bytes -= MIN(page->credit, old->credit);
		page->credit = MAX(page->credit, old->credit);
		space_unreserve(data->space, (page->flags & old->flags & PAGE_RESERVED) != 0);
	}
	if (old) {
		page->flags |= old->flags & (PAGE_BUSY | PAGE_INLINED | PAGE_RESERVED);
		page_detach(data->cache, old);
	}
	page->flags |= PAGE_DIRTY;
	page_attach(data->cache, file, index, page);
	page_unpin(data->cache, page);
	return !was_dirty;
}

int write_held(struct data *data, struct file *file, uint64_t offset, uint64_t bytes, const void *source)
{
	struct write write = {
		.data = data, .file = file, .offset = offset, .bytes = bytes, .first = offset / BLOCK_BYTES};
	write.count = divide_up(offset + bytes, BLOCK_BYTES) - write.first;
	int result = file->inode->reaped ? -ESTALE : load_edges(&write);
	result = result ? result : find_holes(&write);
	result = result ? result : reserve(&write);
	if (!result) {
		struct page *pages[WRITE_PAGES_MAX];
		for (uint64_t at = 0; at < write.count; at++) {
			pages[at] = page_new(data->cache, false);
			pages[at]->flags = PAGE_UNLOGGED | (write.hole[at] ? PAGE_RESERVED : 0);
			pages[at]->credit = write.credit[at];
			pages[at]->changed_from = at ? 0 : (uint16_t)(offset % BLOCK_BYTES);
		}
		data->runtime->unlock(data->runtime);
		fill_pages(&write, pages, source);
		data->runtime->lock(data->runtime);
		uint64_t dirtied = 0;
		for (uint64_t at = 0; at < write.count; at++)
			dirtied += write_install(data, file, write.first + at, pages[at]);
		file->inode->size = MAX(file->inode->size, offset + bytes);
		writeback_dirtied(data, file, dirtied);
	}
	fetch_release(data, 2, write.edges);
	return result;
}

int data_write(struct data *data, struct inode *inode, const struct reader *writer, uint64_t offset, uint64_t bytes,
	       const void *source)
{
	if (bytes > TRANSFER_BYTES_MAX)
		return -EINVAL;
	if (offset > FILE_BYTES_MAX - bytes)
		return -EFBIG;
	if (!bytes)
		return 0;
	struct file *file = file_get(data->cache, inode);
	file->write_class = class_for(inode, writer, QUEUE_LONG);
	int result = writeback_throttle(data, file);
	if (!result) {
		gate_enter(data->runtime, &inode->changing);
		result = write_held(data, file, offset, bytes, source);
		if (!result) {
			inode->record.mtime = inode->record.ctime = data->runtime->wall_time(data->runtime);
			traffic_written(data, inode->number, bytes);
		}
		gate_leave(data->runtime, &inode->changing);
	}
	file_put(data->cache, file);
	return result;
}
