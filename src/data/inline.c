/*
 * A small synced write travels inside the log, so that its fsync is one write and one flush instead of two of each.
 * Its blocks become inline items and stay dirty; publishing them deletes the items. So only recovery ever reads one.
 */
#include "data/write.h"
#include "data/writeback.h"

#include <sys/stat.h>

enum { SYNC_PAGES_MAX = 9, INLINED_PAGES_MAX = 1024 };

static bool fits_in_log(const struct data *data, const struct file *file)
{
	uint64_t limit = MIN(INLINED_PAGES_MAX, cache_capacity(data->cache) / 8);
	return !file->unlogged_batches && file->unlogged <= SYNC_PAGES_MAX &&
	       data->cache->inlined_pages + file->unlogged <= limit;
}

static void log_pages(struct data *data, struct file *file)
{
	struct inode *inode = file->inode;
	struct txn txn = {0};
	for (struct page *page = page_next_dirty(file, 0); file->unlogged;
	     page = page_next_dirty(file, page->index + 1)) {
		if (!(page->flags & PAGE_UNLOGGED))
			continue;
		uint64_t start = page->index * BLOCK_BYTES;
		uint64_t length = MIN(inode->size - start, BLOCK_BYTES);
		for (uint64_t piece = 0; piece < length; piece += INLINE_PIECE)
			txn_put(&txn, item_key(ITEM_INLINE, inode->number, start + piece), page->bytes + piece,
				MIN(length - piece, INLINE_PIECE));
		page_mark(data->cache, page, PAGE_INLINED, PAGE_UNLOGGED);
	}
	inode->record.size = inode->size;
	inode_commit(data->meta, &txn, inode);
	data->stats.inline_syncs++;
}

int data_commit(struct data *data, struct inode *inode)
{
	if (!inode->file || (!inode->file->unlogged && !inode->file->unlogged_batches))
		return 0;
	struct file *file = file_get(data->cache, inode);
	uint64_t bytes = SYNC_PAGES_MAX * BLOCK_BYTES / INLINE_PIECE * item_bytes(INLINE_PIECE);
	int result = 0;
	if (fits_in_log(data, file) && !store_admit(data->store, bytes, ADMIT_GROWTH) && fits_in_log(data, file))
		log_pages(data, file);
	else
		result = writeback_settle(data, file, true);
	file_put(data->cache, file);
	return result;
}

/* Reads the pieces of the block that `item` belongs to, and leaves the key after them in `item`. */
static int read_block(struct data *data, struct item *item, uint8_t *bytes)
{
	uint64_t start = round_down(item->key.low, BLOCK_BYTES);
	struct key last = {item->key.high, start + BLOCK_BYTES - 1};
	int result = 0;
	memset(bytes, 0, BLOCK_BYTES);
	for (; !result; result = store_next(data->store, key_after(item->key), last, item)) {
		if (key_type(item->key) != ITEM_INLINE || item->key.low % INLINE_PIECE ||
		    item->key.low > FILE_BYTES_MAX)
			return store_damaged(data->store, item->key);
		memcpy(bytes + (item->key.low - start), item->value, item->length);
	}
	item->key = key_after(last);
	return result == -ENOENT ? 0 : result;
}

/* The block was reserved before the crash, so there is room for it now. */
static int revive(struct data *data, struct inode *inode, uint64_t index, const uint8_t *bytes)
{
	struct extent extent;
	int result = extents_find(data->meta, inode->number, index, &extent);
	if (result && result != -ENOENT)
		return result;
	bool hole = result || extent.logical > index;
	struct file *file = file_get(data->cache, inode);
	struct page *page = page_new(data->cache, false);
	size_t length = MIN(inode->size - index * BLOCK_BYTES, BLOCK_BYTES);
	memcpy(page->bytes, bytes, length);
	memset(page->bytes + length, 0, BLOCK_BYTES - length);
	page->flags = PAGE_INLINED | (hole ? PAGE_RESERVED : 0);
	data->space->reserved += hole;
	writeback_dirtied(data, file, write_install(data, file, index, page));
	file_put(data->cache, file);
	return 0;
}

int data_recover(struct data *data)
{
	struct item item = {.key = item_key(ITEM_INLINE, 0, 0)};
	int result;
	while (!(result = store_next(data->store, item.key, item_key(ITEM_INLINE, ID_MAX, UINT64_MAX), &item))) {
		struct key key = item.key;
		uint8_t bytes[BLOCK_BYTES];
		struct inode *inode = NULL;
		result = read_block(data, &item, bytes);
		result = result ? result : inode_get(data->meta, key_id(key), &inode);
		/* What lies past the size is left from an unfinished truncation, which will remove it. */
		if (!result && S_ISREG(inode->record.mode) && round_down(key.low, BLOCK_BYTES) < inode->size)
			result = revive(data, inode, key.low / BLOCK_BYTES, bytes);
		inode_put(data->meta, inode);
		if (result)
			return result == -ESTALE ? store_damaged(data->store, key) : result;
	}
	return result == -ENOENT ? 0 : result;
}
