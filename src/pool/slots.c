/* A set of devices here is a word with a bit for each. */
#include "pool/slots.h"

#include "pool/failure.h"
#include "pool/labels.h"

static uint64_t mirror_devices(const struct pool *pool)
{
	uint64_t devices = 0;
	for (unsigned mirror = 0; mirror < pool->mirror_count; mirror++)
		devices |= UINT64_C(1) << pool->mirrors[mirror];
	return devices;
}

static int wait_and_flush(struct pool *pool, struct transfers *writes, enum safeguard safeguard, uint64_t devices,
			  const char *what)
{
	if (!transfers_wait(writes) && runtime_keeps(pool->runtime, safeguard))
		for (unsigned device = 0; device < DEVICES_MAX; device++)
			if (devices >> device & 1)
				transfers_add(writes, pool_queue(pool, device), DISK_FLUSH, 0, 0, NULL);
	return pool_wait(pool, writes, WRITE_ESSENTIAL, what);
}

int pool_stamp_members(struct pool *pool, uint64_t generation)
{
	struct transfers writes = {.runtime = pool->runtime, .class = QUEUE_LONG, .stream = STREAM_METADATA};
	uint8_t *stamps = allocate_aligned(2 * BLOCK_BYTES * pool->device_count);
	uint64_t devices = mirror_devices(pool);
	for (unsigned device = 0; device < pool->device_count; device++) {
		struct member *member = &pool->members[device];
		if (!member->queue || member->record.state != MEMBER_ACTIVE ||
		    (member->stamped == member->queue->written && !pool_is_mirror(pool, device)))
			continue;
		uint8_t *pair = stamps + 2 * BLOCK_BYTES * device;
		stamp_encode(member->record.member, generation, pair);
		memcpy(pair + BLOCK_BYTES, pair, BLOCK_BYTES);
		transfers_add(&writes, member->queue, DISK_WRITE, STAMP_BLOCK, 2, pair);
		member->stamped = member->queue->written + 1;
		member->record.generation = generation;
		devices |= UINT64_C(1) << device;
	}
	int result = wait_and_flush(pool, &writes, SAFEGUARD_NODE_FLUSH, devices, "cannot write a checkpoint");
	free(stamps);
	return result;
}

void pool_renew_stamps(struct pool *pool, unsigned device)
{
	pool->members[device].stamped = UINT64_MAX;
}

static int write_slot(struct pool *pool, const struct bytes *image, unsigned slot, uint64_t devices)
{
	struct transfers writes = {.runtime = pool->runtime, .class = QUEUE_LONG, .stream = STREAM_METADATA};
	ASSERT(image->length <= pool->label.slot_blocks * BLOCK_BYTES);
	uint8_t *blocks = memcpy(allocate_aligned(image->length), image->data, image->length);
	for (unsigned device = 0; device < DEVICES_MAX; device++)
		if (devices >> device & 1)
			transfers_add(&writes, pool_queue(pool, device), DISK_WRITE, pool_slot_block(pool, slot),
				      BLOCKS_IN(image->length), blocks);
	int result = wait_and_flush(pool, &writes, slot ? SAFEGUARD_SECOND_SLOT_FLUSH : SAFEGUARD_FIRST_SLOT_FLUSH,
				    devices, "cannot write a checkpoint slot");
	free(blocks);
	return result;
}

int pool_write_slot(struct pool *pool, const struct bytes *image, unsigned slot)
{
	return write_slot(pool, image, slot, mirror_devices(pool));
}

bool pool_slot_was_stale(const struct pool *pool, unsigned device, unsigned slot)
{
	return pool->members[device].stale_slots >> slot & 1;
}

int pool_level_slots(struct pool *pool, const struct bytes *recovered)
{
	struct transfers none = {.runtime = pool->runtime, .class = QUEUE_SHORT};
	uint64_t present = 0;
	for (unsigned device = 0; device < DEVICES_MAX; device++)
		present |= (uint64_t)(pool_queue(pool, device) != NULL) << device;
	int result = wait_and_flush(pool, &none, SAFEGUARD_RECOVERY_FLUSH, present, "cannot flush what was recovered");
	for (unsigned slot = 0; slot < 2 && !result && recovered->length; slot++) {
		uint64_t stale = 0;
		for (unsigned device = 0; device < DEVICES_MAX; device++)
			stale |= (uint64_t)pool_slot_was_stale(pool, device, slot) << device;
		result = write_slot(pool, recovered, slot, stale & present & mirror_devices(pool));
	}
	return result;
}

void pool_erase_slots(struct pool *pool, unsigned device)
{
	int result = slots_erase(pool_queue(pool, device), &pool->label);
	if (result)
		pool_write_failed(pool, device, result, WRITE_OPTIONAL, "its old checkpoints cannot be erased");
}
