#include "write/write.h"

#include "read/read.h"
#include "write/dirty.h"
#include "write/writeback.h"

enum { WRITE_PAGES_MAX = BLOCKS_IN(TRANSFER_BYTES_MAX) + 1 };

struct write {
	struct writer *writer;
	struct file *file;
	uint64_t offset, bytes, first, count;
	struct page *edges[2]; /* what the first and last block hold now, if the write covers only part of them */
	bool hole[WRITE_PAGES_MAX];
	uint16_t cost[WRITE_PAGES_MAX];
	struct credit credit;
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
			result = inode->record.blocks ? extents_find(write->writer->meta, inode->number, index, &extent)
						      : -ENOENT;
		if (result == -ENOENT)
			extent = (struct extent){.logical = write->first + write->count, .length = 1};
		else if (result)
			return result;
		write->hole[at] = index < extent.logical;
		if (!write->hole[at] && !pool_queue(write->writer->store->pool, address_device(extent.start)))
			return -EIO;
	}
	return 0;
}

static int reserve(struct write *write)
{
	struct writer *writer = write->writer;
	uint64_t blocks = 0;
	uint64_t bytes = 0;
	for (uint64_t at = 0; at < write->count; at++) {
		uint64_t index = write->first + at;
		bool new_run = !at && !is_dirty(write->file, index) && !(index && is_dirty(write->file, index - 1));
		write->cost[at] = (uint16_t)(COST_SUM + (write->hole[at] ? COST_NEW_BLOCK : 0) +
					     (new_run ? COST_NEW_RUN + (index ? COST_SUMS_ITEM : 0) : 0));
		blocks += write->hole[at];
		bytes += write->cost[at];
	}
	int result = credit_take(writer->store, &write->credit, bytes, blocks ? ADMIT_GROWTH : ADMIT_PROMISED);
	result = result ? result : space_reserve(writer->space, blocks);
	if (result)
		credit_return(writer->store, &write->credit);
	return result;
}

static int load_edges(struct write *write)
{
	uint64_t size = write->file->inode->size;
	uint64_t end = write->offset + write->bytes;
	bool keeps_front = write->offset % BLOCK_BYTES && write->first * BLOCK_BYTES < size;
	bool keeps_back = end % BLOCK_BYTES && end < size;
	int result = keeps_front ? fetch_block(write->writer->cache, write->file, write->first, &write->edges[0]) : 0;
	if (!result && keeps_back)
		result = fetch_block(write->writer->cache, write->file, write->first + write->count - 1,
				     &write->edges[1]);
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

int write_held(struct writer *writer, struct file *file, uint64_t offset, uint64_t bytes, const void *source)
{
	struct write write = {
		.writer = writer, .file = file, .offset = offset, .bytes = bytes, .first = offset / BLOCK_BYTES};
	write.count = divide_up(offset + bytes, BLOCK_BYTES) - write.first;
	int result = file->inode->reaped ? -ESTALE : load_edges(&write);
	result = result ? result : find_holes(&write);
	result = result ? result : reserve(&write);
	if (!result) {
		struct page *pages[WRITE_PAGES_MAX];
		for (uint64_t at = 0; at < write.count; at++) {
			pages[at] = page_new(writer->cache, false);
			pages[at]->flags = PAGE_UNLOGGED | (write.hole[at] ? PAGE_RESERVED : 0);
			pages[at]->credit = credit_split(&write.credit, write.cost[at]);
			pages[at]->changed_from = at ? 0 : (uint16_t)(offset % BLOCK_BYTES);
		}
		writer->runtime->unlock(writer->runtime);
		fill_pages(&write, pages, source);
		writer->runtime->lock(writer->runtime);
		uint64_t dirtied = 0;
		for (uint64_t at = 0; at < write.count; at++)
			dirtied += dirty_install(writer, file, write.first + at, pages[at]);
		file->inode->size = MAX(file->inode->size, offset + bytes);
		dirty_note(writer, file, dirtied);
	}
	fetch_release(writer->cache, 2, write.edges);
	return result;
}

int writer_write(struct writer *writer, struct inode *inode, const struct requester *requester, uint64_t offset,
		 uint64_t bytes, const void *source)
{
	if (bytes > TRANSFER_BYTES_MAX)
		return -EINVAL;
	if (offset > FILE_BYTES_MAX - bytes)
		return -EFBIG;
	if (!bytes)
		return 0;
	struct file *file = writer_file_get(writer, inode);
	file->writes->class = requester_class(requester, inode, QUEUE_LONG);
	int result = writeback_throttle(writer, file);
	if (!result) {
		gate_enter(writer->runtime, &inode->changing);
		result = write_held(writer, file, offset, bytes, source);
		if (!result) {
			inode->record.mtime = inode->record.ctime = writer->runtime->wall_time(writer->runtime);
			history_note_write(writer->history, inode->number, bytes);
		}
		gate_leave(writer->runtime, &inode->changing);
	}
	file_put(writer->cache, file);
	return result;
}
