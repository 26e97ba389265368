#include "write/resize.h"

#include "meta/lost.h"
#include "meta/past.h"
#include "meta/remap.h"
#include "meta/sums.h"
#include "write/dirty.h"
#include "write/hand_over.h"
#include "write/inline.h"
#include "write/pace.h"
#include "write/write.h"
#include "write/writeback.h"

/* Before the contents change, so that no crash leaves new ones under the old times. */
static void update_times(struct writer *writer, struct inode *inode)
{
	inode->record.mtime = inode->record.ctime = writer->runtime->wall_time(writer->runtime);
}

/* Checksums are removed as whole items where [first, end) allows, which saves reading them. */
static int remove_copies(struct writer *writer, struct inode *inode, const struct copies *part, uint64_t first,
			 uint64_t end, bool keep_blocks)
{
	struct txn txn = {0};
	struct remap remap = {.inode = inode, .first = part->first, .end = part->end, .maps = part->maps};
	uint64_t sums_first = MAX(round_down(remap.first, SUMS_BLOCKS), first);
	uint64_t sums_end = MIN(round_up(remap.end, SUMS_BLOCKS), end);
	EACH_COPY (copy, keep_blocks ? part->maps : 0) {
		struct extent extent = part->extents[copy];
		extent.unwritten = true;
		extent.tail = 0;
		remap_put(&remap, &extent, true);
	}
	int result = pace_for(writer->store, inode->record.blocks);
	if (!result && copies_written(part))
		result = sums_write(writer->meta, &txn, inode->number, sums_first, sums_end - sums_first, NULL);
	result = result ? result : remap_apply(writer->meta, &remap, &txn);
	if (!result)
		inode_commit(writer->meta, &txn, inode);
	txn_abandon(&txn);
	return result;
}

/* Inline items are removed after the extents: until then they hide blocks with older contents. */
static int remove_inline(struct writer *writer, struct inode *inode, uint64_t first, uint64_t end)
{
	struct txn txn = {0};
	struct item item;
	int result;
	while (!(result = store_seek(writer->store, ITEM_INLINE, inode->number, first * BLOCK_BYTES, &item)) &&
	       item.key.low / BLOCK_BYTES < end) {
		inline_delete(&txn, inode->number, item.key.low / BLOCK_BYTES);
		first = item.key.low / BLOCK_BYTES + 1;
	}
	if (txn.changes.length)
		inode_commit(writer->meta, &txn, inode);
	return result == -ENOENT ? 0 : result;
}

static int forget_losses(struct writer *writer, struct inode *inode, uint64_t first, uint64_t end)
{
	struct txn txn = {0};
	int result = lost_remove(writer->meta, &txn, inode, first, end);
	if (!result && txn.changes.length && writer->meta->remapped)
		writer->meta->remapped(writer->meta, &txn, inode, first, end);
	if (!result && txn.changes.length)
		inode_commit(writer->meta, &txn, inode);
	txn_abandon(&txn);
	return result;
}

/* dirty_drop cannot let other tasks run, and a file may fill the cache. So its clean pages go beforehand. */
static void drop_clean_pages(struct writer *writer, struct file *file, uint64_t first, uint64_t end)
{
	EACH_PAGE (page, file, first, end) {
		if (!page->pins && !(page->flags & PAGE_NOT_ON_DISK))
			page_detach(writer->cache, page);
		runtime_count_work(writer->runtime, 1);
		runtime_may_sleep(writer->runtime);
	}
}

/* The file must have no batches. A failure half way would expose old blocks, so it fails the store. */
static int remove_range(struct writer *writer, struct file *file, uint64_t first, uint64_t end, bool keep_blocks)
{
	struct inode *inode = file->inode;
	ASSERT_HELD(writer->runtime, &inode->changing);
	ASSERT_HELD(writer->runtime, &inode->mapping);
	bool had_dirty = file->dirty;
	int result = 0;
	dirty_drop(writer, file, first, end);
	EACH_RANGE (part, result, writer->meta, inode, first, end)
		if (keep_blocks ? copies_written(&part) : part.maps != 0)
			result = remove_copies(writer, inode, &part, first, end, keep_blocks);
	if (!result)
		result = had_dirty || end == END_OF_FILE ? remove_inline(writer, inode, first, end) : 0;
	result = result ? result : forget_losses(writer, inode, first, end);
	place_blocks_removed(&file->writes->hints);
	return result ? store_fail(writer->store, result, "cannot remove a file's blocks") : 0;
}

/* Truncating */

static int cut_off(struct writer *writer, struct file *file, struct inode *heir)
{
	struct inode *inode = file->inode;
	place_forget(writer->placer, inode->number);
	int result = heir ? hand_over(writer, file, inode_size_blocks(inode), heir) : 0;
	result = result ? result : remove_range(writer, file, inode_size_blocks(inode), END_OF_FILE, false);
	if (!result) {
		struct txn txn = {0};
		txn_delete(&txn, item_key(ITEM_TRUNCATE, 0, inode->number));
		inode_commit(writer->meta, &txn, inode);
	}
	return result;
}

/* The new last block stays as it is on the disk: its extent's tail and its checksum say where it ends. */
static int shorten_last_block(struct writer *writer, struct file *file, uint64_t size, struct page *old,
			      struct txn *txn)
{
	struct remap remap = {.inode = file->inode, .first = old->index, .end = old->index + 1};
	uint16_t tail = (uint16_t)(size % BLOCK_BYTES);
	struct page *page = page_new(writer->cache, false);
	memcpy(page->bytes, old->bytes, tail);
	memset(page->bytes + tail, 0, BLOCK_BYTES - tail);
	uint32_t sum = writer->settings->no_checksums ? 0 : block_sum(page->bytes);

	struct copies copies;
	int result = copies_find(writer->meta, file->inode, remap.first, remap.end, &copies);
	if (!result && !copies.maps)
		result = store_damaged(writer->store, item_key(ITEM_EXTENT, file->inode->number, remap.first));
	EACH_COPY (copy, result ? 0 : copies.maps) {
		struct extent *extent = &copies.extents[copy];
		extent->tail = extent->tail ? (uint16_t)MIN(extent->tail, tail) : tail;
		remap_put(&remap, extent, true);
	}
	result = result ? result : sums_write(writer->meta, txn, file->inode->number, remap.first, 1, &sum);
	result = result ? result : remap_apply(writer->meta, &remap, txn);
	if (!result) {
		file->inode->barrier = writer->store->committed + 1;
		dirty_drop(writer, file, remap.first, remap.end);
		page_attach(writer->cache, file, remap.first, page);
	}
	page_unpin(writer->cache, page);
	return result;
}

static int load_last_block(struct writer *writer, struct file *file, uint64_t size, struct page **page)
{
	*page = NULL;
	if (!(size % BLOCK_BYTES) || size == file->inode->size)
		return 0;
	uint64_t index = size / BLOCK_BYTES;
	int result = 0;
	if (page_flags(file, index) & PAGE_NOT_ON_DISK)
		result = writeback_flush_file(writer, file, GATHER_ALL, true, NEED_ORDERED);
	if (!result && page_flags(file, index) & PAGE_NOT_ON_DISK)
		result = -EIO;
	return result ? result : fetch_block(writer->cache, file, index, page);
}

/* From this transaction on the heir is kept, and a crash only delays the rest of the truncation. */
static void commit_size(struct writer *writer, struct txn *txn, struct inode *inode, uint64_t size, struct heir *heir)
{
	uint64_t old_size = inode->size;
	inode->size = inode->record.size = size;
	update_times(writer, inode);
	if (heir) {
		heir->inode->size = MAX(heir->inode->size, old_size);
		heir->inode->record.size = heir->inode->size;
		inode->record.flags |= heir->past.shared_blocks ? INODE_SHARES_PAST : 0;
		heir->past.until = past_tick(writer->meta);
		past_add(writer->meta, txn, inode->number, &heir->past, heir->inode);
		txn_delete(txn, item_key(ITEM_ORPHAN, 0, heir->inode->number));
		inode_save(writer->meta, txn, heir->inode);
	}
	struct truncate_record record = {heir && !heir->has_copy ? heir->inode->number : 0};
	TXN_PUT(txn, item_key(ITEM_TRUNCATE, 0, inode->number), truncate, &record);
	inode_commit(writer->meta, txn, inode);
}

static int shrink(struct writer *writer, struct file *file, uint64_t size, struct heir *heir)
{
	struct inode *inode = file->inode;
	struct txn txn = {0};
	struct page *last;
	drop_clean_pages(writer, file, divide_up(size, BLOCK_BYTES), END_OF_FILE);
	struct inode *taker = heir && !heir->has_copy ? heir->inode : NULL;
	int result = load_last_block(writer, file, size, &last);
	result = result ? result : writeback_quiesce(writer, file);
	if (!result) {
		result = taker ? lost_pass_on(writer->meta, &txn, inode, divide_up(size, BLOCK_BYTES), taker) : 0;
		if (!result && last)
			result = shorten_last_block(writer, file, size, last, &txn);
		if (!result) {
			commit_size(writer, &txn, inode, size, heir);
			result = cut_off(writer, file, taker);
		}
		mutex_unlock(writer->runtime, &inode->mapping);
	}
	txn_abandon(&txn);
	fetch_release(writer->cache, 1, &last);
	return result;
}

static int truncate_locked(struct writer *writer, struct file *file, uint64_t size, struct heir *heir)
{
	struct inode *inode = file->inode;
	int result = budget_admit(writer->store, COST_SPLIT + (heir ? COST_SPLIT + COST_PAST + COST_LOST : 0),
				  size < inode->size ? ADMIT_DELETION : ADMIT_CHANGE);
	if (result || inode->reaped)
		return result ? result : -ESTALE;
	/* The next contents may have other columns, or none. */
	if (!size && inode->record.flags & INODE_INTERLEAVED)
		inode->record.flags &= ~(uint32_t)(INODE_INTERLEAVED | INODE_LEARNED);
	if (size < inode->size || (size == inode->size && (inode->record.blocks || heir)))
		return shrink(writer, file, size, heir);
	inode->size = inode->record.size = size;
	update_times(writer, inode);
	inode_commit(writer->meta, &(struct txn){0}, inode);
	return 0;
}

/* The heir is locked too, so that it is not deleted halfway. It is the newer inode, and so comes second. */
int resize_truncate(struct writer *writer, struct inode *inode, uint64_t size, struct heir *heir)
{
	if (size > FILE_BYTES_MAX)
		return -EFBIG;
	struct file *file = writer_lock_file(writer, inode),
		    *second = heir ? writer_lock_file(writer, heir->inode) : NULL;
	int result = truncate_locked(writer, file, size, heir);
	return writer_unlock_file(writer, file, second ? writer_unlock_file(writer, second, result) : result);
}

int resize_discard(struct writer *writer, struct inode *inode)
{
	struct file *file = writer_lock_file(writer, inode);
	int result = inode->size || inode->record.blocks ? shrink(writer, file, 0, NULL) : 0;
	writer_take_error(writer, inode);
	return writer_unlock_file(writer, file, result);
}

int resize_finish_truncate(struct writer *writer, struct inode *inode, struct inode *heir)
{
	struct file *file = writer_lock_file(writer, inode);
	int result = writeback_quiesce(writer, file);
	if (!result) {
		result = cut_off(writer, file, heir);
		mutex_unlock(writer->runtime, &inode->mapping);
	}
	return writer_unlock_file(writer, file, result);
}

/* Zeroing */

static int zero_part(struct writer *writer, struct file *file, uint64_t from, uint64_t to)
{
	static const uint8_t zeros[BLOCK_BYTES];
	struct page *page = NULL;
	to = MIN(to, file->inode->size);
	int result = from < to ? fetch_block(writer->cache, file, from / BLOCK_BYTES, &page) : 0;
	if (page)
		result = write_held(writer, file, from, to - from, zeros, ADMIT_OWNED);
	fetch_release(writer->cache, 1, &page);
	return result;
}

static int admit_unwritten(struct writer *writer, const struct inode *inode, uint64_t blocks)
{
	uint64_t unwritten = 0;
	EACH_COPY (copy, ALL_MAPS)
		unwritten += MIN(blocks, inode->record.copy_blocks[copy]);
	return budget_admit(writer->store, COST_SPLIT + cost_of_unwritten(writer->store, unwritten), ADMIT_CHANGE);
}

int resize_zero(struct writer *writer, struct inode *inode, uint64_t offset, uint64_t bytes, bool keep_blocks)
{
	struct file *file = writer_lock_file(writer, inode);
	uint64_t first = divide_up(offset, BLOCK_BYTES);
	uint64_t end = MAX(BLOCKS_IN(offset + bytes), first);
	int result =
		inode->reaped ? -ESTALE : zero_part(writer, file, offset, MIN(first * BLOCK_BYTES, offset + bytes));
	result = result ? result : zero_part(writer, file, end * BLOCK_BYTES, offset + bytes);
	if (result || first == end)
		return writer_unlock_file(writer, file, result);
	drop_clean_pages(writer, file, first, end);
	result = admit_unwritten(writer, inode, keep_blocks ? end - first : 0);
	result = result ? result : writeback_quiesce(writer, file);
	if (!result) {
		update_times(writer, inode);
		result = remove_range(writer, file, first, end, keep_blocks);
		/* The dirty page that would have logged the size may be gone. */
		inode->record.size = inode->size;
		inode_commit(writer->meta, &(struct txn){0}, inode);
		mutex_unlock(writer->runtime, &inode->mapping);
	}
	return writer_unlock_file(writer, file, result);
}
