/*
 * Checks each member's labels, stamps and slots, and the log. The checkpoint that ends a repair rewrites stamps and
 * slots.
 */
#include "check/checker.h"
#include "format/codec.h"
#include "pool/backups.h"
#include "pool/blame.h"
#include "pool/labels.h"
#include "pool/slots.h"

enum { SECTOR_BYTES = 512, CHECKPOINT_LENGTH_AT = 12 };

static void overwrite(struct checker *checker, unsigned device, uint64_t block, void *contents)
{
	struct patch patch = {address_of(device, block), 1, .contents = contents};
	bytes_append(&checker->patches, &patch, sizeof(patch));
}

/*
 * A disk that starts with no label at all may have been wiped on purpose. But if its stamps are there and it ends with
 * its label, one stray write is the likelier cause.
 */
static enum problem judge_start(struct checker *checker, unsigned device, const struct label *label)
{
	struct queue *queue = pool_queue(checker->store.pool, device);
	uint8_t *block = allocate_aligned(BLOCK_BYTES);
	bool read = !queue_transfer(queue, QUEUE_SHORT, DISK_READ, 0, 1, block);
	bool wiped = read && label_is_wiped(block),
	     gone = read && label_decode(&(struct label){0}, block) == -EMEDIUMTYPE;
	free(block);
	unsigned stamps;
	stamps_read(queue, label, &stamps);
	checker->unmountable |= gone;
	if (gone && (!stamps || (!wiped && !label_is_at(queue, queue->disk->blocks - 1, label)))) {
		checker->overwritten |= UINT64_C(1) << device;
		return PROBLEM_OVERWRITTEN;
	}
	return wiped ? PROBLEM_WIPED : PROBLEM_LABEL;
}

static void check_end_labels(struct checker *checker, unsigned device, const struct label *label)
{
	const struct pool *pool = checker->store.pool;
	const uint64_t places[] = {label->blocks - 1, 0};
	for (size_t copy = 0; copy < COUNT_OF(places); copy++) {
		struct queue *queue = pool_queue(pool, device);
		if (!pool_good_blocks(pool, device, places[copy], 1) || label_is_at(queue, places[copy], label))
			continue;
		if (places[copy] && label_read(queue, places[copy], &(struct label){0}) == -EMEDIUMTYPE)
			checker->ends_overwritten |= UINT64_C(1) << device;
		found(checker, places[copy] ? PROBLEM_LABEL : judge_start(checker, device, label), 0, "at the %s of %s",
		      places[copy] ? "end" : "start", pool_device_name(pool, device));
		void *block = allocate_aligned(BLOCK_BYTES);
		label_encode(label, block);
		overwrite(checker, device, places[copy], block);
	}
}

/* The backups of the checkpoint need no check: every repair and every writable mount writes them anew. */
static void check_labels(struct checker *checker, unsigned device)
{
	const struct pool *pool = checker->store.pool;
	const struct member_record *record = pool_member_record(pool, device);
	struct label label = *pool_device_label(pool, device);
	label.blocks = MAX(label.blocks, record->blocks);
	check_end_labels(checker, device, &label);
	EACH_BACKUP_AREA (area, pool_backup_areas(pool, device)) {
		if (backup_label_is_at(pool_queue(pool, device), area, &label, record->blocks))
			continue;
		found(checker, PROBLEM_LABEL, 0, "in backup area %u of %s", area, pool_device_name(pool, device));
		void *block = allocate_aligned(BLOCK_BYTES);
		backup_label_encode(&label, area, record->backup_areas, block);
		overwrite(checker, device, backup_area_block(area), block);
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
	uint64_t generation = slot_generation(pool_queue(pool, device), pool_device_label(pool, device), slot);
	if (generation)
		return generation + 1 == store->state.generation;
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

static bool any_slot_is_left(const struct pool *pool)
{
	for (unsigned mirror = 0; mirror < pool->mirror_count; mirror++) {
		unsigned device = pool_mirror_device(pool, mirror);
		for (unsigned slot = 0; slot < 2 && pool_queue(pool, device); slot++)
			if (slot_generation(pool_queue(pool, device), pool_device_label(pool, device), slot))
				return true;
	}
	return false;
}

/* The log follows the slots. If it was overwritten with them, it looks as if it had ended there. */
static void check_backup_use(struct checker *checker)
{
	const struct store *store = &checker->store;
	if (any_slot_is_left(store->pool))
		return;
	checker->unmountable = true;
	if (!store->was_clean && !store->log.cut_short)
		found(checker, PROBLEM_LOG, 0,
		      "the slots before it were overwritten after a crash, so the last changes may be gone");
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
	check_backup_use(checker);
	check_log(checker);
}
