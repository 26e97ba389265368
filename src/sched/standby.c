#include "sched/standby.h"

#include "sched/meter.h"

/* How often an idle drive is polled, and so how long it may sleep unnoticed. */
static const nanos poll_interval = 5 * SECOND;
/* No drive spins up faster than this, and no healthy, spinning drive is this late with a command. */
static const nanos spin_up_min = SECOND;

/* Written data is flushed after this much idle time. By then the drive has emptied its cache, so that is cheap. */
static const nanos flush_delay = SECOND;

struct standby {
	bool hides_mode; /* the last poll gave no power mode */
	bool answered;	 /* an earlier poll did, so we keep polling */
	bool postponed;
	bool refused;		     /* it has refused to spin down, and we have logged that */
	nanos polled_at, stopped_at; /* when it was last polled, and last told to spin down */
	uint64_t requests;	     /* the kernel's count of its requests at the last poll */
	nanos others_seen;	     /* when we last saw that another program had used or woken it */
	nanos asleep_since;	     /* as the drive reported, or NEVER */
	nanos timer;		     /* the shortest idle time that was followed by a spin-up, or NEVER */

	/*
	 * `waking` lasts from the end of an idle time until a command has needed the platters, which a cached write
	 * does not. `counted` says that this spin-up is in the statistics already.
	 */
	bool waking, counted;
	nanos idle_time, idle_ended;
	nanos spun_up; /* when the last spin-up ended */

	struct request flush;
	nanos accounted; /* `asleep_ns` holds all sleep before this */
};

struct standby *standby_create(void)
{
	struct standby *standby = allocate(sizeof *standby);
	standby->asleep_since = standby->timer = NEVER;
	return standby;
}

static nanos idle_since(const struct queue *queue)
{
	return MAX(queue->rested_since, queue->standby->others_seen);
}

nanos standby_idle_limit(const struct queue *queue)
{
	nanos spindown = queue->sched.settings->spindown;
	return queue->sched.model.solid_state ? NEVER : MIN(spindown ? spindown : NEVER, queue->standby->timer);
}

/* When the disk fell asleep, or will if nothing happens; or NEVER. */
static nanos asleep_since(const struct queue *queue)
{
	const struct standby *standby = queue->standby;
	nanos timer = standby_idle_limit(queue);
	if (queue->in_flight || queue->dead || queue->sched.model.solid_state)
		return NEVER;
	if (!standby->hides_mode || timer == NEVER)
		return standby->asleep_since;
	return MIN(standby->asleep_since, idle_since(queue) + timer);
}

bool standby_asleep(const struct queue *queue)
{
	return asleep_since(queue) <= runtime_now(queue->runtime);
}

/* No drive's own timer is shorter than `poll_interval`. */
bool standby_may_be_spinning_up(const struct queue *queue)
{
	const struct standby *standby = queue->standby;
	return standby->waking && (standby->counted || standby->idle_time >= poll_interval) &&
	       runtime_now(queue->runtime) - standby->idle_ended < SPIN_UP_MAX;
}

bool standby_may_sleep(const struct queue *queue)
{
	bool resting = !queue->in_flight && runtime_now(queue->runtime) - idle_since(queue) >= spin_up_min;
	return standby_asleep(queue) || (resting && !queue->standby->answered && !queue->sched.model.solid_state);
}

void standby_update_stats(struct queue *queue)
{
	nanos now = runtime_now(queue->runtime);
	nanos from = MAX(asleep_since(queue), MAX(queue->standby->accounted, queue->stats.since));
	queue->stats.asleep_ns += from < now ? (uint64_t)(now - from) : 0;
	queue->standby->accounted = now;
}

void standby_retune(struct queue *queue)
{
	queue->disk->interrupt(queue->disk);
}

void standby_postpone(struct queue *queue, bool postponed)
{
	if (!queue)
		return;
	queue->standby->postponed = postponed;
	standby_retune(queue);
}

/* Notes that the disk is spinning. Returns whether it had been asleep. */
static bool wake(struct queue *queue)
{
	bool asleep = standby_asleep(queue);
	if (asleep) {
		standby_update_stats(queue);
		queue->stats.spin_ups++;
	}
	queue->standby->asleep_since = NEVER;
	return asleep;
}

void standby_end_idle(struct queue *queue)
{
	struct standby *standby = queue->standby;
	nanos now = runtime_now(queue->runtime), idle_time = now - idle_since(queue);
	bool asleep = wake(queue);
	if (!asleep && standby->waking && now - standby->idle_ended < SPIN_UP_MAX) {
		standby->idle_time = MAX(standby->idle_time, idle_time);
	} else if (asleep || idle_time >= spin_up_min) {
		standby->waking = true;
		standby->counted = asleep;
		standby->idle_time = idle_time;
		standby->idle_ended = now;
	}
}

bool standby_observe(struct queue *queue, const struct slice *slice)
{
	struct standby *standby = queue->standby;
	nanos now = runtime_now(queue->runtime);
	standby->waking &= slice->start - standby->idle_ended < SPIN_UP_MAX;
	if (!standby->waking)
		return slice->start < standby->spun_up;
	bool late = now - MAX(slice->start + slice->expected, queue->sched.pacer.drained) >= spin_up_min;
	if (late) {
		queue->stats.spin_ups += !standby->counted;
		standby->timer = MIN(standby->timer, MAX(standby->idle_time, poll_interval));
		standby->spun_up = now;
	} else if (slice->op != DISK_WRITE && standby->idle_time >= standby->timer) {
		standby->timer = NEVER;
	}
	standby->waking = !late && slice->op == DISK_WRITE;
	return late;
}

static void poll_mode(struct queue *queue)
{
	struct standby *standby = queue->standby;
	queue->waiting_since = runtime_now(queue->runtime);
	struct disk_power power = queue->disk->ask_power(queue->disk);
	queue->waiting_since = NEVER;
	nanos now = runtime_now(queue->runtime);
	bool worked = standby->polled_at > queue->rested_since && power.requests != standby->requests;
	if (power.mode == POWER_STANDBY) {
		standby->asleep_since = MIN(standby->asleep_since, now);
	} else if (worked || (power.mode == POWER_SPINNING && standby->asleep_since != NEVER)) {
		if (wake(queue))
			meter_woken_by_others(queue);
		standby->others_seen = now;
	}
	standby->hides_mode = power.mode == POWER_UNKNOWN;
	standby->answered |= !standby->hides_mode;
	standby->requests = power.requests;
	standby->polled_at = now;
}

static void spin_down(struct queue *queue)
{
	struct standby *standby = queue->standby;
	queue->waiting_since = runtime_now(queue->runtime);
	int result = queue->disk->spin_down(queue->disk);
	queue->waiting_since = NEVER;
	standby->stopped_at = runtime_now(queue->runtime);
	if (!result)
		standby->asleep_since = standby->stopped_at;
	else if (!standby->refused)
		log_line("%s cannot be put to sleep (%s); it sleeps only if its own timer is set", queue->disk->name,
			 strerror(-result));
	standby->refused |= result != 0;
}

/* A failure stays in `flush_error`, and is reported by the next flush. */
static void flush_done(struct request *request)
{
}

bool standby_run_idle(struct queue *queue, nanos *again, struct request **flush)
{
	struct standby *standby = queue->standby;
	nanos now = runtime_now(queue->runtime);
	nanos spindown = queue->sched.settings->spindown;
	/* Flush before the disk sleeps, or a later fsync would wake it only for that. */
	bool may_sleep = spindown || standby->answered || standby->timer != NEVER;
	bool to_flush = may_sleep && queue->durable < queue->written && !queue->flush_error && !standby_asleep(queue);
	nanos flush_at = to_flush ? queue->rested_since + MIN(flush_delay, spindown ? spindown / 2 : NEVER) : NEVER;
	bool to_stop = spindown && !standby->postponed && standby->asleep_since == NEVER &&
		       standby->stopped_at <= idle_since(queue);
	nanos stop_at = to_stop ? MAX(queue->used_at, standby->others_seen) + spindown : NEVER;
	bool to_poll = spindown || standby->answered || !standby->hides_mode;
	nanos poll_at = to_poll ? MAX(standby->polled_at, queue->rested_since) + poll_interval : NEVER;
	if (now >= flush_at) {
		standby->flush = (struct request){.op = DISK_FLUSH, .class = QUEUE_IDLE, .done = flush_done};
		*flush = &standby->flush;
	} else if (now >= poll_at || (now >= stop_at && standby->polled_at < stop_at)) {
		/* Also poll just before a spin-down, in case another program has used the drive. */
		poll_mode(queue);
	} else if (now >= stop_at) {
		spin_down(queue);
	}
	*again = MIN(flush_at, MIN(poll_at, stop_at));
	return now >= *again;
}
