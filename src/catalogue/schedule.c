/*
 * When a catalogue is updated. It should have every change within a minute, and certainly before its disk sleeps. Yet
 * it must wake no disk, keep none awake, and take next to none of a busy disk's time. Nothing here sleeps.
 */
#include "catalogue/catalogue.h"
#include "sched/standby.h"

/* That leaves the rest of the minute for the periodic commit before it, and for the update itself. */
static const nanos lag_max = 25 * SECOND;
/* A disk that has finished its work is updated sooner, since its own timer may stop it; but not more often than this.
 */
static const nanos rest_time = 3 * SECOND, rest_interval = 15 * SECOND;
/*
 * Changes of names alone must not keep a disk from its own timer, which may be up to 5.5 hours. So once it has had no
 * work for this long, the time between its updates doubles.
 */
static const nanos long_idle = 600 * SECOND, idle_interval_max = 6 * 3600 * SECOND;
static const nanos just_used = 2 * SECOND, poll_interval = SECOND, sleep_poll_interval = 5 * SECOND;

bool catalogue_is_wanted(const struct space *space, unsigned device)
{
	const struct pool *pool = space->store->pool;
	return pool_device_state(pool, device) == MEMBER_ACTIVE && !pool_is_mirror(pool, device) &&
	       (space->devices[device].guarded || space->devices[device].used || space_device_is_open(space, device));
}

bool catalogue_is_writable(const struct pool *pool, unsigned device)
{
	return pool_member_works(pool, device) && !pool_member_is_leaving(pool, device) &&
	       !(pool_member_record(pool, device)->flags & MEMBER_FAILING);
}

bool catalogue_has_leftovers(const struct space *space, unsigned number)
{
	const struct space_device *device = &space->devices[number];
	if (!catalogue_is_wanted(space, number))
		return device->guarded || device->retained || device->areas.length;
	return !device->guarded && device->retained;
}

bool catalogue_is_behind(const struct catalogue *catalogue)
{
	return catalogue->stale || catalogue->store->changed > catalogue->covered;
}

uint64_t catalogue_room(const struct catalogue *catalogue)
{
	return space_device_free(catalogue->space, catalogue->device) +
	       catalogue->space->devices[catalogue->device].retained;
}

bool catalogue_lacks_data(const struct catalogue *catalogue)
{
	return !catalogue->published || catalogue->space->devices[catalogue->device].gained > catalogue->covered;
}

/* An update syncs the store. It may bring a commit forward only if others have just used the mirrors anyway. */
static bool may_use_mirrors(const struct catalogue *catalogue, nanos now)
{
	const struct store *store = catalogue->store;
	for (unsigned mirror = 0; mirror < store->pool->mirror_count && store->unsynced_since != NEVER; mirror++) {
		const struct queue *queue = pool_mirror_queue(store->pool, mirror);
		if (queue && !queue->sched.model.solid_state && !queue->in_flight &&
		    queue->used_at <= MAX(now - just_used, catalogue->keeper->synced_at))
			return false;
	}
	return !pool_a_mirror_sleeps(store->pool);
}

/* Half way to the sleep of a disk that has had work since the last update; or NEVER. */
static nanos before_sleep(const struct catalogue *catalogue, const struct queue *queue)
{
	nanos limit = queue ? standby_idle_limit(queue) : NEVER;
	return limit != NEVER && queue->used_at > catalogue->updated_at ? queue->used_at + limit / 2 : NEVER;
}

static nanos wanted_time(const struct catalogue *catalogue, const struct queue *queue)
{
	const struct pool *pool = catalogue->store->pool;
	nanos due = catalogue->behind_since + lag_max, idle = catalogue->updated_at - queue->used_at;
	if (!catalogue->published || queue->sched.model.solid_state)
		return catalogue->published ? due : catalogue->behind_since;
	if (idle < 0)
		due = MIN(due, MAX(queue->used_at + rest_time, catalogue->updated_at + rest_interval));
	else if (!queue->sched.settings->spindown && (idle > long_idle || standby_idle_limit(queue) != NEVER))
		due = MAX(due, catalogue->updated_at + MIN(idle, idle_interval_max));
	due = MIN(due, before_sleep(catalogue, queue));
	for (unsigned mirror = 0; mirror < pool->mirror_count && catalogue_lacks_data(catalogue); mirror++)
		due = MIN(due, before_sleep(catalogue, pool_mirror_queue(pool, mirror)));
	return due;
}

nanos catalogue_due(const struct catalogue *catalogue, nanos now)
{
	const struct pool *pool = catalogue->store->pool;
	const struct queue *queue = pool_queue(pool, catalogue->device);
	if (!catalogue_is_writable(pool, catalogue->device) || store_refusal(catalogue->store))
		return NEVER;
	/* Nothing says when a disk is used or wakes, so we look. */
	nanos poll = standby_idle_limit(queue) / 4;
	if (!pool_member_awake(pool, catalogue->device) || pool_a_mirror_sleeps(pool))
		return now + MIN(poll, sleep_poll_interval);
	bool has_new_room = catalogue->error == -ENOSPC && catalogue_room(catalogue) > catalogue->room_at_failure;
	nanos retry_at = has_new_room ? MIN(catalogue->retry_at, catalogue->updated_at + lag_max) : catalogue->retry_at;
	nanos due = MAX(wanted_time(catalogue, queue), retry_at), next = now + MIN(poll, poll_interval);
	return due > now ? MIN(due, next) : may_use_mirrors(catalogue, now) ? now : next;
}
