#include "write/publish.h"

#include "write/dirty.h"
#include "write/inline.h"

/* Pages of a large file are dropped first: the kernel has its own copy. */
static void batch_mark_clean(struct batch *batch)
{
	bool bulk = batch->is_move || batch->size > 16 * MIB;
	for (uint32_t index = 0; index < batch->extent.length; index++) {
		struct page *current = page_find(batch->file, batch->extent.logical + index);
		/* The last block stays, for the next append. */
		bool spent = bulk &&
			     (batch->is_move || (batch->extent.length > 16 && current->index < BLOCKS_IN(batch->size)));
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
 * A block that could not be written is published like the others, always with the checksum of what it should hold.
 * So it reads as an error, and never as what was there before.
 */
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
	bool summed = !writer->settings->no_checksums || batch->failed;
	int result = batch->is_move ? 0
				    : sums_write(writer->meta, &txn, inode->number, extent->logical, extent->length,
						 summed ? batch->sums : NULL);
	result = result ? result : remap_prepare(writer->meta, &remap);
	if (result) {
		txn_abandon(&txn);
		return result;
	}
	/* An append leaves its block's checksum in place until now. */
	if (!summed && txn.changes.length)
		inode->barrier = writer->store->committed + 1;
	remap_apply(writer->meta, &remap, &txn);
	if (batch->failed)
		keep_inlined(batch);
	/* Inline items that were logged since are newer than this batch. */
	for (uint32_t index = 0; index < extent->length; index++)
		if (batch->inlined[index] && !(page_find(batch->file, extent->logical + index)->flags & PAGE_INLINED))
			inline_delete(&txn, inode->number, extent->logical + index);
	inode->record.size = MAX(inode->record.size, MIN(batch->size, extent_end(extent) * BLOCK_BYTES));
	inode_commit(writer->meta, &txn, inode);
	writer->stats.blocks_moved += batch->is_move ? extent->length : 0;
	return 0;
}

static int batch_commit(struct batch *batch)
{
	struct writer *writer = batch->writer;
	int result = store_pace(writer->store);
	if (result)
		return result;
	if (batch->failed && batch->is_move)
		space_release(writer->space, &batch->extent);
	else if ((result = publish(batch)))
		return store_fail(writer->store, result, "cannot record written data");
	if (batch->failed) {
		writer->stats.write_errors += batch->failed;
		if (batch->unlogged)
			writer_note_error(writer, batch->file);
		if (writer->cache->report_damage)
			writer->cache->report_damage(
				writer->cache, batch->file->inode, batch->extent.logical * BLOCK_BYTES,
				batch->extent.length * BLOCK_BYTES,
				batch->is_move ? "write error, so it was not moved" : "write error");
	}
	batch_mark_clean(batch);
	return 0;
}

int publish_file(struct writer *writer, struct file *file)
{
	int result = 0;
	gate_enter(writer->runtime, &file->inode->mapping);
	for (struct batch *batch;
	     !result && (batch = HOLDER(file->writes->batches.first, struct batch, in_file)) && batch_durable(batch);)
		result = batch_commit(batch);
	gate_leave(writer->runtime, &file->inode->mapping);
	waitq_wake(writer->runtime, &writer->progress);
	return result;
}
