#include "pool/failure.h"

int pool_write_failed(struct pool *pool, unsigned device, int error, enum write_need need, const char *what)
{
	const char *name = pool_device_name(pool, device);
	struct error why;
	error_set(&why, error, "%.400s: %s", name ? name : "a missing device", what);
	if (need == WRITE_ESSENTIAL)
		return pool->stop(pool->owner, error, why.text);
	log_line("%s (%s)", why.text, strerror(-error));
	return error;
}

int pool_wait(struct pool *pool, struct transfers *writes, enum write_need need, const char *what)
{
	int error = transfers_wait(writes);
	if (error && !writes->failed_devices)
		return pool_write_failed(pool, DEVICES_MAX, error, need, what);
	int result = 0;
	for (unsigned device = 0; device < DEVICES_MAX; device++)
		if (writes->failed_devices >> device & 1)
			result = pool_write_failed(pool, device, error, need, what);
	return result;
}

int pool_fail_member(struct pool *pool, unsigned device, int error, const char *what)
{
	if (pool_is_mirror(pool, device))
		return pool_write_failed(pool, device, error, WRITE_ESSENTIAL, what);
	if (!pool_member_works(pool, device))
		return 0;
	log_line("%s: %s (%s); the volume goes on without it", pool_device_name(pool, device), what, strerror(-error));
	queue_kill(pool_queue(pool, device));
	if (pool->status_changed)
		pool->status_changed(pool->observer, device);
	return 0;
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
