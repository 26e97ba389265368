/* Every copy of the metadata. What is in use changes only in a checkpoint, so judging holds `checkpointing`. */
#include "maint/scrub.h"

#include "base/bitmap.h"
#include "store/members.h"

enum { STEP_NODES = 128 };

static void note_damage(struct scrub *scrub, const char *what, unsigned device, uint64_t block, bool healed)
{
	struct store *store = &scrub->fs->store;
	struct metadata_damage damage = {what, device, block, healed};
	log_line("%s: the %s at block %" PRIu64 " %s", store->members[device].disk->name, what, block,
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
	const struct member *member = &store->members[device];
	const uint64_t places[] = {0, member->label.blocks - 1};
	bool sound[COUNT_OF(places)];
	for (size_t copy = 0; copy < COUNT_OF(places); copy++)
		sound[copy] = label_is_at(member->queue, places[copy], &member->label);
	for (size_t copy = 0; copy < COUNT_OF(places); copy++)
		if (!sound[copy])
			note_damage(scrub, "label", device, places[copy],
				    may_heal(store) && !label_write(member->queue, &member->label));
}

static void scrub_stamps(struct scrub *scrub, unsigned device)
{
	struct store *store = &scrub->fs->store;
	struct member *member = &store->members[device];
	unsigned valid;
	stamps_read(member->queue, &member->label, &valid);
	if (valid == 2)
		return;
	member->stamped = UINT64_MAX;
	note_damage(scrub, "stamp", device, STAMP_BLOCK, may_heal(store) && !store_checkpoint_held(store, NO_REWRITE));
}

static bool slot_is_sound(const struct store *store, const struct member *member, unsigned slot)
{
	struct checkpoint checkpoint;
	/* After a power cut it may be behind or torn, until the volume is mounted for writing. */
	if (store->recovered.length && !store->was_clean && member->stale_slots >> slot & 1)
		return true;
	if (slot_read(member->queue, &member->label, slot, &checkpoint, NULL))
		return false;
	checkpoint_free(&checkpoint);
	return store->failure || checkpoint.generation + (store->recovered.length != 0) >= store->state.generation;
}

static void scrub_slots(struct scrub *scrub, unsigned device)
{
	struct store *store = &scrub->fs->store;
	for (unsigned slot = 0; slot < 2; slot++)
		if (!slot_is_sound(store, &store->members[device], slot))
			note_damage(scrub, "slot", device, label_slot_block(&store->label, slot),
				    may_heal(store) && !store_checkpoint_held(store, NO_REWRITE));
}

void scrub_members(struct scrub *scrub)
{
	struct store *store = &scrub->fs->store;
	gate_enter(store->runtime, &store->checkpointing);
	for (unsigned mirror = 0; mirror < store->state.mirror_count; mirror++)
		if (store_queue(store, store->state.mirrors[mirror]))
			scrub_slots(scrub, store->state.mirrors[mirror]);
	for (unsigned device = 0; device < store->state.member_count; device++) {
		if (store_queue(store, device)) {
			scrub_labels(scrub, device);
			scrub_stamps(scrub, device);
		}
	}
	gate_leave(store->runtime, &store->checkpointing);
	scrub->members_done = true;
}

struct copies {
	uint32_t number;
	uint8_t *bytes[MIRRORS_MAX];
	struct transfers reads[MIRRORS_MAX];
	bool whole[MIRRORS_MAX]; /* a node by its own checksum */
	struct node_header headers[MIRRORS_MAX];
};

static struct queue *mirror_queue(const struct store *store, unsigned mirror)
{
	return mirror < store->state.mirror_count ? store_queue(store, store->state.mirrors[mirror]) : NULL;
}

static void start_reading(struct store *store, struct copies *copies, enum queue_class class)
{
	for (unsigned mirror = 0; mirror < MIRRORS_MAX; mirror++) {
		struct transfers *read = &copies->reads[mirror];
		*read = (struct transfers){.runtime = store->runtime, .class = class, .stream = STREAM_SCRUB};
		if (mirror_queue(store, mirror))
			transfers_add(read, mirror_queue(store, mirror), DISK_READ,
				      tree_node_block(store, copies->number, mirror),
				      BLOCKS_IN(store->label.node_bytes), copies->bytes[mirror]);
		else
			read->result = -ENODEV;
	}
}

static void finish_reading(struct store *store, struct copies *copies)
{
	for (unsigned mirror = 0; mirror < MIRRORS_MAX; mirror++) {
		struct node_header *header = &copies->headers[mirror];
		bool read = !transfers_wait(&copies->reads[mirror]);
		store->runtime->unlock(store->runtime);
		copies->whole[mirror] = read && !node_decode(header, copies->bytes[mirror], store->label.node_bytes) &&
					header->number == copies->number;
		store->runtime->lock(store->runtime);
	}
}

/* A node that is whole may still be an old one, left by a lost write. If its parent is damaged, nobody can tell. */
static bool is_current(struct store *store, const struct node_header *header, const void *bytes)
{
	struct node_pointer pointer = store->state.root;
	struct key first = node_item(bytes, 0).key;
	for (unsigned level = store->state.levels; level > header->level + 1U; level--) {
		struct node *parent;
		if (node_get(store, pointer, level - 1, &parent))
			return true;
		unsigned after = node_search(parent->bytes, key_after(first));
		pointer = node_pointer_decode(node_item(parent->bytes, after ? after - 1 : 0).value);
		node_put(store, parent);
	}
	return pointer.number == header->number && pointer.checksum == header->checksum;
}

/* A bit for each mirror that is there and has a bad copy. `*good` gets a good one, or NULL. */
static unsigned find_bad_copies(struct store *store, const struct copies *copies, uint8_t **good)
{
	unsigned bad = 0;
	*good = NULL;
	for (unsigned mirror = 0; mirror < MIRRORS_MAX; mirror++) {
		if (copies->whole[mirror] && is_current(store, &copies->headers[mirror], copies->bytes[mirror]))
			*good = copies->bytes[mirror];
		else if (mirror_queue(store, mirror))
			bad |= 1U << mirror;
	}
	return bad;
}

static bool heal_copy(struct store *store, unsigned mirror, uint64_t block, uint8_t *good)
{
	struct transfers write = {.runtime = store->runtime, .class = QUEUE_SHORT};
	transfers_add_durable(&write, mirror_queue(store, mirror), block, BLOCKS_IN(store->label.node_bytes), good);
	bool healed = !transfers_wait(&write);
	store->stats.nodes_healed += healed;
	return healed;
}

static void judge_node(struct scrub *scrub, struct copies *copies)
{
	struct store *store = &scrub->fs->store;
	uint8_t *good;
	if (copies->number >= checkpoint_node_count(&store->state) ||
	    !bitmap_test(store->state.nodes_used, copies->number) || !find_bad_copies(store, copies, &good))
		return;
	start_reading(store, copies, QUEUE_SHORT);
	finish_reading(store, copies);
	unsigned bad = find_bad_copies(store, copies, &good);
	for (unsigned mirror = 0; mirror < MIRRORS_MAX; mirror++) {
		if (!(bad >> mirror & 1))
			continue;
		uint64_t block = tree_node_block(store, copies->number, mirror);
		store->stats.node_errors++;
		note_damage(scrub, "node", store->state.mirrors[mirror], block,
			    good && may_heal(store) && heal_copy(store, mirror, block, good));
	}
}

void scrub_nodes(struct scrub *scrub)
{
	struct store *store = &scrub->fs->store;
	uint32_t node_count = checkpoint_node_count(&store->state), node_bytes = store->label.node_bytes;
	struct copies *batch = allocate(STEP_NODES * sizeof(*batch));
	uint8_t *buffer = allocate_aligned((size_t)STEP_NODES * MIRRORS_MAX * node_bytes);
	size_t count = 0;
	for (; count < STEP_NODES && scrub->next_node < node_count; scrub->next_node++) {
		if (!bitmap_test(store->state.nodes_used, scrub->next_node))
			continue;
		batch[count].number = scrub->next_node;
		for (unsigned mirror = 0; mirror < MIRRORS_MAX; mirror++) {
			batch[count].bytes[mirror] = buffer + (count * MIRRORS_MAX + mirror) * node_bytes;
			scrub->counts.metadata_bytes += mirror_queue(store, mirror) ? node_bytes : 0;
		}
		start_reading(store, &batch[count++], QUEUE_IDLE);
	}
	scrub->nodes_done = scrub->next_node >= node_count;
	for (size_t index = 0; index < count; index++)
		finish_reading(store, &batch[index]);
	gate_enter(store->runtime, &store->checkpointing);
	for (size_t index = 0; index < count; index++)
		judge_node(scrub, &batch[index]);
	gate_leave(store->runtime, &store->checkpointing);
	free(buffer);
	free(batch);
}
