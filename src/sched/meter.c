#include "sched/meter.h"

#include "sched/seek_time.h"

static const nanos long_rest = 10 * SECOND;
static const nanos visit_gap = SECOND;
/* No drive's cache holds more than it can transfer in this time. */
static const nanos cached_transfer_max = SECOND / 2;

/* A flush mostly waits for the latest writes: the drive has long put the earlier ones on the platter. */
enum { CACHED_WRITES_KEPT = 128 };

struct cached_write {
	struct cause cause;
	nanos work; /* by the model */
};

struct meter {
	nanos charged_until;
	struct cached_write cached[CACHED_WRITES_KEPT]; /* a ring */
	uint64_t cached_count;				/* since the last flush */
	nanos uncharged; /* the work that those have left in the drive's cache, and nobody has paid for yet */

	struct seek_time seek_time;
	nanos drained_at; /* when the drive, left idle, is expected to have emptied its write cache */

	struct wake_history history;
	struct wakeup opening; /* the command that ended the latest rest */
	uint64_t spin_ups;     /* how many of the queue's are in the history */
	nanos visited;
};

static const struct cause scheduler_cause = {.service = "scheduler"};

struct meter *meter_create(void)
{
	return allocate(sizeof(struct meter));
}

const struct wake_history *meter_history(const struct queue *queue)
{
	return &queue->meter->history;
}

static const struct cause *cause_of(const struct slice *slice)
{
	return slice->part_count ? &slice->parts[0].request->cause : &scheduler_cause;
}

static void charge(const struct queue *queue, const struct cause *cause, struct usage usage)
{
	if (queue->ledger)
		ledger_charge(queue->ledger, cause, queue->device, usage);
}

/* Charges up to `time` for the emptying of the drive's cache, and returns how much. */
static nanos charge_last_writer(const struct queue *queue, nanos time)
{
	struct meter *meter = queue->meter;
	time = CLAMP(time, 0, meter->uncharged);
	meter->uncharged -= time;
	if (time)
		charge(queue, &meter->cached[(meter->cached_count - 1) % CACHED_WRITES_KEPT].cause,
		       (struct usage){.time = time});
	return time;
}

/* Wake-ups */

/* Mere rests make way first, so that they do not push the real spin-ups out of the history. */
static void add_wakeup(struct wake_history *history, struct wakeup wakeup)
{
	struct wakeup *all = history->wakeups;
	if (history->wakeup_count == WAKEUPS_KEPT) {
		unsigned index = 0;
		while (index < WAKEUPS_KEPT && all[index].spun_up)
			index++;
		index %= WAKEUPS_KEPT;
		memmove(all + index, all + index + 1, (--history->wakeup_count - index) * sizeof *all);
	}
	all[history->wakeup_count++] = wakeup;
}

static bool is_same_visitor(const struct cause *one, const struct cause *other)
{
	if (one->service || other->service)
		return one->service == other->service;
	return one->operation == other->operation && one->inode == other->inode && one->uid == other->uid &&
	       strcmp(one->command, other->command) == 0;
}

static void add_visit(struct wake_history *history, const struct cause *cause, nanos now)
{
	struct visitor *visitor = history->visitors, *oldest = visitor, *end = visitor + history->visitor_count;
	for (; visitor < end && !is_same_visitor(&visitor->cause, cause); visitor++)
		oldest = visitor->last < oldest->last ? visitor : oldest;
	if (visitor == end) {
		if (history->visitor_count == VISITORS_KEPT)
			visitor = oldest;
		else
			history->visitor_count++;
		*visitor = (struct visitor){.first = now};
	}
	visitor->cause = *cause;
	visitor->visits++;
	visitor->last = now;
}

/* A drive that hides its power mode shows a spin-up only afterwards, by a late command. */
static void note_spin_up(struct queue *queue)
{
	struct meter *meter = queue->meter;
	struct wake_history *history = &meter->history;
	if (meter->spin_ups == queue->stats.spin_ups)
		return;
	meter->spin_ups = queue->stats.spin_ups;
	meter->opening.spun_up = true;
	history->wakeup_count -=
		history->wakeup_count && history->wakeups[history->wakeup_count - 1].time == meter->opening.time;
	add_wakeup(history, meter->opening);
	history->visitor_count = 0;
	if (!meter->opening.by_others)
		add_visit(history, &meter->opening.cause, meter->opening.time);
}

void meter_woken_by_others(struct queue *queue)
{
	nanos now = runtime_now(queue->runtime);
	queue->meter->opening = (struct wakeup){.time = now, .rest = now - queue->rested_since, .by_others = true};
	note_spin_up(queue);
}

static void end_rest(struct queue *queue, const struct slice *slice)
{
	struct meter *meter = queue->meter;
	nanos rest = slice->start - queue->rested_since;
	/* The flush that follows a cached write may be what waits for the spin-up, but the write has caused it. */
	if ((rest >= visit_gap && (slice->op != DISK_FLUSH || rest >= long_rest)) ||
	    meter->spin_ups != queue->stats.spin_ups)
		meter->opening = (struct wakeup){.time = slice->start, .rest = rest, .cause = *cause_of(slice)};
	if (rest >= long_rest) {
		queue->stats.wakeups++;
		add_wakeup(&meter->history, meter->opening);
	}
}

/* Charges */

/* Takes a part's share off `*time`. Taking each from what is left makes the shares add up exactly. */
static nanos take_share(nanos *time, nanos part, nanos *whole)
{
	nanos share = part == *whole ? *time : (nanos)((double)*time * (double)part / (double)*whole);
	*time -= share;
	*whole -= part;
	return share;
}

static void charge_flush(struct queue *queue, const struct slice *slice, nanos time)
{
	struct meter *meter = queue->meter;
	const struct cached_write *end = meter->cached + MIN(meter->cached_count, CACHED_WRITES_KEPT);
	nanos work = 0;
	for (const struct cached_write *write = meter->cached; write < end; write++)
		work += write->work;
	if (!work)
		charge(queue, cause_of(slice), (struct usage){.time = time});
	for (const struct cached_write *write = meter->cached; write < end; write++)
		charge(queue, &write->cause, (struct usage){.time = take_share(&time, write->work, &work)});
	meter->cached_count = 0;
	meter->uncharged = 0;
}

static void charge_transfer(struct queue *queue, const struct slice *slice, nanos time, bool sent)
{
	struct meter *meter = queue->meter;
	nanos blocks = slice->blocks;
	if (slice->op == DISK_READ)
		time -= charge_last_writer(queue, time - slice->expected);
	else if (sent)
		meter->uncharged = CLAMP(meter->uncharged + slice->expected - time, 0, cached_transfer_max);
	for (const struct slice_part *part = slice->parts; part < slice->parts + slice->part_count; part++) {
		struct usage usage = {.time = take_share(&time, part->blocks, &blocks)};
		*(slice->op == DISK_READ ? &usage.bytes_read : &usage.bytes_written) =
			sent * part->blocks * BLOCK_BYTES;
		charge(queue, &part->request->cause, usage);
		if (slice->op == DISK_WRITE && sent)
			meter->cached[meter->cached_count++ % CACHED_WRITES_KEPT] = (struct cached_write){
				part->request->cause, 1 + slice->expected * part->blocks / slice->blocks};
	}
}

/* With no command in flight the drive empties its write cache, and reads ahead. */
static void meter_idle_time(struct queue *queue, nanos now)
{
	struct meter *meter = queue->meter;
	nanos idle = now - queue->rested_since, writing = CLAMP(meter->drained_at - queue->rested_since, 0, idle);
	queue->stats.seek_ns += (uint64_t)seek_time_of_pause(&meter->seek_time, &queue->sched, writing, idle - writing);
	charge_last_writer(queue, writing);
}

void meter_issue(struct queue *queue, const struct slice *slice)
{
	struct meter *meter = queue->meter;
	if (!queue->in_flight) {
		meter->charged_until = slice->start;
		meter_idle_time(queue, slice->start);
	}
	if (queue->dead || queue->sched.model.solid_state)
		return;
	if (!queue->in_flight)
		end_rest(queue, slice);
	if (slice->op != DISK_FLUSH && slice->start - meter->visited >= visit_gap) {
		meter->visited = slice->start;
		add_visit(&meter->history, cause_of(slice), slice->start);
	}
	note_spin_up(queue);
}

void meter_complete(struct queue *queue, const struct slice *slice, bool sent)
{
	struct meter *meter = queue->meter;
	nanos now = runtime_now(queue->runtime), took = now - meter->charged_until;
	meter->charged_until = now;
	queue->stats.busy_ns += (uint64_t)took;
	if (slice->op == DISK_FLUSH)
		charge_flush(queue, slice, took);
	else
		charge_transfer(queue, slice, took, sent);
	if (sent && !queue->sched.model.solid_state) {
		queue->stats.seek_ns +=
			(uint64_t)seek_time_of_command(&meter->seek_time, &queue->sched, slice, took, now);
		meter->drained_at = queue->sched.pacer.drained;
	}
	note_spin_up(queue);
}
