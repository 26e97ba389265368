/* Scrubbing, moving and defragmenting files that have several copies. */
#include "copies.h"
#include "fs/health.h"
#include "fs/layout.h"
#include "maint/compact.h"
#include "maint/pack.h"
#include "maint/stripe.h"
#include "maint/survey.h"
#include "repair/scrub.h"

enum { FILE_BYTES = 4 * MIB, FILE_BLOCKS = BLOCKS_IN(FILE_BYTES) };

static struct machine *start(unsigned disks)
{
	struct machine *machine = machine_start((struct plan){.disks = disks, .copies = 2, .disk_bytes = DISK_BYTES});
	file_make(machine, "file", 1, FILE_BYTES);
	machine_remount(machine);
	return machine;
}

static void finish(struct machine *machine)
{
	expect_protected(machine);
	machine_remount(machine);
	file_expect(machine, "file", 1, FILE_BYTES);
	pool_stop(machine);
}

static unsigned device_of(struct machine *machine, unsigned copy)
{
	return address_device(copy_address(machine, "file", copy, 0));
}

static void rot(struct machine *machine, unsigned copy, uint64_t logical)
{
	uint64_t address = copy_address(machine, "file", copy, logical);
	medium_flip_bit(machine->media[address_device(address)], address_block(address), 77 + copy);
}

TEST_EACH(scrub_heals_scattered_rot_with_few_flushes, 2)
{
	struct machine *machine = start(2);
	uint64_t rotten = 0;
	for (uint64_t logical = 0; logical < FILE_BLOCKS; logical += 7, rotten++)
		rot(machine, row, logical);
	uint64_t flushes = machine_counters(machine).flushes;
	struct scrub scrub = scrub_all(machine).totals;
	EXPECT_EQUAL(scrub.counts.healed_bytes, rotten * BLOCK_BYTES);
	EXPECT_EQUAL(scrub.counts.damaged_bytes + machine->fs->health->files.count, 0);
	EXPECT_EQUAL(pool_member_record(machine->fs->pool, device_of(machine, row))->errors.checksums, rotten);
	expect_protected(machine);
	EXPECT_BETWEEN(machine_counters(machine).flushes - flushes, 1, rotten / 10);
	finish(machine);
}

TEST(only_a_block_that_is_bad_in_every_copy_is_damage)
{
	struct machine *machine = start(2);
	rot(machine, 0, 4);
	rot(machine, 0, 5);
	rot(machine, 1, 5);
	rot(machine, 1, 6);
	struct scrub scrub = scrub_all(machine).totals;
	EXPECT_EQUAL(scrub.counts.damaged_bytes, BLOCK_BYTES);
	EXPECT_EQUAL(scrub.counts.healed_bytes, 2 * BLOCK_BYTES);
	rot(machine, 0, 5);
	rot(machine, 1, 5);
	finish(machine);
}

TEST(a_read_only_scrub_reports_the_bad_copy_that_it_leaves)
{
	struct machine *machine = start(2);
	rot(machine, 1, 3);
	machine->options.read_only = true;
	machine_remount(machine);
	struct scrub scrub = scrub_all(machine).totals;
	EXPECT_EQUAL(scrub.counts.unhealed_bytes, BLOCK_BYTES);
	EXPECT_EQUAL(scrub.counts.healed_bytes + scrub.counts.damaged_bytes, 0);
	machine->options.read_only = false;
	machine_remount(machine);
	EXPECT_EQUAL(scrub_all(machine).totals.counts.healed_bytes, BLOCK_BYTES);
	finish(machine);
}

TEST(copies_that_differ_get_no_checksum)
{
	struct machine *machine = start(2);
	machine->options.write.no_checksums = true;
	machine_remount(machine);
	EXPECT_OK(path_remove(machine, "file"));
	file_make(machine, "file", 1, FILE_BYTES);
	machine->options.write.no_checksums = false;
	machine_remount(machine);
	rot(machine, 0, 3);
	struct scrub scrub = scrub_all(machine).totals;
	EXPECT_EQUAL(scrub.counts.unprotected_bytes, BLOCK_BYTES);
	EXPECT_EQUAL(scrub.counts.protected_bytes, FILE_BYTES - BLOCK_BYTES);
	rot(machine, 0, 3);
	finish(machine);
}

TEST_EACH(removal_moves_a_copy_whole_to_the_disk_that_has_none, 2)
{
	struct machine *machine = start(3);
	unsigned leaving = device_of(machine, row), staying = device_of(machine, !row);
	EXPECT_OK(drain(machine, leaving));
	EXPECT_EQUAL(copy_devices(machine, "file", row), 1U << (3 - leaving - staying));
	expect_protected(machine);
	machine_stop(machine);
}

TEST(removal_and_draining_are_refused_if_too_few_disks_would_remain)
{
	struct machine *machine = start(2);
	EXPECT_EQUAL(drain(machine, 1), -EINVAL);
	EXPECT(strstr(machine->error.text, "fewer disks") != NULL);
	EXPECT_EQUAL(device_set_draining(machine->fs, 1, true, &machine->error), -EINVAL);
	finish(machine);
}

TEST(removal_is_refused_if_only_the_disk_of_the_other_copy_has_room)
{
	struct machine *machine = start(3);
	unsigned leaving = device_of(machine, 0), third = 3 - leaving - device_of(machine, 1);
	EXPECT_OK(path_create(machine, "single", S_IFDIR | 0755));
	set_copies(machine, "single", 1);
	make_on(machine, "single/filler", third, 2, space_device_free(&machine->fs->space, third) * BLOCK_BYTES - MIB);
	EXPECT_EQUAL(drain(machine, leaving), -ENOSPC);
	EXPECT(strstr(machine->error.text, "no other copy") != NULL);
	EXPECT_EQUAL(machine->fs->writer.stats.blocks_moved, 0);
	finish(machine);
}

TEST(balance_moves_copies_to_a_new_disk)
{
	struct machine *machine = pool_start((struct plan){.disks = 2, .copies = 2});
	for (unsigned number = POOL_FILES; number < POOL_FILES + 6; number++)
		file_make(machine, pool_name(number).text, 1, FILE_BYTES);
	EXPECT_OK(fs_sync(machine->fs));
	plug_in(machine, DISK_BYTES);
	EXPECT_EQUAL(add_disk(machine, 2), 2);
	uint64_t before = machine->fs->space.devices[0].used;
	EXPECT_OK(migrate(machine, balance_start(machine->fs)));
	expect_protected(machine);
	for (unsigned device = 0; device < 3; device++)
		EXPECT_BETWEEN(machine->fs->space.devices[device].used, before / 3, before * 9 / 10);
	pool_stop(machine);
}

static struct survey survey_of(struct machine *machine, const char *path, unsigned copy)
{
	struct walk walk;
	struct survey surveys[4];
	EXPECT_OK(walk_open(&walk, machine->fs, number_of(machine, path), copy));
	EXPECT_OK(survey_walk(&walk, surveys));
	walk_close(&walk);
	return surveys[0];
}

/* Returns the blocks moved. */
static uint64_t defragment(struct machine *machine, const char *path)
{
	uint64_t number = number_of(machine, path);
	struct job *job = defrag_start(machine->fs, &number, 1, ANY_OWNER, true);
	int result;
	while ((result = job_step(job)) == 1)
		continue;
	EXPECT_OK(result);
	uint64_t moved = job->mover.result.moved_blocks;
	job_free(job);
	return moved;
}

/* Moves a quarter out of the middle of the copy. */
static void displace(struct machine *machine, unsigned copy, unsigned device)
{
	struct mover mover = fs_mover(machine->fs);
	struct piece piece = {.inode = number_of(machine, "file"),
			      .logical = FILE_BLOCKS / 2,
			      .blocks = FILE_BLOCKS / 4,
			      .copy = copy};
	struct place_request where = {.purpose = PLACE_MOVE, .blocks = piece.blocks, .device = device, .inner = true};
	EXPECT_EQUAL(mover_put(&mover, &piece, &where), piece.blocks);
	EXPECT_OK(mover_sync(&mover));
	mover_close(&mover);
}

TEST_EACH(a_second_copy_that_is_fragmented_or_split_over_disks_is_made_whole, 2)
{
	struct machine *machine = start(3);
	unsigned home = device_of(machine, 1);
	displace(machine, 1, row ? 3 - home - device_of(machine, 0) : home);
	EXPECT(survey_of(machine, "file", 1).needs_repair && !survey_of(machine, "file", 0).needs_repair);
	defragment(machine, "file");
	EXPECT_EQUAL(survey_of(machine, "file", 1).fragments, 1);
	EXPECT_EQUAL(copy_devices(machine, "file", 1), 1U << home);
	finish(machine);
}

TEST(pinning_to_the_disk_of_the_second_copy_moves_nothing)
{
	struct machine *machine = start(2);
	unsigned wanted = device_of(machine, 1);
	struct inode *inode;
	EXPECT_OK(path_find(machine, "file", &inode));
	EXPECT_OK(layout_set(machine->fs, inode, (const char *const[]){wanted ? "device=1" : "device=0"}, 1,
			     &machine->error));
	inode_put(&machine->fs->meta, inode);
	EXPECT_EQUAL(defragment(machine, "file"), 0);
	EXPECT_EQUAL(copy_devices(machine, "file", 0), 1U << wanted);
	finish(machine);
}

TEST(each_copy_of_a_group_is_interleaved)
{
	struct machine *machine = start(2);
	struct inode *inodes[4];
	for (unsigned column = 0; column < 4; column++) {
		file_make(machine, pool_name(column).text, 2, MIB);
		EXPECT_OK(path_find(machine, pool_name(column).text, &inodes[column]));
	}
	EXPECT_OK(stripe_form(machine->fs, inodes, 4, 16, false));
	for (unsigned column = 0; column < 4; column++) {
		inode_put(&machine->fs->meta, inodes[column]);
		defragment(machine, pool_name(column).text);
	}
	EACH_COPY (copy, 3)
		for (unsigned lane = 0; lane < 2; lane++)
			EXPECT_EQUAL(copy_address(machine, pool_name(lane + 2).text, copy, 32),
				     copy_address(machine, pool_name(lane).text, copy, 0) + 80);
	finish(machine);
}

TEST(compaction_joins_a_second_copy)
{
	struct machine *machine = start(2);
	/* Compaction passes over small holes at the outer edge, so a large one has to come first. */
	EXPECT_OK(path_rename(machine, "file", "first", 0));
	file_make(machine, "gone", 2, 4 * FILE_BYTES);
	EXPECT_OK(fs_sync(machine->fs));
	file_make(machine, "file", 1, FILE_BYTES);
	EXPECT_OK(fs_sync(machine->fs));
	displace(machine, 1, device_of(machine, 1));
	EXPECT_OK(path_remove(machine, "gone"));
	EXPECT_EQUAL(survey_of(machine, "file", 1).fragments, 3);
	struct job *job = compact_start(machine->fs, device_of(machine, 1));
	int result;
	while ((result = job_step(job)) == 1)
		continue;
	EXPECT_OK(result);
	job_free(job);
	EXPECT_EQUAL(survey_of(machine, "file", 1).fragments, 1);
	finish(machine);
}

TEST(packing_orders_every_copy)
{
	struct machine *machine = start(2);
	uint64_t numbers[4];
	for (unsigned index = 0; index < 4; index++) {
		file_make(machine, pool_name(index).text, 2, BLOCK_BYTES * 16);
		EXPECT_OK(fs_sync(machine->fs));
		numbers[3 - index] = number_of(machine, pool_name(index).text);
	}
	struct job *job = pack_start(machine->fs, numbers, 4, device_of(machine, 1), 64, false);
	int result;
	while ((result = job_step(job)) == 1)
		continue;
	EXPECT_OK(result);
	job_free(job);
	EACH_COPY (copy, 3)
		EXPECT_EQUAL(copy_address(machine, pool_name(0).text, copy, 0),
			     copy_address(machine, pool_name(3).text, copy, 0) + 48);
	finish(machine);
}
