/* A node has rotted on one mirror, and its only good copy lies on a mirror that drops out and returns. */
#include "copies.h"
#include "pool/bad.h"
#include "pool/members.h"
#include "pool/mirrors.h"
#include "store/former.h"
#include "store/zones.h"
#include "tamper.h"

#include <stdio.h>

enum { NAMES = 300 };

static struct name name_of(unsigned number)
{
	struct name name;
	snprintf(name.text, sizeof name.text, "d/%u", number);
	return name;
}

static void expect_names(struct machine *machine)
{
	for (unsigned number = 0; number < NAMES; number++)
		EXPECT(number_of(machine, name_of(number).text));
}

/* Not mounted. A leaf with inodes is destroyed on that disk. */
static struct machine *start_rotten(struct plan plan, unsigned rotten)
{
	struct machine *machine = pool_start(plan);
	EXPECT_OK(path_create(machine, "d", S_IFDIR | 0755));
	for (unsigned number = 0; number < NAMES; number++)
		EXPECT_OK(path_create(machine, name_of(number).text, S_IFREG | 0644));
	struct key key = item_key(ITEM_INODE, number_of(machine, name_of(NAMES / 2).text), 0);
	machine_unmount(machine);
	destroy_block(machine->media[rotten], peek_node_block(machine, key, 0));
	return machine;
}

/* Mounted, with the good disk 0 left out and answering again. */
static struct machine *start_after_outage(unsigned disks, unsigned seed)
{
	struct machine *machine = start_rotten((struct plan){seed, .disks = disks}, 1);
	machine_mount(machine);
	machine->media[0]->dead = true;
	EXPECT_OK(path_create(machine, "note", S_IFDIR | 0755));
	EXPECT_OK(fs_sync(machine->fs));
	/* A third disk gets a mirror that lacks the node. */
	EXPECT_OK(device_restore_mirror(machine->fs, &machine->error));
	EXPECT_EQUAL(pool_mirror_set(machine->fs->pool), disks == 2 ? 2 : 6);
	machine->media[0]->dead = false;
	return machine;
}

static void expect_healed(struct machine *machine)
{
	EXPECT_OK(device_restore_mirror(machine->fs, &machine->error));
	EXPECT(!former_mirrors_exist(&machine->fs->store));
	machine_remount(machine);
	EXPECT(!former_mirrors_exist(&machine->fs->store));
	expect_names(machine);
	pool_stop(machine);
}

static void fill_disk(struct machine *machine, unsigned device)
{
	make_on(machine, "fill", device, 0, (space_device_free(&machine->fs->space, device) - 16) * BLOCK_BYTES);
	EXPECT_EQUAL(devices_of(machine, "fill"), 1U << device);
}

enum way { WHILE_MOUNTED, AT_MOUNT, READ_ONLY, FILLED_AND_CRASHED, FSCK, FSCK_AFTER_A_MOUNT, REMOVED_AT_ONCE, WAYS };

TEST_EACH(the_good_node_of_a_returning_mirror_is_used, 2 * WAYS)
{
	struct machine *machine = start_after_outage(2 + row % 2, 0);
	enum way way = row / 2;
	if (way == WHILE_MOUNTED) {
		EXPECT_EQUAL(device_revive(machine->fs, 0, &machine->error), 0);
	} else if (way == READ_ONLY) {
		machine->options.read_only = true;
		machine_remount(machine);
		expect_names(machine);
		machine->options.read_only = false;
	}
	if (way != WHILE_MOUNTED && way != FSCK)
		machine_remount(machine);
	if (way == FILLED_AND_CRASHED) {
		fill_disk(machine, 0);
		machine_crash(machine);
		machine_mount(machine);
	} else if (way == FSCK || way == FSCK_AFTER_A_MOUNT) {
		machine_unmount(machine);
		struct verdict verdict = machine_check(machine, (struct check_settings){.repair = true});
		/* A mount reads the whole tree for the returning disk's catalogue, which heals the node. */
		EXPECT(!verdict.status && !strcmp(verdict.names, way == FSCK ? "node-copy " : ""));
		machine_mount(machine);
	} else if (way == REMOVED_AT_ONCE) {
		EXPECT_OK(drain(machine, 0));
		unplug(machine, 0);
	}
	expect_healed(machine);
}

/* The volume has met the damage, and a volume that is marked as damaged moves no nodes off bad blocks. */
TEST(a_node_that_cannot_be_healed_in_place_reaches_the_new_mirror)
{
	struct machine *machine = start_after_outage(2, 0);
	struct store *store = &machine->fs->store;
	uint8_t block[BLOCK_BYTES];
	for (uint32_t number = 0; number < store_node_count(store); number++) {
		medium_peek(machine->media[1], tree_node_block(store, number, 0), block);
		if (store_node_in_use(store, number) && node_decode(&(struct node_header){0}, block, sizeof block))
			medium_add_fault(machine->media[1], tree_node_block(store, number, 0), 1, FAULT_BROKEN);
	}
	EXPECT(store->damaged);
	EXPECT_EQUAL(device_revive(machine->fs, 0, &machine->error), 0);
	EXPECT(pool_mirror_set(store->pool) == 3 && former_mirrors_exist(store));
	machine_remount(machine);
	expect_names(machine);
	expect_healed(machine);
}

/* Blocks beside a failed write are retired on suspicion, and may hold good nodes. */
TEST(scrub_tests_no_retired_block_in_the_zones_of_a_former_mirror)
{
	struct machine *machine = start_after_outage(2, 0);
	machine_remount(machine);
	struct store *store = &machine->fs->store;
	uint64_t start = tree_node_source(store, 0, MIRRORS_MAX);
	EXPECT(start && pool_remember_bad(store->pool, start, 256));
	EXPECT_EQUAL(scrub_all(machine).totals.counts.released_bytes, 0);
	EXPECT_OK(device_restore_mirror(machine->fs, &machine->error));
	EXPECT_EQUAL(scrub_all(machine).totals.counts.released_bytes, 256 * BLOCK_BYTES);
	expect_healed(machine);
}

static void cut_the_return(void *context, struct medium *medium, const struct disk_command *command)
{
	if (command->op == DISK_READ)
		return;
	struct machine *copy = machine_copy(context);
	machine_cut_somehow(copy, &copy->dice);
	machine_mount(copy);
	expect_healed(copy);
}

TEST_SEEDS(no_power_cut_during_the_return_loses_the_node, 4)
{
	struct machine *machine = start_after_outage(2 + seed % 2, seed);
	for (unsigned disk = 0; disk < machine->disk_count; disk++) {
		machine->media[disk]->observer = cut_the_return;
		machine->media[disk]->observer_context = machine;
	}
	EXPECT_EQUAL(device_revive(machine->fs, 0, &machine->error), 0);
	for (unsigned disk = 0; disk < machine->disk_count; disk++)
		machine->media[disk]->observer = NULL;
	expect_healed(machine);
}

/* The volume goes around a bad block in either place of a slot, so one must not keep a disk from returning. */
TEST_EACH(a_mirror_with_a_broken_slot_returns_with_its_good_node, 4)
{
	struct machine *machine = start_after_outage(2, 0);
	const struct label *label = &machine->fs->pool->label;
	uint64_t block = (row % 2 ? label_alternate_slot_block : label_slot_block)(label, row / 2);
	medium_add_fault(machine->media[0], block, 1, FAULT_BROKEN);
	machine_remount(machine);
	EXPECT(pool_member_works(machine->fs->pool, 0));
	pool_expect(machine);
	expect_healed(machine);
}

TEST(a_disk_with_a_broken_slot_is_added_and_removed_and_is_then_blank)
{
	struct machine *machine = pool_start((struct plan){.disks = 1});
	struct medium *medium = plug_in(machine, DISK_BYTES);
	uint8_t block[BLOCK_BYTES];
	medium_add_fault(medium, SLOTS_BLOCK, 1, FAULT_BROKEN);
	EXPECT_EQUAL(add_disk(machine, 1), 1);
	EXPECT_OK(drain(machine, 1));
	medium_peek(medium, 0, block);
	EXPECT_EQUAL(label_decode(&(struct label){0}, block), -EMEDIUMTYPE);
	unplug(machine, 1);
	pool_stop(machine);
}

TEST(a_former_mirror_alone_does_not_pass_for_the_volume)
{
	struct machine *machine = start_after_outage(2, 0);
	machine_remount(machine);
	machine_unmount(machine);
	unplug(machine, 1);
	machine->options.degraded = true;
	EXPECT_EQUAL(machine_try_mount(machine), -ESTALE);
	machine_stop(machine);
}

TEST_EACH(a_mirror_that_is_removed_first_heals_the_one_that_stays, 4)
{
	unsigned rotten = row % 2;
	struct machine *machine = start_rotten((struct plan){.disks = 2 + row / 2}, rotten);
	machine_mount(machine);
	EXPECT_OK(drain(machine, !rotten));
	unplug(machine, !rotten);
	expect_healed(machine);
}

TEST(a_second_mirror_gets_from_the_duplicate_what_has_rotted_in_the_first_copy)
{
	struct machine *machine = start_rotten((struct plan){.disks = 1}, 0);
	machine_mount(machine);
	plug_in(machine, DISK_BYTES);
	EXPECT_EQUAL(add_disk(machine, 1), 1);
	EXPECT_EQUAL(pool_mirror_set(machine->fs->pool), 3);
	expect_healed(machine);
}

TEST(a_third_mirror_heals_the_others_before_it_is_dropped)
{
	struct machine *machine = start_rotten((struct plan){.disks = 3, .copies = 3}, 0);
	machine_mount(machine);
	struct store *store = &machine->fs->store;
	for (unsigned copy = 0; copy < 2; copy++)
		destroy_block(machine->media[copy], tree_node_block(store, store->state.root.number, copy));
	pool_want_mirrors(store->pool, 2);
	EXPECT_OK(device_restore_mirror(machine->fs, &machine->error));
	EXPECT_EQUAL(pool_mirror_set(store->pool), 3);
	EXPECT_EQUAL(store->stats.nodes_healed, 3);
	expect_healed(machine);
}

static void fall_silent(void *context, struct medium *medium, const struct disk_command *command)
{
	unsigned *reads = context;
	medium->dead |= command->op == DISK_READ && !--*reads;
}

TEST(a_mirror_is_not_made_from_a_disk_that_has_stopped_answering)
{
	struct machine *machine = pool_start((struct plan){.disks = 3});
	machine->media[0]->dead = true;
	EXPECT_OK(store_checkpoint(&machine->fs->store));
	machine->media[1]->observer = fall_silent;
	machine->media[1]->observer_context = &(unsigned){1};
	EXPECT_EQUAL(device_restore_mirror(machine->fs, &machine->error), -EIO);
	EXPECT_EQUAL(pool_mirror_set(machine->fs->pool), 2);
	machine->media[1]->dead = false;
	machine->media[1]->observer = NULL;
	machine_crash(machine);
	machine_mount(machine);
	pool_expect(machine);
	pool_stop(machine);
}
