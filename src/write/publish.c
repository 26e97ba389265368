#include "write/publish.h"

#include "pool/describe.h"
#include "write/dirty.h"
#include "write/inline.h"
#include "write/intents.h"
#include "write/redirect.h"

/* Pages of a large file are dropped first: the kernel has its own copy. */
static void batch_mark_clean(struct batch *batch)
{
	bool bulk = batch->is_move || batch->size > 16 * MIB;
	for (uint32_t index = 0; index < batch->extent.length; index++) {
		struct page *current = page_find(batch->file, batch->extent.logical + index);
		/* The last block stays, for the next append. */
		bool spent = bulk &&
			     (batch->is_move || (batch->extent.length > 16 && current->index < BLOCKS_IN(batch->size)));
		if (!spent)
			page_note_written(batch->writer->cache, current, batch->extent.length);
		page_mark(batch->writer->cache, current, spent ? PAGE_SPENT : 0, PAGE_BUSY);
	}
	batch_free(batch);
}

/* The inline items are the only durable copy of what was synced, so they stay, and their blocks are tried again. */
static void keep_inlined(struct batch *batch)
{
	for (uint32_t index = 0; index < batch->extent.length; index++) {
		if (!batch->inlined[index])
			continue;
		struct page *page = page_find(batch->file, batch->extent.logical + index);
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
static int put_sums(struct batch *batch, struct txn *txn)
{
	struct meta *meta = batch->writer->meta;
	uint64_t inode = batch->file->inode->number, first = batch->extent.logical;
	uint32_t count = batch->extent.length, old[BATCH_BLOCKS_MAX];
	if (batch->writer->settings->no_checksums && !batch->failed)
		return sums_write(meta, txn, inode, first, count, NULL);
	if (batch->bare && !batch->failed) {
		int result = sums_read(meta, inode, first, count, old);
		if (result)
			return result;
		for (uint32_t index = 0; index < count; index++)
			batch->sums[index] = old[index] ? batch->sums[index] : 0;
	}
	return sums_write(meta, txn, inode, first, count, batch->sums);
}

/* Recovery would come to the same from the intent and the blocks, so an fsync need not wait for the transaction. */
static bool is_recoverable(const struct batch *batch, uint64_t size)
{
	return batch->has_intent && batch->in_place && batch_durable(batch) && !batch->failed &&
	       batch->extent.tail == batch->old_tail && size == batch->file->inode->record.size &&
	       !memchr(batch->inlined, true, batch->extent.length);
}

static int publish(struct batch *batch)
{
	struct writer *writer = batch->writer;
	struct inode *inode = batch->file->inode;
	const struct extent *extent = &batch->extent;
	struct txn txn = {0};
	struct remap remap = {.inode = inode,
			      .first = extent->logical,
			      .end = extent_end(extent),
			      .new = *extent,
			      .in_place = batch->in_place};
	int result = batch->is_move ? 0 : put_sums(batch, &txn);
	result = result ? result : remap_prepare(writer->meta, &remap);
	if (result) {
		txn_abandon(&txn);
		return result;
	}
	remap_apply(writer->meta, &remap, &txn);
	if (batch->has_intent)
		intents_delete(&txn, inode->number, extent->logical, extent->length);
	if (batch->failed)
		keep_inlined(batch);
	/* Inline items that were logged since are newer than this batch. */
	for (uint32_t index = 0; index < extent->length; index++)
		if (batch->inlined[index] && !(page_find(batch->file, extent->logical + index)->flags & PAGE_INLINED))
			inline_delete(&txn, inode->number, extent->logical + index);
	batch_expose(batch);
	uint64_t size = MAX(inode->record.size, MIN(batch->size, extent_end(extent) * BLOCK_BYTES));
	if (is_recoverable(batch, size)) {
		store_commit_lazily(writer->store, &txn);
		return 0;
	}
	inode->record.size = size;
	inode_commit(writer->meta, &txn, inode);
	writer->stats.blocks_moved += batch->is_move ? extent->length : 0;
	return 0;
}

static int batch_commit(struct batch *batch)
{
	struct writer *writer = batch->writer;
	int result = store_pace(writer->store);
	if (result || redirect_if_failed(batch))
		return result;
	if (batch->failed && batch->is_move)
		space_release(writer->space, &batch->extent);
	else if ((result = publish(batch)))
		return store_fail(writer->store, result, "cannot record written data");
	if (batch->failed) {
		writer->stats.write_errors += batch->failed;
		if (batch->unlogged)
			writer_note_error(writer, batch->file);
		if (batch->is_move)
			log_line("inode %" PRIu64 ": write error on %s, so it was not moved",
				 batch->file->inode->number,
				 pool_describe(writer->store->pool, address_device(batch->extent.start)).text);
		else if (writer->cache->report_damage)
			writer->cache->report_damage(writer->cache, batch->file->inode,
						     batch->extent.logical * BLOCK_BYTES,
						     batch->extent.length * BLOCK_BYTES, "write error");
	}
	batch_mark_clean(batch);
	return 0;
}

int publish_file(struct writer *writer, struct file *file, bool early)
{
	int result = 0;
	gate_enter(writer->runtime, &file->inode->mapping);
	for (struct batch *batch; !result && (batch = HOLDER(file->writes->batches.first, struct batch, in_file)) &&
				  (early ? !batch->pending : batch_durable(batch));)
		result = batch_commit(batch);
	gate_leave(writer->runtime, &file->inode->mapping);
	waitq_wake(writer->runtime, &writer->progress);
	return result;
}
