/* Every copy of the metadata. What is in use changes only in a checkpoint, so judging holds `checkpointing`. */
#include "repair/scrub.h"

#include "base/bitmap.h"
#include "pool/backups.h"
#include "pool/blame.h"
#include "pool/labels.h"
#include "pool/slots.h"
#include "store/members.h"
#include "store/node_copies.h"
#include "store/zones.h"

static void list_damage(struct scrub *scrub, const char *what, uint64_t address, bool healed)
{
	struct metadata_damage damage = {what, address_device(address), address_block(address), healed};
	bytes_append(&scrub->metadata, &damage, sizeof(damage));
}

static void note_damage(struct scrub *scrub, const char *what, unsigned device, uint64_t block, bool healed)
{
	/* The disk may have failed meanwhile, and then the volume no longer relies on its metadata. */
	if (!pool_member_works(scrub->fs->pool, device))
		return;
	store_log_damage(&scrub->fs->store, what, address_of(device, block), healed);
	list_damage(scrub, what, address_of(device, block), healed);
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
				    !store_refusal(store) && !pool_rewrite_labels(store->pool, label));
	EACH_BACKUP_AREA (area, pool_backup_areas(store->pool, device))
		if (!backup_label_is_at(pool_queue(store->pool, device), area, label,
					pool_device_blocks(store->pool, device)))
			note_damage(scrub, "label", device, backup_area_block(area),
				    !store_refusal(store) && !pool_rewrite_labels(store->pool, label));
}

static void scrub_stamps(struct scrub *scrub, unsigned device)
{
	struct store *store = &scrub->fs->store;
	unsigned valid;
	stamps_read(pool_queue(store->pool, device), pool_device_label(store->pool, device), &valid);
	if (valid == 2)
		return;
	pool_renew_stamps(store->pool, device);
	note_damage(scrub, "stamp", device, STAMP_BLOCK, !store_refusal(store) && !store_checkpoint_held(store));
}

static void scrub_slots(struct scrub *scrub, unsigned device)
{
	struct store *store = &scrub->fs->store;
	for (unsigned slot = 0; slot < 2; slot++)
		if (!store_slot_is_sound(store, device, slot))
			note_damage(scrub, "slot", device, label_slot_block(&store->pool->label, slot),
				    !store_refusal(store) && !store_checkpoint_held(store));
}

void scrub_members(struct scrub *scrub)
{
	struct store *store = &scrub->fs->store;
	mutex_lock(store->runtime, &store->checkpointing);
	for (unsigned device = 0; device < store->pool->device_count; device++) {
		if (!pool_member_works(store->pool, device))
			continue;
		if (pool_is_mirror(store->pool, device))
			scrub_slots(scrub, device);
		scrub_labels(scrub, device);
		scrub_stamps(scrub, device);
	}
	mutex_unlock(store->runtime, &store->checkpointing);
	scrub->members_done = true;
}

static void judge_node(struct scrub *scrub, struct node_copies *node)
{
	struct store *store = &scrub->fs->store;
	if (node->number >= store_node_count(store) || !store_node_in_use(store, node->number))
		return;
	node_copies_repair(store, node);
	for (const struct node_copy *copy = node->each; copy < node->each + MIRRORS_MAX; copy++) {
		scrub->counts.metadata_bytes += copy->address ? store_node_bytes(store) : 0;
		if (copy->bad)
			list_damage(scrub, "node", copy->address, copy->healed);
	}
}

void scrub_nodes(struct scrub *scrub)
{
	struct store *store = &scrub->fs->store;
	struct node_copies *batch = node_batch_create(store);
	size_t count = 0;
	uint32_t nodes = store_node_count(store);
	while (count < NODE_BATCH && (scrub->next_node = (uint32_t)bitmap_find(store->state.nodes_used,
									       scrub->next_node, nodes, true)) < nodes)
		batch[count++].number = scrub->next_node++;
	scrub->nodes_done = scrub->next_node >= nodes;
	node_batch_read(store, batch, count, QUEUE_IDLE, STREAM_SCRUB);
	mutex_lock(store->runtime, &store->checkpointing);
	for (size_t index = 0; index < count; index++)
		judge_node(scrub, &batch[index]);
	if (store->tree.misplaced && !store_refusal(store))
		store->damaged |= store_checkpoint_held(store) != 0;
	mutex_unlock(store->runtime, &store->checkpointing);
	node_batch_free(batch);
}
