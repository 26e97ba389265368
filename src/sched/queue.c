#include "sched/queue.h"

#include "base/bitmap.h"
#include "sched/standby.h"

#include <math.h>

static const nanos rest = 10 * SECOND;

/*
 * A slice on its way through the disk. A real drive takes 7 to 30 seconds to fail a command, so after a failure as
 * little as possible goes again. Reading the disk's first block, or else its last, tells a dead disk from a bad
 * sector. Then each part goes alone: block by block, or in one command if it is `whole`.
 * What a request's effort allows is failed without a command where the queue knows a bad area.
 */
struct flight {
	struct disk_command command;
	struct slice slice;
	uint64_t covers; /* of a flush: the writes that had completed when it set out */
	enum { FIRST_TRY, FIRST_PROBE, SECOND_PROBE, RETRY, SKIPPED } stage;
	bool outage;
	unsigned part;
	uint32_t block_in_part;
	struct iovec vectors[SLICE_BLOCKS_MAX];
};

/* Figures */

static unsigned latency_bucket(nanos latency)
{
	double steps = 4 * log2((double)MAX(latency, MICROSECOND) / (double)MICROSECOND);
	return (unsigned)MIN(ceil(steps), LATENCY_BUCKETS - 1);
}

nanos class_latency(const struct class_stats *stats, double share)
{
	uint64_t seen = 0;
	for (unsigned bucket = 0; bucket < LATENCY_BUCKETS; bucket++) {
		seen += stats->latency[bucket];
		if (seen && (double)seen >= share * (double)stats->requests)
			return (nanos)(exp2(bucket / 4.0) * (double)MICROSECOND);
	}
	return 0;
}

static void count_command(struct queue *queue, const struct slice *slice)
{
	struct queue_stats *stats = &queue->stats;
	if (!queue->in_flight && !queue->dead)
		standby_end_rest(queue);
	if (!queue->in_flight++) {
		queue->busy_since = slice->start;
		stats->wakeups += slice->start - queue->rested_since >= rest;
	}
	if (slice->op == DISK_FLUSH) {
		stats->flushes++;
		return;
	}
	*(slice->op == DISK_READ ? &stats->reads : &stats->writes) += 1;
	*(slice->op == DISK_READ ? &stats->bytes_read : &stats->bytes_written) += slice->blocks * BLOCK_BYTES;
	if (model_is_seek(&queue->sched.model, slice->from, slice->block)) {
		stats->seeks++;
		stats->seek_bytes += (MAX(slice->from, slice->block) - MIN(slice->from, slice->block)) * BLOCK_BYTES;
		stats->seek_ns += (uint64_t)model_access(&queue->sched.model, slice->from, slice->block);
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
	request->counted_as = request->class;
	queue->stats.classes[request->class].depth++;
	sched_add(&queue->sched, request, now);
	/*
	 * With a command in flight the dispatcher comes back by itself, and only a short request, or an SSD's, cannot
	 * wait for that.
	 */
	if (!queue->interrupted && (!queue->in_flight || !request->queued_in || queue->sched.model.solid_state)) {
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

static void trace(const struct queue *queue, const struct request *request, nanos now)
{
	FILE *file = queue->sched.settings->trace;
	if (file && request->op != DISK_FLUSH)
		fprintf(file, "%" PRId64 ",platterfs,%u,%s,%" PRIu64 ",%" PRIu64 ",%" PRId64 "\n",
			request->arrival / 100, queue->device, request->op == DISK_READ ? "Read" : "Write",
			request->block * BLOCK_BYTES, request->blocks * BLOCK_BYTES, (now - request->arrival) / 100);
}

static void request_finish(struct queue *queue, struct request *request, nanos now)
{
	trace(queue, request, now);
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

static void add_block(struct flight *flight, const struct request *request, uint32_t index)
{
	struct disk_command *command = &flight->command;
	uint8_t *bytes = request->buffers ? request->buffers[index] : request->buffer + index * BLOCK_BYTES;
	struct iovec *last = command->vector_count ? &flight->vectors[command->vector_count - 1] : NULL;
	if (last && (uintptr_t)last->iov_base + last->iov_len == (uintptr_t)bytes)
		last->iov_len += BLOCK_BYTES;
	else
		flight->vectors[command->vector_count++] = (struct iovec){bytes, BLOCK_BYTES};
	command->blocks++;
}

static bool in_bad_area(const struct queue *queue, enum disk_op op, uint64_t block)
{
	return bad_areas_cover(&queue->bad_areas, op, block, runtime_now(queue->runtime));
}

/* Returns whether it sent a command. */
static bool launch(struct queue *queue, struct flight *flight)
{
	const struct slice *slice = &flight->slice;
	bool skips = in_bad_area(queue, slice->op, slice->block);
	flight->command = (struct disk_command){.op = slice->op, .block = slice->block, .vectors = flight->vectors};
	flight->covers = queue->written;
	flight->stage = FIRST_TRY;
	flight->outage = false;
	flight->part = flight->block_in_part = 0;
	for (const struct slice_part *part = slice->parts; part < slice->parts + slice->part_count; part++) {
		skips &= part->request->effort == EFFORT_LEAST;
		for (uint32_t index = part->first; index < part->first + part->blocks; index++)
			add_block(flight, part->request, index);
	}
	count_command(queue, slice);
	if (queue->dead || skips) {
		flight->command.result = -EIO;
		flight->stage = SKIPPED;
		return false;
	}
	queue->disk->submit(queue->disk, &flight->command);
	return true;
}

static uint32_t retry_blocks(const struct flight *flight)
{
	const struct slice_part *part = &flight->slice.parts[flight->part];
	return part->request->whole ? part->blocks : 1;
}

static void end_retry(struct flight *flight, bool failed)
{
	const struct slice_part *part = &flight->slice.parts[flight->part];
	uint32_t first = part->first + flight->block_in_part;
	if (failed) {
		part->request->result = -EIO;
		part->request->outage |= flight->outage;
		bitmap_fill(part->request->failed, first, first + retry_blocks(flight), true);
	}
	flight->block_in_part += retry_blocks(flight);
	if (flight->block_in_part == part->blocks) {
		flight->block_in_part = 0;
		flight->part++;
	}
}

static bool worth_retrying(const struct queue *queue, const struct flight *flight)
{
	const struct slice_part *part = &flight->slice.parts[flight->part];
	const struct request *request = part->request;
	if (request->effort != EFFORT_FULL && in_bad_area(queue, request->op, request->block + part->first + flight->block_in_part))
		return false;
	return !request->whole || request->op == DISK_WRITE || (request->awaited && flight->slice.part_count > 1);
}

/* These three return whether they sent a command. */
static bool retry(struct queue *queue, struct flight *flight)
{
	while (flight->part < flight->slice.part_count && (queue->dead || !worth_retrying(queue, flight)))
		end_retry(flight, true);
	if (flight->part == flight->slice.part_count)
		return false;
	const struct slice_part *part = &flight->slice.parts[flight->part];
	uint32_t first = part->first + flight->block_in_part;
	flight->stage = RETRY;
	flight->command = (struct disk_command){
		.op = flight->slice.op, .block = part->request->block + first, .vectors = flight->vectors};
	for (uint32_t index = first; index < first + retry_blocks(flight); index++)
		add_block(flight, part->request, index);
	queue->disk->submit(queue->disk, &flight->command);
	return true;
}

static bool probe(struct queue *queue, struct flight *flight)
{
	flight->stage = flight->stage == FIRST_TRY ? FIRST_PROBE : SECOND_PROBE;
	queue->probed = queue->probed ? queue->probed : allocate_aligned(BLOCK_BYTES);
	flight->vectors[0] = (struct iovec){queue->probed, BLOCK_BYTES};
	flight->command = (struct disk_command){.op = DISK_READ,
						.block = flight->stage == FIRST_PROBE ? 0 : queue->disk->blocks - 1,
						.blocks = 1,
						.vectors = flight->vectors,
						.vector_count = 1};
	queue->disk->submit(queue->disk, &flight->command);
	return true;
}

static bool follow_up(struct queue *queue, struct flight *flight)
{
	const struct slice *slice = &flight->slice;
	const struct disk_command *command = &flight->command;
	bool failed = command->result;
	nanos now = runtime_now(queue->runtime);
	if (flight->stage == FIRST_TRY && !failed) {
		bad_areas_note(&queue->bad_areas, slice->op, slice->block, slice->blocks, false, now);
		return false;
	}
	flight->outage |= queue->dead || (failed && command->result != -EIO);
	if (failed && queue->silent && !queue->dead && (flight->stage == FIRST_TRY || flight->stage == FIRST_PROBE))
		return probe(queue, flight);
	if (failed && flight->stage == SECOND_PROBE && queue->silent) {
		flight->outage = true;
		queue->silent(queue);
	}
	queue->outage = flight->outage;
	if (flight->stage == RETRY)
		end_retry(flight, failed);
	if (flight->stage == RETRY && !flight->outage)
		bad_areas_note(&queue->bad_areas, slice->op, command->block, command->blocks, failed, now);
	else if (flight->stage != SKIPPED && !flight->outage)
		bad_areas_note(&queue->bad_areas, slice->op, slice->block, slice->blocks, true, now);
	return retry(queue, flight);
}

/* Returns whether the flight is over. */
static bool land(struct queue *queue, struct flight *flight)
{
	NO_SLEEP(queue->runtime); /* nor may any request's `done` */
	struct slice *slice = &flight->slice;
	if (flight->command.result && !queue->dead && flight->stage != SKIPPED) {
		queue->stats.errors++;
		if (queue->errors)
			*(flight->command.op == DISK_READ ? &queue->errors->reads : &queue->errors->writes) += 1;
	}
	if (slice->op == DISK_FLUSH) {
		if (flight->command.result)
			queue->flush_error = -EIO;
		if (!queue->flush_error)
			queue->durable = MAX(queue->durable, flight->covers);
	} else if (follow_up(queue, flight)) {
		return false;
	}

	nanos now = runtime_now(queue->runtime);
	slice->spun_up = flight->stage == FIRST_TRY && standby_observe(queue, slice);
	sched_finished(&queue->sched, slice, now);
	if (!--queue->in_flight) {
		queue->stats.busy_ns += (uint64_t)(now - queue->busy_since);
		queue->rested_since = now;
	}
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
	struct flight *spare = NULL;
	for (;;) {
		nanos retry_at;
		spare = spare ? spare : reallocate(NULL, sizeof *spare);
		if (sched_next(&queue->sched, runtime_now(queue->runtime), &spare->slice, &retry_at)) {
			if (launch(queue, spare) || !land(queue, spare))
				spare = NULL;
			continue;
		}
		bool idle = !queue->in_flight && retry_at == NEVER;
		if (idle && queue->stopping)
			break;
		if (idle && !queue->dead && !queue->sched.model.solid_state && standby_tend(queue, &retry_at))
			continue;
		queue->interrupted = false;
		struct disk_command *command = queue->disk->collect(queue->disk, retry_at);
		queue->interrupted = true;
		if (command && land(queue, CONTAINER_OF(command, struct flight, command)))
			free(CONTAINER_OF(command, struct flight, command));
	}
	free(spare);
}

struct queue *queue_start(struct runtime *runtime, struct disk *disk, const struct sched_settings *settings)
{
	struct queue *queue = allocate(sizeof *queue);
	queue->runtime = runtime;
	queue->disk = disk;
	queue->stats.since = queue->rested_since = runtime_now(runtime);
	queue->standby = standby_create();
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
	free(queue->probed);
	free(queue);
}
