#include "pool/failure.h"

#include "pool/roles.h"
#include "pool/wake.h"
#include "sched/hindrance.h"

static const char *name_of(const struct pool *pool, unsigned device)
{
	const char *name = pool_device_name(pool, device);
	return name ? name : "a missing device";
}

bool pool_survives_without(const struct pool *pool, unsigned device)
{
	for (unsigned mirror = 0; mirror < pool->mirror_count; mirror++)
		if (pool->mirrors[mirror] != device && pool_member_works(pool, pool->mirrors[mirror]))
			return true;
	return false;
}

void pool_leave_out(struct pool *pool, unsigned device)
{
	queue_kill(pool_queue(pool, device));
	pool->changes++;
	waitq_wake(pool->runtime, pool->recorder);
	pool_update_roles(pool);
}

int pool_fail_member(struct pool *pool, unsigned device, int error, const char *what)
{
	NO_SLEEP(pool->runtime);
	struct error why;
	error_set(&why, error, "%.400s: %s", name_of(pool, device), what);
	if (device >= DEVICES_MAX || !pool_survives_without(pool, device) || !pool->recorder)
		return pool->stop ? pool->stop(pool->owner, error, why.text) : error;
	if (!pool_member_works(pool, device))
		return 0;
	log_line("%s (%s); the volume goes on without it", why.text, strerror(-error));
	pool_leave_out(pool, device);
	return 0;
}

/*
 * The last mirror is not failed, since it may answer again. But it may have lost power, and with it the contents of its
 * write cache, and no later flush would report that. So any unflushed write counts as a failed flush.
 */
static void on_silent_disk(struct queue *queue)
{
	if (pool_survives_without(queue->owner, queue->device))
		pool_fail_member(queue->owner, queue->device, -EIO, "it does not answer");
	else if (queue->durable < queue->written)
		queue->flush_error = -EIO;
}

/*
 * If the other mirrors do not answer either, the fault is more likely in a controller or an enclosure. Failing all
 * disks but one would then lower the protection, and let no writer go on.
 */
static void on_hung_disk(struct queue *queue)
{
	struct pool *pool = queue->owner;
	for (unsigned mirror = 0; mirror < pool->mirror_count; mirror++) {
		const struct queue *other = pool_mirror_queue(pool, mirror);
		if (other != queue && queue_hindrance(other) < HINDRANCE_STALLED) {
			pool_fail_member(pool, queue->device, -ETIMEDOUT, "it has stopped answering");
			return;
		}
	}
	log_line("%s does not answer; the volume cannot go on without it, and waits", queue->disk->name);
}

static void on_sick_disk(struct queue *queue)
{
	struct pool *pool = queue->owner;
	waitq_wake(pool->runtime, &pool->sickness);
}

static bool is_expendable(const struct queue *queue)
{
	return pool_survives_without(queue->owner, queue->device);
}

void pool_watch_queue(struct pool *pool, struct queue *queue)
{
	static const struct queue_watcher watcher = {on_silent_disk, on_hung_disk, on_sick_disk, is_expendable};
	queue->owner = pool;
	queue->watcher = pool->recorder ? &watcher : NULL;
}

bool pool_probe_if_vanished(struct queue *queue)
{
	if (!queue || queue->dead || !queue->disk->has_vanished || !queue->disk->has_vanished(queue->disk))
		return false;
	if (!queue->stats.classes[QUEUE_SHORT].depth)
		probe_disk(queue, 0, EFFORT_FULL);
	return true;
}

int pool_write_failed(struct pool *pool, unsigned device, int error, enum write_need need, const char *what)
{
	if (need == WRITE_ESSENTIAL)
		return pool_fail_member(pool, device, error, what);
	log_line("%.400s: %s (%s)", name_of(pool, device), what, strerror(-error));
	return error;
}

int pool_wait(struct pool *pool, struct transfers *writes, enum write_need need, const char *what)
{
	int error = transfers_wait(writes);
	if (error && !writes->failed_devices)
		return pool_write_failed(pool, DEVICES_MAX, error, need, what);
	int result = 0;
	EACH_DEVICE (device, writes->failed_devices) {
		int outcome = pool_write_failed(pool, device, error, need, what);
		result = result ? result : outcome;
	}
	if (!result) {
		writes->result = 0;
		writes->failed_devices = 0;
	}
	return result;
}

void pool_count_checksum_errors(struct pool *pool, unsigned device, uint64_t count)
{
	ASSERT(device < DEVICES_MAX);
	pool->members[device].record.errors.checksums += count;
}

void pool_reset_errors(struct pool *pool, unsigned device)
{
	ASSERT(device < DEVICES_MAX);
	pool->members[device].record.errors = (struct member_errors){0};
	struct queue *queue = pool_queue(pool, device);
	if (!queue)
		return;
	queue->slow_forgiven = queue->stats.slow_commands;
	queue->condition.slow_until = 0;
}

int pool_flush_exposed(struct pool *pool)
{
	struct transfers flushes = {.runtime = pool->runtime, .class = QUEUE_SHORT};
	for (unsigned device = 0; device < pool->device_count; device++) {
		struct queue *queue = pool_queue(pool, device);
		if (queue && runtime_keeps(pool->runtime, SAFEGUARD_EXPOSED_FLUSH))
			transfers_add_flush(&flushes, queue, queue->exposed);
	}
	return pool_wait(pool, &flushes, WRITE_ESSENTIAL, "cannot flush written data");
}
