#include "sched/policy.h"

/* A turn is about twenty-five seeks long, so that streams lose some 4% of the platter's rate to each other. */
static const nanos turn_revolutions = 24;
static const nanos idle_turn = 60 * MILLISECOND;
static const nanos idle_quiet = 15 * MILLISECOND;	 /* of other work, before idle work starts */
static const nanos idle_deadline = 1000 * MILLISECOND;	 /* idle work gets a turn this often, whatever else waits */
static const nanos lull = 150 * MILLISECOND;		 /* a longer pause ends a spell of other work */
static const nanos stream_deadline = 2000 * MILLISECOND; /* a stream that nobody waits for is passed over this long */
/* When short requests have kept long work waiting for `short_allowance`, that gets `long_share` undisturbed. */
static const nanos short_allowance = 200 * MILLISECOND;
static const nanos long_share = 50 * MILLISECOND;
static const nanos anticipation = 3 * MILLISECOND;
static const nanos flurry = 100 * MILLISECOND;
/* Bulk writes are paced for this long after short requests, and flushed this often to keep the pacer true. */
static const nanos pacing_memory = 2000 * MILLISECOND;
static const nanos pacing_flush_work = 500 * MILLISECOND;
/* A short request waits for this much in the drive's cache; a drive that runs out of it loses a revolution. */
static const nanos pacing_backlog = 16 * MILLISECOND;

enum { ANTICIPATION_SCORE_MAX = 8 };

/* The requests of one file or group in one direction, by address. It exists while it has work or the turn. */
struct stream {
	struct map_node node;
	struct link turn;
	enum queue_class class;
	enum disk_op op;
	struct map requests;
	unsigned awaited;
	uint64_t position;
	nanos since;
	bool synchronous; /* its last request had a waiter, and nothing was queued behind it */
};

void sched_init(struct sched *sched, const struct sched_settings *settings, const struct disk *disk)
{
	*sched = (struct sched){
		.settings = settings,
		.command_blocks_max = CLAMP(disk->command_blocks_max, 1, SLICE_BLOCKS_MAX),
		.short_seen = -pacing_memory,
		.busy_seen = -lull,
		.idle_served = -2 * idle_deadline,
		.anticipation_score = ANTICIPATION_SCORE_MAX / 2,
	};
	model_init(&sched->model, &(struct calibration){0}, disk->blocks);
}

/* A short request waits for half a slice on average. Half a revolution is little beside its own seek. */
uint32_t sched_slice_blocks(const struct sched *sched)
{
	uint64_t bytes = sched->settings->slice_bytes;
	if (!bytes && sched->model.stream_factor < 0.4)
		return sched->command_blocks_max;
	if (!bytes) {
		double rate = model_rate(&sched->model, sched->head);
		bytes = round_up((uint64_t)(rate * sched->model.spec.revolution / 2), 128 * KIB);
	}
	return (uint32_t)CLAMP(BLOCKS_IN(bytes), 1, sched->command_blocks_max);
}

bool sched_contended(const struct sched *sched, nanos now)
{
	return now - sched->busy_seen < lull && sched->busy_seen - sched->busy_began > 2 * lull;
}

/* Queues */

static struct stream *stream_for(struct sched *sched, const struct request *request, nanos now)
{
	struct key key = {request->stream, (uint64_t)request->class << 8 | request->op};
	struct stream *stream = HOLDER(map_find(&sched->streams, key), struct stream, node);
	if (stream)
		return stream;
	stream = allocate(sizeof *stream);
	*stream = (struct stream){.class = request->class, .op = request->op, .since = now};
	map_insert(&sched->streams, &stream->node, key);
	if (stream->class == QUEUE_IDLE && !sched->turns[QUEUE_IDLE].count && sched->idle_served < now - idle_deadline)
		sched->idle_served = sched->idle_began = now;
	list_append(&sched->turns[stream->class], &stream->turn);
	return stream;
}

static void stream_free(struct sched *sched, struct stream *stream)
{
	map_remove(&sched->streams, &stream->node);
	free(stream);
}

static void end_turn(struct sched *sched, nanos now)
{
	struct stream *stream = sched->current;
	sched->current = NULL;
	sched->anticipating_until = 0;
	if (stream && stream->requests.count) {
		stream->since = now;
		list_append(&sched->turns[stream->class], &stream->turn);
	} else if (stream) {
		stream_free(sched, stream);
	}
}

void sched_destroy(struct sched *sched)
{
	end_turn(sched, 0);
	ASSERT(!sched->streams.count && !sched->shorts.count);
}

static void score_anticipation(struct sched *sched, bool hit)
{
	sched->anticipation_score = CLAMP(sched->anticipation_score + (hit ? 1 : -2), 0, ANTICIPATION_SCORE_MAX);
	*(hit ? &sched->anticipation_hits : &sched->anticipation_misses) += 1;
	sched->anticipating_until = 0;
}

/* One flurry on a disk with no bulk writes, such as a mount or a path lookup, does not mean that more will follow. */
static void note_short(struct sched *sched, nanos now)
{
	if (now - sched->short_seen >= pacing_memory)
		sched->flurry_began = now;
	sched->short_seen = now;
	if (now - sched->flurry_began > flurry || sched->pacer.drained > now + pacing_backlog)
		sched->shorts_expected_until = now + pacing_memory;
}

void sched_add(struct sched *sched, struct request *request, nanos now)
{
	request->queued = true;
	request->queued_in = NULL;
	if (request->class == QUEUE_SHORT && request->op != DISK_FLUSH)
		note_short(sched, now);
	/* A flush holds up the drive's whole queue whenever it goes, so it gains nothing by waiting. */
	if (request->class == QUEUE_SHORT || request->op == DISK_FLUSH || sched->settings->fifo) {
		list_append(&sched->shorts, &request->link);
		return;
	}
	struct stream *stream = stream_for(sched, request, now);
	if (stream == sched->current && sched->anticipating_until)
		score_anticipation(sched, true);
	request->queued_in = stream;
	stream->awaited += request->awaited;
	map_insert(&stream->requests, &request->node, (struct key){request->block + request->blocks, sched->serial++});
}

void sched_remove(struct sched *sched, struct request *request)
{
	struct stream *stream = request->queued_in;
	request->queued = false;
	request->queued_in = NULL;
	if (!stream) {
		list_remove(&sched->shorts, &request->link);
		return;
	}
	map_remove(&stream->requests, &request->node);
	stream->awaited -= request->awaited;
	stream->synchronous = request->awaited && !stream->requests.count && stream->op == DISK_READ;
	if (!stream->requests.count && stream != sched->current) {
		list_remove(&sched->turns[stream->class], &stream->turn);
		stream_free(sched, stream);
	}
}

void sched_promote(struct sched *sched, struct request *request, enum queue_class class, nanos now)
{
	if (!request->queued_in)
		return;
	if (class < request->class) {
		sched_remove(sched, request);
		request->class = class;
		request->awaited = true;
		sched_add(sched, request, now);
	} else if (!request->awaited) {
		request->awaited = true;
		request->queued_in->awaited++;
	}
}

/* Slices */

static uint64_t next_block(const struct request *request)
{
	return request->block + request->dispatched;
}

static void slice_begin(struct slice *slice, const struct request *request, enum queue_class class)
{
	slice->op = request->op;
	slice->class = class;
	slice->block = next_block(request);
	slice->blocks = 0;
	slice->part_count = 0;
}

/* Adds as much of the request as fits, if it goes on where the slice ends. */
static bool slice_take(struct sched *sched, struct slice *slice, struct request *request, uint32_t limit)
{
	if (slice->part_count && (!request || request->op != slice->op || request->op == DISK_FLUSH ||
				  next_block(request) != slice->block + slice->blocks || slice->blocks == limit ||
				  slice->part_count == COUNT_OF(slice->parts)))
		return false;
	uint32_t blocks = MIN(request->blocks - request->dispatched, limit - slice->blocks);
	slice->parts[slice->part_count++] = (struct slice_part){request, request->dispatched, blocks};
	slice->blocks += blocks;
	request->dispatched += blocks;
	if (request->dispatched == request->blocks)
		sched_remove(sched, request);
	return true;
}

static struct request *first_short(const struct sched *sched)
{
	return HOLDER(sched->shorts.first, struct request, link);
}

static void slice_of_shorts(struct sched *sched, struct slice *slice)
{
	struct request *request = first_short(sched);
	slice_begin(slice, request, QUEUE_SHORT);
	while (slice_take(sched, slice, request, sched->command_blocks_max))
		request = first_short(sched);
}

static struct request *request_after(const struct stream *stream, uint64_t block)
{
	return HOLDER(map_ceiling(&stream->requests, (struct key){block + 1, 0}), struct request, node);
}

/* A stream sweeps upwards, and starts over at its lowest request. */
static void slice_of_stream(struct sched *sched, struct slice *slice, struct stream *stream)
{
	struct request *request = request_after(stream, stream->position);
	request = request ? request : request_after(stream, 0);
	uint32_t limit = sched_slice_blocks(sched);
	slice_begin(slice, request, stream->class);
	while (slice_take(sched, slice, request, limit))
		request = request_after(stream, slice->block + slice->blocks);
	stream->position = slice->block + slice->blocks;
}

static unsigned commands_in_flight(const struct sched *sched)
{
	return sched->in_flight[QUEUE_SHORT] + sched->in_flight[QUEUE_LONG] + sched->in_flight[QUEUE_IDLE];
}

static bool launch(struct sched *sched, struct slice *slice, nanos now)
{
	slice->start = now;
	slice->expected = 0;
	slice->alone = !commands_in_flight(sched);
	slice->from = sched->head;
	sched->in_flight[slice->class]++;
	if (slice->op == DISK_FLUSH)
		return true;
	slice->expected = model_transfer(&sched->model, slice->block, slice->blocks);
	if (slice->block != sched->head)
		slice->expected += model_access(&sched->model, sched->head, slice->block);
	if (slice->op == DISK_WRITE)
		pacer_wrote(&sched->pacer, now, slice->expected);
	sched->head = slice->block + slice->blocks;
	return true;
}

/* Turns */

static bool stream_urgent(const struct stream *stream, nanos now)
{
	return stream->awaited || stream->op == DISK_WRITE || now - stream->since > stream_deadline;
}

static void begin_turn(struct sched *sched, enum queue_class class, nanos now)
{
	struct stream *chosen = HOLDER(sched->turns[class].first, struct stream, turn);
	LIST_EACH (struct stream, stream, &sched->turns[class], turn) {
		if (stream_urgent(stream, now)) {
			chosen = stream;
			break;
		}
	}
	list_remove(&sched->turns[class], &chosen->turn);
	sched->current = chosen;
	sched->turn_used = 0;
	/* Readers want their lowest blocks first, and those may have been asked for after the sweep had passed. */
	if (chosen->op == DISK_READ)
		chosen->position = 0;
	sched->turn_guaranteed = class == QUEUE_IDLE && now - sched->busy_seen < idle_quiet;
}

/* A reader that sleeps for each request looks idle between them. Wait for it while that has been paying off. */
static bool anticipate(struct sched *sched, nanos now)
{
	if (sched->anticipating_until && now >= sched->anticipating_until) {
		score_anticipation(sched, false);
		return false;
	}
	if (!sched->anticipating_until) {
		bool probe = ++sched->anticipation_probes % 16 == 0;
		if (!sched->current->synchronous || !(sched->anticipation_score || probe))
			return false;
		sched->anticipating_until = now + anticipation;
	}
	return true;
}

static bool turn_over(const struct sched *sched, nanos now)
{
	if (sched->current->class == QUEUE_IDLE && sched->turns[QUEUE_LONG].count)
		return !sched->turn_guaranteed || sched->turn_used >= idle_turn;
	/* Once a short request has taken the head away, changing streams costs no seek. That is worth waiting for. */
	nanos turn = turn_revolutions * model_revolution(&sched->model);
	if (sched->turn_interrupted)
		return sched->turn_used >= turn / 2;
	return sched->turn_used >= (now < sched->shorts_expected_until ? turn + turn / 2 : turn);
}

/* Leaves in `current` a stream with work, or says when to look again. */
static bool choose_stream(struct sched *sched, nanos now, nanos *retry)
{
	struct stream *current = sched->current;
	bool idle_due = now - sched->idle_served >= idle_deadline;
	bool quiet = now - sched->busy_seen >= idle_quiet;
	if (current && !turn_over(sched, now) && (current->class == QUEUE_LONG || quiet || sched->turn_guaranteed)) {
		if (current->requests.count)
			return true;
		if (!sched->turns[current->class].count &&
		    (current->class == QUEUE_LONG || !sched->turns[QUEUE_LONG].count) &&
		    !sched->turns[QUEUE_IDLE].count)
			return false;
		if (current->class == QUEUE_LONG && anticipate(sched, now)) {
			*retry = sched->anticipating_until;
			return false;
		}
	}
	end_turn(sched, now);
	bool idle_waits = sched->turns[QUEUE_IDLE].count;
	if (idle_waits && (idle_due || (quiet && !sched->turns[QUEUE_LONG].count)))
		begin_turn(sched, QUEUE_IDLE, now);
	else if (sched->turns[QUEUE_LONG].count)
		begin_turn(sched, QUEUE_LONG, now);
	else if (idle_waits)
		*retry = MIN(sched->busy_seen + idle_quiet, sched->idle_served + idle_deadline);
	return sched->current != NULL;
}

static bool streams_wait(const struct sched *sched)
{
	return sched->turns[QUEUE_LONG].count || (sched->current && sched->current->requests.count) ||
	       sched->turns[QUEUE_IDLE].count;
}

/* The time for which short requests have had the disk while others wanted it, less a multiple of what those got. */
static void account_share(struct sched *sched, nanos now)
{
	nanos span = now - sched->accounted;
	sched->accounted = now;
	if (sched->in_flight[QUEUE_SHORT] && streams_wait(sched))
		sched->short_debt += span;
	else
		sched->short_debt = MAX(0, sched->short_debt - span * (short_allowance / long_share));
	if (sched->short_debt >= short_allowance)
		sched->repaying = true;
	else if (!sched->short_debt)
		sched->repaying = false;
	sched->short_debt = MIN(sched->short_debt, short_allowance);
}

static bool next_long(struct sched *sched, nanos now, struct slice *slice, nanos *retry)
{
	if (commands_in_flight(sched) || !choose_stream(sched, now, retry))
		return false;
	struct stream *stream = sched->current;
	/* What came just before an idle job is most likely its own preparation. */
	bool paced = stream->class == QUEUE_IDLE ? sched->busy_seen > MAX(now - pacing_memory, sched->idle_began)
						 : now < sched->shorts_expected_until;
	if (stream->op == DISK_WRITE && paced) {
		nanos ready = sched->pacer.drained - pacing_backlog;
		if (ready > now) {
			*retry = ready;
			return false;
		}
		if (sched->pacer.fed >= pacing_flush_work) {
			*slice = (struct slice){.op = DISK_FLUSH, .class = stream->class};
			return launch(sched, slice, now);
		}
	}
	slice_of_stream(sched, slice, stream);
	launch(sched, slice, now);
	sched->turn_used += slice->expected;
	sched->turn_interrupted = false;
	if (stream->class == QUEUE_IDLE)
		sched->idle_served = now;
	return true;
}

bool sched_next(struct sched *sched, nanos now, struct slice *slice, nanos *retry)
{
	*retry = NEVER;
	account_share(sched, now);
	if (sched->repaying && streams_wait(sched) && !sched->settings->fifo) {
		if (next_long(sched, now, slice, retry))
			return true;
		if (commands_in_flight(sched))
			return false;
	}
	if (!sched->shorts.count)
		return next_long(sched, now, slice, retry);
	if (commands_in_flight(sched) >= (sched->settings->fifo ? 1 : DISK_DEPTH))
		return false;
	slice_of_shorts(sched, slice);
	sched->turn_interrupted = true;
	return launch(sched, slice, now);
}

static void observe_read(struct sched *sched, const struct slice *slice, nanos now)
{
	if (slice->block == slice->from && slice->start - sched->read_finished < MILLISECOND)
		model_observe_stream(&sched->model, slice->block, slice->blocks, now - sched->read_finished);
	else if (model_is_seek(&sched->model, slice->from, slice->block))
		model_observe_seek(&sched->model, slice->from, slice->block, slice->blocks, now - slice->start);
	sched->read_finished = now;
}

static void note_busy(struct sched *sched, nanos start, nanos now)
{
	if (start - sched->busy_seen >= lull)
		sched->busy_began = start;
	sched->busy_seen = now;
}

void sched_finished(struct sched *sched, const struct slice *slice, nanos now)
{
	account_share(sched, now);
	sched->in_flight[slice->class]--;
	if (slice->op == DISK_FLUSH)
		pacer_flushed(&sched->pacer, slice->start, now);
	else if (slice->class != QUEUE_IDLE)
		note_busy(sched, slice->start, now);
	if (slice->op == DISK_READ && slice->alone && !commands_in_flight(sched) && sched->pacer.drained < slice->start)
		observe_read(sched, slice, now);
}
