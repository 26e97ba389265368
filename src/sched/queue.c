#include "sched/queue.h"

#include "base/bitmap.h"
#include "sched/meter.h"
#include "sched/standby.h"
#include "sched/trace.h"

#include <math.h>

/*
 * A slice that has been issued to the disk, with the state of its error recovery. A real drive takes 7 to 30 seconds to
 * fail a command, so we retry as little as possible. First we probe, by reading the disk's first block and then its
 * last, to tell a dead disk from a bad sector. Then each request's part is retried alone: block by block, or in one
 * command if the request is `whole`. Blocks in a known bad area fail without a command, if the request's `effort`
 * allows that.
 */
struct io {
	struct disk_command command;
	struct slice slice;
	uint64_t writes_covered; /* for a flush: how many writes had completed when it was issued */
	enum { FIRST_TRY, FIRST_PROBE, SECOND_PROBE, RETRY, SKIPPED } stage;
	bool outage;
	unsigned part;
	uint32_t block_in_part;
	uint8_t *gaps; /* takes what is read between the parts; or NULL */
	struct iovec vectors[SLICE_BLOCKS_MAX];
};

/* Figures */

static unsigned latency_bucket(nanos latency)
{
	double steps = 4 * log2((double)MAX(latency, MICROSECOND) / (double)MICROSECOND);
	return (unsigned)MIN(ceil(steps), LATENCY_BUCKETS - 1);
}

nanos latency_bucket_limit(unsigned bucket)
{
	return (nanos)(exp2(bucket / 4.0) * (double)MICROSECOND);
}

nanos class_latency(const struct class_stats *stats, double share)
{
	uint64_t seen = 0;
	for (unsigned bucket = 0; bucket < LATENCY_BUCKETS; bucket++) {
		seen += stats->latency[bucket];
		if (seen && (double)seen >= share * (double)stats->requests)
			return latency_bucket_limit(bucket);
	}
	return 0;
}

static void count_command(struct queue *queue, const struct slice *slice)
{
	struct queue_stats *stats = &queue->stats;
	if (slice->op == DISK_FLUSH) {
		stats->flushes++;
		return;
	}
	*(slice->op == DISK_READ ? &stats->reads : &stats->writes) += 1;
	*(slice->op == DISK_READ ? &stats->bytes_read : &stats->bytes_written) += slice->blocks * BLOCK_BYTES;
	if (model_is_seek(&queue->sched.model, slice->from, slice->block)) {
		stats->seeks++;
		stats->seek_bytes += (MAX(slice->from, slice->block) - MIN(slice->from, slice->block)) * BLOCK_BYTES;
	}
}

/* Requests */

void queue_submit(struct queue *queue, struct request *request)
{
	nanos now = runtime_now(queue->runtime);
	ASSERT(request->op == DISK_FLUSH || (request->blocks && request->blocks <= REQUEST_BLOCKS_MAX));
	request->result = 0;
	request->outage = false;
	memset(request->failed, 0, sizeof request->failed);
	request->dispatched = request->finished = 0;
	request->arrival = now;
	request->patient |= this_task(queue->runtime)->patient;
	request->cause = this_task(queue->runtime)->cause;
	request->cause.metadata |= request->stream == STREAM_METADATA;
	request->counted_as = request->class;
	queue->stats.classes[request->class].depth++;
	sched_add(&queue->sched, request, now);
	/* With a command in flight the dispatcher wakes at its completion, unless this request could go sooner. */
	if (!queue->interrupted && (!queue->in_flight || !request->queued_in || queue->sched.model.solid_state ||
				    sched_may_queue(&queue->sched, now))) {
		queue->interrupted = true;
		queue->disk->interrupt(queue->disk);
	}
}

void queue_promote(struct queue *queue, struct request *request, enum queue_class class)
{
	enum queue_class before = request->class;
	sched_promote(&queue->sched, request, class, runtime_now(queue->runtime));
	if (request->class != before)
		queue->disk->interrupt(queue->disk);
}

bool queue_cancel(struct queue *queue, struct request *request)
{
	if (!request->queued || request->dispatched)
		return false;
	sched_remove(&queue->sched, request);
	queue->stats.classes[request->counted_as].depth--;
	return true;
}

static void request_finish(struct queue *queue, struct request *request, nanos now)
{
	trace_request(queue->sched.settings->trace, queue->device, request, now);
	if (request->op == DISK_WRITE) {
		request->written = ++queue->written;
		if (request->then_flush && !request->result) {
			request->op = DISK_FLUSH;
			request->dispatched = request->finished = request->blocks;
			sched_add(&queue->sched, request, now);
			return;
		}
	}
	struct class_stats *stats = &queue->stats.classes[request->counted_as];
	stats->depth--;
	stats->requests++;
	stats->bytes += request->blocks * BLOCK_BYTES;
	stats->latency[latency_bucket(now - request->arrival)]++;
	request->done(request);
}

/* Commands */

static void add_block(struct io *io, const struct request *request, uint32_t index)
{
	struct disk_command *command = &io->command;
	uint8_t *bytes = request->buffers ? request->buffers[index] : request->buffer + index * BLOCK_BYTES;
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

static bool in_bad_area(const struct queue *queue, enum disk_op op, uint64_t block)
{
	return bad_areas_cover(&queue->bad_areas, op, block, runtime_now(queue->runtime));
}

/* Returns whether it sent a command. */
static bool issue(struct queue *queue, struct io *io)
{
	const struct slice *slice = &io->slice;
	bool skips = in_bad_area(queue, slice->op, slice->block);
	io->command = (struct disk_command){.op = slice->op, .block = slice->block, .vectors = io->vectors};
	io->writes_covered = queue->written;
	io->stage = FIRST_TRY;
	io->outage = false;
	io->part = io->block_in_part = 0;
	io->gaps = NULL;
	for (const struct slice_part *part = slice->parts; part < slice->parts + slice->part_count; part++) {
		skips &= part->request->effort == EFFORT_LEAST;
		if (part->gap)
			add_gap(io, part->gap);
		for (uint32_t index = part->first; index < part->first + part->blocks; index++)
			add_block(io, part->request, index);
	}
	skips |= queue->dead;
	if (!skips)
		count_command(queue, slice);
	if (!queue->in_flight && !queue->dead)
		standby_end_idle(queue);
	meter_issue(queue, slice);
	queue->in_flight++;
	if (skips) {
		io->command.result = -EIO;
		io->stage = SKIPPED;
		return false;
	}
	queue->disk->submit(queue->disk, &io->command);
	return true;
}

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
	return !request->whole || request->op == DISK_WRITE ||
	       (request->awaited && (io->slice.part_count > 1 || part->gap));
}

/* These three return whether they sent a command. */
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
	queue->disk->submit(queue->disk, &io->command);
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
	queue->disk->submit(queue->disk, &io->command);
	return true;
}

static bool continue_recovery(struct queue *queue, struct io *io)
{
	const struct slice *slice = &io->slice;
	const struct disk_command *command = &io->command;
	bool failed = command->result;
	nanos now = runtime_now(queue->runtime);
	if (io->stage == FIRST_TRY && !failed) {
		bad_areas_note(&queue->bad_areas, slice->op, slice->block, slice->blocks, false, now);
		return false;
	}
	io->outage |= queue->dead || (failed && command->result != -EIO);
	if (failed && queue->silent && !queue->dead && (io->stage == FIRST_TRY || io->stage == FIRST_PROBE))
		return probe(queue, io);
	if (failed && io->stage == SECOND_PROBE && queue->silent) {
		io->outage = true;
		queue->silent(queue);
	}
	queue->outage = io->outage;
	if (io->stage == RETRY)
		end_retry(io, failed);
	if (io->stage == RETRY && !io->outage)
		bad_areas_note(&queue->bad_areas, slice->op, command->block, command->blocks, failed, now);
	else if (io->stage != SKIPPED && !io->outage)
		bad_areas_note(&queue->bad_areas, slice->op, slice->block, slice->blocks, true, now);
	return retry(queue, io);
}

/* Handles the completion of a command. Returns false if a probe or retry has been issued for the same slice. */
static bool complete_io(struct queue *queue, struct io *io)
{
	NO_SLEEP(queue->runtime); /* nor may any request's `done` */
	struct slice *slice = &io->slice;
	if (io->command.result && !queue->dead && io->stage != SKIPPED) {
		queue->stats.errors++;
		if (queue->errors)
			*(io->command.op == DISK_READ ? &queue->errors->reads : &queue->errors->writes) += 1;
	}
	if (slice->op == DISK_FLUSH) {
		if (io->command.result)
			queue->flush_error = -EIO;
		if (!queue->flush_error)
			queue->durable = MAX(queue->durable, io->writes_covered);
	} else if (continue_recovery(queue, io)) {
		return false;
	}

	nanos now = runtime_now(queue->runtime);
	free(io->gaps);
	slice->spun_up = io->stage == FIRST_TRY && standby_observe(queue, slice);
	sched_finished(&queue->sched, slice, now);
	meter_complete(queue, slice, io->stage != SKIPPED);
	if (!--queue->in_flight)
		queue->rested_since = now;
	for (const struct slice_part *part = slice->parts; part < slice->parts + slice->part_count; part++) {
		struct request *request = part->request;
		if (slice->op == DISK_FLUSH)
			request->result = queue->flush_error;
		request->finished += part->blocks;
		if (request->finished == request->blocks)
			request_finish(queue, request, now);
	}
	return true;
}

static void dispatch(void *argument)
{
	struct queue *queue = argument;
	struct io *next = NULL;
	this_task(queue->runtime)->cause.service = "scheduler";
	for (;;) {
		nanos retry_at;
		next = next ? next : reallocate(NULL, sizeof *next);
		if (sched_next(&queue->sched, runtime_now(queue->runtime), &next->slice, &retry_at)) {
			if (issue(queue, next) || !complete_io(queue, next))
				next = NULL;
			continue;
		}
		bool idle = !queue->in_flight && retry_at == NEVER;
		if (idle && queue->stopping)
			break;
		struct request *flush = NULL;
		if (idle && !queue->dead && !queue->sched.model.solid_state &&
		    standby_run_idle(queue, &retry_at, &flush)) {
			if (flush)
				queue_submit(queue, flush);
			continue;
		}
		queue->interrupted = false;
		struct disk_command *command = queue->disk->collect(queue->disk, retry_at);
		queue->interrupted = true;
		if (command && complete_io(queue, CONTAINER_OF(command, struct io, command)))
			free(CONTAINER_OF(command, struct io, command));
	}
	free(next);
}

struct queue *queue_start(struct runtime *runtime, struct disk *disk, const struct sched_settings *settings)
{
	struct queue *queue = allocate(sizeof *queue);
	queue->runtime = runtime;
	queue->disk = disk;
	queue->stats.since = queue->at_reset.since = queue->rested_since = runtime_now(runtime);
	queue->standby = standby_create();
	queue->meter = meter_create();
	sched_init(&queue->sched, settings, disk);
	queue->dispatcher = runtime->spawn(runtime, "dispatcher", dispatch, queue);
	return queue;
}

void queue_discard(struct queue *queue, uint64_t block, uint64_t blocks)
{
	if (!queue || queue->dead)
		return;
	queue->discarding++;
	if (!queue->disk->discard(queue->disk, block, blocks))
		queue->stats.bytes_discarded += blocks * BLOCK_BYTES;
	queue->discarding--;
	waitq_wake(queue->runtime, &queue->discarded);
}

void queue_kill(struct queue *queue)
{
	queue->dead = true;
	queue->flush_error = -EIO;
}

void queue_stop(struct queue *queue)
{
	while (queue->discarding)
		waitq_wait(queue->runtime, &queue->discarded, NEVER);
	queue->stopping = true;
	queue->disk->interrupt(queue->disk);
	queue->runtime->join(queue->runtime, queue->dispatcher);
	sched_destroy(&queue->sched);
	free(queue->standby);
	free(queue->meter);
	free(queue->probe_buffer);
	free(queue);
}
