/* platterfs dump: the structures of a volume that is not mounted. It prints what it can, however damaged that is. */
#include "command.h"

#include "base/text.h"
#include "disk/file.h"
#include "format/backup.h"
#include "pool/labels.h"
#include "pool/search.h"
#include "store/store.h"

static const struct sched_settings sched_settings = SCHED_SETTINGS_DEFAULT;

static bool dump_labels(struct queue *queue, struct label *label)
{
	bool known = false;
	for (unsigned copy = 0; copy < 2; copy++) {
		uint64_t block = copy ? (known ? label->blocks : queue->disk->blocks) - 1 : 0;
		struct label read;
		int result = block < queue->disk->blocks ? label_read(queue, block, &read) : -EIO;
		printf("label block=%" PRIu64 " valid=%d", block, !result);
		if (!result)
			label_describe(&read, stdout);
		putchar('\n');
		if (!result && !known)
			*label = read;
		known |= !result;
	}
	return known || !label_search(queue, NULL, label, &(struct error){0});
}

static void dump_backups(struct queue *queue, const struct label *label)
{
	EACH_BACKUP_AREA (area, backup_areas_possible(label, label->blocks)) {
		struct checkpoint checkpoint = {0};
		bool valid = backup_label_is_at(queue, area, label, 0);
		checkpoint_read(queue, label, backup_checkpoint_block(area), &checkpoint);
		printf("backup area=%u block=%" PRIu64 " label=%d generation=%" PRIu64 "\n", area,
		       backup_area_block(area), valid, checkpoint.generation);
		checkpoint_free(&checkpoint);
	}
}

static void dump_member(struct runtime *runtime, struct disk *disk)
{
	struct queue *queue = queue_start(runtime, disk, &sched_settings);
	struct label label;
	char *name = name_escape(disk->name);
	printf("disk blocks=%" PRIu64 " path=%s\n", disk->blocks, name);
	free(name);
	if (dump_labels(queue, &label) && label.blocks <= disk->blocks) {
		unsigned valid;
		struct stamp stamp = stamps_read(queue, &label, &valid);
		printf("stamps block=%d valid=%u generation=%" PRIu64 " mark=%016" PRIx64 "\n", STAMP_BLOCK, valid,
		       stamp.generation, lineage_mark(&stamp.lineage));
		for (unsigned slot = 0; slot < 2; slot++) {
			struct checkpoint checkpoint;
			printf("slot number=%u block=%" PRIu64, slot, label_slot_block(&label, slot));
			if (slot_read(queue, &label, slot, &checkpoint)) {
				puts(" valid=0");
				continue;
			}
			printf(" valid=1");
			checkpoint_describe(&checkpoint, false, stdout);
			checkpoint_free(&checkpoint);
		}
		dump_backups(queue, &label);
	}
	queue_stop(queue);
}

/* Depth first. A node whose keys are out of order is not entered, so that none is visited twice. */
static void dump_node(struct store *store, struct node_pointer pointer, unsigned level, struct key *next)
{
	struct node *node;
	printf("node number=%" PRIu32 " level=%u", pointer.number, level);
	for (unsigned copy = 0; copy < tree_copy_count(store); copy++)
		printf(" %s=%u:%" PRIu64, tree_copy_names[copy], tree_copy_device(store, copy),
		       tree_node_block(store, pointer.number, copy));
	if (node_get(store, pointer, level, &node)) {
		puts(" damaged=1");
		return;
	}
	struct key first = node_item(node->bytes, 0).key, last = node_item(node->bytes, node->header.count - 1U).key;
	printf(" generation=%" PRIu64 " items=%u first=%#x/%" PRIu64 "/%" PRIu64 "\n", node->header.generation,
	       node->header.count, key_type(first), key_id(first), first.low);
	if (!key_before(first, *next)) {
		for (unsigned index = 0; level && index < node->header.count; index++)
			dump_node(store, node_child(node->bytes, index), level - 1, next);
		*next = key_max(*next, key_after(last));
	}
	node_put(store, node);
}

static void dump_log(const struct store *store)
{
	MAP_EACH (struct change, change, &store->active.changes, node) {
		struct item item = {change->node.key, change->length};
		memcpy(item.value, change->value, change->length);
		if (change->deleted) {
			printf("delete type=%#x id=%" PRIu64 " offset=%" PRIu64 "\n", key_type(item.key),
			       key_id(item.key), item.key.low);
		} else {
			printf("put ");
			item_describe(&item, stdout);
		}
	}
}

static void dump_items(struct store *store, struct key next, struct key last)
{
	for (struct item item; !store_next(store, next, last, &item); next = key_after(item.key))
		item_describe(&item, stdout);
}

static void dump_inode(struct store *store, uint64_t number)
{
	dump_items(store, item_key(ITEM_INODE, number, 0), item_key(ITEM_NAME, number, UINT64_MAX));
	dump_items(store, item_key(ITEM_INLINE, number, 0), item_key(ITEM_INLINE, number, UINT64_MAX));
	dump_items(store, item_key(ITEM_SUMS, number, 0), item_key(ITEM_SUMS, number, UINT64_MAX));
	dump_items(store, item_key(ITEM_SUMMARY, number, 0), item_key(ITEM_SUMMARY, number, UINT64_MAX));
}

static int dump_volume(const struct invocation *invocation, struct runtime *runtime, struct disk **disks,
		       uint64_t inode)
{
	const struct store_settings settings = {
		.read_only = true, .degraded = true, .forgiving = true, .borrows_disks = true};
	struct store store;
	struct error error;
	if (store_open(&store, runtime, disks, (unsigned)invocation->operand_count, &settings, &error))
		return complain(NULL, "%s", error.text);
	store.tree.skips_damage = true;
	printf("checkpoint");
	checkpoint_describe(&store.state, true, stdout);
	printf("log block=%" PRIu64 " frames=%" PRIu64 " changes=%zu\n", label_log_block(&store.pool->label),
	       store.log.replayed_frames, store.active.changes.count);
	if (flag_given(invocation, "log"))
		dump_log(&store);
	if (flag_given(invocation, "nodes") && store.state.levels)
		dump_node(&store, store.state.root, store.state.levels - 1U, &KEY_FIRST);
	if (inode)
		dump_inode(&store, inode);
	else if (flag_given(invocation, "items"))
		dump_items(&store, KEY_FIRST, KEY_LAST);
	bool damaged = store.damaged;
	store_close(&store);
	return damaged ? complain(NULL, "damaged nodes were left out; run fsck.platterfs") : EXIT_SUCCESS;
}

static int run_dump(const struct invocation *invocation)
{
	const char *number = flag_value(invocation, "inode");
	unsigned count = (unsigned)invocation->operand_count;
	char *end = NULL;
	uint64_t inode = number ? strtoull(number, &end, 10) : 0;
	if (number && (*end || !inode || inode > ID_MAX))
		return complain_of_usage(invocation, "--inode takes an inode number, as ls -i shows it");

	struct runtime *runtime = runtime_create();
	struct disk *disks[DEVICES_MAX];
	struct error error;
	int status;
	if (file_disks_open(runtime, (const char *const *)invocation->operands, count, FILE_READ_ONLY, disks, &error)) {
		status = complain(NULL, "%s", error.text);
	} else {
		runtime->lock(runtime);
		for (unsigned index = 0; index < count; index++)
			dump_member(runtime, disks[index]);
		status = dump_volume(invocation, runtime, disks, inode);
		disks_close(disks, count);
		runtime->unlock(runtime);
	}
	runtime_destroy(runtime);
	return status;
}

const struct subcommand dump_command = {
	.name = "dump",
	.operands = "DEVICE...",
	.summary = "Print the structures on the disks of a volume that is not mounted",
	.flags = {{"nodes", 0, NULL, "also list the nodes of the tree"},
		  {"items", 0, NULL, "also list every item, with the log applied"},
		  {"inode", 0, "NUMBER", "also list the items of that inode alone"},
		  {"log", 0, NULL, "also list the changes in the log"}},
	.operands_min = 1,
	.operands_max = DEVICES_MAX,
	.run = run_dump,
};
