#include "data/batch.h"

#include "data/writeback.h"
#include "place/growth.h"

struct batch_request {
	struct request request;
	struct batch *batch;
};

static struct queue *queue_of(const struct batch *batch)
{
	return store_queue(batch->data->store, address_device(batch->extent.start));
}

static void take_page(struct batch *batch, uint32_t index)
{
	struct data *data = batch->data;
	struct page *page = batch->pages[index] = page_find(batch->file, batch->extent.logical + index);
	ASSERT(page && !(page->flags & (PAGE_BUSY | PAGE_LOADING | PAGE_UNCHECKED | PAGE_FAILED)));
	page_pin(data->cache, page);
	batch->buffers[index] = page->bytes;
	batch->inlined[index] = page->flags & PAGE_INLINED;
	batch->unlogged |= (page->flags & PAGE_UNLOGGED) != 0;
	batch->credit += page->credit;
	page->credit = 0;
	if (page->flags & PAGE_RESERVED)
		space_unreserve(data->space, 1);
	page_mark(data->cache, page, PAGE_BUSY, PAGE_DIRTY | PAGE_UNLOGGED | PAGE_INLINED | PAGE_RESERVED);
}

struct batch *batch_make(struct data *data, struct file *file, const struct extent *extent, bool in_place,
			 struct list *round)
{
	struct writeback *writeback = data->writeback;
	uint32_t count = extent->length;
	size_t bytes_each = sizeof(struct page *) + sizeof(uint8_t *) + sizeof(uint32_t) + sizeof(bool);
	struct batch *batch = allocate(sizeof *batch + count * bytes_each);
	*batch = (struct batch){
		.data = data,
		.file = file_get(data->cache, file->inode),
		.serial = ++writeback->serial,
		.extent = *extent,
		.in_place = in_place,
		.class = file->write_class,
		.size = file->inode->size,
		.pending = 1,
		.pages = (struct page **)(batch + 1),
	};
	batch->buffers = (uint8_t **)(batch->pages + count);
	batch->sums = (uint32_t *)(batch->buffers + count);
	batch->inlined = (bool *)(batch->sums + count);
	batch->extent.unwritten = false;
	batch->extent.tail = extent_end(extent) * BLOCK_BYTES > batch->size ? (uint16_t)(batch->size % BLOCK_BYTES) : 0;
	for (uint32_t index = 0; index < count; index++)
		take_page(batch, index);

	file->writing += count;
	file->unlogged_batches += batch->unlogged;
	writeback->batched_pages += count;
	list_append(&file->batches, &batch->in_file);
	list_append(&writeback->writing, &batch->in_stage);
	list_append(round, &batch->in_round);
	return batch;
}

/* Writing */

static void step_done(struct batch *batch)
{
	struct writeback *writeback = batch->data->writeback;
	if (--batch->pending)
		return;
	list_remove(&writeback->writing, &batch->in_stage);
	list_append(&writeback->written, &batch->in_stage);
	writeback->unflushed_pages += batch->extent.length;
	waitq_wake(batch->data->runtime, &writeback->written_some);
	waitq_wake(batch->data->runtime, &writeback->publisher_work);
}

static void request_done(struct request *request)
{
	struct batch *batch = CONTAINER_OF(request, struct batch_request, request)->batch;
	for (size_t word = 0; word < COUNT_OF(request->failed); word++)
		batch->failed += (uint32_t)__builtin_popcountll(request->failed[word]);
	batch->written = MAX(batch->written, request->written);
	step_done(batch);
}

static uint32_t request_blocks(const struct batch *batch, uint32_t first)
{
	return MIN(extent_run(&batch->extent, first), REQUEST_BLOCKS_MAX);
}

static uint64_t stream_of(const struct batch *batch)
{
	const struct inode *inode = batch->file->inode;
	if (inode->record.group)
		return inode->record.group;
	return batch->size <= SMALL_FILE_BLOCKS * BLOCK_BYTES ? STREAM_SMALL_FILES : inode->number;
}

static void queue_requests(struct batch *batch)
{
	for (uint32_t first = 0; first < batch->extent.length; first += request_blocks(batch, first))
		batch->request_count++;
	struct batch_request *next = batch->requests = allocate(batch->request_count * sizeof *next);
	batch->pending += batch->request_count;
	for (uint32_t first = 0; first < batch->extent.length; first += next++->request.blocks) {
		next->batch = batch;
		next->request = (struct request){
			.op = DISK_WRITE,
			.class = batch->class,
			.stream = stream_of(batch),
			.block = address_block(extent_address(&batch->extent, first)),
			.blocks = request_blocks(batch, first),
			.buffers = batch->buffers + first,
			.done = request_done,
		};
		queue_submit(queue_of(batch), &next->request);
	}
}

static void compute_sums(struct batch *batch)
{
	for (uint32_t index = 0; index < batch->extent.length; index++)
		batch->sums[index] = block_sum(batch->buffers[index]);
}

void batches_submit(struct data *data, struct list *round)
{
	uint64_t barrier = 0;
	LIST_EACH (struct batch, batch, round, in_round)
		barrier = batch->in_place ? MAX(barrier, batch->file->inode->barrier) : barrier;
	int result = runtime_keeps(data->runtime, SAFEGUARD_OVERWRITE_BARRIER) ? store_sync(data->store, barrier) : 0;
	LIST_EACH (struct batch, batch, round, in_round) {
		if (result || data->store->failure || !queue_of(batch))
			batch->failed = batch->extent.length;
		else
			queue_requests(batch);
	}
	if (round->count) {
		data->runtime->unlock(data->runtime);
		LIST_EACH (struct batch, batch, round, in_round)
			compute_sums(batch);
		data->runtime->lock(data->runtime);
	}
	for (struct link *link; (link = list_pop(round));)
		step_done(CONTAINER_OF(link, struct batch, in_round));
}

void batch_promote(struct batch *batch)
{
	if (batch->class != QUEUE_IDLE)
		return;
	batch->class = QUEUE_LONG;
	for (uint32_t index = 0; index < batch->request_count; index++)
		queue_promote(queue_of(batch), &batch->requests[index].request, QUEUE_LONG);
}

/* Publishing */

bool batch_durable(const struct batch *batch)
{
	const struct queue *queue = queue_of(batch);
	return !batch->pending && (!queue || queue->durable >= batch->written ||
				   !runtime_keeps(batch->data->runtime, SAFEGUARD_DATA_FLUSH));
}

void batch_abandon(struct batch *batch)
{
	struct data *data = batch->data;
	struct writeback *writeback = data->writeback;
	struct file *file = batch->file;
	for (uint32_t index = 0; index < batch->extent.length; index++)
		page_unpin(data->cache, batch->pages[index]);
	data->store->reserved_bytes -= batch->credit;
	file->writing -= batch->extent.length;
	file->unlogged_batches -= batch->unlogged;
	writeback->batched_pages -= batch->extent.length;
	writeback->moves -= batch->is_move;
	list_remove(&file->batches, &batch->in_file);
	list_remove(&writeback->written, &batch->in_stage);
	writeback->unflushed_pages = writeback->written.count ? writeback->unflushed_pages : 0;
	free(batch->requests);
	free(batch);
	file_put(data->cache, file);
}

static void retire(struct batch *batch)
{
	bool bulk = batch->is_move || batch->size > 16 * MIB;
	for (uint32_t index = 0; index < batch->extent.length; index++) {
		struct page *current = page_find(batch->file, batch->extent.logical + index);
		/* The last block stays, for the next append. */
		bool spent = bulk &&
			     (batch->is_move || (batch->extent.length > 16 && current->index < BLOCKS_IN(batch->size)));
		page_mark(batch->data->cache, current, spent ? PAGE_SPENT : 0, PAGE_BUSY);
	}
	batch_abandon(batch);
}

void inline_delete(struct txn *txn, uint64_t inode, uint64_t index)
{
	for (uint64_t piece = 0; piece < BLOCK_BYTES; piece += INLINE_PIECE)
		txn_delete(txn, item_key(ITEM_INLINE, inode, index * BLOCK_BYTES + piece));
}

/* The inline items are the only durable copy of what was synced, so they stay, and their blocks are tried again. */
static void keep_inlined(struct batch *batch)
{
	for (uint32_t index = 0; index < batch->extent.length; index++) {
		if (!batch->inlined[index])
			continue;
		struct page *page = page_find(batch->file, batch->extent.logical + index);
		page->changed_from = 0;
		page_mark(batch->data->cache, page, PAGE_DIRTY | PAGE_INLINED | (batch->unlogged ? PAGE_UNLOGGED : 0),
			  0);
	}
	writeback_relist(batch->data, batch->file);
}

/*
 * A block that could not be written is published like the others, always with the checksum of what it should hold.
 * So it reads as an error, and never as what was there before.
 */
static int publish(struct batch *batch)
{
	struct data *data = batch->data;
	struct inode *inode = batch->file->inode;
	const struct extent *extent = &batch->extent;
	struct txn txn = {0};
	struct remap remap = {.inode = inode,
			      .first = extent->logical,
			      .end = extent_end(extent),
			      .new = *extent,
			      .in_place = batch->in_place};
	bool summed = !data->settings->no_checksums || batch->failed;
	int result = batch->is_move ? 0
				    : sums_write(data->meta, &txn, inode->number, extent->logical, extent->length,
						 summed ? batch->sums : NULL);
	result = result ? result : remap_prepare(data->meta, &remap);
	if (result) {
		txn_abandon(&txn);
		return result;
	}
	/* An append leaves its block's checksum in place until now. */
	if (!summed && txn.changes.length)
		inode->barrier = data->store->committed + 1;
	remap_apply(data->meta, &remap, &txn);
	if (batch->failed)
		keep_inlined(batch);
	/* Inline items that were logged since are newer than this batch. */
	for (uint32_t index = 0; index < extent->length; index++)
		if (batch->inlined[index] && !(page_find(batch->file, extent->logical + index)->flags & PAGE_INLINED))
			inline_delete(&txn, inode->number, extent->logical + index);
	inode->record.size = MAX(inode->record.size, MIN(batch->size, extent_end(extent) * BLOCK_BYTES));
	inode_commit(data->meta, &txn, inode);
	data->stats.blocks_moved += batch->is_move ? extent->length : 0;
	return 0;
}

static int conclude(struct batch *batch)
{
	struct data *data = batch->data;
	int result = store_pace(data->store);
	if (result)
		return result;
	if (batch->failed && batch->is_move)
		space_release(data->space, &batch->extent);
	else if ((result = publish(batch)))
		return store_fail(data->store, result, "cannot record written data");
	if (batch->failed) {
		data->stats.write_errors += batch->failed;
		if (batch->unlogged)
			data->error = batch->file->error = -EIO;
		if (data->report_damage)
			data->report_damage(data, batch->file->inode, batch->extent.logical * BLOCK_BYTES,
					    batch->extent.length * BLOCK_BYTES,
					    batch->is_move ? "write error, so it was not moved" : "write error");
	}
	retire(batch);
	return 0;
}

int batches_publish(struct data *data, struct file *file)
{
	int result = 0;
	gate_enter(data->runtime, &file->inode->mapping);
	for (struct batch *batch;
	     !result && (batch = HOLDER(file->batches.first, struct batch, in_file)) && batch_durable(batch);)
		result = conclude(batch);
	gate_leave(data->runtime, &file->inode->mapping);
	waitq_wake(data->runtime, &data->writeback->progress);
	return result;
}
