#include "sched/io.h"

#include "base/bitmap.h"

static uint8_t *own_memory(const struct request *request, uint32_t index)
{
	return request->buffers ? request->buffers[index] : request->buffer + index * BLOCK_BYTES;
}

static uint8_t *memory_for_disk(const struct io *io, const struct request *request, uint32_t index)
{
	return io->bounce && !request->lend ? io->bounce + (request->block + index - io->slice.block) * BLOCK_BYTES
					    : own_memory(request, index);
}

/* Copies the blocks of the current command: to the bounce buffer for a write, and from it for a read. */
static void copy_bounced(const struct io *io)
{
	const struct disk_command *command = &io->command;
	for (unsigned number = 0; io->bounce && number < io->slice.part_count; number++) {
		const struct slice_part *part = &io->slice.parts[number];
		const struct request *request = part->request;
		uint64_t first = MAX(request->block + part->first, command->block);
		uint64_t end = MIN(request->block + part->first + part->blocks, command->block + command->blocks);
		for (uint64_t block = first; !request->lend && block < end; block++) {
			uint32_t index = (uint32_t)(block - request->block);
			uint8_t *own = own_memory(request, index), *bounced = memory_for_disk(io, request, index);
			memcpy(command->op == DISK_READ ? own : bounced, command->op == DISK_READ ? bounced : own,
			       BLOCK_BYTES);
		}
	}
}

/* Large buffers come straight from the system, and would be faulted in anew each time. So one is kept. */
static bool needs_large_bounce(const struct io *io)
{
	return io->slice.blocks * BLOCK_BYTES > 64 * KIB;
}

static void shield(struct queue *queue, struct io *io)
{
	const struct slice *slice = &io->slice;
	io->shielded = queue->watcher && queue->watcher->is_expendable(queue);
	bool bounces = false;
	for (unsigned number = 0; io->shielded && slice->op != DISK_FLUSH && number < slice->part_count; number++)
		bounces |= !slice->parts[number].request->lend;
	if (bounces && needs_large_bounce(io)) {
		io->bounce =
			queue->spare_bounce ? queue->spare_bounce : allocate_aligned(SLICE_BLOCKS_MAX * BLOCK_BYTES);
		queue->spare_bounce = NULL;
	} else if (bounces) {
		io->bounce = allocate_aligned(slice->blocks * BLOCK_BYTES);
	}
}

void io_free(struct queue *queue, struct io *io)
{
	for (struct loan *loan = io->loans, *next; loan; loan = next) {
		next = loan->next;
		loan->repay(loan);
	}
	if (io->bounce && needs_large_bounce(io) && !queue->spare_bounce)
		queue->spare_bounce = io->bounce;
	else
		free(io->bounce);
	free(io->gaps);
	free(io);
}

static void send_command(struct queue *queue, struct io *io)
{
	io->sent = runtime_now(queue->runtime);
	io->watched = 0;
	queue->disk->submit(queue->disk, &io->command);
}

static void add_block(struct io *io, const struct request *request, uint32_t index)
{
	struct disk_command *command = &io->command;
	uint8_t *bytes = memory_for_disk(io, request, index);
	struct iovec *last = command->vector_count ? &io->vectors[command->vector_count - 1] : NULL;
	if (last && (uintptr_t)last->iov_base + last->iov_len == (uintptr_t)bytes)
		last->iov_len += BLOCK_BYTES;
	else
		io->vectors[command->vector_count++] = (struct iovec){bytes, BLOCK_BYTES};
	command->blocks++;
}

/* Each gap has memory of its own: a layer below may compute checksums of what it has read. */
static void add_gap(struct io *io, uint32_t blocks)
{
	struct disk_command *command = &io->command;
	io->gaps = io->gaps ? io->gaps : allocate_aligned(io->slice.blocks * BLOCK_BYTES);
	io->vectors[command->vector_count++] =
		(struct iovec){io->gaps + command->blocks * BLOCK_BYTES, blocks * BLOCK_BYTES};
	command->blocks += blocks;
}

/* Where a request that can do without need not be tried. A sick disk is not worth writing to anywhere. */
static bool in_bad_area(const struct queue *queue, enum disk_op op, uint64_t block)
{
	nanos now = runtime_now(queue->runtime);
	return bad_areas_cover(&queue->bad_areas, op, block, now) ||
	       (op == DISK_WRITE && condition_is_sick(&queue->condition, now));
}

static bool may_skip(const struct queue *queue, const struct slice *slice)
{
	for (const struct slice_part *part = slice->parts; part < slice->parts + slice->part_count; part++)
		if (part->request->effort != EFFORT_LEAST)
			return false;
	return in_bad_area(queue, slice->op, slice->block);
}

bool io_begin(struct queue *queue, struct io *io)
{
	const struct slice *slice = &io->slice;
	io->command = (struct disk_command){.op = slice->op, .block = slice->block, .vectors = io->vectors};
	io->stage = FIRST_TRY;
	io->outage = false;
	io->part = io->block_in_part = 0;
	io->gaps = io->bounce = NULL;
	io->loans = NULL;
	if (queue->dead || may_skip(queue, slice)) {
		io->command.result = -EIO;
		io->stage = SKIPPED;
		return false;
	}
	shield(queue, io);
	for (const struct slice_part *part = slice->parts; part < slice->parts + slice->part_count; part++) {
		if (part->gap)
			add_gap(io, part->gap);
		for (uint32_t index = part->first; index < part->first + part->blocks; index++)
			add_block(io, part->request, index);
	}
	if (slice->op == DISK_WRITE)
		copy_bounced(io);
	send_command(queue, io);
	return true;
}

/* Recovery */

static uint32_t retry_blocks(const struct io *io)
{
	const struct slice_part *part = &io->slice.parts[io->part];
	return part->request->whole ? part->blocks : 1;
}

static void end_retry(struct io *io, bool failed)
{
	const struct slice_part *part = &io->slice.parts[io->part];
	uint32_t first = part->first + io->block_in_part;
	if (failed) {
		part->request->result = -EIO;
		part->request->outage |= io->outage;
		bitmap_fill(part->request->failed, first, first + retry_blocks(io), true);
	}
	io->block_in_part += retry_blocks(io);
	if (io->block_in_part == part->blocks) {
		io->block_in_part = 0;
		io->part++;
	}
}

static bool worth_retrying(const struct queue *queue, const struct io *io)
{
	const struct slice_part *part = &io->slice.parts[io->part];
	const struct request *request = part->request;
	if (request->effort != EFFORT_FULL &&
	    in_bad_area(queue, request->op, request->block + part->first + io->block_in_part))
		return false;
	if (request->whole && request->op == DISK_WRITE)
		return request->effort != EFFORT_LEAST;
	return !request->whole || (request->awaited && (io->slice.part_count > 1 || part->gap));
}

/* These two return whether they sent a command. */
static bool retry(struct queue *queue, struct io *io)
{
	while (io->part < io->slice.part_count && (queue->dead || !worth_retrying(queue, io)))
		end_retry(io, true);
	if (io->part == io->slice.part_count)
		return false;
	const struct slice_part *part = &io->slice.parts[io->part];
	uint32_t first = part->first + io->block_in_part;
	io->stage = RETRY;
	io->command = (struct disk_command){
		.op = io->slice.op, .block = part->request->block + first, .vectors = io->vectors};
	for (uint32_t index = first; index < first + retry_blocks(io); index++)
		add_block(io, part->request, index);
	send_command(queue, io);
	return true;
}

static bool probe(struct queue *queue, struct io *io)
{
	io->stage = io->stage == FIRST_TRY ? FIRST_PROBE : SECOND_PROBE;
	queue->probe_buffer = queue->probe_buffer ? queue->probe_buffer : allocate_aligned(BLOCK_BYTES);
	io->vectors[0] = (struct iovec){queue->probe_buffer, BLOCK_BYTES};
	io->command = (struct disk_command){.op = DISK_READ,
					    .block = io->stage == FIRST_PROBE ? 0 : queue->disk->blocks - 1,
					    .blocks = 1,
					    .vectors = io->vectors,
					    .vector_count = 1};
	send_command(queue, io);
	return true;
}

static void note_media_error(struct queue *queue, const struct slice *slice, nanos now)
{
	bad_areas_note(&queue->bad_areas, slice->op, slice->block, slice->blocks, true, now);
	condition_note_failure(&queue->condition, slice->op, slice->block, slice->blocks, now);
	if (queue->watcher && condition_is_sick(&queue->condition, now))
		queue->watcher->sick(queue);
}

bool io_continue(struct queue *queue, struct io *io)
{
	const struct slice *slice = &io->slice;
	const struct disk_command *command = &io->command;
	bool failed = command->result;
	nanos now = runtime_now(queue->runtime);
	if (!failed && command->op == DISK_READ && (io->stage == FIRST_TRY || io->stage == RETRY))
		copy_bounced(io);
	if (io->stage == FIRST_TRY && !failed) {
		bad_areas_note(&queue->bad_areas, slice->op, slice->block, slice->blocks, false, now);
		return false;
	}
	io->outage |= queue->dead || (failed && command->result != -EIO);
	if (failed && queue->watcher && !queue->dead && (io->stage == FIRST_TRY || io->stage == FIRST_PROBE))
		return probe(queue, io);
	if (failed && io->stage == SECOND_PROBE && queue->watcher) {
		io->outage = true;
		queue->watcher->silent(queue);
	}
	queue->outage = io->outage;
	if (io->stage == RETRY)
		end_retry(io, failed);
	if (io->stage == RETRY && !io->outage)
		bad_areas_note(&queue->bad_areas, slice->op, command->block, command->blocks, failed, now);
	else if (io->stage != SKIPPED && !io->outage)
		note_media_error(queue, slice, now);
	return retry(queue, io);
}

void io_write_off(struct queue *queue, struct io *io)
{
	const struct slice *slice = &io->slice;
	io->stage = WRITTEN_OFF;
	io->outage = queue->outage = true;
	for (const struct slice_part *part = slice->parts; part < slice->parts + slice->part_count; part++) {
		if (!part->request->lend)
			continue;
		struct loan *loan = part->request->lend(part->request, part->first, part->blocks);
		loan->next = io->loans;
		io->loans = loan;
	}
	while (slice->op != DISK_FLUSH && io->part < slice->part_count)
		end_retry(io, true);
}
