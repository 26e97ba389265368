#include "write/batch.h"

#include "base/bitmap.h"
#include "cache/loans.h"
#include "pool/bad.h"
#include "pool/mirrors.h"
#include "pool/wake.h"
#include "write/dirty.h"
#include "write/intents.h"
#include "write/move.h"

struct batch_request {
	struct request request;
	struct batch *batch;
	struct batch_part *part;
};

static struct queue *queue_of(const struct batch *batch, unsigned copy)
{
	return pool_queue(batch->writer->store->pool, copy_device(&batch->copies, copy));
}

static void take_page(struct batch *batch, uint32_t index)
{
	struct writer *writer = batch->writer;
	struct page *page = batch->pages[index] = page_find(batch->file, batch->copies.first + index);
	ASSERT(page && !(page->flags & (PAGE_BUSY | PAGE_UNVERIFIED)));
	page_pin(writer->cache, page);
	batch->buffers[index] = page->bytes;
	batch->inlined[index] = page->flags & PAGE_INLINED;
	batch->unlogged |= (page->flags & PAGE_UNLOGGED) != 0;
	credit_merge(&batch->credit, &page->credit);
	batch->no_new_sums |= (page->flags & PAGE_NO_NEW_SUM) != 0;
	batch->seek_cost += page->seek_cost;
	page->seek_cost = 0;
	dirty_unreserve(writer, page);
	page_mark(writer->cache, page, PAGE_BUSY, PAGE_DIRTY | PAGE_UNLOGGED | PAGE_INLINED | PAGE_NO_NEW_SUM);
}

/*
 * An overwrite needs no intent if all its blocks have inline items, which recovery prefers to the disk. Nor does an
 * append within the last block: the old checksum does not cover bytes past the extent's tail.
 */
static bool needs_intent(const struct batch *batch)
{
	if (batch_blocks(batch) == 1 && batch->old_tail && batch->pages[0]->changed_from >= batch->old_tail)
		return false;
	return memchr(batch->inlined, false, batch_blocks(batch)) != NULL;
}

static struct batch *batch_allocate(struct batch fields)
{
	uint32_t count = batch_blocks(&fields);
	size_t bytes_each = sizeof(struct page *) + sizeof(uint8_t *) + sizeof(uint32_t) + sizeof(bool);
	struct batch *batch = allocate(sizeof *batch + count * bytes_each);
	*batch = fields;
	batch->pages = (struct page **)(batch + 1);
	batch->buffers = (uint8_t **)(batch->pages + count);
	batch->sums = (uint32_t *)(batch->buffers + count);
	batch->inlined = (bool *)(batch->sums + count);
	return batch;
}

static uint64_t stream_of(const struct inode *inode)
{
	if (inode->record.group)
		return inode->record.group;
	return inode->size <= PACKED_FILE_BLOCKS * BLOCK_BYTES ? STREAM_SMALL_FILES : inode->number;
}

static void count_as_writing(const struct batch *batch)
{
	EACH_DEVICE (device, batch->devices) {
		struct disk_writes *disk = &batch->writer->disks[device];
		disk->writing++;
		disk->intent_batches += batch->has_intent;
		disk->seek_cost += batch->seek_cost;
	}
}

struct batch *batch_make(struct writer *writer, struct file *file, const struct copies *copies, unsigned in_place,
			 bool is_move, struct list *plug)
{
	ASSERT_HELD(writer->runtime, &file->inode->mapping);
	NO_SLEEP(writer->runtime);
	uint64_t size = file->inode->size;
	struct batch *batch = batch_allocate((struct batch){
		.writer = writer,
		.file = writer_file_get(writer, file->inode),
		.serial = ++writer->serial,
		.copies = *copies,
		.devices = copies_devices(copies, ALL_MAPS),
		.stream = stream_of(file->inode),
		.in_place = in_place,
		.is_move = is_move,
		.heals = is_move && in_place,
		.tail = copies->end * BLOCK_BYTES > size ? (uint16_t)(size % BLOCK_BYTES) : 0,
		.class = file->writes->class,
		.cause = is_move ? this_task(writer->runtime)->cause : file->writes->cause,
		.size = size,
		.pending = 1,
	});
	batch->cause.inode = file->inode->number;
	for (uint32_t index = 0; index < batch_blocks(batch); index++)
		take_page(batch, index);
	const struct extent *old = in_place ? &copies->extents[__builtin_ctz(in_place)] : NULL;
	batch->old_tail = old ? old->tail : 0;
	batch->has_intent = old && !old->unwritten && !is_move && needs_intent(batch);

	writer->moves += is_move;
	EACH_DEVICE (device, batch->devices)
		writer->disks[device].busy += batch_blocks(batch);
	count_as_writing(batch);
	file->writes->seek_cost -= batch->seek_cost;
	file->writes->unlogged_batches += batch->unlogged;
	list_append(&file->writes->batches, &batch->in_file);
	list_append(&writer->writing, &batch->in_stage);
	list_append(plug, &batch->in_plug);
	return batch;
}

/* Writing */

static void step_done(struct batch *batch)
{
	struct writer *writer = batch->writer;
	if (--batch->pending)
		return;
	list_remove(&writer->writing, &batch->in_stage);
	list_append(&writer->written, &batch->in_stage);
	writer->batches_written++;
	EACH_DEVICE (device, batch->devices) {
		struct disk_writes *disk = &writer->disks[device];
		disk->unflushed += batch_blocks(batch);
		disk->unflushed_seek_cost += batch->seek_cost;
		disk->seek_cost -= batch->seek_cost;
		disk->intent_batches -= batch->has_intent;
		if (writer->overwrites_wait && batch->has_intent && !disk->intent_batches) {
			writer->pass_wanted = true;
			service_wake(&writer->submitter);
		}
		bool drained = disk->draining && !--disk->draining;
		if (!--disk->writing || drained || batch->seek_cost)
			waitq_wake(writer->runtime, &writer->progress);
	}
	waitq_wake(writer->runtime, &writer->written_some);
	service_wake(&writer->publisher);
}

static void request_done(struct request *request)
{
	struct batch_request *own = CONTAINER_OF(request, struct batch_request, request);
	for (size_t word = 0; word < COUNT_OF(request->failed); word++)
		own->part->failed += (uint32_t)__builtin_popcountll(request->failed[word]);
	own->part->written = MAX(own->part->written, request->written);
	step_done(own->batch);
}

static struct loan *lend_pages(struct request *request, uint32_t first, uint32_t blocks)
{
	const struct batch *batch = CONTAINER_OF(request, struct batch_request, request)->batch;
	return loan_pages(batch->writer->cache, batch->pages + (request->buffers - batch->buffers) + first, blocks);
}

static uint32_t request_blocks(const struct extent *extent, uint32_t first)
{
	return MIN(extent_run(extent, first), REQUEST_BLOCKS_MAX);
}

static void queue_requests(struct batch *batch, unsigned copy)
{
	ACT_FOR(batch->writer->runtime, batch->cause);
	const struct extent *extent = &batch->copies.extents[copy];
	struct batch_part *part = &batch->parts[copy];
	for (uint32_t first = 0; first < extent->length; first += request_blocks(extent, first))
		part->request_count++;
	struct batch_request *next = part->requests = allocate(part->request_count * sizeof *next);
	batch->pending += part->request_count;
	/*
	 * If there is room to redirect the batch, the request may fail as a whole: salvaging its good blocks gains
	 * nothing.
	 */
	bool whole = space_available(batch->writer->space) >= extent->length;
	for (uint32_t first = 0; first < extent->length; first += next++->request.blocks) {
		next->batch = batch;
		next->part = part;
		next->request = (struct request){
			.op = DISK_WRITE,
			.class = batch->class,
			.stream = batch->stream,
			.block = address_block(extent_address(extent, first)),
			.blocks = request_blocks(extent, first),
			.buffers = batch->buffers + first,
			.whole = whole,
			.effort = whole && batch->heals && !part->refusals ? EFFORT_LEAST : EFFORT_FULL,
			.done = request_done,
			.lend = lend_pages,
		};
		queue_submit(queue_of(batch, copy), &next->request);
	}
}

static void compute_sums(struct writer *writer, const struct list *plug, bool with_intent)
{
	bool any = false;
	LIST_EACH (struct batch, batch, plug, in_plug)
		any |= batch->has_intent == with_intent;
	if (!any)
		return;
	writer->runtime->unlock(writer->runtime);
	LIST_EACH (struct batch, batch, plug, in_plug)
		for (uint32_t index = 0; batch->has_intent == with_intent && index < batch_blocks(batch); index++)
			batch->sums[index] = block_sum(batch->buffers[index]);
	writer->runtime->lock(writer->runtime);
}

/* Until the batch is published its last block reads with the old tail, so that is what the intent covers. */
static void put_intent(struct batch *batch, struct txn *txn)
{
	uint32_t last = batch_blocks(batch) - 1, last_sum = batch->sums[last];
	if (batch->old_tail) {
		uint8_t visible[BLOCK_BYTES] = {0};
		batch->sums[last] = block_sum(memcpy(visible, batch->buffers[last], batch->old_tail));
	}
	intents_put(txn, batch->file->inode->number, batch->copies.first, batch_blocks(batch), batch->sums);
	batch->sums[last] = last_sum;
}

static void commit_intent(struct batch *batch)
{
	struct inode *inode = batch->file->inode;
	struct txn txn = {0};
	ACT_FOR(batch->writer->runtime, batch->cause);
	/* Each file's inode may lie in another leaf. If the store has failed, so will the sync that follows. */
	(void)!store_pace(batch->writer->store);
	put_intent(batch, &txn);
	inode_commit(batch->writer->meta, &txn, inode);
	inode->barrier = inode->transaction;
}

/* Intents need their checksums before the writing starts. The others are computed while the disk works. */
void batches_submit(struct writer *writer, struct list *plug)
{
	uint64_t barrier = 0, devices = 0;
	compute_sums(writer, plug, true);
	LIST_EACH (struct batch, batch, plug, in_plug) {
		if (batch->has_intent)
			commit_intent(batch);
		barrier = batch->in_place ? MAX(barrier, batch->file->inode->barrier) : barrier;
		devices |= batch->devices;
	}
	/* The data's disks can spin up while the log's do. */
	if (barrier > writer->store->durable)
		pool_wake(writer->store->pool, devices & ~pool_mirror_set(writer->store->pool));
	ACT_FOR(writer->runtime,
		plug->first ? CONTAINER_OF(plug->first, struct batch, in_plug)->cause : (struct cause){0});
	int result =
		runtime_keeps(writer->runtime, SAFEGUARD_OVERWRITE_BARRIER) ? store_sync(writer->store, barrier) : 0;
	LIST_EACH (struct batch, batch, plug, in_plug) {
		EACH_COPY (copy, batch->copies.maps) {
			/*
			 * Nothing is queued on a failed member. It may return with a new queue, whose write counts
			 * start afresh.
			 */
			const struct queue *queue = queue_of(batch, copy);
			if (result || writer->store->failure || !queue || queue->dead)
				batch->parts[copy].failed = batch_blocks(batch);
			else
				queue_requests(batch, copy);
		}
	}
	compute_sums(writer, plug, false);
	for (struct link *link; (link = list_pop(plug));)
		step_done(CONTAINER_OF(link, struct batch, in_plug));
}

void batch_promote(struct batch *batch)
{
	if (batch->class != QUEUE_IDLE)
		return;
	batch->class = QUEUE_LONG;
	EACH_COPY (copy, batch->copies.maps)
		for (uint32_t index = 0; index < batch->parts[copy].request_count; index++)
			queue_promote(queue_of(batch, copy), &batch->parts[copy].requests[index].request, QUEUE_LONG);
}

static unsigned unflushed_maps(const struct batch *batch)
{
	const struct runtime *runtime = batch->writer->runtime;
	unsigned maps = 0;
	EACH_COPY (copy, runtime_keeps(runtime, SAFEGUARD_DATA_FLUSH) ? batch->copies.maps : 0) {
		const struct queue *queue = queue_of(batch, copy);
		maps |= queue && !queue->dead && queue->durable < batch->parts[copy].written ? 1U << copy : 0;
	}
	return runtime_keeps(runtime, SAFEGUARD_COPY_FLUSH) ? maps : maps & 1;
}

bool batch_durable(const struct batch *batch)
{
	return !batch->pending && !unflushed_maps(batch);
}

void batch_mark_flushes(const struct batch *batch, uint64_t marks[DEVICES_MAX])
{
	EACH_COPY (copy, batch->pending ? 0 : unflushed_maps(batch)) {
		unsigned device = copy_device(&batch->copies, copy);
		marks[device] = MAX(marks[device], batch->parts[copy].written);
	}
}

void batch_expose(const struct batch *batch)
{
	EACH_COPY (copy, unflushed_maps(batch)) {
		struct queue *queue = queue_of(batch, copy);
		queue->exposed = MAX(queue->exposed, batch->parts[copy].written);
	}
}

void batch_free(struct batch *batch)
{
	struct writer *writer = batch->writer;
	struct file *file = batch->file;
	for (uint32_t index = 0; index < batch_blocks(batch); index++)
		page_unpin(writer->cache, batch->pages[index]);
	credit_return(writer->store, &batch->credit);
	file->writes->unlogged_batches -= batch->unlogged;
	writer->moves -= batch->is_move;
	list_remove(&file->writes->batches, &batch->in_file);
	list_remove(&writer->written, &batch->in_stage);
	EACH_DEVICE (device, batch->devices) {
		struct disk_writes *disk = &writer->disks[device];
		disk->busy -= batch_blocks(batch);
		if (!disk->busy)
			disk->unflushed = disk->unflushed_seek_cost = 0;
	}
	dirty_relist(writer, file);
	EACH_COPY (copy, batch->copies.maps)
		free(batch->parts[copy].requests);
	free(batch);
	file_put(writer->cache, file);
}

/* After a failure */

unsigned batch_failed_maps(const struct batch *batch)
{
	unsigned maps = 0;
	EACH_COPY (copy, batch->copies.maps)
		maps |= batch->parts[copy].failed ? 1U << copy : 0;
	return maps;
}

static void remember_bad_blocks(struct pool *pool, unsigned device, const struct request *request, uint32_t reach)
{
	for (uint64_t first, end = 0; !request->outage && (first = bitmap_find(request->failed, end, request->blocks,
									       true)) < request->blocks;) {
		end = bitmap_find(request->failed, first, request->blocks, false);
		uint64_t block = request->block + first, left = pool_device_blocks(pool, device) - block;
		pool_remember_bad(pool, address_of(device, block), (uint32_t)MIN(MAX(end - first, reach), left));
	}
}

void batch_note_failure(struct batch *batch, unsigned copy, uint32_t reach)
{
	struct batch_part *part = &batch->parts[copy];
	const struct queue *queue = queue_of(batch, copy);
	bool works = queue && !queue->dead;
	if (!works && (batch->is_move || !queue || queue->durable < part->written))
		part->failed = batch_blocks(batch);
	part->refusals += part->failed && part->request_count;
	for (uint32_t index = 0; works && part->failed && index < part->request_count; index++)
		remember_bad_blocks(batch->writer->store->pool, queue->device, &part->requests[index].request, reach);
	free(part->requests);
	part->requests = NULL;
	part->request_count = 0;
}

void batch_split(struct batch *batch, uint32_t blocks)
{
	struct writer *writer = batch->writer;
	uint32_t all = batch_blocks(batch), count = all - blocks;
	struct batch fields = *batch;
	fields.copies.first += blocks;
	copies_shorten(&fields.copies, fields.copies.end);
	struct batch *rest = batch_allocate(fields);
	copies_shorten(&batch->copies, rest->copies.first);
	memcpy(rest->pages, batch->pages + blocks, count * sizeof(struct page *));
	memcpy(rest->buffers, batch->buffers + blocks, count * sizeof *rest->buffers);
	memcpy(rest->sums, batch->sums + blocks, count * sizeof *rest->sums);
	memcpy(rest->inlined, batch->inlined + blocks, count * sizeof *rest->inlined);
	EACH_COPY (copy, batch_failed_maps(batch)) {
		batch->parts[copy].failed = blocks;
		rest->parts[copy].failed = count;
	}
	rest->credit = credit_split(&batch->credit, batch->credit.bytes * count / all);
	batch->old_tail = batch->tail = 0;
	writer->moves += rest->is_move;
	if (rest->result)
		rest->result->pending++;
	file_get(writer->cache, batch->file->inode)->writes->unlogged_batches += rest->unlogged;
	list_insert(&batch->file->writes->batches, &rest->in_file, batch->in_file.next);
	list_insert(&writer->written, &rest->in_stage, batch->in_stage.next);
	if (!batch->has_intent)
		return;
	struct txn txn = {0};
	intents_delete(&txn, batch->file->inode->number, batch->copies.first, all);
	put_intent(batch, &txn);
	put_intent(rest, &txn);
	store_commit(writer->store, &txn);
}

void batch_redirect(struct batch *batch, const struct extent *extent)
{
	struct writer *writer = batch->writer;
	struct batch_part *part = &batch->parts[extent->copy];
	ASSERT(extent->logical == batch->copies.first && extent_end(extent) == batch->copies.end);
	batch->copies.extents[extent->copy] = *extent;
	batch->in_place &= ~(1U << extent->copy);
	part->failed = 0;
	part->written = batch->seek_cost = 0;
	count_as_writing(batch);
	writer->redirections++;

	struct link *next = writer->writing.first;
	while (next && CONTAINER_OF(next, struct batch, in_stage)->serial <= batch->serial)
		next = next->next;
	list_remove(&writer->written, &batch->in_stage);
	list_insert(&writer->writing, &batch->in_stage, next);
	queue_requests(batch, extent->copy);
}
