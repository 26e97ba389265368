#include "sched/queue.h"

#include "base/bitmap.h"
#include "sched/meter.h"
#include "sched/standby.h"
#include "sched/trace.h"

#include <math.h>

/* A disk that answers other commands is hung too if it leaves one unanswered for so many timeouts. */
enum { TIMEOUTS_FOR_ONE = 5 };

/*
 * A slice that has been issued to the disk, with the state of its error recovery. A real drive takes 7 to 30 seconds to
 * fail a command, so we retry as little as possible. First we probe, by reading the disk's first block and then its
 * last, to tell a dead disk from a bad sector. Then each request's part is retried alone: block by block, or in one
 * command if the request is `whole`. Blocks in a known bad area fail without a command, if the request's `effort`
 * allows that.
 */
struct io {
	struct disk_command command;
	struct link link;
	struct slice slice;
	uint64_t writes_covered; /* for a flush: how many writes had completed when it was issued */
	enum { FIRST_TRY, FIRST_PROBE, SECOND_PROBE, RETRY, SKIPPED, WRITTEN_OFF } stage;
	bool outage;
	unsigned part;
	uint32_t block_in_part;
	uint8_t *gaps;	    /* takes what is read between the parts; or NULL */
	nanos sent;	    /* when its current command was */
	nanos watched;	    /* for how long the dispatcher has seen that command go unanswered */
	bool shielded;	    /* it can be written off: each part lends its memory, or goes through `bounce` */
	uint8_t *bounce;    /* for all blocks of the slice, or NULL */
	struct loan *loans; /* once it is written off */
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
	request->restores = this_task(queue->runtime)->restores;
	request->cause = this_task(queue->runtime)->cause;
	/* Frames of the log, labels and stamps belong to no stream. */
	request->cause.metadata |=
		request->stream == STREAM_METADATA || (!request->stream && request->op != DISK_FLUSH);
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
		queue->modified += request->stream != STREAM_CATALOGUE;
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

static void io_free(struct queue *queue, struct io *io)
{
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

/* Returns whether it sent a command. */
static bool issue(struct queue *queue, struct io *io)
{
	const struct slice *slice = &io->slice;
	bool skips = queue->dead || may_skip(queue, slice);
	io->command = (struct disk_command){.op = slice->op, .block = slice->block, .vectors = io->vectors};
	io->writes_covered = queue->written;
	io->stage = FIRST_TRY;
	io->outage = false;
	io->part = io->block_in_part = 0;
	io->gaps = io->bounce = NULL;
	if (!skips)
		count_command(queue, slice);
	if (!queue->in_flight && !queue->dead)
		standby_end_idle(queue);
	meter_issue(queue, slice);
	if (!queue->in_flight++) {
		queue->waiting_since = slice->start;
		queue->watch_at = slice->start + COMMAND_LATE;
	}
	list_append(&queue->ios, &io->link);
	if (skips) {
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

static void finish_slice(struct queue *queue, struct io *io)
{
	const struct slice *slice = &io->slice;
	nanos now = queue->finished_at = runtime_now(queue->runtime);
	sched_finished(&queue->sched, slice, now);
	list_remove(&queue->ios, &io->link);
	queue->waiting_since = queue->ios.count ? HOLDER(queue->ios.first, struct io, link)->slice.start : NEVER;
	meter_complete(queue, slice, io->stage != SKIPPED);
	if (!--queue->in_flight)
		queue->rested_since = now;
	for (const struct slice_part *part = slice->parts; part < slice->parts + slice->part_count; part++) {
		struct request *request = part->request;
		if (slice->op == DISK_FLUSH)
			request->result = queue->flush_error;
		/* A flush follows some write, which has counted if it should. */
		if (request->stream != STREAM_CATALOGUE && (slice->op != DISK_FLUSH || request->awaited))
			queue->used_at = now;
		request->finished += part->blocks;
		if (request->finished == request->blocks)
			request_finish(queue, request, now);
	}
}

static void count_error(struct queue *queue, const struct disk_command *command)
{
	queue->stats.errors++;
	if (queue->errors)
		*(command->op == DISK_READ ? &queue->errors->reads : &queue->errors->writes) += 1;
}

static void count_slow(struct queue *queue)
{
	queue->stats.slow_commands += !queue->counted_slow;
	queue->counted_slow = true;
	condition_note_slow(&queue->condition, runtime_now(queue->runtime));
}

/* Learns from a command that has come back from the disk. */
static void note_answer(struct queue *queue, struct io *io)
{
	struct slice *slice = &io->slice;
	const struct disk_command *command = &io->command;
	nanos now = runtime_now(queue->runtime), took = now - MAX(io->sent, queue->answered_at);
	if (command->result && !queue->dead) {
		count_error(queue, command);
		if (took >= COMMAND_SLOW)
			count_slow(queue);
	}
	if (!command->result && command->op == DISK_READ && (io->stage == FIRST_TRY || io->stage == RETRY))
		copy_bounced(io);
	/* A read may have had to wait for a spin-up, or for the drive to empty its write cache. */
	bool explained = standby_may_be_spinning_up(queue) || queue->sched.pacer.drained > io->sent;
	if (command->result || (command->op == DISK_READ && io->stage == FIRST_TRY && !explained))
		condition_note_time(&queue->condition, took, slice->expected, now);
	queue->answered_at = now;
	queue->silence = 0;
	queue->counted_slow = false;
}

/* Handles the completion of a command. Returns false if a probe or retry has been issued for the same slice. */
static bool complete_io(struct queue *queue, struct io *io)
{
	NO_SLEEP(queue->runtime); /* nor may any request's `done` */
	struct slice *slice = &io->slice;
	if (io->stage != SKIPPED)
		note_answer(queue, io);
	if (slice->op == DISK_FLUSH) {
		if (io->command.result)
			queue->flush_error = -EIO;
		if (!queue->flush_error)
			queue->durable = MAX(queue->durable, io->writes_covered);
	} else if (continue_recovery(queue, io)) {
		return false;
	}
	slice->spun_up = io->stage == FIRST_TRY && standby_observe(queue, slice);
	finish_slice(queue, io);
	return true;
}

/* Commands that do not return */

static void write_off(struct queue *queue, struct io *io)
{
	struct slice *slice = &io->slice;
	count_error(queue, &io->command);
	io->stage = WRITTEN_OFF;
	io->outage = queue->outage = true;
	io->loans = NULL;
	for (const struct slice_part *part = slice->parts; part < slice->parts + slice->part_count; part++) {
		if (!part->request->lend)
			continue;
		struct loan *loan = part->request->lend(part->request, part->first, part->blocks);
		loan->next = io->loans;
		io->loans = loan;
	}
	while (slice->op != DISK_FLUSH && io->part < slice->part_count)
		end_retry(io, true);
	slice->spun_up = false;
	finish_slice(queue, io);
	list_append(&queue->written_off, &io->link);
}

static void end_written_off(struct queue *queue, struct io *io)
{
	for (struct loan *loan = io->loans, *next; loan; loan = next) {
		next = loan->next;
		loan->repay(loan);
	}
	list_remove(&queue->written_off, &io->link);
	io_free(queue, io);
}

/*
 * Runs once in every COMMAND_LATE while commands are in flight. It counts these rounds instead of reading the clock, so
 * that a machine which was paused does not blame its disks.
 */
static void watch(struct queue *queue, nanos now)
{
	NO_SLEEP(queue->runtime);
	nanos timeout = queue->sched.settings->timeout, longest = 0;
	queue->watch_at = now + COMMAND_LATE;
	queue->silence += COMMAND_LATE;
	LIST_EACH (struct io, io, &queue->ios, link) {
		io->watched += COMMAND_LATE;
		longest = MAX(longest, io->watched);
	}
	bool spins_up = standby_may_be_spinning_up(queue);
	if (queue->silence > COMMAND_SLOW - COMMAND_LATE && now - queue->waiting_since >= COMMAND_SLOW && !spins_up)
		count_slow(queue);
	if (timeout && !spins_up && !queue->dead &&
	    (queue->silence > timeout || longest > TIMEOUTS_FOR_ONE * timeout)) {
		queue->silence = 0;
		LIST_EACH (struct io, io, &queue->ios, link)
			io->watched = 0;
		if (queue->stopping)
			queue_kill(queue);
		else if (queue->watcher)
			queue->watcher->hung(queue);
	}
	LIST_EACH_SAFE (struct io, io, &queue->ios, link)
		if (queue->dead && io->shielded && now - io->sent >= COMMAND_LATE)
			write_off(queue, io);
}

/* The dispatcher */

static void collect(struct queue *queue, nanos deadline)
{
	queue->interrupted = false;
	struct disk_command *command = queue->disk->collect(queue->disk, deadline);
	queue->interrupted = true;
	struct io *io = command ? CONTAINER_OF(command, struct io, command) : NULL;
	if (io && io->stage == WRITTEN_OFF)
		end_written_off(queue, io);
	else if (io && complete_io(queue, io))
		io_free(queue, io);
}

static void queue_free(struct queue *queue)
{
	free(queue->standby);
	free(queue->meter);
	free(queue->probe_buffer);
	free(queue->spare_bounce);
	free(queue);
}

/* By now the volume may be gone, and the queue's settings with it. */
static void await_written_off(struct queue *queue)
{
	sched_destroy(&queue->sched);
	queue->drained = true;
	waitq_wake(queue->runtime, &queue->progress);
	while (queue_is_hung(queue))
		collect(queue, NEVER);
	if (queue->closes_disk) {
		queue->disk->close(queue->disk);
		queue_free(queue);
	}
}

static void dispatch(void *argument)
{
	struct queue *queue = argument;
	struct io *next = NULL;
	this_task(queue->runtime)->cause.service = "scheduler";
	for (;;) {
		nanos retry_at, now = runtime_now(queue->runtime);
		if (queue->in_flight && now >= queue->watch_at)
			watch(queue, now);
		next = next ? next : reallocate(NULL, sizeof *next);
		if (sched_next(&queue->sched, now, &next->slice, &retry_at)) {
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
		if (idle) {
			free(queue->spare_bounce);
			queue->spare_bounce = NULL;
		}
		collect(queue, queue->in_flight ? MIN(retry_at, queue->watch_at) : retry_at);
	}
	free(next);
	await_written_off(queue);
}

struct queue *queue_start(struct runtime *runtime, struct disk *disk, const struct sched_settings *settings)
{
	struct queue *queue = allocate(sizeof *queue);
	queue->runtime = runtime;
	queue->disk = disk;
	queue->waiting_since = NEVER;
	queue->stats.since = queue->at_reset.since = queue->rested_since = queue->used_at = runtime_now(runtime);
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
	waitq_wake(queue->runtime, &queue->progress);
}

void queue_kill(struct queue *queue)
{
	queue->dead = true;
	queue->flush_error = -EIO;
}

static void tell_to_stop(struct queue *queue)
{
	while (queue->discarding)
		waitq_wait(queue->runtime, &queue->progress, NEVER);
	queue->stopping = true;
	queue->disk->interrupt(queue->disk);
}

void queue_stop(struct queue *queue)
{
	tell_to_stop(queue);
	queue->runtime->join(queue->runtime, queue->dispatcher);
	queue_free(queue);
}

void queue_close(struct queue *queue)
{
	struct disk *disk = queue->disk;
	tell_to_stop(queue);
	while (!queue->drained)
		waitq_wait(queue->runtime, &queue->progress, NEVER);
	queue->closes_disk = queue_is_hung(queue);
	if (queue->closes_disk) {
		queue->runtime->detach(queue->runtime, queue->dispatcher);
		return;
	}
	queue_stop(queue);
	disk->close(disk);
}
