#include "sched/standby.h"

/* An idle drive is asked this often, so for this long it may sleep unnoticed. */
static const nanos ask_interval = 5 * SECOND;
/* No drive spins up in less, and no healthy one that spins is this late after a rest. */
static const nanos spin_up_min = SECOND;
static const nanos spin_up_max = 20 * SECOND;

/* By then a drive has written its cache out anyway. */
static const nanos flush_delay = SECOND;

struct standby {
	bool mute;	    /* it does not say its power mode */
	bool answered;	    /* it has before, so it is asked again */
	bool refused;	    /* to spin down; that has been logged */
	nanos asked, told;  /* when it last was: for its mode, and to spin down */
	uint64_t requests;  /* that it had served when it was asked */
	nanos others_seen;  /* when it was last found to have worked, or woken, for somebody else */
	nanos asleep_since; /* by its own word, or NEVER */
	nanos timer;	    /* the shortest rest after which it had to spin up, or NEVER */

	/* From the end of a rest until a command has needed the platters. A write may need only the drive's cache. */
	bool waking, counted;
	nanos rest, rest_ended;
	nanos spun_up; /* when it last had */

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

/* It may lie in the future. */
static nanos asleep_since(const struct queue *queue)
{
	const struct standby *standby = queue->standby;
	nanos spindown = queue->sched.settings->spindown;
	nanos timer = spindown ? MIN(spindown, standby->timer) : standby->timer;
	if (queue->in_flight || queue->dead || queue->sched.model.solid_state)
		return NEVER;
	if (!standby->mute || timer == NEVER)
		return standby->asleep_since;
	return MIN(standby->asleep_since, idle_since(queue) + timer);
}

bool standby_asleep(const struct queue *queue)
{
	return asleep_since(queue) <= runtime_now(queue->runtime);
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

/* Returns whether it was asleep. */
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

void standby_end_rest(struct queue *queue)
{
	struct standby *standby = queue->standby;
	nanos now = runtime_now(queue->runtime), rest = now - idle_since(queue);
	bool asleep = wake(queue);
	if (!asleep && standby->waking && now - standby->rest_ended < spin_up_max) {
		standby->rest = MAX(standby->rest, rest);
	} else if (asleep || rest >= spin_up_min) {
		standby->waking = true;
		standby->counted = asleep;
		standby->rest = rest;
		standby->rest_ended = now;
	}
}

bool standby_observe(struct queue *queue, const struct slice *slice)
{
	struct standby *standby = queue->standby;
	nanos now = runtime_now(queue->runtime);
	standby->waking &= slice->start - standby->rest_ended < spin_up_max;
	if (!standby->waking)
		return slice->start < standby->spun_up;
	bool late = now - MAX(slice->start + slice->expected, queue->sched.pacer.drained) >= spin_up_min;
	if (late) {
		queue->stats.spin_ups += !standby->counted;
		standby->timer = MIN(standby->timer, MAX(standby->rest, ask_interval));
		standby->spun_up = now;
	} else if (slice->op != DISK_WRITE && standby->rest >= standby->timer) {
		standby->timer = NEVER;
	}
	standby->waking = !late && slice->op == DISK_WRITE;
	return late;
}

static void ask(struct queue *queue)
{
	struct standby *standby = queue->standby;
	struct disk_power power = queue->disk->ask_power(queue->disk);
	nanos now = runtime_now(queue->runtime);
	bool worked = standby->asked > queue->rested_since && power.requests != standby->requests;
	if (power.mode == POWER_STANDBY) {
		standby->asleep_since = MIN(standby->asleep_since, now);
	} else if (worked || (power.mode == POWER_SPINNING && standby->asleep_since != NEVER)) {
		wake(queue);
		standby->others_seen = now;
	}
	standby->mute = power.mode == POWER_UNKNOWN;
	standby->answered |= !standby->mute;
	standby->requests = power.requests;
	standby->asked = now;
}

static void spin_down(struct queue *queue)
{
	struct standby *standby = queue->standby;
	int result = queue->disk->spin_down(queue->disk);
	standby->told = runtime_now(queue->runtime);
	if (!result)
		standby->asleep_since = standby->told;
	else if (!standby->refused)
		log_line("%s cannot be put to sleep (%s); it sleeps only if its own timer is set", queue->disk->name,
			 strerror(-result));
	standby->refused |= result != 0;
}

/* A failure sticks to the queue, for the next who flushes. */
static void flush_done(struct request *request)
{
}

bool standby_tend(struct queue *queue, nanos *again)
{
	struct standby *standby = queue->standby;
	nanos now = runtime_now(queue->runtime);
	nanos spindown = queue->sched.settings->spindown;
	/* Flushing what was written would wake the disk if it were left for later. */
	bool may_sleep = spindown || standby->answered || standby->timer != NEVER;
	bool to_flush = may_sleep && queue->durable < queue->written && !queue->flush_error && !standby_asleep(queue);
	nanos flush_at = to_flush ? queue->rested_since + MIN(flush_delay, spindown ? spindown / 2 : NEVER) : NEVER;
	bool to_stop = spindown && standby->asleep_since == NEVER && standby->told <= idle_since(queue);
	nanos stop_at = to_stop ? idle_since(queue) + spindown : NEVER;
	bool to_ask = spindown || standby->answered || !standby->mute;
	nanos ask_at = to_ask ? MAX(standby->asked, queue->rested_since) + ask_interval : NEVER;
	if (now >= flush_at) {
		standby->flush = (struct request){.op = DISK_FLUSH, .class = QUEUE_IDLE, .done = flush_done};
		queue_submit(queue, &standby->flush);
	} else if (now >= ask_at || (now >= stop_at && standby->asked < stop_at)) {
		/* Also just before it is stopped, in case somebody else has used it. */
		ask(queue);
	} else if (now >= stop_at) {
		spin_down(queue);
	}
	*again = MIN(flush_at, MIN(ask_at, stop_at));
	return now >= *again;
}
