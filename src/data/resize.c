/* Changing which blocks a file has: truncating, punching, zeroing and preallocating. */
#include "data/fetch.h"
#include "data/placer.h"
#include "data/write.h"
#include "data/writeback.h"

#define END_OF_FILE (BLOCKS_IN(FILE_BYTES_MAX) + 1)

enum { SPLIT_ITEM_BYTES = 512, EXTENT_ITEM_BYTES = 128 };

static struct file *enter(struct data *data, struct inode *inode)
{
	struct file *file = file_get(data->cache, inode);
	gate_enter(data->runtime, &inode->changing);
	return file;
}

static int leave(struct data *data, struct file *file, int result)
{
	gate_leave(data->runtime, &file->inode->changing);
	file_put(data->cache, file);
	return result;
}

/* Checksums go by whole items where the range allows, which needs no reading. */
static int remove_extent(struct data *data, struct inode *inode, const struct extent *part, uint64_t first,
			 uint64_t end, bool keep_blocks)
{
	struct txn txn = {0};
	struct remap remap = {.inode = inode, .first = part->logical, .end = extent_end(part), .in_place = keep_blocks};
	uint64_t sums_first = MAX(round_down(remap.first, SUMS_BLOCKS), first);
	uint64_t sums_end = MIN(round_up(remap.end, SUMS_BLOCKS), end);
	int result = store_pace(data->store);
	if (keep_blocks) {
		remap.new = *part;
		remap.new.unwritten = true;
		remap.new.tail = 0;
	}
	if (!result && !part->unwritten)
		result = sums_write(data->meta, &txn, inode->number, sums_first, sums_end - sums_first, NULL);
	result = result ? result : remap_prepare(data->meta, &remap);
	if (!result) {
		remap_apply(data->meta, &remap, &txn);
		inode_commit(data->meta, &txn, inode);
	}
	txn_abandon(&txn);
	return result;
}

/* They go after the extents: until then they hide blocks that hold something older. */
static int remove_inline(struct data *data, struct inode *inode, uint64_t first, uint64_t end)
{
	struct txn txn = {0};
	struct item item;
	int result;
	while (!(result = store_seek(data->store, ITEM_INLINE, inode->number, first * BLOCK_BYTES, &item)) &&
	       item.key.low / BLOCK_BYTES < end) {
		inline_delete(&txn, inode->number, item.key.low / BLOCK_BYTES);
		first = item.key.low / BLOCK_BYTES + 1;
	}
	if (txn.changes.length)
		inode_commit(data->meta, &txn, inode);
	return result == -ENOENT ? 0 : result;
}

/* With both gates held and no batches. A failure half way would let old blocks show, so it stops the volume. */
static int remove_range(struct data *data, struct file *file, uint64_t first, uint64_t end, bool keep_blocks)
{
	struct inode *inode = file->inode;
	bool had_dirty = file->dirty;
	struct extent extent;
	int result = 0;
	writeback_drop(data, file, first, end);
	for (uint64_t next = first; !result && next < end && inode->record.blocks; next = extent_end(&extent)) {
		result = extents_find(data->meta, inode->number, next, &extent);
		if (result || extent.logical >= end)
			break;
		extent = extent_slice(&extent, first, end);
		if (!keep_blocks || !extent.unwritten)
			result = remove_extent(data, inode, &extent, first, end, keep_blocks);
	}
	if (!result || result == -ENOENT)
		result = had_dirty || end == END_OF_FILE ? remove_inline(data, inode, first, end) : 0;
	file->placed_end = file->placed_next = 0;
	return result ? store_fail(data->store, result, "cannot remove a file's blocks") : 0;
}

/* Truncating */

static int cut_off(struct data *data, struct file *file)
{
	struct inode *inode = file->inode;
	claims_trim(data->space, inode->number, 0);
	int result = remove_range(data, file, divide_up(inode->size, BLOCK_BYTES), END_OF_FILE, false);
	if (!result) {
		struct txn txn = {0};
		txn_delete(&txn, item_key(ITEM_TRUNCATE, 0, inode->number));
		inode_commit(data->meta, &txn, inode);
	}
	return result;
}

/* The new last block stays as it is on the disk: its extent's tail and its checksum say where it ends. */
static int shorten_last_block(struct data *data, struct file *file, uint64_t size, struct page *old, struct txn *txn)
{
	struct remap remap = {.inode = file->inode, .first = old->index, .end = old->index + 1, .in_place = true};
	uint16_t tail = (uint16_t)(size % BLOCK_BYTES);
	struct page *page = page_new(data->cache, false);
	memcpy(page->bytes, old->bytes, tail);
	memset(page->bytes + tail, 0, BLOCK_BYTES - tail);
	uint32_t sum = data->settings->no_checksums ? 0 : block_sum(page->bytes);

	int result = extents_find(data->meta, file->inode->number, remap.first, &remap.new);
	if (result == -ENOENT || (!result && remap.new.logical > remap.first))
		result = store_damaged(data->store, item_key(ITEM_EXTENT, file->inode->number, remap.first));
	if (!result) {
		remap.new = extent_slice(&remap.new, remap.first, remap.end);
		remap.new.tail = remap.new.tail ? MIN(remap.new.tail, tail) : tail;
		result = sums_write(data->meta, txn, file->inode->number, remap.first, 1, &sum);
	}
	result = result ? result : remap_prepare(data->meta, &remap);
	if (!result) {
		remap_apply(data->meta, &remap, txn);
		file->inode->barrier = data->store->committed + 1;
		writeback_drop(data, file, remap.first, remap.end);
		page_attach(data->cache, file, remap.first, page);
	}
	page_unpin(data->cache, page);
	return result;
}

static bool unsettled(struct file *file, uint64_t index)
{
	const struct page *page = page_find(file, index);
	return page && page->flags & (PAGE_DIRTY | PAGE_BUSY);
}

static int load_last_block(struct data *data, struct file *file, uint64_t size, struct page **page)
{
	*page = NULL;
	if (!(size % BLOCK_BYTES) || size == file->inode->size)
		return 0;
	uint64_t index = size / BLOCK_BYTES;
	int result = unsettled(file, index) ? writeback_settle(data, file, true) : 0;
	return result ? result : unsettled(file, index) ? -EIO : fetch_block(data, file, index, page);
}

static int shrink(struct data *data, struct file *file, uint64_t size)
{
	struct inode *inode = file->inode;
	struct txn txn = {0};
	struct page *last;
	int result = load_last_block(data, file, size, &last);
	result = result ? result : writeback_quiesce(data, file);
	if (!result) {
		result = last ? shorten_last_block(data, file, size, last, &txn) : 0;
		if (!result) {
			inode->size = inode->record.size = size;
			txn_put(&txn, item_key(ITEM_TRUNCATE, 0, inode->number), NULL, 0);
			inode_commit(data->meta, &txn, inode);
			result = cut_off(data, file);
		}
		gate_leave(data->runtime, &inode->mapping);
	}
	txn_abandon(&txn);
	fetch_release(data, 1, &last);
	return result;
}

int data_truncate(struct data *data, struct inode *inode, uint64_t size)
{
	if (size > FILE_BYTES_MAX)
		return -EFBIG;
	struct file *file = enter(data, inode);
	int result = store_admit(data->store, SPLIT_ITEM_BYTES, size < inode->size ? ADMIT_DELETION : ADMIT_PROMISED);
	if (result || inode->reaped)
		return leave(data, file, result ? result : -ESTALE);
	if (size < inode->size || (size == inode->size && inode->record.blocks))
		return leave(data, file, shrink(data, file, size));
	inode->size = inode->record.size = size;
	inode_commit(data->meta, &(struct txn){0}, inode);
	return leave(data, file, 0);
}

int data_discard(struct data *data, struct inode *inode)
{
	struct file *file = enter(data, inode);
	int result = inode->size || inode->record.blocks ? shrink(data, file, 0) : 0;
	file->error = 0;
	return leave(data, file, result);
}

int data_finish_truncate(struct data *data, struct inode *inode)
{
	struct file *file = enter(data, inode);
	int result = writeback_quiesce(data, file);
	if (!result) {
		result = cut_off(data, file);
		gate_leave(data->runtime, &inode->mapping);
	}
	return leave(data, file, result);
}

/* Zeroing */

static int zero_part(struct data *data, struct file *file, uint64_t from, uint64_t to)
{
	static const uint8_t zeros[BLOCK_BYTES];
	struct page *page = NULL;
	to = MIN(to, file->inode->size);
	int result = from < to ? fetch_block(data, file, from / BLOCK_BYTES, &page) : 0;
	if (page)
		result = write_held(data, file, from, to - from, zeros);
	fetch_release(data, 1, &page);
	return result;
}

static int admit_unwritten(struct data *data, const struct inode *inode, uint64_t blocks)
{
	uint64_t bytes = MIN(blocks, inode->record.blocks) * UNWRITTEN_ITEM_BYTES;
	return store_admit(data->store, SPLIT_ITEM_BYTES + bytes, ADMIT_PROMISED);
}

int data_zero(struct data *data, struct inode *inode, uint64_t offset, uint64_t bytes, bool keep_blocks)
{
	struct file *file = enter(data, inode);
	uint64_t first = divide_up(offset, BLOCK_BYTES);
	uint64_t end = MAX(BLOCKS_IN(offset + bytes), first);
	int result = inode->reaped ? -ESTALE : zero_part(data, file, offset, MIN(first * BLOCK_BYTES, offset + bytes));
	result = result ? result : zero_part(data, file, end * BLOCK_BYTES, offset + bytes);
	if (result || first == end)
		return leave(data, file, result);
	result = admit_unwritten(data, inode, keep_blocks ? end - first : 0);
	result = result ? result : writeback_quiesce(data, file);
	if (!result) {
		result = remove_range(data, file, first, end, keep_blocks);
		/* The dirty page that would have logged the size may be gone. */
		inode->record.size = inode->size;
		inode_commit(data->meta, &(struct txn){0}, inode);
		gate_leave(data->runtime, &inode->mapping);
	}
	return leave(data, file, result);
}

/* Preallocating */

/* Moves `*first` to the next hole before `end`, and says how long that is: 0 if there is none. */
static int next_hole(struct data *data, const struct inode *inode, uint64_t *first, uint64_t end, uint64_t *blocks)
{
	struct extent extent;
	for (*blocks = 0; *first < end; *first = extent_end(&extent)) {
		int result = extents_find(data->meta, inode->number, *first, &extent);
		if (result && result != -ENOENT)
			return result;
		if (result || extent.logical > *first) {
			*blocks = (result ? end : MIN(end, extent.logical)) - *first;
			break;
		}
	}
	return 0;
}

/* Dirty pages that have got their blocks need none reserved. */
static void release_reservations(struct data *data, struct file *file, uint64_t first, uint64_t end)
{
	for (struct page *page; (page = page_next_dirty(file, first)) && page->index < end; first = page->index + 1) {
		space_unreserve(data->space, (page->flags & PAGE_RESERVED) != 0);
		page_mark(data->cache, page, 0, PAGE_RESERVED);
	}
}

static int map_unwritten(struct data *data, struct file *file, uint64_t first, uint64_t *blocks)
{
	struct remap remap = {.inode = file->inode, .first = first};
	int result = store_admit(data->store, EXTENT_ITEM_BYTES, ADMIT_GROWTH);
	result = result ? result : placer_place(data, file, first, *blocks, true, &remap.new);
	if (result)
		return result;
	remap.new.unwritten = true;
	remap.end = extent_end(&remap.new);
	result = remap_prepare(data->meta, &remap);
	if (result) {
		space_release(data->space, &remap.new);
		return result;
	}
	struct txn txn = {0};
	remap_apply(data->meta, &remap, &txn);
	inode_commit(data->meta, &txn, file->inode);
	release_reservations(data, file, remap.first, remap.end);
	*blocks = remap.new.length;
	return 0;
}

static int fill_holes(struct data *data, struct file *file, uint64_t first, uint64_t end)
{
	uint64_t missing = 0;
	uint64_t blocks;
	int result;
	for (uint64_t next = first; !(result = next_hole(data, file->inode, &next, end, &blocks)) && blocks;
	     next += blocks)
		missing += blocks;
	if (result || !missing || (result = space_reserve(data->space, missing)))
		return result;
	uint64_t bytes = missing * UNWRITTEN_ITEM_BYTES + (missing / REGION_BLOCKS + 2) * 2 * EXTENT_ITEM_BYTES;
	result = store_admit(data->store, bytes, ADMIT_GROWTH);
	while (!result && missing && !(result = next_hole(data, file->inode, &first, end, &blocks)) && blocks &&
	       !(result = map_unwritten(data, file, first, &blocks))) {
		space_unreserve(data->space, blocks);
		missing -= blocks;
		first += blocks;
	}
	space_unreserve(data->space, missing);
	return result;
}

int data_preallocate(struct data *data, struct inode *inode, uint64_t offset, uint64_t bytes)
{
	struct file *file = enter(data, inode);
	int result = inode->reaped ? -ESTALE : store_pace(data->store);
	result = result ? result : writeback_quiesce(data, file);
	if (!result) {
		result = fill_holes(data, file, offset / BLOCK_BYTES, divide_up(offset + bytes, BLOCK_BYTES));
		gate_leave(data->runtime, &inode->mapping);
	}
	return leave(data, file, result);
}
