/*
 * Checks each member's labels, stamps and slots, and the log. The checkpoint that ends a repair rewrites stamps and
 * slots.
 */
#include "check/checker.h"
#include "format/codec.h"
#include "pool/blame.h"
#include "pool/labels.h"
#include "pool/slots.h"

enum { SECTOR_BYTES = 512, CHECKPOINT_LENGTH_AT = 12 };

static void overwrite(struct checker *checker, unsigned device, uint64_t block, void *contents)
{
	struct patch patch = {address_of(device, block), 1, .contents = contents};
	bytes_append(&checker->patches, &patch, sizeof(patch));
}

static void check_labels(struct checker *checker, unsigned device)
{
	const struct pool *pool = checker->store.pool;
	struct label label = *pool_device_label(pool, device);
	label.blocks = MAX(label.blocks, pool_device_blocks(pool, device));
	const uint64_t places[] = {label.blocks - 1, 0};
	for (size_t copy = 0; copy < COUNT_OF(places); copy++) {
		if (!pool_good_blocks(pool, device, places[copy], 1) ||
		    label_is_at(pool_queue(pool, device), places[copy], &label))
			continue;
		found(checker, PROBLEM_LABEL, 0, "at the %s of %s", places[copy] ? "end" : "start",
		      pool_device_name(pool, device));
		void *block = allocate_aligned(BLOCK_BYTES);
		label_encode(&label, block);
		overwrite(checker, device, places[copy], block);
	}
}

static uint64_t check_stamps(struct checker *checker, unsigned device)
{
	const struct pool *pool = checker->store.pool;
	unsigned valid;
	uint64_t generation = stamps_read(pool_queue(pool, device), pool_device_label(pool, device), &valid).generation;
	if (valid < 2)
		found(checker, PROBLEM_STAMP, 0, "%u of 2 on %s", 2 - valid, pool_device_name(pool, device));
	return generation;
}

/*
 * Whether the slot is one generation behind, or torn, as a power cut in the last checkpoint of an unmount can leave it.
 */
static bool slot_is_unfinished(const struct store *store, unsigned device, unsigned slot)
{
	const struct pool *pool = store->pool;
	struct checkpoint checkpoint;
	if (!slot_read(pool_queue(pool, device), pool_device_label(pool, device), slot, &checkpoint, NULL)) {
		checkpoint_free(&checkpoint);
		return checkpoint.generation + 1 == store->state.generation;
	}
	uint8_t *block = allocate_aligned(BLOCK_BYTES);
	bool torn = !queue_transfer(pool_queue(pool, device), QUEUE_SHORT, DISK_READ,
				    label_slot_block(&pool->label, slot), 1, block) &&
		    checkpoint_blocks(pool_device_label(pool, device), block) &&
		    load_u32(block, CHECKPOINT_LENGTH_AT) > SECTOR_BYTES;
	free(block);
	return torn;
}

static void check_slots(struct checker *checker)
{
	const struct store *store = &checker->store;
	for (unsigned mirror = 0; mirror < store->pool->mirror_count; mirror++) {
		unsigned device = pool_mirror_device(store->pool, mirror);
		for (unsigned slot = 0; slot < 2; slot++)
			if (pool_slot_was_stale(store->pool, device, slot) && !slot_is_unfinished(store, device, slot))
				found(checker, PROBLEM_SLOT, 0, "slot %u on %s", slot,
				      pool_device_name(store->pool, device));
	}
}

static void check_log(struct checker *checker)
{
	const struct store *store = &checker->store;
	for (unsigned mirror = 0; mirror < store->pool->mirror_count && !store->log.cut_short; mirror++)
		if (store->log.damaged_mirrors >> mirror & 1)
			found(checker, PROBLEM_LOG_COPY, 0, "on %s",
			      pool_device_name(store->pool, pool_mirror_device(store->pool, mirror)));
	if (!store->log.cut_short)
		return;
	struct error loss;
	log_describe_loss(&store->log, &loss);
	found(checker, PROBLEM_LOG, 0, "%s", loss.text);
	for (unsigned mirror = 0; mirror < store->pool->mirror_count; mirror++)
		if (pool_mirror_queue(store->pool, mirror))
			overwrite(checker, pool_mirror_device(store->pool, mirror),
				  label_log_block(&store->pool->label) + store->log.head.block,
				  memset(allocate_aligned(BLOCK_BYTES), 0, BLOCK_BYTES));
}

void check_members(struct checker *checker)
{
	const struct store *store = &checker->store;
	bool at_rest = store->was_clean;
	for (unsigned device = 0; device < store->pool->device_count; device++) {
		if (!pool_queue(store->pool, device))
			continue;
		check_labels(checker, device);
		at_rest &= check_stamps(checker, device) <= store->state.generation;
	}
	/*
	 * After a crash a checkpoint may have been under way, so unequal slots are normal, and the next mount
	 * equalizes them.
	 */
	if (at_rest)
		check_slots(checker);
	check_log(checker);
}
