/* A store whose tree is too large to be rewritten by one checkpoint, for lack of time or of free nodes. */
#include "base/bitmap.h"
#include "machine.h"
#include "store/occupancy.h"
#include "store/repairs.h"
#include "store/zones.h"

#include <limits.h>

struct rig {
	struct machine *machine;
	struct store store;
	struct store_settings settings;
	nanos opening; /* how long that took */
};

static void rig_open(struct rig *rig)
{
	struct disk *disks[MACHINE_DISKS_MAX];
	struct machine *machine = rig->machine;
	unsigned count = machine_open_disks(machine, disks);
	nanos began = runtime_now(machine->runtime);
	EXPECT_OK(store_open(&rig->store, machine->runtime, disks, count, &rig->settings, &machine->error));
	EXPECT_OK(store_begin_writing(&rig->store));
	rig->opening = runtime_now(machine->runtime) - began;
}

static struct rig *rig_start(struct machine *machine, struct store_settings settings)
{
	struct rig *rig = allocate(sizeof *rig);
	*rig = (struct rig){machine, .settings = settings};
	rig_open(rig);
	return rig;
}

static struct rig *rig_create(struct plan plan, struct store_settings settings)
{
	struct machine *machine = machine_create(plan);
	machine_format(machine);
	return rig_start(machine, settings);
}

static struct rig *rig_after_cut(struct rig *rig)
{
	struct machine *copy = machine_copy(rig->machine);
	machine_cut_power(copy);
	return rig_start(copy, rig->settings);
}

static void rig_stop(struct rig *rig)
{
	EXPECT_OK(store_close(&rig->store));
	machine_stop(rig->machine);
	free(rig);
}

static struct key key_of(uint64_t index)
{
	return item_key(ITEM_XATTR, 5, index);
}

/* The values are zeros, which take no memory on a simulated disk. */
static int put(struct rig *rig, uint64_t index, size_t length, enum admission admission)
{
	static const uint8_t zeros[VALUE_MAX];
	struct txn txn = {0};
	runtime_may_sleep(rig->store.runtime);
	int result = budget_admit(&rig->store, item_bytes(length), admission);
	if (!result)
		txn_put(&txn, key_of(index), zeros, length);
	store_commit(&rig->store, &txn);
	return result;
}

/* Time. The zone has 4 million nodes, as on eight disks of 20 TB. All but each hundredth only pretend to be in use. */

enum { ZONE_NODES = 4000000, LEAVES = 3000, LEAF_ITEMS = 29, ITEMS = LEAVES * LEAF_ITEMS };

static struct rig *huge_tree(const char *drive)
{
	struct rig *rig =
		rig_create((struct plan){.disk_bytes = 1800 * GIB, .drive = drive}, (struct store_settings){0});
	struct store *store = &rig->store;
	mutex_lock(store->runtime, &store->checkpointing);
	store_add_zone(store, (struct zone){ZONE_NODES, {BLOCKS_IN(100 * GIB), BLOCKS_IN(1500 * GIB)}});
	for (uint32_t number = 100; number + 100 <= store_node_count(store); number += 100)
		bitmap_fill(store->state.nodes_used, number + 1, number + 100, true);
	store->state.tree_bytes += (uint64_t)ZONE_NODES * 20 * KIB;
	EXPECT_OK(store_record_zones(store));
	mutex_unlock(store->runtime, &store->checkpointing);
	for (uint64_t index = 0; index < ITEMS; index++)
		EXPECT_OK(put(rig, index, VALUE_MAX, ADMIT_OWNED));
	EXPECT_OK(store_checkpoint(store));
	return rig;
}

struct watch {
	struct rig *rig;
	uint64_t generation;
	nanos longest_mount;
};

/* Just before a checkpoint ends, the log holds the most. */
static void mount_a_copy(void *context, struct medium *medium, const struct disk_command *command)
{
	struct watch *watch = context;
	const struct store *store = &watch->rig->store;
	if (command->op != DISK_WRITE || command->block != STAMP_BLOCK || store->state.generation < watch->generation)
		return;
	watch->generation = store->state.generation + 3;
	struct rig *copy = rig_after_cut(watch->rig);
	watch->longest_mount = MAX(watch->longest_mount, copy->opening);
	rig_stop(copy);
}

TEST_EACH(scattered_changes_leave_a_short_mount_after_a_crash_and_stall_no_sync, 2)
{
	struct rig *rig = huge_tree(row ? "laptop" : "desktop");
	struct store *store = &rig->store;
	struct watch watch = {rig};
	nanos longest_wait = 0;
	rig->machine->media[0]->observer = mount_a_copy;
	rig->machine->media[0]->observer_context = &watch;
	for (unsigned count = 0; count < LEAVES; count += 10) {
		nanos began = runtime_now(store->runtime);
		for (unsigned change = 0; change < 10; change++)
			EXPECT_OK(put(rig, dice_below(&rig->machine->dice, ITEMS), VALUE_MAX, ADMIT_OWNED));
		EXPECT_OK(store_sync(store, store->committed));
		longest_wait = MAX(longest_wait, runtime_now(store->runtime) - began);
	}
	EXPECT_OK(store_checkpoint(store));
	rig->machine->media[0]->observer = NULL;
	EXPECT_BETWEEN(watch.longest_mount, SECOND, 30 * SECOND);
	EXPECT_BETWEEN(longest_wait, 0, 4 * SECOND);
	rig_stop(rig);
}

TEST(small_and_dense_changes_of_a_huge_tree_stay_cheap)
{
	struct rig *rig = huge_tree(NULL);
	struct store *store = &rig->store;
	uint64_t written = machine_counters(rig->machine).blocks_written, checkpoints = store->stats.checkpoints;
	EXPECT_OK(put(rig, ITEMS / 2, VALUE_MAX, ADMIT_OWNED));
	EXPECT_OK(store_checkpoint(store));
	EXPECT_BETWEEN(machine_counters(rig->machine).blocks_written - written, 1, BLOCKS_IN(640 * KIB));
	for (uint64_t index = 0; index < 20000; index++)
		EXPECT_OK(put(rig, ITEMS + index, 100, ADMIT_OWNED));
	EXPECT_EQUAL(store->stats.checkpoints, checkpoints + 1);
	rig_stop(rig);
}

/* Space. */

enum { TIGHT_NODES = 500, NODE_BYTES = 16384, HEADROOM = 128, TASKS = 4, KEY_RANGE = 1 << 20 };

struct filling {
	struct rig *rig;
	size_t length;
	struct bytes keys; /* of uint64_t, in the order of their commits */
	size_t synced;
	unsigned cuts;
};

static void expect_keys(struct store *store, const struct filling *filling)
{
	struct item item;
	for (size_t index = 0; index < filling->synced; index++)
		EXPECT_OK(store_get(store, key_of(*ARRAY_AT(uint64_t, &filling->keys, index)), &item));
}

static void cut_filling(void *context, struct medium *medium, const struct disk_command *command)
{
	struct filling *filling = context;
	if (command->op != DISK_FLUSH || tree_free_nodes(&filling->rig->store) >= HEADROOM ||
	    !dice_one_in(&filling->rig->machine->dice, 10 + 10 * filling->cuts * filling->cuts))
		return;
	struct rig *copy = rig_after_cut(filling->rig);
	expect_keys(&copy->store, filling);
	rig_stop(copy);
	filling->cuts++;
}

/* Random keys leave the leaves loosely packed. */
static void fill(struct machine *machine, unsigned task, void *context)
{
	struct filling *filling = context;
	struct store *store = &filling->rig->store;
	for (;;) {
		uint64_t index = dice_below(&machine->dice, KEY_RANGE);
		int result = put(filling->rig, index, filling->length, ADMIT_OWNED);
		if (result) {
			EXPECT_EQUAL(result, -ENOSPC);
			return;
		}
		bytes_append(&filling->keys, &index, sizeof index);
		size_t count = ARRAY_COUNT(uint64_t, &filling->keys);
		if (count % 16 == 0) {
			EXPECT_OK(store_sync(store, store->committed));
			filling->synced = MAX(filling->synced, count);
		}
	}
}

static void delete_item(struct store *store, uint64_t index)
{
	struct txn txn = {0};
	runtime_may_sleep(store->runtime);
	EXPECT_OK(budget_admit(store, ITEM_OVERHEAD, ADMIT_DELETION));
	txn_delete(&txn, key_of(index));
	store_commit(store, &txn);
}

static struct rig *tight_store(uint64_t seed)
{
	struct rig *rig = rig_create((struct plan){seed, .disks = 1 + seed % 2, .disk_bytes = 8 * GIB,
						   .node_bytes = NODE_BYTES, .shuffle = true},
				     (struct store_settings){.headroom_nodes = HEADROOM});
	mutex_lock(rig->store.runtime, &rig->store.checkpointing);
	EXPECT_OK(store_cut_zones(&rig->store, TIGHT_NODES));
	mutex_unlock(rig->store.runtime, &rig->store.checkpointing);
	return rig;
}

TEST_SEEDS(what_was_admitted_commits_and_can_be_deleted_however_loosely_the_leaves_fill, 4)
{
	struct rig *rig = tight_store(seed);
	struct store *store = &rig->store;
	struct filling filling = {rig, (size_t[]){VALUE_MAX, SUMS_VALUE_MAX, 800, 200}[seed % 4]};
	uint64_t count = 0;
	while (!put(rig, KEY_RANGE + count, filling.length, ADMIT_OWNED))
		count++;
	EXPECT_OK(store_checkpoint(store));
	/* Each leaf is left just over half full. Neighbours that changed together would be packed together. */
	for (uint64_t pass = 0, each = NODE_BYTES / item_bytes(filling.length); pass < 8; pass++) {
		for (uint64_t index = 0; index < count; index++)
			if (index / each % 8 == pass && index % 5 < 2)
				delete_item(store, KEY_RANGE + index);
		EXPECT_OK(store_checkpoint(store));
	}
	rig->machine->media[0]->observer = cut_filling;
	rig->machine->media[0]->observer_context = &filling;
	machine_run(rig->machine, TASKS, fill, &filling);
	rig->machine->media[0]->observer = NULL;
	EXPECT_OK(store_checkpoint(store));
	EXPECT_BETWEEN(nodes_when_packed(store, store->state.tree_bytes), TIGHT_NODES - HEADROOM * 3 / 2, TIGHT_NODES);
	EXPECT(!key_equal(store->budget.repacked, KEY_FIRST));
	EXPECT_BETWEEN(filling.cuts, 1, UINT_MAX);
	expect_keys(store, &filling);

	ARRAY_EACH (uint64_t, index, &filling.keys)
		delete_item(store, *index);
	bytes_free(&filling.keys);
	rig_stop(rig);
}

enum { REPAIRED_ITEMS = 4000 };

static int change_every_item(struct tree_repairs *repairs, struct key first, uint64_t most, struct memtable *batch)
{
	struct txn txn = {0};
	for (uint64_t index = key_equal(first, KEY_FIRST) ? 0 : first.low; index < REPAIRED_ITEMS && most--; index++)
		txn_put(&txn, key_of(index), (uint8_t[VALUE_MAX]){1}, VALUE_MAX);
	if (txn.changes.length)
		memtable_apply(batch, txn.changes.data, txn.changes.length);
	txn_abandon(&txn);
	return 0;
}

TEST(repairs_of_every_leaf_take_several_checkpoints_if_nodes_are_short)
{
	struct rig *rig = tight_store(0);
	struct store *store = &rig->store;
	for (uint64_t index = 0; index < REPAIRED_ITEMS; index++)
		EXPECT_OK(put(rig, index, VALUE_MAX, ADMIT_OWNED));
	EXPECT_OK(store_checkpoint(store));
	unsigned checkpoints = 0;
	for (struct tree_repairs repairs = {change_every_item}; !key_equal(repairs.rest, KEY_LAST); checkpoints++) {
		store->active.repairs = &repairs;
		EXPECT_OK(store_checkpoint(store));
	}
	EXPECT_BETWEEN(checkpoints, 2, 20);
	for (uint64_t index = 0; index < REPAIRED_ITEMS; index++) {
		struct item item;
		EXPECT_OK(store_get(store, key_of(index), &item));
		EXPECT_EQUAL(item.value[0], 1);
	}
	rig_stop(rig);
}
