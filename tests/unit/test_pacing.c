/*
 * A large tree has room for only part of its leaves to be rewritten at once. So whatever changes many of them must wait
 * for the checkpointer, or no merge could take in the log any more, and the volume could not be mounted.
 */
#include "machine.h"
#include "meta/sums.h"
#include "place/zones.h"
#include "write/intents.h"
#include "write/recover.h"

#include <stdio.h>

enum { HEADROOM = 32, LEAVES = 200, NODE_BYTES = 16384 };

static struct machine *start_machine(void)
{
	return machine_start((struct plan){.disk_bytes = GIB, .drive = "ssd", .ssds = 1, .node_bytes = NODE_BYTES});
}

/* Leaves the zones as a full volume has them. */
static void tighten(struct machine *machine)
{
	struct store *store = &machine->fs->store;
	EXPECT_OK(fs_sync(machine->fs));
	EXPECT_OK(store_checkpoint(store));
	store->settings.headroom_nodes = HEADROOM;
	mutex_lock(machine->runtime, &store->checkpointing);
	EXPECT_OK(zones_cut(&machine->fs->placer, (uint32_t)budget_nodes_wanted(store, 0)));
	mutex_unlock(machine->runtime, &store->checkpointing);
	EXPECT(store->node_limit - store->tree.survey.nodes < LEAVES);
}

static void expect_mount_after_cut(struct machine *machine)
{
	EXPECT_OK(fs_sync(machine->fs));
	machine_crash(machine);
	machine_mount(machine);
	machine_stop(machine);
}

TEST(recovering_overwrites_all_over_a_large_tree_fits_in_its_free_nodes)
{
	enum { ITEMS_PER_LEAF = 28, ITEM_BYTES = SUMS_BLOCKS * BLOCK_BYTES };
	struct machine *machine = start_machine();
	struct fs *fs = machine->fs;
	struct inode *inode = file_open(machine, "file");
	/* With its first and last block written, an item of checksums is as long as it can be. */
	for (uint64_t item = 1; item <= LEAVES * ITEMS_PER_LEAF; item++)
		pattern_write(machine, inode, 0, item * ITEM_BYTES - BLOCK_BYTES, 2 * BLOCK_BYTES);
	EXPECT_OK(fs_sync(fs));
	/* What a crash leaves of overwrites that have reached the disk, and were not published. */
	for (uint64_t leaf = 0; leaf < LEAVES; leaf++) {
		uint64_t block = (leaf * ITEMS_PER_LEAF + 1) * SUMS_BLOCKS;
		struct txn txn = {0};
		uint32_t sum;
		EXPECT_OK(sums_read(&fs->meta, inode->number, block, 1, &sum));
		intents_put(&txn, inode->number, block, 1, &sum);
		EXPECT_OK(sums_write(&fs->meta, &txn, inode->number, block, 1, &(uint32_t){sum / 2}));
		store_commit(&fs->store, &txn);
	}
	file_close(machine, inode);
	tighten(machine);
	intents_recover_at_mount(&fs->writer);
	EXPECT_OK(store_checkpoint(&fs->store));
	expect_mount_after_cut(machine);
}

static void write_files(struct machine *machine, unsigned count, unsigned step)
{
	for (unsigned index = 0; index < count; index += step) {
		char name[16];
		(void)snprintf(name, sizeof name, "%u", index);
		struct inode *inode = file_open(machine, name);
		pattern_write(machine, inode, step, 0, 1);
		file_close(machine, inode);
	}
}

TEST(overwriting_files_all_over_a_large_tree_fits_in_its_free_nodes)
{
	enum { FILES_PER_LEAF = 70 };
	struct machine *machine = start_machine();
	write_files(machine, LEAVES * FILES_PER_LEAF, 1);
	tighten(machine);
	write_files(machine, LEAVES * FILES_PER_LEAF, FILES_PER_LEAF);
	EXPECT_OK(fs_sync(machine->fs));
	EXPECT_OK(store_checkpoint(&machine->fs->store));
	expect_mount_after_cut(machine);
}
