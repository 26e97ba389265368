#include "write/inline.h"

#include "write/dirty.h"

#include <sys/stat.h>

/* Recovery loads all inline items into memory at once. */
enum { INLINED_PAGES_MAX = BLOCKS_IN(64 * MIB) };
enum { TRANSACTION_PAGES_MAX = BLOCKS_IN(MIB) };

static uint64_t inlined_pages_max(const struct writer *writer)
{
	return MIN(INLINED_PAGES_MAX, cache_capacity(writer->cache) / 3);
}

uint64_t inline_spare_pages(const struct writer *writer)
{
	uint64_t ample = inlined_pages_max(writer) / 4 * 3;
	return ample - MIN(ample, writer->cache->inlined_pages);
}

/* One frame must not trigger a checkpoint by itself, unless the memtable or the log is tiny. */
static uint64_t frame_pages_max(const struct store *store)
{
	return MAX(MIN(BLOCKS_IN(store->settings.table_bytes) / 2, store->pool->label.log_blocks / 8), 9);
}

static bool fits_in_log(const struct writer *writer, const struct file *file, uint64_t pages_max)
{
	return !file->writes->unlogged_batches && file->unlogged <= pages_max &&
	       writer->cache->inlined_pages + file->unlogged <= inlined_pages_max(writer);
}

/* Commits the first `count` unlogged pages. The size grows only up to the next one, so that a crash leaves no gap. */
static void log_pages(struct writer *writer, struct file *file, uint64_t count)
{
	struct inode *inode = file->inode;
	struct txn txn = {0};
	uint64_t end = 0;
	for (struct page *page = page_next_dirty(file, 0); file->unlogged && count;
	     page = page_next_dirty(file, page->index + 1)) {
		if (!(page->flags & PAGE_UNLOGGED))
			continue;
		uint64_t start = page->index * BLOCK_BYTES;
		end = MIN(inode->size, start + BLOCK_BYTES);
		for (uint64_t piece = start; piece < end; piece += INLINE_PIECE)
			txn_put(&txn, item_key(ITEM_INLINE, inode->number, piece), page->bytes + (piece - start),
				MIN(end - piece, INLINE_PIECE));
		page_mark(writer->cache, page, PAGE_INLINED, PAGE_UNLOGGED);
		count--;
	}
	inode->record.size = file->unlogged ? MAX(inode->record.size, end) : inode->size;
	inode_commit(writer->meta, &txn, inode);
	inode->barrier = inode->transaction;
}

static bool has_room(struct writer *writer, const struct file *file, uint64_t pages_max)
{
	runtime_may_sleep(writer->runtime);
	if (!fits_in_log(writer, file, pages_max) || store_pace(writer->store))
		return false;
	uint64_t bytes = file->unlogged * (BLOCK_BYTES / INLINE_PIECE) * item_bytes(INLINE_PIECE);
	return fits_in_log(writer, file, pages_max) && budget_allows(writer->store, bytes + COST_INODE, ADMIT_GROWTH);
}

/*
 * Many pages take several transactions, and the file may change in between. They may take several frames only if they
 * are scattered, since each frame costs a flush.
 */
bool inline_commit(struct writer *writer, struct file *file, uint64_t pages_max)
{
	struct store *store = writer->store;
	uint64_t frame_pages = frame_pages_max(store), step = MIN(frame_pages, TRANSACTION_PAGES_MAX);
	pages_max =
		MIN(pages_max, MAX(MIN(store->pool->label.log_blocks / 4, file->writes->seek_cost / 2), frame_pages));
	for (; has_room(writer, file, pages_max); pages_max -= step) {
		log_pages(writer, file, step);
		if (!file->unlogged) {
			writer->stats.inline_syncs++;
			return true;
		}
		if (BLOCKS_IN(store->log.pending.length) >= frame_pages && store_sync(store, store->committed))
			break;
	}
	return false;
}

static bool disk_is_in_demand(const struct writer *writer, const struct file *file)
{
	bool wanted = false;
	EACH_DEVICE (device, file->writes->devices) {
		const struct queue *queue = pool_queue(writer->store->pool, device);
		wanted |= queue && !queue->sched.model.solid_state &&
			  runtime_now(writer->runtime) < queue->sched.pacing_until;
	}
	return wanted;
}

/* The pages may never share a seek, so they are logged only if that adds little to the cost of writing them. */
static bool postpone_file(struct writer *writer, struct file *file)
{
	uint64_t seek_cost = file->writes->seek_cost, spare = inline_spare_pages(writer);
	/* A file with both inline and new pages is likely to be synced again, which would wait for the writeback. */
	bool syncing = file->unlogged && file->dirty > file->unlogged;
	if (!spare || !(syncing || disk_is_in_demand(writer, file)) ||
	    file->dirty > seek_cost + pool_costs(writer->store->pool).seek_blocks)
		return false;
	if (!file->unlogged)
		return true;
	/* A truncation or deletion must not run in between, and may take too long to wait for. */
	if (file->inode->changing.owner)
		return false;
	mutex_lock(writer->runtime, &file->inode->changing);
	bool logged = inline_commit(writer, file, MIN(seek_cost / 8, spare));
	mutex_unlock(writer->runtime, &file->inode->changing);
	return logged;
}

/* With power=save the disks are awake now, and should not have to wake again. */
bool inline_postpone(struct writer *writer)
{
	if (writer->cache->settings->power_save || store_refusal(writer->store))
		return false;
	struct bytes files = {0};
	LIST_EACH (struct file_writes, writes, &writer->dirty_files, dirty_link) {
		struct file *file = file_get(writer->cache, writes->file->inode);
		bytes_append(&files, &file, sizeof(struct file *));
	}
	bool any = false;
	ARRAY_EACH (struct file *, file, &files) {
		(*file)->writes->postponed = (*file)->dirty && postpone_file(writer, *file);
		any |= (*file)->writes->postponed;
		file_put(writer->cache, *file);
	}
	bytes_free(&files);
	return any;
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
