#include "write/publish.h"

#include "meta/remap.h"
#include "meta/sums.h"
#include "pool/describe.h"
#include "write/copies.h"
#include "write/dirty.h"
#include "write/inline.h"
#include "write/intents.h"
#include "write/move.h"
#include "write/redirect.h"
#include "write/ssd_cache.h"

enum { SWEEP_BATCHES = 256 }; /* whose leaves of checksums are read together, if an eighth of the cache holds them */

/* Moved pages and those of large files become drop-behind, so that bulk writes do not evict other data. */
static void batch_mark_clean(struct batch *batch)
{
	bool bulk = batch->is_move || batch->size > 16 * MIB;
	for (uint32_t index = 0; index < batch_blocks(batch); index++) {
		struct page *current = page_find(batch->file, batch->copies.first + index);
		/* The last block stays, for the next append. */
		bool drop_behind = bulk && (batch->is_move ||
					    (batch_blocks(batch) > 16 && current->index < BLOCKS_IN(batch->size)));
		if (!drop_behind)
			page_note_written(batch->writer->cache, current, batch_blocks(batch));
		page_mark(batch->writer->cache, current, drop_behind ? PAGE_DROP_BEHIND : 0, PAGE_BUSY);
	}
	batch_free(batch);
}

/*
 * After a failed write, the inline items are the only durable copy of the synced data. They stay, and their pages
 * become dirty again.
 */
static void keep_inlined(struct batch *batch)
{
	for (uint32_t index = 0; index < batch_blocks(batch); index++) {
		if (!batch->inlined[index])
			continue;
		struct page *page = page_find(batch->file, batch->copies.first + index);
		page->changed_from = 0;
		page_mark(batch->writer->cache, page, PAGE_DIRTY | PAGE_INLINED | (batch->unlogged ? PAGE_UNLOGGED : 0),
			  0);
	}
	dirty_relist(batch->writer, batch->file);
}

/*
 * A block that could not be written anywhere is published like the others, always with the checksum of what it should
 * hold. So it reads as an error, and never as what was there before.
 */
static int put_sums(struct batch *batch, struct txn *txn, bool failed)
{
	struct meta *meta = batch->writer->meta;
	uint64_t inode = batch->file->inode->number, first = batch->copies.first;
	uint32_t count = batch_blocks(batch), old[BATCH_BLOCKS_MAX];
	if (batch->writer->settings->no_checksums && !failed)
		return sums_write(meta, txn, inode, first, count, NULL);
	if (batch->no_new_sums && !failed) {
		int result = sums_read(meta, inode, first, count, old);
		if (result)
			return result;
		for (uint32_t index = 0; index < count; index++)
			batch->sums[index] = old[index] ? batch->sums[index] : 0;
	}
	return sums_write(meta, txn, inode, first, count, batch->sums);
}

/*
 * Whether recovery would reach the same state from the intent and the blocks. Then fsync need not wait for the
 * publishing transaction.
 */
static bool intent_suffices(const struct batch *batch, uint64_t size)
{
	bool all_written = !batch_failed_maps(batch) && batch->in_place == batch->copies.maps;
	all_written |= !runtime_keeps(batch->writer->runtime, SAFEGUARD_MISSED_COPY);
	return batch->has_intent && all_written && batch_durable(batch) && batch->tail == batch->old_tail &&
	       size == batch->file->inode->record.size && !memchr(batch->inlined, true, batch_blocks(batch));
}

static void count_moved(const struct batch *batch)
{
	struct write_stats *stats = &batch->writer->stats;
	if (batch->heals)
		stats->blocks_healed += batch_blocks(batch);
	else
		*(batch->adds ? &stats->blocks_copied : &stats->blocks_moved) += batch_blocks(batch);
}

/*
 * Records the parts in `maps`. Unless the batch is a move, all other copies of the range are now stale, and are
 * unmapped.
 */
static int publish(struct batch *batch, unsigned maps, bool failed)
{
	struct writer *writer = batch->writer;
	struct inode *inode = batch->file->inode;
	uint64_t first = batch->copies.first, end = batch->copies.end;
	struct txn txn = {0};
	struct remap remap = {.inode = inode, .first = first, .end = end, .maps = batch->is_move ? 0 : ALL_MAPS};
	EACH_COPY (copy, maps) {
		struct extent extent = batch->copies.extents[copy];
		extent.unwritten = false;
		extent.tail = batch->tail;
		remap_put(&remap, &extent, batch->in_place >> copy & 1);
	}
	int result = batch->is_move ? 0 : put_sums(batch, &txn, failed);
	result = result ? result : remap_apply(writer->meta, &remap, &txn);
	if (result) {
		txn_abandon(&txn);
		return result;
	}
	if (batch->is_move)
		count_moved(batch);
	if (batch->has_intent)
		intents_delete(&txn, inode->number, first, batch_blocks(batch));
	if (failed)
		keep_inlined(batch);
	/* Inline items that were logged since are newer than this batch. */
	for (uint32_t index = 0; index < batch_blocks(batch); index++)
		if (batch->inlined[index] && !(page_find(batch->file, first + index)->flags & PAGE_INLINED))
			inline_delete(&txn, inode->number, first + index);
	batch_expose(batch);
	uint64_t size = MAX(inode->record.size, MIN(batch->size, end * BLOCK_BYTES));
	if (intent_suffices(batch, size)) {
		/* Sync it soon anyway: while the intent stands, recovery accepts old contents without an error. */
		(writer->cache->settings->power_save ? store_commit_lazily : store_commit_soon)(writer->store, &txn);
		return 0;
	}
	inode->record.size = size;
	inode_commit(writer->meta, &txn, inode);
	return 0;
}

static void report_failure(struct batch *batch)
{
	struct writer *writer = batch->writer;
	const struct extent *extent = copies_any(&batch->copies);
	writer->stats.write_errors += batch->parts[extent->copy].failed;
	if (batch->unlogged)
		writer_note_error(writer, batch->file);
	if (batch->is_move)
		log_line("inode %" PRIu64 ": write error on %s, so it was not moved", batch->file->inode->number,
			 pool_describe(writer->store->pool, address_device(extent->start)).text);
	else if (writer->cache->report_damage)
		writer->cache->report_damage(writer->cache, batch->file->inode, extent->logical * BLOCK_BYTES,
					     extent->length * BLOCK_BYTES, "write error");
}

/* As long as one durable copy was written, the copies that failed are unmapped, to be rebuilt from it. */
static int batch_commit(struct batch *batch)
{
	struct writer *writer = batch->writer;
	int result = store_pace(writer->store);
	if (result || redirect_if_failed(batch))
		return result;
	unsigned all = batch->copies.maps, sound = all & ~batch_failed_maps(batch);
	bool failed = sound != all && !(sound & copies_durable(&batch->copies));
	unsigned maps = failed ? (batch->is_move ? 0 : all) : sound;
	if (!runtime_keeps(writer->runtime, SAFEGUARD_MISSED_COPY) && !batch->is_move)
		maps |= batch->in_place;
	if (maps && (result = publish(batch, maps, failed)))
		return store_fail(writer->store, result, "cannot record written data");
	copies_release(writer, &batch->copies, all & ~maps & ~batch->in_place);
	if (failed)
		report_failure(batch);
	else if (copies_durable(&batch->copies) & ~sound)
		writer->stats.copies_missed += batch_blocks(batch);
	if (batch->result) {
		*(failed ? &batch->result->failed_blocks : &batch->result->moved_blocks) += batch_blocks(batch);
		batch->result->pending--;
	} else {
		ssd_cache_offer(writer, batch->file->inode);
	}
	batch_mark_clean(batch);
	return 0;
}

static bool prefetch_sums(const struct batch *batch)
{
	return batch->is_move ||
	       sums_prefetch(batch->writer->meta, batch->file->inode->number, batch->copies.first, batch_blocks(batch));
}

/*
 * Scattered overwrites each need another leaf of checksums. When one is missing, those of the batches behind it are
 * read in the same sweep. The file's mutex is dropped meanwhile, so that its readers do not wait.
 */
static void load_sums(struct writer *writer, const struct batch *batch)
{
	uint64_t most = MIN(SWEEP_BATCHES, cache_capacity(writer->cache) / 8 / store_node_blocks(writer->store));
	struct inode *inode = batch->file->inode;
	uint64_t first = batch->copies.first, count = batch_blocks(batch);
	const struct link *link = &batch->in_stage;
	for (unsigned done = 0; link && done < most; done++, link = link->next)
		prefetch_sums(CONTAINER_OF(link, const struct batch, in_stage));
	mutex_unlock(writer->runtime, &inode->mapping);
	sums_await(writer->meta, inode->number, first, count);
	mutex_lock(writer->runtime, &inode->mapping);
}

int publish_file(struct writer *writer, struct file *file, bool early)
{
	int result = 0;
	mutex_lock(writer->runtime, &file->inode->mapping);
	bool loaded = false; /* only once for each batch, since a leaf may be unreadable, or evicted again */
	for (struct batch *batch; !result && (batch = HOLDER(file->writes->batches.first, struct batch, in_file)) &&
				  (early ? !batch->pending : batch_durable(batch));) {
		ACT_FOR(writer->runtime, batch->cause);
		loaded = !loaded && !prefetch_sums(batch);
		if (loaded)
			load_sums(writer, batch);
		else
			result = batch_commit(batch);
	}
	mutex_unlock(writer->runtime, &file->inode->mapping);
	waitq_wake(writer->runtime, &writer->progress);
	return result;
}
