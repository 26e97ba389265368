/* The fixed places of each member, and the log. The checkpoint that ends a repair rewrites stamps and slots. */
#include "store/members.h"

#include "check/checker.h"
#include "format/codec.h"

enum { SECTOR_BYTES = 512, CHECKPOINT_LENGTH_AT = 12 };

static void overwrite(struct checker *checker, unsigned device, uint64_t block, void *contents)
{
	struct patch patch = {device, block, 1, .contents = contents};
	bytes_append(&checker->patches, &patch, sizeof(patch));
}

static void check_labels(struct checker *checker, unsigned device)
{
	const struct member *member = &checker->store.members[device];
	struct label label = member->label;
	label.blocks = MAX(label.blocks, checker->store.state.members[device].blocks);
	const uint64_t places[] = {label.blocks - 1, 0};
	for (size_t copy = 0; copy < COUNT_OF(places); copy++) {
		if (label_is_at(member->queue, places[copy], &label))
			continue;
		found(checker, PROBLEM_LABEL, 0, "at the %s of %s", places[copy] ? "end" : "start", member->disk->name);
		void *block = allocate_aligned(BLOCK_BYTES);
		label_encode(&label, block);
		overwrite(checker, device, places[copy], block);
	}
}

static uint64_t check_stamps(struct checker *checker, const struct member *member)
{
	unsigned valid;
	uint64_t generation = stamps_read(member->queue, &member->label, &valid);
	if (valid < 2)
		found(checker, PROBLEM_STAMP, 0, "%u of 2 on %s", 2 - valid, member->disk->name);
	return generation;
}

/* Whether a power cut during the last checkpoint of an unmount can have left the slot so: behind, or torn. */
static bool slot_is_unfinished(const struct store *store, const struct member *member, unsigned slot)
{
	struct checkpoint checkpoint;
	if (!slot_read(member->queue, &member->label, slot, &checkpoint, NULL)) {
		checkpoint_free(&checkpoint);
		return checkpoint.generation + 1 == store->state.generation;
	}
	uint8_t *block = allocate_aligned(BLOCK_BYTES);
	bool torn = !queue_transfer(member->queue, QUEUE_SHORT, DISK_READ, label_slot_block(&member->label, slot), 1,
				    block) &&
		    checkpoint_blocks(&member->label, block) && load_u32(block, CHECKPOINT_LENGTH_AT) > SECTOR_BYTES;
	free(block);
	return torn;
}

static void check_slots(struct checker *checker)
{
	const struct store *store = &checker->store;
	for (unsigned mirror = 0; mirror < store->state.mirror_count; mirror++) {
		const struct member *member = &store->members[store->state.mirrors[mirror]];
		for (unsigned slot = 0; slot < 2; slot++)
			if (member->stale_slots >> slot & 1 && !slot_is_unfinished(store, member, slot))
				found(checker, PROBLEM_SLOT, 0, "slot %u on %s", slot, member->disk->name);
	}
}

static void check_log(struct checker *checker)
{
	const struct store *store = &checker->store;
	if (!store->log.unreadable)
		return;
	found(checker, PROBLEM_LOG, 0, "after %" PRIu64 " frames", store->log.replayed_frames);
	for (unsigned mirror = 0; mirror < store->state.mirror_count; mirror++)
		overwrite(checker, store->state.mirrors[mirror], label_log_block(&store->label) + store->log.head.block,
			  memset(allocate_aligned(BLOCK_BYTES), 0, BLOCK_BYTES));
}

void check_members(struct checker *checker)
{
	const struct store *store = &checker->store;
	bool at_rest = store->was_clean;
	for (unsigned device = 0; device < store->state.member_count; device++) {
		if (!store_queue(store, device))
			continue;
		check_labels(checker, device);
		at_rest &= check_stamps(checker, &store->members[device]) <= store->state.generation;
	}
	/* Otherwise a checkpoint may have been under way, and the next mount levels the slots. */
	if (at_rest)
		check_slots(checker);
	check_log(checker);
}
