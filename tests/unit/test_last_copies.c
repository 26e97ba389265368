/* Blocks that have one good copy left, or none. */
#include "copies.h"
#include "meta/sums.h"
#include "pool/failure.h"
#include "repair/rebuilder.h"
#include "repair/reliance.h"
#include "repair/scrub.h"
#include "write/intents.h"
#include "write/recover.h"
#include "write/writeback.h"

static void rot(struct machine *machine, unsigned copy, uint64_t logical)
{
	uint64_t address = copy_address(machine, "file", copy, logical);
	medium_flip_bit(machine->media[address_device(address)], address_block(address), 1);
}

/* Spares */

static struct machine *start_with_a_spare_alone(void)
{
	struct machine *machine = machine_start((struct plan){.disks = 3, .ssds = 1, .disk_bytes = DISK_BYTES});
	file_make(machine, "file", 1, 32 * KIB);
	EXPECT_OK(fs_syncfs(machine->fs));
	runtime_pause(machine->runtime, SECOND);
	EXPECT(copy_devices(machine, "file", CACHED_COPY));
	EXPECT_OK(fs_sync(machine->fs));
	unsigned device = address_device(copy_address(machine, "file", 0, 0));
	EXPECT_OK(pool_fail_member(machine->fs->pool, device, -EIO, "it is told to"));
	return machine;
}

TEST(an_overwrite_that_finds_no_room_does_not_read_as_the_old_spare)
{
	struct machine *machine = start_with_a_spare_alone();
	struct fs *fs = machine->fs;
	struct inode *inode = file_open(machine, "file");
	unsigned other = 3 - address_device(copy_address(machine, "file", 0, 0));
	uint8_t bytes[BLOCK_BYTES];
	space_reserve_anyway(&fs->space, BLOCKS_IN(GIB), 1);
	EXPECT_OK(device_remove_missing(fs, &machine->error));
	await_rebuilder(machine);
	EXPECT_EQUAL(inode_maps(&inode->record), CACHED_MAP);
	space_unreserve(&fs->space, BLOCKS_IN(GIB), 1);
	pattern_write(machine, inode, 2, 0, 16 * KIB);
	EXPECT_OK(pool_fail_member(fs->pool, other, -EIO, "it is told to"));
	EXPECT_OK(writeback_flush(&fs->writer, inode));
	EXPECT_EQUAL(fs_fsync(fs, inode), -EIO);
	EXPECT_EQUAL(file_read(machine, inode, 0, BLOCK_BYTES, bytes), -EIO);
	pattern_expect(machine, inode, 1, 16 * KIB, 16 * KIB);
	file_close(machine, inode);
	EXPECT_EQUAL(device_revive(fs, other, &machine->error), (int)other);
	unplug(machine, 3 - other);
	pool_stop(machine);
}

TEST_EACH(scrub_calls_a_block_with_a_bad_spare_damaged_only_once_its_disk_is_given_up, 2)
{
	struct machine *machine = start_with_a_spare_alone();
	unsigned away = address_device(copy_address(machine, "file", 0, 0));
	rot(machine, CACHED_COPY, 5);
	fs_drop_cache(machine->fs);
	if (row)
		EXPECT_OK(device_remove_missing(machine->fs, &machine->error));
	struct scrub *scrub = scrub_start(machine->fs);
	unsigned causes = 0;
	while (!scrub->done) {
		scrub_step(scrub);
		ARRAY_EACH (struct file_damage, damage, &scrub->files)
			causes |= 1U << damage->cause;
	}
	EXPECT_EQUAL(causes, 1U << (row ? SCRUB_MISMATCH : SCRUB_DEVICE_MISSING));
	scrub_end(scrub);
	rot(machine, CACHED_COPY, 5);
	if (row)
		unplug(machine, away);
	pool_stop(machine);
}

/* Intents */

/* The blocks hold what the later of two intents says. With two copies, one is torn. */
TEST_EACH(a_block_that_matches_either_of_two_intents_is_not_torn, 2)
{
	enum { BLOCKS = 16, LATER = 4 };
	struct machine *machine = machine_start((struct plan){.disks = 2, .copies = 1 + row});
	struct fs *fs = machine->fs;
	struct inode *inode = file_open(machine, "file");
	uint32_t sums[3][BLOCKS];
	for (unsigned version = 0; version < 3; version++) {
		uint64_t first = version == 2 ? LATER : 0;
		pattern_write(machine, inode, 1 + version, first * BLOCK_BYTES, (BLOCKS - first) * BLOCK_BYTES);
		EXPECT_OK(fs_sync(fs));
		EXPECT_OK(sums_read(&fs->meta, inode->number, 0, BLOCKS, sums[version]));
	}
	struct txn txn = {0};
	EXPECT_OK(sums_write(&fs->meta, &txn, inode->number, 0, BLOCKS, sums[0]));
	intents_put(&txn, inode->number, 0, BLOCKS, sums[1]);
	intents_put(&txn, inode->number, LATER, BLOCKS - LATER, sums[2] + LATER);
	store_commit(&fs->store, &txn);
	fs_drop_cache(fs);
	if (row)
		rot(machine, 0, LATER + 1);
	intents_recover(&fs->writer);
	pattern_expect(machine, inode, 2, 0, LATER * BLOCK_BYTES);
	pattern_expect(machine, inode, 3, LATER * BLOCK_BYTES, (BLOCKS - LATER) * BLOCK_BYTES);
	EXPECT_EQUAL(unit_logged("a crash tore"), 0);
	file_close(machine, inode);
	expect_protected(machine);
	pool_stop(machine);
}

/* Lowering copies= */

static struct machine *start_with_two_copies(void)
{
	struct machine *machine = machine_start((struct plan){.disks = 2, .copies = 2, .drive = "desktop"});
	file_make(machine, "file", 1, 8 * MIB);
	EXPECT_OK(fs_sync(machine->fs));
	return machine;
}

/* The file is cached or not, and its block has rotted or cannot be read. */
TEST_EACH(the_copy_that_stays_is_healed_before_the_other_is_dropped, 4)
{
	struct machine *machine = start_with_two_copies();
	uint64_t address = copy_address(machine, "file", 0, 2000);
	if (row & 1)
		machine_remount(machine);
	if (row & 2)
		medium_add_fault(machine->media[address_device(address)], address_block(address), 1, FAULT_BROKEN);
	else
		rot(machine, 0, 2000);
	set_copies(machine, "file", 1);
	expect_protected(machine);
	machine_remount(machine);
	file_expect(machine, "file", 1, 8 * MIB);
	pool_stop(machine);
}

TEST_EACH(the_copy_that_stays_is_healed_although_the_power_is_cut, 6)
{
	struct machine *machine = start_with_two_copies();
	rot(machine, 0, 2000);
	set_copies(machine, "file", 1);
	EXPECT_OK(fs_sync(machine->fs));
	runtime_pause(machine->runtime, row * 40 * MILLISECOND);
	struct machine *after = machine_copy(machine);
	machine_cut_power(after);
	machine_mount(after);
	expect_protected(after);
	file_expect(after, "file", 1, 8 * MIB);
	pool_stop(after);
	await_rebuilder(machine);
	pool_stop(machine);
}

TEST(a_block_with_no_good_copy_does_not_keep_a_copy_from_being_dropped)
{
	struct machine *machine = start_with_two_copies();
	machine_remount(machine);
	rot(machine, 0, 5);
	rot(machine, 1, 5);
	rot(machine, 0, 6);
	set_copies(machine, "file", 1);
	expect_protected(machine);
	rot(machine, 0, 5);
	machine_remount(machine);
	file_expect(machine, "file", 1, 8 * MIB);
	pool_stop(machine);
}

TEST(the_only_good_copy_stays_until_there_is_room_to_heal_the_other)
{
	struct machine *machine = start_with_two_copies();
	uint64_t address = copy_address(machine, "file", 0, 5);
	struct space *space = &machine->fs->space;
	medium_add_fault(machine->media[address_device(address)], address_block(address), 1, FAULT_BROKEN);
	space_reserve_anyway(space, BLOCKS_IN(GIB), 1);
	set_copies(machine, "file", 1);
	await_rebuilder(machine);
	fs_drop_cache(machine->fs);
	file_expect(machine, "file", 1, 8 * MIB);
	space_unreserve(space, BLOCKS_IN(GIB), 1);
	expect_protected(machine);
	machine_remount(machine);
	file_expect(machine, "file", 1, 8 * MIB);
	pool_stop(machine);
}

TEST(the_copies_of_a_given_up_disk_are_rebuilt_once_the_metadata_has_room_again)
{
	struct machine *machine = pool_start((struct plan){.disks = 4, .copies = 2});
	struct fs *fs = machine->fs;
	make_on(machine, "file", 3, 1, MIB);
	EXPECT_OK(pool_fail_member(fs->pool, 3, -EIO, "it is told to"));
	rebuilder_stop(fs);
	EXPECT_OK(fs_give_up(fs, 1 << 3, &machine->error));
	/* The tree seems far larger than the disks, so not even a deletion is admitted. */
	fs->store.state.tree_bytes += GIB;
	rebuilder_start(fs);
	runtime_pause(machine->runtime, 600 * SECOND);
	EXPECT(unit_logged("its copy on device 3 stays") && fs->space.devices[3].used);
	fs->store.state.tree_bytes -= GIB;
	runtime_pause(machine->runtime, 600 * SECOND);
	EXPECT(!fs->space.devices[3].used);
	expect_protected(machine);
	machine_stop(machine);
}

/* Scrub sleeps between reading an entry of the reverse map and looking at its file. */
TEST_EACH(blocks_of_a_failed_disk_that_are_truncated_or_deleted_meanwhile_are_not_lost, 2)
{
	struct machine *machine = machine_start((struct plan){.disks = 3, .copies = 2, .disk_bytes = DISK_BYTES});
	struct fs *fs = machine->fs;
	struct rmap_record rmap;
	struct extent lost;
	file_make(machine, "file", 1, 300 * KIB);
	EXPECT_OK(fs_sync(fs));
	uint64_t address = copy_address(machine, "file", 0, 0);
	EXPECT_OK(space_next_rmap(&fs->space, address, address + 1, &rmap));
	EXPECT_OK(pool_fail_member(fs->pool, address_device(address), -EIO, "it is told to"));
	struct inode *inode = file_open(machine, "file");
	EXPECT_OK(row ? path_remove(machine, "file") : fs_setattr(fs, inode, &(struct stat){0}, SET_SIZE));
	file_close(machine, inode);
	runtime_pause(machine->runtime, SECOND);
	EXPECT(!reliance_next_lost(fs, &rmap, 0, &lost));
	machine_stop(machine);
}
