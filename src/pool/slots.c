#include "pool/slots.h"

#include "pool/backups.h"
#include "pool/blame.h"
#include "pool/failure.h"
#include "pool/labels.h"
#include "pool/mirrors.h"

static int wait_and_flush(struct pool *pool, struct transfers *writes, enum safeguard safeguard, uint64_t devices,
			  const char *what)
{
	int result = pool_wait(pool, writes, WRITE_ESSENTIAL, what);
	if (result)
		return result;
	if (runtime_keeps(pool->runtime, safeguard)) {
		EACH_DEVICE (device, devices)
			transfers_add(writes, pool_queue(pool, device), DISK_FLUSH, 0, 0, NULL);
	}
	return pool_wait(pool, writes, WRITE_ESSENTIAL, what);
}

/* A stamp or checkpoint. It goes to the first of its `places`, which are `spacing` blocks apart, that is not bad. */
struct fixed_record {
	const char *what;
	uint64_t first, spacing;
	unsigned places;
	uint32_t blocks;
	uint8_t *bytes[DEVICES_MAX]; /* NULL if that member does not get it */
};

static uint64_t place_of(const struct pool *pool, const struct fixed_record *record, unsigned device)
{
	uint64_t block = record->first;
	for (unsigned place = 1;
	     place < record->places && pool_good_blocks(pool, device, block, record->blocks) < record->blocks; place++)
		block += record->spacing;
	return block;
}

/* After a failed write: tries the later locations, and returns whether one took the record. */
static bool write_alternate(struct pool *pool, const struct fixed_record *record, unsigned device, uint64_t failed)
{
	while (pool_blame_blocks(pool, device, failed, record->blocks, record->what)) {
		uint64_t block = place_of(pool, record, device);
		if (block == failed)
			break;
		if (!queue_transfer(pool_queue(pool, device), QUEUE_SHORT, DISK_WRITE, block, record->blocks,
				    record->bytes[device]))
			return true;
		failed = block;
	}
	return false;
}

/* Leaves in `writes` the members on which every location failed. */
static void write_record(struct pool *pool, const struct fixed_record *record, struct transfers *writes)
{
	uint64_t blocks[DEVICES_MAX];
	for (unsigned device = 0; device < DEVICES_MAX; device++) {
		blocks[device] = place_of(pool, record, device);
		if (record->bytes[device])
			transfers_add(writes, pool_queue(pool, device), DISK_WRITE, blocks[device], record->blocks,
				      record->bytes[device]);
	}
	if (!transfers_wait(writes) || !writes->failed_devices)
		return;
	for (unsigned device = 0; device < DEVICES_MAX; device++)
		if (writes->failed_devices >> device & 1 && write_alternate(pool, record, device, blocks[device]))
			writes->failed_devices &= ~(UINT64_C(1) << device);
	writes->result = writes->failed_devices ? writes->result : 0;
}

static int write_stamps(struct pool *pool, uint64_t generation, uint64_t devices)
{
	struct transfers writes = {.runtime = pool->runtime, .class = QUEUE_LONG, .stream = STREAM_METADATA};
	uint8_t *stamps = allocate_aligned(2 * BLOCK_BYTES * pool->device_count);
	struct fixed_record record = {"a stamp", STAMP_BLOCK, .spacing = 2, .places = STAMP_PLACES, .blocks = 2};
	EACH_DEVICE (device, devices) {
		struct member *member = &pool->members[device];
		uint8_t *pair = stamps + 2 * BLOCK_BYTES * device;
		stamp_encode(member->record.member, &(struct stamp){generation, pool->lineage}, pair);
		memcpy(pair + BLOCK_BYTES, pair, BLOCK_BYTES);
		record.bytes[device] = pair;
		member->stamped = member->queue->modified + 1;
	}
	write_record(pool, &record, &writes);
	int result = wait_and_flush(pool, &writes, SAFEGUARD_NODE_FLUSH, devices, "cannot write a checkpoint");
	free(stamps);
	return result;
}

/* While a member is recorded as left out, a stamp beyond its epoch would look like split brain after a power cut. */
static bool takes_stamps(const struct pool *pool, unsigned device)
{
	return pool_member_works(pool, device) && (!(pool->members[device].record.flags & MEMBER_LEFT_OUT) ||
						   !runtime_keeps(pool->runtime, SAFEGUARD_RETURN_RECORD));
}

/* A stamp serves only to detect an outdated clone of the disk, so it is not worth a spin-up. A pending flush is. */
static bool stamp_can_wait(const struct pool *pool, unsigned device)
{
	const struct member *member = &pool->members[device];
	return pool_member_sleeps(pool, device) && member->stamped != UINT64_MAX &&
	       member->queue->durable >= member->queue->exposed;
}

int pool_stamp_members(struct pool *pool, uint64_t generation, bool last)
{
	uint64_t stamped = pool_select(pool, takes_stamps), devices = 0;
	EACH_DEVICE (device, stamped) {
		const struct member *member = &pool->members[device];
		bool due = member->stamped != member->queue->modified && (last || !stamp_can_wait(pool, device));
		if (due || pool_is_mirror(pool, device))
			devices |= UINT64_C(1) << device;
	}
	int result = write_stamps(pool, generation, devices);
	for (unsigned device = 0; device < pool->device_count && !result; device++)
		if (devices >> device & 1 && pool_member_works(pool, device))
			pool->members[device].record.generation = generation;
	return result;
}

int pool_stamp_all(struct pool *pool, uint64_t generation)
{
	return write_stamps(pool, generation, pool_select(pool, takes_stamps));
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
	struct fixed_record record = {"a checkpoint", label_slot_block(&pool->label, slot),
				      .blocks = (uint32_t)BLOCKS_IN(image->length)};
	record.spacing = label_alternate_slot_block(&pool->label, slot) - record.first;
	record.places = record.blocks <= record.spacing ? 2 : 1;
	for (unsigned device = 0; device < DEVICES_MAX; device++)
		record.bytes[device] = devices >> device & 1 ? blocks : NULL;
	write_record(pool, &record, &writes);
	if (slot)
		pool_write_backup_checkpoints(pool, image, devices);
	int result = wait_and_flush(pool, &writes, slot ? SAFEGUARD_SECOND_SLOT_FLUSH : SAFEGUARD_FIRST_SLOT_FLUSH,
				    devices, "cannot write a checkpoint slot");
	free(blocks);
	return result;
}

int pool_write_slot(struct pool *pool, const struct bytes *image, unsigned slot)
{
	return write_slot(pool, image, slot, pool_mirror_set(pool));
}

bool pool_slot_was_stale(const struct pool *pool, unsigned device, unsigned slot)
{
	return pool->members[device].stale_slots >> slot & 1;
}

int pool_equalize_slots(struct pool *pool, const struct bytes *recovered)
{
	struct transfers none = {.runtime = pool->runtime, .class = QUEUE_SHORT};
	uint64_t present = 0;
	for (unsigned device = 0; device < DEVICES_MAX; device++)
		present |= (uint64_t)(pool_queue(pool, device) != NULL) << device;
	int result = wait_and_flush(pool, &none, SAFEGUARD_RECOVERY_FLUSH, present, "cannot flush what was recovered");
	for (unsigned slot = 0; slot < 2 && !result && recovered->length; slot++) {
		uint64_t stale = 0;
		for (unsigned device = 0; device < DEVICES_MAX; device++)
			stale |= (uint64_t)(pool_slot_was_stale(pool, device, slot) ||
					    (slot && pool_backup_areas(pool, device)))
				 << device;
		result = write_slot(pool, recovered, slot, stale & present & pool_mirror_set(pool));
	}
	return result;
}

/* Durably writes to a fixed place. Returns 1; or 0 if that place is bad; or an error if the whole member is at fault.
 */
static int write_unless_bad(struct pool *pool, unsigned device, uint64_t block, const struct bytes *data,
			    const char *what)
{
	uint32_t blocks = (uint32_t)BLOCKS_IN(data->length);
	if (pool_good_blocks(pool, device, block, blocks) < blocks)
		return 0;
	uint8_t *bytes = memcpy(allocate_aligned(data->length), data->data, data->length);
	int result = queue_transfer(pool_queue(pool, device), QUEUE_SHORT, DISK_WRITE, block, blocks, bytes);
	result = result ? result : queue_transfer(pool_queue(pool, device), QUEUE_SHORT, DISK_FLUSH, 0, 0, NULL);
	free(bytes);
	return !result ? 1 : pool_blame_blocks(pool, device, block, blocks, what) ? 0 : result;
}

int pool_rewrite_labels(struct pool *pool, const struct label *label)
{
	const struct bytes encoded = {(uint8_t[BLOCK_BYTES]){0}, BLOCK_BYTES};
	label_encode(label, encoded.data);
	pool_write_backup_labels(pool, label, pool_backup_areas(pool, label->device), false);
	int last = write_unless_bad(pool, label->device, label->blocks - 1, &encoded, "a label");
	int first = last < 0 ? last : write_unless_bad(pool, label->device, 0, &encoded, "a label");
	return first < 0 || (!first && !last)
		       ? pool_write_failed(pool, label->device, -EIO, WRITE_OPTIONAL, "cannot write its labels")
		       : 0;
}

int pool_outdate_slots(struct pool *pool, unsigned device)
{
	const struct bytes zeros = {(uint8_t[BLOCK_BYTES]){0}, BLOCK_BYTES};
	int result = pool_erase_backup_checkpoints(pool, device);
	for (unsigned slot = 0; slot < 2 && result >= 0; slot++) {
		struct checkpoint old;
		struct bytes image = {0};
		if (!slot_read(pool_queue(pool, device), pool_device_label(pool, device), slot, &old)) {
			old.generation = 1;
			checkpoint_encode(&old, &image);
			checkpoint_free(&old);
		}
		const struct bytes *contents = image.length ? &image : &zeros;
		uint64_t first = label_slot_block(&pool->label, slot);
		uint64_t alternate = label_alternate_slot_block(&pool->label, slot);
		result = write_unless_bad(pool, device, first, contents, "a checkpoint");
		/* The alternate location is erased, unless it has to stand in for a bad first one. */
		if (result >= 0 && first + BLOCKS_IN(image.length) <= alternate)
			result = write_unless_bad(pool, device, alternate, result ? &zeros : contents, "a checkpoint");
		bytes_free(&image);
	}
	return MIN(result, 0);
}

void pool_erase_slots(struct pool *pool, unsigned device)
{
	int result = pool_erase_backup_checkpoints(pool, device);
	result = result ? result : slots_erase(pool_queue(pool, device), &pool->label);
	if (result)
		pool_write_failed(pool, device, result, WRITE_OPTIONAL, "its old checkpoints cannot be erased");
}
