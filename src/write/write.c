#include "write/write.h"

#include "meta/lost.h"
#include "pool/mirrors.h"
#include "pool/wake.h"
#include "read/read.h"
#include "write/dirty.h"
#include "write/recover.h"
#include "write/writeback.h"

enum { WRITE_PAGES_MAX = BLOCKS_IN(TRANSFER_BYTES_MAX) + 1 };

struct write {
	struct writer *writer;
	struct file *file;
	uint64_t offset, bytes, first, count;
	struct page *edges[2];	  /* what the first and last block hold now, if the write covers only part of them */
	enum admission admission; /* for blocks that the file has */
	bool hole[WRITE_PAGES_MAX];
	unsigned copies; /* how many blocks are reserved for each hole */
	bool overwrites; /* some of its blocks are written already */
	bool unwritten;	 /* some of its blocks are preallocated and unwritten */
	uint16_t cost[WRITE_PAGES_MAX];
	struct credit credit;
};

static int find_holes(struct write *write)
{
	struct inode *inode = write->file->inode;
	int result = 0;
	EACH_RANGE (copies, result, write->writer->meta, inode, write->first, write->first + write->count) {
		if (copies.first == write->first)
			dirty_note_disks(write->writer, write->file, &copies);
		/* A block that has only a cached copy needs space, just as a hole does. */
		memset(write->hole + (copies.first - write->first), !copies_durable(&copies),
		       copies.end - copies.first);
		write->overwrites |= copies_written(&copies) && write->offset < inode->size;
		write->unwritten |= copies.maps && !copies_written(&copies);
		if (copies_durable(&copies) && !copies_durable_online(&copies, write->writer->store->pool))
			return -EIO;
	}
	return result;
}

static int reserve(struct write *write)
{
	struct writer *writer = write->writer;
	uint64_t blocks = 0;
	uint64_t bytes = 0;
	const struct inode_record *record = &write->file->inode->record;
	unsigned maps = (unsigned)__builtin_popcount(policy_maps(&record->policy) | inode_maps(record));
	write->copies = space_copies_possible(writer->space, policy_copies(&record->policy));
	for (uint64_t at = 0; at < write->count; at++) {
		uint64_t index = write->first + at;
		bool new_run = !at && !(page_flags(write->file, index) & PAGE_DIRTY) &&
			       !(index && page_flags(write->file, index - 1) & PAGE_DIRTY);
		write->cost[at] = (uint16_t)(COST_SUM + (write->hole[at] ? maps * COST_EXTENT : 0) +
					     (new_run ? maps * COST_SPLIT + (index ? COST_SUMS_RUN : 0) : 0));
		blocks += write->hole[at];
		bytes += write->cost[at];
	}
	int result = credit_take(writer->store, &write->credit, bytes, blocks ? ADMIT_GROWTH : write->admission);
	result = result ? result : space_reserve(writer->space, blocks, write->copies);
	if (result)
		credit_return(writer->store, &write->credit);
	return result;
}

static int load_edge(struct write *write, uint64_t index, struct page **page)
{
	struct pool *pool = write->writer->store->pool;
	/* The change will soon be logged, so the mirrors can spin up while the block's own disk does. */
	if (pool->device_count > 1 && !write->writer->cache->settings->power_save && !page_find(write->file, index))
		pool_wake(pool, pool_mirror_set(pool));
	int result = fetch_block(write->writer->cache, write->file, index, page);
	return result || *page ? result : lost_check(write->writer->meta, write->file->inode, index);
}

static int load_edges(struct write *write)
{
	uint64_t size = write->file->inode->size;
	uint64_t end = write->offset + write->bytes;
	bool keeps_front = write->offset % BLOCK_BYTES && write->first * BLOCK_BYTES < size;
	bool keeps_back = end % BLOCK_BYTES && end < size;
	int result = keeps_front ? load_edge(write, write->first, &write->edges[0]) : 0;
	if (!result && keeps_back)
		result = load_edge(write, write->first + write->count - 1, &write->edges[1]);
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

/*
 * A new file's first block is placed next to the previous file, so it costs no seek. A file that is written steadily
 * and in order counts as `growing` instead: holding its writer back would only make each of its runs shorter.
 */
static uint16_t seek_cost_of(const struct write *write)
{
	const struct writer *writer = write->writer;
	const struct file_writes *writes = write->file->writes;
	bool steady = write->offset && write->offset == writes->written_to &&
		      runtime_now(writer->runtime) - writes->written_at < 2 * writer->settings->drain_limit;
	if (steady || (!write->first && write->hole[0]))
		return 0;
	return dirty_seek_cost(writer, write->file, write->first, write->first + write->count);
}

static void make_dirty(struct write *write, const void *source)
{
	struct writer *writer = write->writer;
	struct file *file = write->file;
	struct page *pages[WRITE_PAGES_MAX];
	for (uint64_t at = 0; at < write->count; at++) {
		pages[at] = page_new(writer->cache, false);
		pages[at]->flags = PAGE_UNLOGGED | (write->hole[at] ? PAGE_RESERVED : 0) |
				   (write->admission == ADMIT_BARE ? PAGE_NO_NEW_SUM : 0);
		pages[at]->reserved = write->hole[at] ? (uint8_t)write->copies : 0;
		pages[at]->credit = credit_split(&write->credit, write->cost[at]);
		pages[at]->changed_from = at ? 0 : (uint16_t)(write->offset % BLOCK_BYTES);
		pages[at]->seek_cost = at ? 0 : seek_cost_of(write);
	}
	writer->runtime->unlock(writer->runtime);
	fill_pages(write, pages, source);
	writer->runtime->lock(writer->runtime);
	uint64_t dirtied = 0;
	for (uint64_t at = 0; at < write->count; at++)
		dirtied += dirty_install(writer, file, write->first + at, pages[at]);
	file->inode->size = MAX(file->inode->size, write->offset + write->bytes);
	file->inode->record.mtime = file->inode->record.ctime = writer->runtime->wall_time(writer->runtime);
	file->writes->written_to = write->offset + write->bytes;
	file->writes->written_at = runtime_now(writer->runtime);
	file->writes->overwrites |= write->overwrites;
	dirty_note(writer, file, dirtied);
}

static int zero_out_neighbours(const struct write *write);

static int write_range(struct write *write, const void *source, bool may_zero_out)
{
	write->first = write->offset / BLOCK_BYTES;
	write->count = divide_up(write->offset + write->bytes, BLOCK_BYTES) - write->first;
	int result = write->file->inode->reaped ? -ESTALE : load_edges(write);
	result = result ? result : find_holes(write);
	if (!result)
		intents_recover_range(write->writer, write->file, write->first, write->first + write->count);
	result = result ? result : reserve(write);
	if (!result && may_zero_out && (result = zero_out_neighbours(write))) {
		credit_return(write->writer->store, &write->credit);
		for (uint64_t at = 0; at < write->count; at++)
			space_unreserve(write->writer->space, write->hole[at], write->copies);
	}
	if (!result)
		make_dirty(write, source);
	fetch_release(write->writer->cache, 2, write->edges);
	return result;
}

/* Leaves the range alone if data was lost in it: zeros would hide that. */
static int write_zeros(const struct write *beside, uint64_t offset, uint64_t end)
{
	static const uint8_t zeros[UNWRITTEN_BLOCKS_MIN * BLOCK_BYTES];
	for (uint64_t index = offset / BLOCK_BYTES; index * BLOCK_BYTES < end; index++) {
		int result = lost_check(beside->writer->meta, beside->file->inode, index);
		if (result)
			return result == -EIO ? 0 : result;
	}
	struct write write = {.writer = beside->writer,
			      .file = beside->file,
			      .offset = offset,
			      .bytes = end - offset,
			      .admission = beside->admission};
	return offset < end ? write_range(&write, zeros, false) : 0;
}

/*
 * Counts the unwritten blocks next to `edge`, up to UNWRITTEN_BLOCKS_MIN. That is also the result if `edge` is not
 * unwritten. An unwritten block has a page only while it is dirty or busy, and then counts as written. Publishing
 * changes the extent and lets the page go, so both are looked at under `mapping`.
 */
static int measure_rest(const struct write *write, uint64_t edge, bool forward, uint64_t *blocks)
{
	struct inode *inode = write->file->inode;
	struct copies copies;
	struct extent extent = {0};
	mutex_lock(write->writer->runtime, &inode->mapping);
	int result = copies_find(write->writer->meta, inode, edge, edge + 1, &copies);
	if (!result && copies.maps)
		result = extents_find(write->writer->meta, inode->number, copies_any(&copies)->copy, edge, &extent);
	*blocks = !result && extent.unwritten ? 0 : UNWRITTEN_BLOCKS_MIN;
	for (; *blocks < UNWRITTEN_BLOCKS_MIN; ++*blocks) {
		uint64_t index = forward ? edge + *blocks + 1 : edge - *blocks - 1;
		if (index < extent.logical || index >= extent_end(&extent) || page_find(write->file, index))
			break;
	}
	mutex_unlock(write->writer->runtime, &inode->mapping);
	return result;
}

/*
 * A write into an unwritten extent can split it in three. When metadata space is short, this avoids the split by
 * writing zeros to a short remainder on either side, as ext4 does, and to the rest of the file's old last block.
 */
static int zero_out_neighbours(const struct write *write)
{
	uint64_t size = write->file->inode->size, end = write->first + write->count, before = 0, after = 0;
	if (!write->unwritten || budget_allows(write->writer->store, 0, ADMIT_GROWTH))
		return 0;
	int result = measure_rest(write, write->first, false, &before);
	result = result ? result : measure_rest(write, end - 1, true, &after);
	uint64_t from = (write->first - before) * BLOCK_BYTES;
	if (!result && before < UNWRITTEN_BLOCKS_MIN) {
		if (size < from && round_up(size, BLOCK_BYTES) == from)
			result = write_zeros(write, size, from);
		result = result ? result : write_zeros(write, from, write->first * BLOCK_BYTES);
	}
	if (!result && after < UNWRITTEN_BLOCKS_MIN)
		result = write_zeros(write, end * BLOCK_BYTES, MIN((end + after) * BLOCK_BYTES, size));
	return result;
}

int write_held(struct writer *writer, struct file *file, uint64_t offset, uint64_t bytes, const void *source,
	       enum admission admission)
{
	ASSERT_HELD(writer->runtime, &file->inode->changing);
	struct write write = {.writer = writer, .file = file, .offset = offset, .bytes = bytes, .admission = admission};
	return write_range(&write, source, true);
}

int writer_write(struct writer *writer, struct inode *inode, const struct requester *requester, uint64_t offset,
		 uint64_t bytes, const void *source, enum admission admission)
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
		mutex_lock(writer->runtime, &inode->changing);
		result = write_held(writer, file, offset, bytes, source, admission);
		if (!result)
			history_note_write(writer->history, inode->number, bytes);
		mutex_unlock(writer->runtime, &inode->changing);
	}
	file_put(writer->cache, file);
	return result;
}

int writer_note_lost(struct writer *writer, struct inode *inode, uint64_t first, uint64_t end)
{
	struct txn txn = {0};
	/*
	 * Only for syncfs. The kernel fails the file's next fsync itself, and a second report would also fail the fsync
	 * after the data has been written again.
	 */
	writer->error = -EIO;
	int result = budget_admit(writer->store, COST_LOST + COST_INODE, ADMIT_DELETION);
	mutex_lock(writer->runtime, &inode->mapping);
	bool coarsely = !budget_allows(writer->store, COST_LOST, ADMIT_OWNED);
	result = result || inode->reaped ? result : lost_add(writer->meta, &txn, inode, first, end, coarsely);
	if (!result)
		inode_commit(writer->meta, &txn, inode);
	txn_abandon(&txn);
	mutex_unlock(writer->runtime, &inode->mapping);
	return result;
}
