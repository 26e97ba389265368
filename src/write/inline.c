#include "write/inline.h"

#include "write/dirty.h"

#include <sys/stat.h>

/* Recovery loads all inline items into memory at once. */
enum { INLINED_PAGES_MAX = BLOCKS_IN(16 * MIB) };

static uint64_t inlined_pages_max(const struct writer *writer)
{
	return MIN(INLINED_PAGES_MAX, cache_capacity(writer->cache) / 8);
}

bool inline_is_crowded(const struct writer *writer)
{
	return writer->cache->inlined_pages > inlined_pages_max(writer) / 4 * 3;
}

static bool fits_in_log(const struct writer *writer, const struct file *file, uint64_t pages_max)
{
	const struct store *store = writer->store;
	/* One sync must not trigger a checkpoint by itself, unless the memtable or the log is tiny. */
	uint64_t frame_max = MAX(MIN(BLOCKS_IN(store->settings.table_bytes), store->pool->label.log_blocks) / 8, 9);
	return !file->writes->unlogged_batches && file->unlogged <= MIN(pages_max, frame_max) &&
	       writer->cache->inlined_pages + file->unlogged <= inlined_pages_max(writer);
}

static void log_pages(struct writer *writer, struct file *file)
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
		page_mark(writer->cache, page, PAGE_INLINED, PAGE_UNLOGGED);
	}
	inode->record.size = inode->size;
	inode_commit(writer->meta, &txn, inode);
	inode->barrier = inode->transaction;
	writer->stats.inline_syncs++;
}

bool inline_commit(struct writer *writer, struct file *file, uint64_t pages_max)
{
	uint64_t pages = file->unlogged, bytes = pages * (BLOCK_BYTES / INLINE_PIECE) * item_bytes(INLINE_PIECE);
	if (!fits_in_log(writer, file, pages_max) || budget_admit(writer->store, bytes + COST_INODE, ADMIT_GROWTH) ||
	    !fits_in_log(writer, file, pages))
		return false;
	log_pages(writer, file);
	return true;
}

void inline_delete(struct txn *txn, uint64_t inode, uint64_t index)
{
	for (uint64_t piece = 0; piece < BLOCK_BYTES; piece += INLINE_PIECE)
		txn_delete(txn, item_key(ITEM_INLINE, inode, index * BLOCK_BYTES + piece));
}

/* Reads the pieces of the block that `item` belongs to, and leaves the key after them in `item`. */
static int read_block(struct writer *writer, struct item *item, uint8_t *bytes)
{
	uint64_t start = round_down(item->key.low, BLOCK_BYTES);
	struct key last = {item->key.high, start + BLOCK_BYTES - 1};
	int result = 0;
	memset(bytes, 0, BLOCK_BYTES);
	for (; !result; result = store_next(writer->store, key_after(item->key), last, item)) {
		if (key_type(item->key) != ITEM_INLINE || item->key.low % INLINE_PIECE ||
		    item->key.low > FILE_BYTES_MAX)
			return store_damaged(writer->store, item->key);
		memcpy(bytes + (item->key.low - start), item->value, item->length);
	}
	item->key = key_after(last);
	return result == -ENOENT ? 0 : result;
}

/* Recreates the dirty page. Its block was reserved before the crash, so there is room for it now. */
static int revive(struct writer *writer, struct inode *inode, uint64_t index, const uint8_t *bytes)
{
	struct copies copies;
	int result = copies_find(writer->meta, inode, index, index + 1, &copies);
	if (result)
		return result;
	struct file *file = writer_file_get(writer, inode);
	struct page *page = page_new(writer->cache, false);
	size_t length = MIN(inode->size - index * BLOCK_BYTES, BLOCK_BYTES);
	memcpy(page->bytes, bytes, length);
	memset(page->bytes + length, 0, BLOCK_BYTES - length);
	page->flags = PAGE_INLINED;
	if (!copies_durable(&copies)) {
		page->flags |= PAGE_RESERVED;
		page->reserved = (uint8_t)space_copies_possible(writer->space, policy_copies(&inode->record.policy));
		space_reserve_anyway(writer->space, 1, page->reserved);
	}
	dirty_note(writer, file, dirty_install(writer, file, index, page));
	file_put(writer->cache, file);
	return 0;
}

int inline_recover(struct writer *writer)
{
	struct item item = {.key = item_key(ITEM_INLINE, 0, 0)};
	int result;
	while (!(result = store_next(writer->store, item.key, item_key(ITEM_INLINE, ID_MAX, UINT64_MAX), &item))) {
		struct key key = item.key;
		uint8_t bytes[BLOCK_BYTES];
		struct inode *inode = NULL;
		result = read_block(writer, &item, bytes);
		result = result ? result : inode_get(writer->meta, key_id(key), &inode);
		/* What lies past the size is left from an unfinished truncation, which will remove it. */
		if (!result && S_ISREG(inode->record.mode) && round_down(key.low, BLOCK_BYTES) < inode->size)
			result = revive(writer, inode, key.low / BLOCK_BYTES, bytes);
		inode_put(writer->meta, inode);
		if (result)
			return result == -ESTALE ? store_damaged(writer->store, key) : result;
	}
	return result == -ENOENT ? 0 : result;
}
