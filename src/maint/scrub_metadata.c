/* Every copy of the metadata. What is in use changes only in a checkpoint, so judging holds `checkpointing`. */
#include "maint/scrub.h"

#include "pool/blame.h"
#include "pool/failure.h"
#include "pool/labels.h"
#include "pool/slots.h"
#include "store/members.h"
#include "store/zones.h"

enum { STEP_NODES = 128 };

static void note_damage(struct scrub *scrub, const char *what, unsigned device, uint64_t block, bool healed)
{
	struct store *store = &scrub->fs->store;
	/* It has failed meanwhile, and the volume no longer relies on its metadata. */
	if (!pool_member_works(store->pool, device))
		return;
	struct metadata_damage damage = {what, device, block, healed};
	log_line("%s: the %s at block %" PRIu64 " %s", pool_device_name(store->pool, device), what, block,
		 healed ? "was damaged, and is healed" : "is damaged");
	store->damaged |= !healed;
	bytes_append(&scrub->metadata, &damage, sizeof(damage));
}

static bool may_heal(const struct store *store)
{
	return store->writable && !store->failure;
}

static void scrub_labels(struct scrub *scrub, unsigned device)
{
	struct store *store = &scrub->fs->store;
	const struct label *label = pool_device_label(store->pool, device);
	const uint64_t places[] = {0, label->blocks - 1};
	bool sound[COUNT_OF(places)];
	for (size_t copy = 0; copy < COUNT_OF(places); copy++)
		sound[copy] = !pool_good_blocks(store->pool, device, places[copy], 1) ||
			      label_is_at(pool_queue(store->pool, device), places[copy], label);
	for (size_t copy = 0; copy < COUNT_OF(places); copy++)
		if (!sound[copy])
			note_damage(scrub, "label", device, places[copy],
				    may_heal(store) && !pool_heal_labels(store->pool, device));
}

static void scrub_stamps(struct scrub *scrub, unsigned device)
{
	struct store *store = &scrub->fs->store;
	unsigned valid;
	stamps_read(pool_queue(store->pool, device), pool_device_label(store->pool, device), &valid);
	if (valid == 2)
		return;
	pool_renew_stamps(store->pool, device);
	note_damage(scrub, "stamp", device, STAMP_BLOCK, may_heal(store) && !store_checkpoint_held(store, NO_REWRITE));
}

static void scrub_slots(struct scrub *scrub, unsigned device)
{
	struct store *store = &scrub->fs->store;
	for (unsigned slot = 0; slot < 2; slot++)
		if (!store_slot_is_sound(store, device, slot))
			note_damage(scrub, "slot", device, pool_slot_block(store->pool, slot),
				    may_heal(store) && !store_checkpoint_held(store, NO_REWRITE));
}

void scrub_members(struct scrub *scrub)
{
	struct store *store = &scrub->fs->store;
	gate_enter(store->runtime, &store->checkpointing);
	for (unsigned mirror = 0; mirror < pool_mirror_count(store->pool); mirror++)
		if (pool_member_works(store->pool, pool_mirror_device(store->pool, mirror)))
			scrub_slots(scrub, pool_mirror_device(store->pool, mirror));
	for (unsigned device = 0; device < pool_device_count(store->pool); device++) {
		if (pool_member_works(store->pool, device)) {
			scrub_labels(scrub, device);
			scrub_stamps(scrub, device);
		}
	}
	gate_leave(store->runtime, &store->checkpointing);
	scrub->members_done = true;
}

struct node_copies {
	uint32_t number;
	uint8_t *bytes[MIRRORS_MAX];
	struct transfers reads[MIRRORS_MAX];
	bool whole[MIRRORS_MAX]; /* a node by its own checksum */
	struct node_header headers[MIRRORS_MAX];
};

static void start_reading(struct store *store, struct node_copies *copies, enum queue_class class)
{
	for (unsigned copy = 0; copy < MIRRORS_MAX; copy++) {
		struct transfers *read = &copies->reads[copy];
		*read = (struct transfers){.runtime = store->runtime, .class = class, .stream = STREAM_SCRUB};
		if (tree_copy_queue(store, copy))
			transfers_add(read, tree_copy_queue(store, copy), DISK_READ,
				      tree_node_block(store, copies->number, copy), store_node_blocks(store),
				      copies->bytes[copy]);
		else
			read->result = -ENODEV;
	}
}

static void finish_reading(struct store *store, struct node_copies *copies)
{
	for (unsigned copy = 0; copy < MIRRORS_MAX; copy++) {
		struct node_header *header = &copies->headers[copy];
		bool read = !transfers_wait(&copies->reads[copy]);
		store->runtime->unlock(store->runtime);
		copies->whole[copy] = read && !node_decode(header, copies->bytes[copy], store_node_bytes(store)) &&
				      header->number == copies->number;
		store->runtime->lock(store->runtime);
	}
}

/* A bit for each copy that is there and is bad. `*good` gets a good one, or NULL. */
static unsigned find_bad_copies(struct store *store, const struct node_copies *copies, uint8_t **good)
{
	unsigned bad = 0;
	*good = NULL;
	for (unsigned copy = 0; copy < MIRRORS_MAX; copy++) {
		if (copies->whole[copy] && tree_node_is_current(store, &copies->headers[copy], copies->bytes[copy]))
			*good = copies->bytes[copy];
		else if (tree_copy_queue(store, copy))
			bad |= 1U << copy;
	}
	return bad;
}

static void judge_node(struct scrub *scrub, struct node_copies *copies)
{
	struct store *store = &scrub->fs->store;
	uint8_t *good;
	if (copies->number >= store_node_count(store) || !store_node_in_use(store, copies->number) ||
	    !find_bad_copies(store, copies, &good))
		return;
	start_reading(store, copies, QUEUE_SHORT);
	finish_reading(store, copies);
	unsigned bad = find_bad_copies(store, copies, &good);
	for (unsigned copy = 0; copy < MIRRORS_MAX; copy++) {
		if (!(bad >> copy & 1))
			continue;
		uint64_t block = tree_node_block(store, copies->number, copy);
		store->stats.node_errors++;
		pool_count_checksum_errors(store->pool, tree_copy_device(store, copy), !copies->reads[copy].result);
		note_damage(scrub, "node", tree_copy_device(store, copy), block,
			    good && may_heal(store) && node_heal(store, copies->number, copy, good));
	}
}

void scrub_nodes(struct scrub *scrub)
{
	struct store *store = &scrub->fs->store;
	uint32_t node_count = store_node_count(store), node_bytes = store_node_bytes(store);
	struct node_copies *batch = allocate(STEP_NODES * sizeof(*batch));
	uint8_t *buffer = allocate_aligned((size_t)STEP_NODES * MIRRORS_MAX * node_bytes);
	size_t count = 0;
	for (; count < STEP_NODES && scrub->next_node < node_count; scrub->next_node++) {
		if (!store_node_in_use(store, scrub->next_node))
			continue;
		batch[count].number = scrub->next_node;
		for (unsigned copy = 0; copy < MIRRORS_MAX; copy++) {
			batch[count].bytes[copy] = buffer + (count * MIRRORS_MAX + copy) * node_bytes;
			scrub->counts.metadata_bytes += tree_copy_queue(store, copy) ? node_bytes : 0;
		}
		start_reading(store, &batch[count++], QUEUE_IDLE);
	}
	scrub->nodes_done = scrub->next_node >= node_count;
	for (size_t index = 0; index < count; index++)
		finish_reading(store, &batch[index]);
	gate_enter(store->runtime, &store->checkpointing);
	for (size_t index = 0; index < count; index++)
		judge_node(scrub, &batch[index]);
	if (store->tree.misplaced && may_heal(store))
		store->damaged |= store_checkpoint_held(store, NO_REWRITE) != 0;
	gate_leave(store->runtime, &store->checkpointing);
	free(buffer);
	free(batch);
}
