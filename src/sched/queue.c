#include "sched/queue.h"

#include "sched/io.h"
#include "sched/meter.h"
#include "sched/standby.h"
#include "sched/trace.h"

#include <math.h>

/* A disk that answers other commands is hung too if it leaves one unanswered for so many timeouts. */
enum { TIMEOUTS_FOR_ONE = 5 };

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

/* Returns whether it sent a command. */
static bool issue(struct queue *queue, struct io *io)
{
	const struct slice *slice = &io->slice;
	io->writes_covered = queue->written;
	if (!queue->in_flight && !queue->dead)
		standby_end_idle(queue);
	meter_issue(queue, slice);
	if (!queue->in_flight++) {
		queue->waiting_since = slice->start;
		queue->watch_at = slice->start + COMMAND_LATE;
	}
	list_append(&queue->ios, &io->link);
	if (!io_begin(queue, io))
		return false;
	count_command(queue, slice);
	return true;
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
	} else if (io_continue(queue, io)) {
		return false;
	}
	slice->spun_up = io->stage == FIRST_TRY && standby_observe(queue, slice);
	finish_slice(queue, io);
	return true;
}

/* Commands that do not return */

static void write_off(struct queue *queue, struct io *io)
{
	count_error(queue, &io->command);
	io_write_off(queue, io);
	io->slice.spun_up = false;
	finish_slice(queue, io);
	list_append(&queue->written_off, &io->link);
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
	if (!io)
		return;
	if (io->stage == WRITTEN_OFF)
		list_remove(&queue->written_off, &io->link);
	if (io->stage == WRITTEN_OFF || complete_io(queue, io))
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
