#include "sched/policy.h"

#include "sched/costs.h"
#include "sched/crowd.h"
#include "sched/restoring.h"
#include "sched/turns.h"

/* A turn is about twenty-five seeks long, so that streams lose some 4% of the platter's rate to each other. */
static const nanos turn_revolutions = 24;
/* How long the disk is kept free for a synchronous reader's next request. */
static const nanos anticipation_timeout = 3 * MILLISECOND;

/* Idle work starts once foreground work has paused for `idle_delay`. */
static const nanos idle_delay = 15 * MILLISECOND;
/* However busy the disk is, idle work gets a turn of `idle_turn` after waiting for `idle_deadline`. */
static const nanos idle_turn = 60 * MILLISECOND;
static const nanos idle_deadline = 1000 * MILLISECOND;
/* A pause this long ends a burst of foreground work. A burst longer than `contended_after` counts as contention. */
static const nanos foreground_gap = 150 * MILLISECOND;
static const nanos contended_after = 300 * MILLISECOND;

/* When short requests have kept streams waiting for `short_allowance`, the streams get `long_share` undisturbed. */
static const nanos short_allowance = 200 * MILLISECOND;
static const nanos long_share = 50 * MILLISECOND;

/* Pacing keeps the drive's write cache nearly empty, so that a short request does not wait for it to drain. */
static const nanos pacing_after = 100 * MILLISECOND;   /* it starts when a burst of short requests is this long */
static const nanos pacing_linger = 2000 * MILLISECOND; /* and ends this long after the last one */
/* The work left in the cache. A short request waits for this much; a drive that runs out loses a revolution. */
static const nanos pacing_backlog = 16 * MILLISECOND;

/* Syncs often come in a row. A slice between two of them would cost two seeks, so streams wait this long after one. */
static const nanos sync_anticipation = 400 * MICROSECOND;

/* Anticipation stops at a score of 0. It is then still tried at intervals, so that the score can recover. */
enum { ANTICIPATION_SCORE_MAX = 8, ANTICIPATION_PROBE_INTERVAL = 16 };

/* After frequent short requests, pacing ends sooner: after a few times the longest recent gap between them. */
enum { PAUSES_PACED = 8, PAUSE_DECAY = 12 };

enum { STREAM_WRITES_MAX = 3 };

/*
 * Independent reads go to the drive several at once, for it to order by rotation. That gains most if they lie close
 * together; distant ones are better off in the order of the sweep. So beyond the first few, their seeks add up to
 * little.
 */
enum { QUEUED_READS_MIN = 4, QUEUED_READS_MAX = 16 };
/* Scattered reads are sorted already, so the drive can only gain by seeing more, unless a short request is likely. */
enum { SCATTERED_READS_MAX = DISK_DEPTH - 4, SCATTERED_REVOLUTIONS = 8 };
/* A short request would wait for most of them. So after one, none are queued for a few times the gap before it. */
enum { GAPS_UNQUEUED = 3 };
static const nanos rival_gap_max = 10 * SECOND;

/* Each class has its own part of an SSD's queue. */
enum { SSD_LONG_DEPTH = 8, SSD_IDLE_DEPTH = 4 };
enum { SSD_SHORT_DEPTH = DISK_DEPTH - SSD_LONG_DEPTH - SSD_IDLE_DEPTH };

void sched_init(struct sched *sched, const struct sched_settings *settings, const struct disk *disk)
{
	*sched = (struct sched){
		.settings = settings,
		.command_blocks_max = CLAMP(disk->command_blocks_max, 1, SLICE_BLOCKS_MAX),
		.optimal_blocks = disk->optimal_blocks,
		.short_burst = BURST_NONE,
		.foreground_burst = BURST_NONE,
		.idle_burst = BURST_NONE,
		.anticipation_score = ANTICIPATION_SCORE_MAX / 2,
		.last_rival = -NEVER / 2,
	};
	model_init(&sched->model, &(struct calibration){0}, disk->blocks);
}

bool sched_contended(const struct sched *sched, nanos now)
{
	return burst_pause(&sched->foreground_burst, now) < foreground_gap &&
	       burst_length(&sched->foreground_burst) > contended_after;
}

unsigned sched_load(const struct sched *sched, uint64_t stream)
{
	struct key key = {stream, (uint64_t)QUEUE_LONG << 8 | DISK_READ};
	const struct stream *own = HOLDER(map_find(&sched->streams, key), struct stream, node),
			    *current = sched->current;
	/* The current stream is on no list of turns, and stays current even when it has run out of work. */
	unsigned load = (unsigned)sched->turns[QUEUE_LONG].count - (own && own != current);
	load += current && current != own && current->class == QUEUE_LONG && current->requests.count;
	load += sched->in_flight[QUEUE_SHORT] + sched->queued_reads;
	LIST_EACH (struct request, request, &sched->shorts, link)
		load += request->stream != stream;
	return load;
}

/* Queues */

static struct stream *stream_get(struct sched *sched, const struct request *request, nanos now)
{
	struct key key = {request->stream, (uint64_t)request->class << 8 | request->op};
	struct stream *stream = HOLDER(map_find(&sched->streams, key), struct stream, node);
	if (stream)
		return stream;
	stream = allocate(sizeof *stream);
	*stream = (struct stream){.class = request->class, .op = request->op, .waiting_since = now, .sweep_began = now};
	map_insert(&sched->streams, &stream->node, key);
	/* The deadline of new idle work counts from its arrival, not from the end of the previous burst. */
	if (stream->class == QUEUE_IDLE && !sched->turns[QUEUE_IDLE].count &&
	    burst_pause(&sched->idle_burst, now) > idle_deadline)
		sched->idle_burst = (struct burst){now, now};
	list_append(&sched->turns[stream->class], &stream->turn);
	return stream;
}

static void turn_end(struct sched *sched, nanos now)
{
	struct stream *stream = sched->current;
	sched->current = NULL;
	sched->anticipating_until = 0;
	/* A bunch ends with its stream's work; at a change of turns it goes on, or its time would start afresh. */
	sched->bunching &= stream && stream->requests.count;
	if (stream && stream->requests.count) {
		stream->waiting_since = now;
		list_append(&sched->turns[stream->class], &stream->turn);
	} else if (stream) {
		stream_free(sched, stream);
	}
}

void sched_destroy(struct sched *sched)
{
	turn_end(sched, 0);
	ASSERT(!sched->streams.count && !sched->shorts.count);
}

static void score_anticipation(struct sched *sched, bool hit)
{
	sched->anticipation_score = CLAMP(sched->anticipation_score + (hit ? 1 : -2), 0, ANTICIPATION_SCORE_MAX);
	sched->anticipating_until = 0;
}

/*
 * Paces bulk writes once short requests have kept coming for a while, or as soon as one finds a backlog in the drive's
 * cache. A brief burst, such as a mount or a path lookup, is no reason to slow the writes that follow it.
 */
static void record_short_arrival(struct sched *sched, nanos now)
{
	nanos pause = MIN(burst_pause(&sched->short_burst, now), pacing_linger);
	sched->short_pause = MAX(pause, sched->short_pause - sched->short_pause / PAUSE_DECAY);
	burst_record(&sched->short_burst, now, now, pacing_linger);
	if (burst_length(&sched->short_burst) > pacing_after || sched->pacer.drained > now + pacing_backlog)
		sched->pacing_until = now + CLAMP(PAUSES_PACED * sched->short_pause, pacing_after, pacing_linger);
}

/* A short request has met long work. The first in a long time may be the last, as when a job opens its files. */
static void record_rival(struct sched *sched, nanos now)
{
	nanos gap = now - sched->last_rival;
	sched->last_rival = now;
	sched->unqueued_until =
		MAX(sched->unqueued_until, now + pacing_after + (gap < rival_gap_max ? GAPS_UNQUEUED * gap : 0));
}

void sched_add(struct sched *sched, struct request *request, nanos now)
{
	request->queued = true;
	request->queued_in = NULL;
	if (request->class == QUEUE_SHORT && request->op != DISK_FLUSH && !request->patient) {
		record_short_arrival(sched, now);
		if (sched->in_flight[QUEUE_LONG] || sched->turns[QUEUE_LONG].count)
			record_rival(sched, now);
	}
	/* A flush holds up the drive's whole queue whenever it goes, so it gains nothing by waiting for a turn. */
	if (request->class == QUEUE_SHORT || request->op == DISK_FLUSH || sched->settings->fifo) {
		list_append(&sched->shorts, &request->link);
		return;
	}
	struct stream *stream = stream_get(sched, request, now);
	if (stream == sched->current && sched->anticipating_until)
		score_anticipation(sched, true);
	stream_insert(sched, stream, request, now);
}

static void change_class(struct sched *sched, struct request *request, enum queue_class class, bool awaited, nanos now)
{
	sched_remove(sched, request);
	request->class = class;
	request->awaited |= awaited;
	sched_add(sched, request, now);
}

/*
 * Also promotes the stream's reads that lie less than a revolution before the request. Coming back for them later would
 * cost a revolution, and a reader that skips about among small files would pay that again and again.
 */
static void promote_preceding(struct sched *sched, struct request *request, nanos now)
{
	uint64_t from = request->block - MIN(request->block, costs_of(&sched->model).track_blocks);
	from = sched->head <= request->block ? MAX(from, sched->head) : from;
	for (struct request *other; (other = stream_request_after(request->queued_in, from)) && other != request;)
		change_class(sched, other, QUEUE_SHORT, false, now);
}

void sched_promote(struct sched *sched, struct request *request, enum queue_class class, nanos now)
{
	if (!request->queued_in)
		return;
	if (class < request->class) {
		if (class == QUEUE_SHORT && request->stream == STREAM_SMALL_FILES && request->op == DISK_READ)
			promote_preceding(sched, request, now);
		change_class(sched, request, class, true, now);
	} else if (!request->awaited) {
		request->awaited = true;
		stream_note_waiter(request->queued_in, now);
	}
}

/* Dispatching */

unsigned sched_in_flight(const struct sched *sched)
{
	return sched->in_flight[QUEUE_SHORT] + sched->in_flight[QUEUE_LONG] + sched->in_flight[QUEUE_IDLE];
}

static bool dispatch(struct sched *sched, struct slice *slice, nanos now)
{
	slice->start = now;
	slice->expected = 0;
	slice->queued = false;
	slice->alone = !sched_in_flight(sched);
	slice->from = sched->head;
	sched->in_flight[slice->class]++;
	if (slice->op == DISK_FLUSH) {
		sched->bulk_cached = false;
		return true;
	}
	nanos transfer = model_transfer(&sched->model, slice->block, slice->blocks);
	nanos access = model_access(&sched->model, sched->head, slice->block);
	slice->expected = access + transfer;
	if (slice->op == DISK_WRITE)
		pacer_wrote(&sched->pacer, now, access, transfer);
	else
		crowd_note_read(sched, now);
	sched->head = slice->block + slice->blocks;
	restoring_note_slice(sched, slice);
	return true;
}

/* Turns */

static void turn_begin(struct sched *sched, enum queue_class class, nanos now)
{
	struct stream *chosen = sched->restoring.running ? restoring_next_stream(sched) : NULL;
	if (chosen)
		list_remove(&sched->turns[QUEUE_IDLE], &chosen->turn);
	else
		chosen = turns_take(sched, class, now);
	sched->current = chosen;
	sched->turn_time = 0;
	/*
	 * Restart a reader's sweep: it needs its lowest blocks first, even if it asked for them after the head passed.
	 */
	if (chosen->op == DISK_READ && !stream_is_scattered(chosen))
		chosen->position = 0;
	sched->turn_guaranteed = class == QUEUE_IDLE && !sched->restoring.running &&
				 burst_pause(&sched->foreground_burst, now) < idle_delay;
}

/* A synchronous reader has nothing queued between its requests. Wait for it as long as waiting has been paying off. */
static bool anticipate(struct sched *sched, nanos now)
{
	if (sched->anticipating_until && now >= sched->anticipating_until) {
		score_anticipation(sched, false);
		return false;
	}
	if (!sched->anticipating_until) {
		bool probe = ++sched->anticipation_probes % ANTICIPATION_PROBE_INTERVAL == 0;
		if (!sched->current->synchronous || !(sched->anticipation_score || probe))
			return false;
		sched->anticipating_until = now + anticipation_timeout;
	}
	return true;
}

static bool turn_expired(const struct sched *sched, nanos now)
{
	if (sched->current->class == QUEUE_IDLE && sched->turns[QUEUE_LONG].count)
		return !sched->turn_guaranteed || sched->turn_time >= idle_turn;
	/*
	 * Changing streams costs no extra seek when a short request has just moved the head. So a turn ends early after
	 * one, and runs longer while one is likely to come.
	 */
	nanos turn = turn_revolutions * model_revolution(&sched->model);
	/* Changing between reading and writing costs a flush as well. */
	const struct stream *next = HOLDER(sched->turns[QUEUE_LONG].first, struct stream, turn);
	turn *= next && next->op != sched->current->op ? 2 : 1;
	if (sched->turn_interrupted)
		return sched->turn_time >= turn / 2;
	return sched->turn_time >= (now < sched->pacing_until ? turn + turn / 2 : turn);
}

static bool long_work_waits(const struct sched *sched)
{
	const struct stream *current = sched->current;
	return sched->turns[QUEUE_LONG].count || (current && current->class == QUEUE_LONG && current->requests.count);
}

static bool streams_have_work(const struct sched *sched)
{
	return sched->turns[QUEUE_LONG].count || (sched->current && sched->current->requests.count) ||
	       sched->turns[QUEUE_IDLE].count;
}

/* Returns true with a stream that has work in `current`. Otherwise it may set `retry` to when to ask again. */
static bool choose_stream(struct sched *sched, nanos now, nanos *retry)
{
	struct stream *current = sched->current;
	if (sched->restoring.running) {
		if (!current || !current->restoring) {
			turn_end(sched, now);
			turn_begin(sched, QUEUE_IDLE, now);
		}
		return true;
	}
	bool idle_due = burst_pause(&sched->idle_burst, now) >= idle_deadline;
	bool quiet = burst_pause(&sched->foreground_burst, now) >= idle_delay;
	if (current && !turn_expired(sched, now) && (current->class == QUEUE_LONG || quiet || sched->turn_guaranteed)) {
		if (current->requests.count)
			return true;
		if (!streams_have_work(sched))
			return false;
		if (current->class == QUEUE_LONG && anticipate(sched, now)) {
			*retry = sched->anticipating_until;
			return false;
		}
	}
	turn_end(sched, now);
	bool idle_waits = sched->turns[QUEUE_IDLE].count;
	if (idle_waits && (idle_due || (quiet && !sched->turns[QUEUE_LONG].count)))
		turn_begin(sched, QUEUE_IDLE, now);
	else if (sched->turns[QUEUE_LONG].count)
		turn_begin(sched, QUEUE_LONG, now);
	else if (idle_waits)
		*retry = MIN(sched->foreground_burst.last + idle_delay, sched->idle_burst.last + idle_deadline);
	return sched->current != NULL;
}

/*
 * Keeps short requests from starving the streams. The excess grows while short requests keep a stream waiting, and
 * shrinks at other times. From when it reaches `short_allowance` until it is zero again, streams go first.
 */
static void update_share(struct sched *sched, nanos now)
{
	nanos span = now - sched->share_updated;
	bool held_up = sched->in_flight[QUEUE_SHORT] || sched->share_updated < sched->sync_expected_until;
	sched->share_updated = now;
	restoring_pass_time(sched, span);
	if (sched->restoring.running && long_work_waits(sched))
		return;
	if (held_up && streams_have_work(sched))
		sched->short_excess += span;
	else
		sched->short_excess = MAX(0, sched->short_excess - span * (short_allowance / long_share));
	if (sched->short_excess >= short_allowance)
		sched->shorts_throttled = true;
	else if (!sched->short_excess)
		sched->shorts_throttled = false;
	sched->short_excess = MIN(sched->short_excess, short_allowance);
}

static bool writes_are_paced(const struct sched *sched, enum queue_class class, nanos now)
{
	if (class != QUEUE_IDLE)
		return now < sched->pacing_until;
	/* Foreground work from before the idle burst does not count: most likely the idle job itself caused it. */
	return burst_pause(&sched->foreground_burst, now) < pacing_linger &&
	       sched->foreground_burst.last > sched->idle_burst.began;
}

/* A drive with no write cache loses a revolution after each write, unless it has the next one already. */
static bool may_add_slice(const struct sched *sched, nanos now)
{
	const struct stream *stream = sched->current;
	return sched_in_flight(sched) == sched->stream_writes && sched->stream_writes < STREAM_WRITES_MAX && stream &&
	       stream->class == QUEUE_LONG && stream->op == DISK_WRITE && stream->requests.count &&
	       !turn_expired(sched, now);
}

bool sched_may_queue(const struct sched *sched, nanos now)
{
	bool close = sched->queued_seeks < model_typical_access(&sched->model);
	unsigned most = close ? QUEUED_READS_MAX : QUEUED_READS_MIN;
	if (sched->current && stream_is_scattered(sched->current)) {
		bool brief = sched->queued_seeks < SCATTERED_REVOLUTIONS * model_revolution(&sched->model);
		most = brief && now >= sched->pacing_until ? SCATTERED_READS_MAX : QUEUED_READS_MIN;
	}
	return now >= sched->unqueued_until && sched->queued_reads < most &&
	       sched->in_flight[QUEUE_LONG] == sched->queued_reads && !sched->in_flight[QUEUE_IDLE] &&
	       sched_in_flight(sched) < DISK_DEPTH;
}

static bool next_from_streams(struct sched *sched, nanos now, struct slice *slice, nanos *retry)
{
	bool blocked = sched_in_flight(sched) && !may_add_slice(sched, now), may_queue = sched_may_queue(sched, now);
	if ((blocked && !(may_queue && long_work_waits(sched))) || !choose_stream(sched, now, retry))
		return false;
	struct stream *stream = sched->current;
	/* A lone read has nothing to be sorted with. In one command it would only wait for the readahead behind it. */
	bool has_company = sched->turns[QUEUE_LONG].count || sched->queued_reads;
	/* Scattered reads are company for each other. A drive would prefer them to a short request. */
	if (stream_is_scattered(stream))
		has_company = !sched->in_flight[QUEUE_SHORT];
	bool queues =
		may_queue && has_company && stream->class == QUEUE_LONG && stream_next_is_independent(sched, stream);
	bool backlogged = sched->pacer.drained > now + pacing_backlog;
	bool paced = stream->op == DISK_WRITE && writes_are_paced(sched, stream->class, now);
	bool waits = paced && backlogged && !sched->bunching;
	if (waits && !crowd_awaits_writeback(sched, now)) {
		*retry = sched->pacer.drained - pacing_backlog;
		return false;
	}
	/* Flush before reading, or the drive would destage a little between each two reads, and seek to and fro. */
	bool drains = stream->op == DISK_READ && backlogged && sched->bulk_cached;
	if (blocked && (drains || !queues))
		return false;
	if (drains || waits || (paced && !sched->bunching && pacer_wants_flush(&sched->pacer))) {
		*slice = (struct slice){.op = DISK_FLUSH, .class = stream->class};
		return dispatch(sched, slice, now);
	}
	slice_from_stream(sched, slice, stream, queues, now);
	dispatch(sched, slice, now);
	if (queues) {
		nanos access = model_access(&sched->model, slice->from, slice->block);
		slice->queued = true;
		slice->seek = MAX(access - model_revolution(&sched->model) / 2, 0);
		if (stream_is_scattered(stream))
			slice->seek += model_transfer(&sched->model, slice->block, slice->blocks);
		sched->queued_reads++;
		sched->queued_seeks += slice->seek;
	}
	sched->stream_writes += slice->op == DISK_WRITE;
	sched->bulk_cached = slice->op == DISK_WRITE;
	sched->bunch_began = sched->bunching ? sched->bunch_began : now;
	sched->bunching = paced && crowd_continues_bunch(sched, slice, now);
	sched->turn_time += slice->expected;
	sched->turn_interrupted = false;
	if (stream->class == QUEUE_IDLE)
		sched->idle_burst.last = now;
	return true;
}

/* An SSD has no seeks, so streams alternate slice by slice, and wait only for a place in the drive's queue. */
static bool next_for_ssd(struct sched *sched, nanos now, struct slice *slice)
{
	turn_end(sched, now);
	if (sched->shorts.count && sched->in_flight[QUEUE_SHORT] < SSD_SHORT_DEPTH) {
		slice_from_shorts(sched, slice);
		return dispatch(sched, slice, now);
	}
	bool quiet = burst_pause(&sched->foreground_burst, now) >= idle_delay &&
		     sched_in_flight(sched) == sched->in_flight[QUEUE_IDLE];
	if (sched->turns[QUEUE_LONG].count && sched->in_flight[QUEUE_LONG] < SSD_LONG_DEPTH)
		turn_begin(sched, QUEUE_LONG, now);
	else if (sched->turns[QUEUE_IDLE].count && sched->in_flight[QUEUE_IDLE] < (quiet ? SSD_IDLE_DEPTH : 1))
		turn_begin(sched, QUEUE_IDLE, now);
	else
		return false;
	slice_from_stream(sched, slice, sched->current, false, now);
	sched->stream_writes += slice->op == DISK_WRITE;
	return dispatch(sched, slice, now);
}

/* A stream that has the head keeps it for its turn, and one that short requests have starved gets it first. */
static bool long_work_has_right(const struct sched *sched, nanos now)
{
	const struct stream *current = sched->current;
	return (current && current->class == QUEUE_LONG && !sched->turn_interrupted && !turn_expired(sched, now)) ||
	       (sched->shorts_throttled && long_work_waits(sched));
}

bool sched_next(struct sched *sched, nanos now, struct slice *slice, nanos *retry)
{
	*retry = NEVER;
	if (sched->model.solid_state && !sched->settings->fifo)
		return sched_in_flight(sched) < DISK_DEPTH && next_for_ssd(sched, now, slice);
	update_share(sched, now);
	bool restores = restoring_update_run(sched, !long_work_has_right(sched, now));
	if ((restores || sched->shorts_throttled || sched->bunching) && streams_have_work(sched) &&
	    !sched->settings->fifo) {
		if (next_from_streams(sched, now, slice, retry))
			return true;
		if (sched_in_flight(sched))
			return false;
	}
	if (!sched->shorts.count && now < sched->sync_expected_until && streams_have_work(sched)) {
		*retry = sched->sync_expected_until;
		return false;
	}
	if (!sched->shorts.count)
		return next_from_streams(sched, now, slice, retry);
	if (sched_in_flight(sched) >= (sched->settings->fifo ? 1 : DISK_DEPTH) ||
	    !crowd_choose_short(sched, now, retry))
		return false;
	slice_from_shorts(sched, slice);
	sched->turn_interrupted = true;
	return dispatch(sched, slice, now);
}

/* Refines the model of the drive from a read that had the disk to itself. */
static void observe_read(struct sched *sched, const struct slice *slice, nanos now)
{
	if (slice->block == slice->from && slice->start - sched->last_read_end < MILLISECOND)
		model_observe_stream(&sched->model, slice->block, slice->blocks, now - sched->last_read_end);
	else if (model_is_seek(&sched->model, slice->from, slice->block))
		model_observe_seek(&sched->model, slice->from, slice->block, slice->blocks, now - slice->start);
	sched->last_read_end = now;
}

static void observe_flush(struct sched *sched, const struct slice *slice, nanos now)
{
	const struct request *request = slice->part_count ? slice->parts[0].request : NULL;
	if (request && request->then_flush && !request->patient)
		sched->sync_expected_until = now + sync_anticipation;
	/* The drive serves reads before it empties its cache, so among many of them a flush shows nothing. */
	if (now < sched->crowded_until)
		pacer_forget_writes(&sched->pacer);
	pacer_flushed(&sched->pacer, &sched->model, slice->start, now, slice->alone);
}

void sched_finished(struct sched *sched, const struct slice *slice, nanos now)
{
	update_share(sched, now);
	sched->in_flight[slice->class]--;
	sched->queued_reads -= slice->queued;
	sched->queued_seeks -= slice->queued ? slice->seek : 0;
	sched->stream_writes -= slice->op == DISK_WRITE && slice->class != QUEUE_SHORT;
	if (slice->spun_up || now - slice->start >= COMMAND_SLOW) {
		pacer_forget_writes(&sched->pacer);
		return;
	}
	if (slice->op == DISK_FLUSH)
		observe_flush(sched, slice, now);
	else if (slice->class != QUEUE_IDLE)
		burst_record(&sched->foreground_burst, slice->start, now, foreground_gap);
	if (!sched->model.solid_state && slice->op == DISK_READ && slice->alone && !sched_in_flight(sched) &&
	    sched->pacer.drained < slice->start)
		observe_read(sched, slice, now);
}
