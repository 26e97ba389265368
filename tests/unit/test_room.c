/* The metadata's room follows its use: it takes little, grows without a limit, and is given back. */
#include "maint/resilverer.h"
#include "place/zones.h"
#include "pool.h"
#include "store/zones.h"
#include "tamper.h"

#include <limits.h>

static uint64_t available_bytes(struct machine *machine, unsigned copies)
{
	struct statvfs space;
	fs_statfs_for(machine->fs, copies, &space);
	return space.f_bavail * BLOCK_BYTES;
}

static void preallocate(struct machine *machine, const char *path, uint64_t bytes)
{
	struct inode *inode = file_open(machine, path);
	EXPECT_OK(fs_fallocate(machine->fs, inode, 0, 0, bytes));
	file_close(machine, inode);
}

static uint64_t zone_bytes(const struct machine *machine)
{
	return store_mirror_blocks(&machine->fs->store) * BLOCK_BYTES;
}

TEST(a_disk_of_4_tb_holds_3985_gb_from_near_its_edge)
{
	struct machine *machine = machine_start((struct plan){.disk_bytes = 4000787030016, .all_services = true});
	EXPECT_EQUAL(tree_copy_count(&machine->fs->store), 2);
	file_make(machine, "first", 1, MIB);
	EXPECT_OK(fs_sync(machine->fs));
	struct inode *inode = file_open(machine, "first");
	EXPECT_BETWEEN(file_address(machine, inode, 0), 1, REGION_BLOCKS);
	file_close(machine, inode);

	uint64_t shown = available_bytes(machine, 1);
	EXPECT_BETWEEN(shown, 3985e9, 4000e9);
	preallocate(machine, "all", shown);
	inode = file_open(machine, "all");
	for (unsigned count = 0; count < 200; count++)
		pattern_write(machine, inode, 2, dice_below(&machine->dice, BLOCKS_IN(shown)) * BLOCK_BYTES,
			      BLOCK_BYTES);
	file_close(machine, inode);
	EXPECT_OK(path_remove(machine, "all"));
	EXPECT_OK(fs_sync(machine->fs));
	EXPECT_BETWEEN(available_bytes(machine, 1), shown - 16 * MIB, shown + 16 * MIB);
	pool_stop(machine);
}

/* With a small headroom, the tree of this volume is a large one. */
TEST(all_that_statfs_shows_can_be_written)
{
	static const uint8_t zeros[MIB];
	struct machine *machine = machine_start((struct plan){.disk_bytes = 2 * GIB, .node_bytes = NODE_BYTES_MIN});
	struct store *store = &machine->fs->store;
	store->settings.headroom_nodes = 128;
	mutex_lock(machine->runtime, &store->checkpointing);
	EXPECT_OK(zones_cut(&machine->fs->placer, 128));
	mutex_unlock(machine->runtime, &store->checkpointing);
	uint64_t shown = available_bytes(machine, 1);
	struct inode *inode = file_open(machine, "all");
	while (file_write(machine, inode, inode->size, sizeof zeros, zeros) > 0)
		continue;
	EXPECT_OK(fs_sync(machine->fs));
	EXPECT_BETWEEN(inode->size, shown, 2 * GIB);
	file_close(machine, inode);
	EXPECT_OK(store_checkpoint(store));
	EXPECT_BETWEEN(zone_bytes(machine), store->state.tree_bytes, store->state.tree_bytes * 5 / 2);
	EXPECT_OK(path_remove(machine, "all"));
	pool_stop(machine);
}

/* Small nodes make the bitmap outgrow the slot at 1.4 TB. The rows began on an SSD, on a hard disk, and on part of one.
 */
TEST_SEEDS(a_pool_that_began_small_takes_all_that_statfs_shows, 3)
{
	unsigned row = seed % 3;
	struct machine *machine =
		machine_start((struct plan){seed, .shuffle = true, .disk_bytes = 256 * MIB, .ssds = !row,
					    .node_bytes = NODE_BYTES_MIN, .all_services = true});
	if (row == 1)
		file_make(machine, "early", 1, 100 * MIB);
	if (row == 2) {
		machine_unmount(machine);
		machine->media[0]->blocks = BLOCKS_IN(1000 * GIB);
		machine_mount(machine);
		EXPECT_OK(device_grow(machine->fs, 0, &machine->error));
	}
	for (unsigned disk = 1; disk < 3; disk++) {
		plug_in(machine, 1000 * GIB + seed * 1001 * MIB);
		EXPECT_EQUAL(add_disk(machine, disk), disk);
	}
	uint64_t shown = available_bytes(machine, 1);
	EXPECT_BETWEEN(shown, 1990 * GIB, 4000 * GIB);
	preallocate(machine, "half", round_down(shown / 2, BLOCK_BYTES));
	EXPECT_OK(store_checkpoint(&machine->fs->store));
	EXPECT_BETWEEN(available_bytes(machine, 1), shown / 2 - 16 * MIB, shown / 2 + 256 * MIB);
	preallocate(machine, "rest", available_bytes(machine, 1));
	EXPECT_EQUAL(machine->fs->pool->mirror_count, 2);
	if (row == 1)
		file_expect(machine, "early", 1, 100 * MIB);
	pool_stop(machine);
}

TEST(copies_that_fill_the_smaller_mirror_leave_room_for_the_metadata_of_the_larger)
{
	struct machine *machine = machine_create((struct plan){.disk_bytes = 100 * GIB, .copies = 2});
	plug_in(machine, 1000 * GIB);
	machine_format(machine);
	machine_mount(machine);
	preallocate(machine, "twice", available_bytes(machine, 2));
	struct inode *inode = file_open(machine, "more");
	while (!fs_fallocate(machine->fs, inode, 0, inode->size, 16 * MIB))
		continue;
	file_close(machine, inode);
	inode = file_open(machine, "once");
	inode->record.policy.more_copies = 0;
	uint64_t shown = available_bytes(machine, 1);
	EXPECT_BETWEEN(shown, 890 * GIB, 901 * GIB);
	EXPECT_OK(fs_fallocate(machine->fs, inode, 0, 0, shown));
	file_close(machine, inode);
	pool_stop(machine);
}

TEST(crumbs_do_not_use_up_the_list_of_zones)
{
	struct machine *machine = machine_start((struct plan){.disk_bytes = 4 * GIB, .node_bytes = NODE_BYTES_MIN});
	struct store *store = &machine->fs->store;
	for (uint64_t block = BLOCKS_IN(GIB);
	     store_zones_fit(store, store->state.zone_count + 1, store_node_count(store) + 1); block += 2)
		store_add_zone(store, (struct zone){1, {block, block + BLOCKS_IN(GIB)}});
	space_refresh(&machine->fs->space);
	for (unsigned round = 0; round < 5; round++)
		EXPECT_OK(zones_grow(&machine->fs->placer, 100));
	pool_stop(machine);
}

TEST(the_zones_grow_ahead_of_need_beside_the_data)
{
	struct machine *machine = machine_start((struct plan){.disk_bytes = 1000 * GIB, .all_services = true});
	struct store *store = &machine->fs->store;
	struct credit credit = {0};
	preallocate(machine, "file", 5 * GIB);
	runtime_pause(machine->runtime, SECOND);
	while (budget_nodes_wanted(store, 0) < store_node_count(store) * 7 / 8)
		EXPECT_OK(credit_take(store, &credit, MIB, ADMIT_GROWTH));
	EXPECT_EQUAL(store->state.zone_count, 1);
	EXPECT_OK(store_checkpoint(store));
	runtime_pause(machine->runtime, 10 * SECOND);
	credit_return(store, &credit);
	EXPECT_EQUAL(store->state.zone_count, 2);
	EXPECT_BETWEEN(store_zone(store, 1).block[0], 1, machine->fs->space.devices[0].used + 2 * REGION_BLOCKS);
	pool_stop(machine);
}

/* Volumes whose first zone is as large as older releases made it. */

enum { OLD_ZONE_GIB = 8, INLINE_FILES = 20 };

/* The leaves of inline data lie in the middle of the first zone, so their bits are in a node of the bitmap. */
static void add_inline_files(struct machine *machine)
{
	for (unsigned number = 0; number < INLINE_FILES; number++) {
		struct inode *inode = file_open(machine, pool_name(number).text);
		pattern_write(machine, inode, number + 1, 0, 3000);
		EXPECT_OK(fs_fsync(machine->fs, inode));
		file_close(machine, inode);
	}
	EXPECT_OK(store_checkpoint(&machine->fs->store));
}

static void expect_inline_files(struct machine *machine)
{
	for (unsigned number = 0; number < INLINE_FILES; number++)
		file_expect(machine, pool_name(number).text, number + 1, 3000);
}

/* Not mounted, after a crash. */
static struct machine *oversized_volume(uint64_t seed)
{
	struct machine *machine =
		machine_create((struct plan){seed, .disks = 2, .disk_bytes = 500 * GIB, .node_bytes = NODE_BYTES_MIN});
	machine_format(machine);
	struct checkpoint checkpoint = peek_checkpoint(machine);
	uint64_t *used = allocate(OLD_ZONE_GIB * REGION_BLOCKS / 8);
	used[0] = checkpoint.nodes_used[0];
	free(checkpoint.nodes_used);
	checkpoint.nodes_used = used;
	checkpoint.zones[0].nodes = OLD_ZONE_GIB * REGION_BLOCKS;
	checkpoint.members[0].backup_areas = checkpoint.members[1].backup_areas = 0;
	poke_checkpoint(machine, &checkpoint);
	checkpoint_free(&checkpoint);
	machine_mount(machine);
	add_inline_files(machine);
	EXPECT_BETWEEN(machine->fs->store.state.bitmap_nodes.length, 1, UINT_MAX);
	machine_crash(machine);
	return machine;
}

/* Puts the whole bitmap into the checkpoint. */
static void make_version_2(struct machine *machine)
{
	struct tamper *tamper = tamper_open(machine);
	struct checkpoint checkpoint;
	EXPECT_OK(store_end_writing(&tamper->store));
	checkpoint_copy(&checkpoint, &tamper->store.state);
	tamper_close(tamper);
	ARRAY_EACH (struct bitmap_node, node, &checkpoint.bitmap_nodes)
		checkpoint.nodes_used[node->pointer.number / 64] &= ~(UINT64_C(1) << node->pointer.number % 64);
	checkpoint.bitmap_nodes.length = 0;
	checkpoint.version = 2;
	poke_checkpoint(machine, &checkpoint);
	checkpoint_free(&checkpoint);
}

struct trial {
	struct machine *machine;
	unsigned cuts;
};

static void cut_a_copy(void *context, struct medium *medium, const struct disk_command *command)
{
	struct trial *trial = context;
	if (command->op != DISK_FLUSH || !dice_one_in(&trial->machine->dice, 2))
		return;
	struct machine *copy = machine_copy(trial->machine);
	machine_cut_somehow(copy, &copy->dice);
	machine_expect_sound(copy);
	machine_mount(copy);
	expect_inline_files(copy);
	pool_stop(copy);
	trial->cuts++;
}

TEST_SEEDS(an_old_volume_gives_back_its_oversized_zone_and_survives_cuts_meanwhile, 2)
{
	struct trial trial = {oversized_volume(seed)};
	struct machine *machine = trial.machine;
	make_version_2(machine);
	machine->media[seed % 2]->observer = cut_a_copy;
	machine->media[seed % 2]->observer_context = &trial;
	machine_mount(machine);
	EXPECT_BETWEEN(available_bytes(machine, 1), 994 * GIB, 1000 * GIB);
	resilverer_start(machine->fs);
	runtime_pause(machine->runtime, SECOND);
	machine->media[seed % 2]->observer = NULL;
	EXPECT_EQUAL(zone_bytes(machine), FIRST_ZONE_BYTES);
	EXPECT_BETWEEN(trial.cuts, 2, UINT_MAX);
	expect_inline_files(machine);
	pool_stop(machine);
}

TEST_EACH(a_new_mirror_takes_only_what_the_tree_needs, 2)
{
	struct machine *machine = oversized_volume(row);
	machine_mount(machine);
	plug_in(machine, row ? 500 * GIB : GIB);
	EXPECT_EQUAL(add_disk(machine, 2), 2);
	EXPECT_OK(drain(machine, 1));
	EXPECT(pool_is_mirror(machine->fs->pool, 2));
	EXPECT_BETWEEN(zone_bytes(machine), 0, FIRST_ZONE_BYTES);
	unplug(machine, 1);
	expect_inline_files(machine);
	pool_stop(machine);
}

static uint32_t last_bitmap_node(const struct checkpoint *checkpoint)
{
	const struct bitmap_node *node = ARRAY_LAST(struct bitmap_node, &checkpoint->bitmap_nodes);
	EXPECT(node);
	return node->pointer.number;
}

/* Row 0 loses one copy, row 1 both, and row 2 the tree's root instead. */
TEST_EACH(a_damaged_node_of_the_bitmap_loses_nothing, 3)
{
	struct machine *machine = oversized_volume(row);
	struct checkpoint checkpoint = peek_checkpoint(machine);
	uint32_t number = row == 2 ? checkpoint.root.number : last_bitmap_node(&checkpoint);
	for (unsigned copy = 0; copy <= MIN(row, 1); copy++)
		destroy_block(machine->media[copy], checkpoint.zones[0].block[copy] + number);
	checkpoint_free(&checkpoint);
	struct verdict verdict = machine_check(machine, (struct check_settings){0});
	EXPECT(verdict_names(&verdict, (const char *[]){"node-copy", "node-bitmap", "node-lost"}[row]));
	if (row < 2) {
		struct machine *copy = machine_copy(machine);
		machine_mount(copy);
		expect_inline_files(copy);
		EXPECT_EQUAL(copy->fs->store.damaged, row);
		machine_stop(copy);
	}
	EXPECT_OK(machine_check(machine, (struct check_settings){.repair = true}).status);
	machine_expect_sound(machine);
	machine_mount(machine);
	expect_inline_files(machine);
	EXPECT_EQUAL(scrub_all(machine).metadata_count, 0);
	pool_stop(machine);
}

TEST(the_bitmap_moves_off_bad_blocks)
{
	struct machine *machine = oversized_volume(0);
	machine_mount(machine);
	struct store *store = &machine->fs->store;
	uint32_t number = last_bitmap_node(&store->state);
	medium_add_fault(machine->media[1], tree_node_block(store, number, 1), 4, FAULT_BROKEN);
	EXPECT_BETWEEN(scrub_all(machine).metadata_count, 1, 4);
	EXPECT_EQUAL(scrub_all(machine).metadata_count, 0);
	machine_remount(machine);
	expect_inline_files(machine);
	pool_stop(machine);
}

TEST(a_destroyed_leaf_keeps_its_zone_and_the_volume_writable)
{
	struct machine *machine = oversized_volume(0);
	machine_mount(machine);
	struct store *store = &machine->fs->store;
	uint32_t number = store_nodes_after_moving(store, 0) - 1;
	EXPECT_BETWEEN(number, store_node_count(store) / 2, UINT_MAX);
	for (unsigned copy = 0; copy < 2; copy++)
		destroy_block(machine->media[copy], tree_node_block(store, number, copy));
	tree_drop_cache(store);
	EXPECT_OK(zones_trim(&machine->fs->placer));
	EXPECT_EQUAL(store_node_count(store), number + 1);
	EXPECT_OK(path_create(machine, "directory", S_IFDIR | 0755));
	EXPECT_OK(store_checkpoint(store));
	machine_crash(machine);
	machine_stop(machine);
}
