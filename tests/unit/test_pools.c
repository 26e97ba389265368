/* Volumes of several disks: changing their devices, also under power cuts; losing one; and what goes where. */
#include "jobs.h"
#include "maint/migrate.h"
#include "maint/pool.h"
#include "maint/stripe.h"
#include "store/members.h"

#include <fcntl.h>
#include <stdio.h>

#define DISK_BYTES (64 * MIB)

enum { SAMPLE_FILES = 12, RECORD_BYTES = 3000, JOURNAL_TAG = 99 };

struct name {
	char text[16];
};

static struct name name_of(unsigned number)
{
	struct name name;
	snprintf(name.text, sizeof name.text, "%u", number);
	return name;
}

static uint64_t sample_bytes(unsigned number)
{
	return number % 2 ? 300 * KIB + number : 1000 * (number + 1ULL);
}

static struct machine *sample_start(struct plan plan)
{
	plan.disk_bytes = plan.disk_bytes ? plan.disk_bytes : DISK_BYTES;
	plan.node_bytes = NODE_BYTES_MIN;
	struct machine *machine = machine_start(plan);
	for (unsigned number = 0; number < SAMPLE_FILES; number++)
		file_make(machine, name_of(number).text, number + 1, sample_bytes(number));
	EXPECT_OK(fs_sync(machine->fs));
	return machine;
}

static void sample_expect(struct machine *machine)
{
	for (unsigned number = 0; number < SAMPLE_FILES; number++)
		file_expect(machine, name_of(number).text, number + 1, sample_bytes(number));
}

static void stop_sound(struct machine *machine)
{
	machine_unmount(machine);
	machine_expect_sound(machine);
	machine_stop(machine);
}

/* A bit for each device that the file has blocks on. */
static unsigned devices_of(struct machine *machine, const char *path)
{
	struct inode *inode;
	struct extent extent;
	unsigned devices = 0;
	EXPECT_OK(path_find(machine, path, &inode));
	EXPECT_OK(data_settle(&machine->fs->data, inode));
	for (uint64_t next = 0; !extents_find(&machine->fs->meta, inode->number, next, &extent);
	     next = extent_end(&extent))
		devices |= 1U << address_device(extent.start);
	inode_put(&machine->fs->meta, inode);
	return devices;
}

static void make_on(struct machine *machine, const char *path, unsigned device, uint64_t tag, uint64_t bytes)
{
	struct inode *inode = file_open(machine, path);
	inode->record.policy.has_device = true;
	inode->record.policy.device = (uint16_t)device;
	pattern_write(machine, inode, tag, 0, bytes);
	EXPECT_OK(fs_fsync(machine->fs, inode));
	file_close(machine, inode);
}

static struct medium *plug_in(struct machine *machine, uint64_t bytes)
{
	struct medium *medium = medium_create(bytes, NULL, dice_roll(&machine->dice));
	snprintf(medium->name, sizeof medium->name, "disk%u", machine->disk_count);
	return machine->media[machine->disk_count++] = medium;
}

static void unplug(struct machine *machine, unsigned index)
{
	medium_free(machine->media[index]);
	machine->media[index] = NULL;
}

static int add(struct machine *machine, unsigned index)
{
	return pool_add(machine->fs, medium_open(machine->media[index], machine->runtime), false, &machine->error);
}

static int finish(struct machine *machine, struct migration *job)
{
	int result;
	while ((result = migration_step(job, &machine->error)) == 1)
		continue;
	migration_close(job);
	return result;
}

static int drain(struct machine *machine, unsigned device)
{
	int result;
	struct migration *job = removal_start(machine->fs, device, &result, &machine->error);
	return job ? finish(machine, job) : result;
}

static void remove_disk(struct machine *machine, unsigned device)
{
	EXPECT_OK(drain(machine, device));
	EXPECT(!store_queue(&machine->fs->store, device));
	unplug(machine, device);
}

static uint64_t total_blocks(struct machine *machine)
{
	struct statvfs statistics;
	fs_statfs(machine->fs, &statistics);
	return statistics.f_blocks;
}

/* Power cuts */

enum action { GROW, ADD, REMOVE, BALANCE, REMOVE_MISSING };

static const struct scenario {
	enum action change;
	unsigned disks, subject;
} scenarios[] = {
	{GROW, 1, 0},
	{GROW, 3, 2},
	{ADD, 1, 1},
	{ADD, 2, 2},
	{REMOVE, 2, 0},
	{REMOVE, 2, 1},
	{REMOVE, 3, 0},
	{REMOVE, 3, 1},
	{REMOVE, 3, 2},
	{BALANCE, 2, 2},
	{REMOVE_MISSING, 2, 0},
	{REMOVE_MISSING, 3, 0},
	{REMOVE_MISSING, 3, 1},
	{REMOVE_MISSING, 3, 2},
};

struct trial {
	const struct scenario *scenario;
	struct machine *machine;
	unsigned lost_files;	/* a bit for each */
	uint64_t journal_bytes; /* that fsync has acknowledged */
	bool over;
	int result;
	unsigned cuts;
};

/* Makes the change, or what is left of it. */
static int change(struct machine *machine, const struct scenario *scenario)
{
	struct fs *fs = machine->fs;
	bool present = store_queue(&fs->store, scenario->subject);
	switch (scenario->change) {
	case GROW:
		return pool_grow(fs, scenario->subject, &machine->error);
	case ADD:
		return present ? pool_restore_twin(fs, &machine->error) : add(machine, scenario->subject);
	case REMOVE:
		return present ? drain(machine, scenario->subject) : 0;
	case BALANCE:
		return finish(machine, balance_start(fs));
	case REMOVE_MISSING:
		return (fs->options.read_only ? pool_remove_missing : pool_restore_twin)(fs, &machine->error);
	}
	return -EINVAL;
}

static void expect_contents(const struct trial *trial, struct machine *machine)
{
	for (unsigned number = 0; number < SAMPLE_FILES; number++)
		if (!(trial->lost_files >> number & 1))
			file_expect(machine, name_of(number).text, number + 1, sample_bytes(number));
	if (!trial->journal_bytes)
		return;
	struct inode *inode;
	EXPECT_OK(path_find(machine, "journal", &inode));
	pattern_expect(machine, inode, JOURNAL_TAG, 0, trial->journal_bytes);
	inode_put(&machine->fs->meta, inode);
}

/* As the manual says: with the disk in question, and without it if that is refused. Returns it if it was. */
static struct medium *mount_as_told(const struct scenario *scenario, struct machine *machine)
{
	if (!machine_try_mount(machine))
		return NULL;
	struct medium *refused = machine->media[scenario->subject];
	if ((scenario->change != ADD && scenario->change != REMOVE) || !strstr(machine->error.text, refused->name))
		FAIL("cannot mount: %s", machine->error.text);
	machine->media[scenario->subject] = NULL;
	machine_mount(machine);
	return refused;
}

static void expect_finished(const struct scenario *scenario, struct machine *machine)
{
	const struct store *store = &machine->fs->store;
	unsigned present = 0;
	unsigned disks = scenario->disks + (scenario->change == ADD || scenario->change == BALANCE) -
			 (scenario->change == REMOVE || scenario->change == REMOVE_MISSING);
	for (unsigned device = 0; device < DEVICES_MAX; device++)
		present += store_queue(store, device) != NULL;
	EXPECT_EQUAL(present, disks);
	EXPECT(store->writable);
	EXPECT_EQUAL(store->state.mirror_count, MIN(disks, MIRRORS_MAX));
	if (scenario->change == GROW)
		EXPECT_EQUAL(store->state.members[scenario->subject].blocks, machine->media[scenario->subject]->blocks);
	if (scenario->change == BALANCE)
		EXPECT(machine->fs->space.devices[scenario->subject].used);
}

/* Whatever was cut short, the volume mounts, has all that was synced, and takes the same command again. */
static void expect_recovery(const struct trial *trial, struct machine *machine)
{
	const struct scenario *scenario = trial->scenario;
	struct medium *refused = mount_as_told(scenario, machine);
	expect_contents(trial, machine);
	bool complete = store_missing_member(&machine->fs->store) < 0;
	machine_unmount(machine);
	if (complete)
		machine_expect_sound(machine);
	machine_mount(machine);
	if (refused)
		machine->media[scenario->subject] = refused;
	if (change(machine, scenario) < 0)
		FAIL("cannot go on: %s", machine->error.text);
	expect_finished(scenario, machine);
	if (scenario->change == REMOVE)
		unplug(machine, scenario->subject);
	machine_remount(machine);
	expect_contents(trial, machine);
	stop_sound(machine);
}

static void cut_a_copy(void *context, struct medium *medium, const struct disk_command *command)
{
	struct trial *trial = context;
	struct dice *dice = &trial->machine->dice;
	if (command->op == DISK_READ || (command->op == DISK_WRITE && !dice_one_in(dice, 4)))
		return;
	struct machine *copy = machine_copy(trial->machine);
	for (unsigned i = 0; i < copy->disk_count; i++) {
		void (*const ways[])(struct medium *) = {NULL, medium_cut_power, medium_lose_cache, medium_tear_cache};
		void (*cut)(struct medium *) = ways[dice_below(dice, COUNT_OF(ways))];
		if (cut && copy->media[i])
			cut(copy->media[i]);
	}
	expect_recovery(trial, copy);
	trial->cuts++;
}

static void change_or_write(struct machine *machine, unsigned index, void *context)
{
	struct trial *trial = context;
	if (index == 0) {
		trial->result = change(machine, trial->scenario);
		trial->over = true;
		return;
	}
	struct inode *inode;
	uint8_t record[RECORD_BYTES];
	if (trial->scenario->change == REMOVE_MISSING || path_find(machine, "journal", &inode))
		return;
	for (unsigned count = 0; !trial->over && count < 12; count++) {
		pattern_fill(record, JOURNAL_TAG, trial->journal_bytes, sizeof record);
		if (file_write(machine, inode, trial->journal_bytes, sizeof record, record) != sizeof record ||
		    fs_fsync(machine->fs, inode))
			break;
		trial->journal_bytes += sizeof record;
		runtime_pause(machine->runtime, (nanos)dice_below(&machine->dice, 2 * MILLISECOND));
	}
	inode_put(&machine->fs->meta, inode);
}

static struct trial trial_prepare(unsigned seed)
{
	const struct scenario *scenario = &scenarios[seed % COUNT_OF(scenarios)];
	struct machine *machine = sample_start((struct plan){seed, .disks = scenario->disks, .shuffle = true});
	struct trial trial = {scenario, machine};
	make_on(machine, "journal", scenario->subject % scenario->disks, JOURNAL_TAG, 0);
	if (scenario->change == GROW)
		machine->media[scenario->subject]->blocks += BLOCKS_IN(GIB) + 1;
	if (scenario->change == ADD || scenario->change == BALANCE)
		plug_in(machine, DISK_BYTES);
	if (scenario->change == BALANCE) {
		for (unsigned number = 0; number < 8; number++)
			file_make(machine, name_of(SAMPLE_FILES + number).text, 0, MIB);
		EXPECT_OK(fs_sync(machine->fs));
		EXPECT_EQUAL(add(machine, scenario->subject), scenario->subject);
	}
	if (scenario->change == REMOVE_MISSING) {
		for (unsigned number = 0; number < SAMPLE_FILES; number++)
			trial.lost_files |= (devices_of(machine, name_of(number).text) >> scenario->subject & 1)
					    << number;
		machine_crash(machine);
		unplug(machine, scenario->subject);
		machine->options.degraded = true;
		machine_mount(machine);
	}
	return trial;
}

TEST_SEEDS(a_change_of_devices_survives_a_power_cut_at_any_point, COUNT_OF(scenarios))
{
	struct trial trial = trial_prepare(seed);
	struct machine *machine = trial.machine;
	for (unsigned i = 0; i < machine->disk_count; i++) {
		if (machine->media[i]) {
			machine->media[i]->observer = cut_a_copy;
			machine->media[i]->observer_context = &trial;
		}
	}
	machine_run(machine, 2, change_or_write, &trial);
	for (unsigned i = 0; i < machine->disk_count; i++)
		if (machine->media[i])
			machine->media[i]->observer = NULL;
	EXPECT(trial.result >= 0);
	EXPECT(trial.cuts >= 3);
	expect_finished(trial.scenario, machine);
	machine_crash(machine);
	expect_recovery(&trial, machine);
}

/* One disk loses its power at its first flush, then at its second, and so on, while the others work on. */
TEST_SEEDS(a_change_of_devices_survives_one_disk_losing_power, COUNT_OF(scenarios))
{
	unsigned cuts = 0;
	for (unsigned victim = 0; victim < 3; victim++) {
		for (uint64_t flush = 1, struck = true; struck; flush += 1 + flush / 8) {
			struct trial trial = trial_prepare(seed);
			struct machine *machine = trial.machine;
			struct medium *medium = machine->media[victim];
			if (medium) {
				medium->cut_at_flush = medium->counters.flushes + flush;
				machine_run(machine, 2, change_or_write, &trial);
				medium->cut_at_flush = 0;
			}
			struck = medium && medium->dead;
			cuts += (unsigned)struck;
			machine_crash(machine);
			expect_recovery(&trial, machine);
		}
	}
	EXPECT(cuts >= 3);
}

/* Growing, adding, removing and balancing */

TEST(a_grown_device_can_be_filled_to_its_new_end)
{
	struct machine *machine = sample_start((struct plan){0});
	uint64_t before = total_blocks(machine), writes = machine_counters(machine).writes;
	EXPECT_OK(pool_grow(machine->fs, 0, &machine->error));
	EXPECT_EQUAL(machine_counters(machine).writes, writes);
	machine->media[0]->blocks += BLOCKS_IN(DISK_BYTES);
	EXPECT_OK(pool_grow(machine->fs, 0, &machine->error));
	EXPECT_EQUAL(total_blocks(machine), before + BLOCKS_IN(DISK_BYTES));
	uint64_t bytes = (space_available(&machine->fs->space) - BLOCKS_IN(2 * MIB)) * BLOCK_BYTES;
	file_make(machine, "large", 50, bytes);
	machine_remount(machine);
	file_expect(machine, "large", 50, bytes);
	sample_expect(machine);
	stop_sound(machine);
}

TEST(an_added_disk_becomes_the_twin_and_outlives_the_first)
{
	struct machine *machine = sample_start((struct plan){0});
	plug_in(machine, 2 * GIB);
	EXPECT_EQUAL(add(machine, 1), 1);
	EXPECT_EQUAL(machine->fs->store.state.zone_count, 1);
	make_on(machine, "new", 1, 50, MIB);
	machine_crash(machine);
	unplug(machine, 0);
	machine->options.degraded = true;
	machine_mount(machine);
	file_expect(machine, "new", 50, MIB);
	EXPECT_EQUAL(devices_of(machine, "1"), 1);
	machine_stop(machine);
}

TEST(a_first_zone_of_many_regions_is_copied_in_one_piece)
{
	struct machine *machine = sample_start((struct plan){.disk_bytes = 500 * GIB});
	EXPECT(mirror_blocks(machine->fs) > 3 * REGION_BLOCKS);
	plug_in(machine, 100 * GIB);
	EXPECT_EQUAL(add(machine, 1), 1);
	EXPECT_EQUAL(machine->fs->store.state.mirror_count, 2);
	EXPECT_EQUAL(machine->fs->store.state.zone_count, 1);
	remove_disk(machine, 0);
	machine_remount(machine);
	sample_expect(machine);
	stop_sound(machine);
}

TEST(a_disk_that_cannot_be_added_changes_nothing)
{
	struct machine *machine = sample_start((struct plan){0});
	uint64_t writes = machine->media[0]->counters.writes;
	struct medium *small = plug_in(machine, DISK_BYTES - BLOCK_BYTES);
	EXPECT_EQUAL(add(machine, 1), -EINVAL);
	EXPECT_EQUAL(small->counters.writes, 0);
	plug_in(machine, DISK_BYTES)->dead = true;
	EXPECT_EQUAL(add(machine, 2), -EIO);
	EXPECT_EQUAL(machine->media[0]->counters.writes, writes);
	unplug(machine, 1);
	unplug(machine, 2);
	file_make(machine, "new", 50, MIB);
	stop_sound(machine);
}

TEST(metadata_moves_into_broken_free_space_with_all_its_zones)
{
	enum { FILLERS = 100, NAMES = 12000 };
	struct machine *machine = sample_start((struct plan){.disks = 3, .table_bytes = 256 * KIB});
	char path[NAME_BYTES_MAX];
	for (unsigned number = 0; number < NAMES; number++) {
		snprintf(path, sizeof path, "name-%0100u", number);
		EXPECT_OK(path_create(machine, path, S_IFREG | 0644));
	}
	uint32_t zones = machine->fs->store.state.zone_count;
	EXPECT(zones > 1);
	unsigned fillers = 0;
	while (space_device_free(&machine->fs->space, 2) > BLOCKS_IN(MIB))
		make_on(machine, name_of(FILLERS + fillers++).text, 2, 0, 513 * KIB);
	for (unsigned number = 0; number < fillers; number += 2)
		EXPECT_OK(path_remove(machine, name_of(FILLERS + number).text));
	remove_disk(machine, 0);
	EXPECT(machine->fs->store.state.zone_count > zones + 4);
	EXPECT_EQUAL(machine->fs->store.state.mirror_count, 2);
	machine_remount(machine);
	sample_expect(machine);
	stop_sound(machine);
}

TEST(removal_takes_every_kind_of_file_along_and_the_number_is_used_again)
{
	struct machine *machine = sample_start((struct plan){.disks = 3});
	struct inode *members[6];
	for (unsigned i = 0; i < COUNT_OF(members); i++)
		members[i] = file_open(machine, name_of(20 + i).text);
	EXPECT_OK(stripe_form(machine->fs, members, COUNT_OF(members), 16));
	for (unsigned i = 0; i < COUNT_OF(members); i++)
		pattern_write(machine, members[i], 20 + i, 0, MIB);
	make_on(machine, "pinned", 2, 50, 9 * MIB);
	make_on(machine, "deleted", 2, 51, MIB);
	struct inode *pinned = file_open(machine, "pinned"), *deleted = file_open(machine, "deleted");
	pinned->record.policy.never_defragment = true;
	EXPECT_OK(fs_fallocate(machine->fs, pinned, FALLOC_FL_KEEP_SIZE, 20 * MIB, MIB));
	EXPECT_OK(path_remove(machine, "deleted"));
	remove_disk(machine, 2);
	EXPECT_EQUAL(__builtin_popcount(devices_of(machine, "pinned")), 1);
	data_drop_cache(&machine->fs->data);
	pattern_expect(machine, deleted, 51, 0, MIB);
	for (unsigned round = 1; round <= 2; round++) {
		for (unsigned i = 0; i < COUNT_OF(members); i++)
			pattern_write(machine, members[i], 20 + i, round * MIB, MIB);
		EXPECT_OK(fs_sync(machine->fs));
		plug_in(machine, DISK_BYTES);
		EXPECT_EQUAL(add(machine, 2 + round), 1 + round);
	}
	for (unsigned i = 0; i < COUNT_OF(members); i++)
		file_close(machine, members[i]);
	file_close(machine, pinned);
	file_close(machine, deleted);
	machine_remount(machine);
	sample_expect(machine);
	file_expect(machine, "pinned", 50, 9 * MIB);
	for (unsigned i = 0; i < COUNT_OF(members); i++)
		file_expect(machine, name_of(20 + i).text, 20 + i, 3 * MIB);
	stop_sound(machine);
}

TEST(removal_is_refused_up_front_without_room_and_spreads_a_file_that_fits_nowhere)
{
	struct machine *machine = machine_start((struct plan){.disks = 3, .disk_bytes = DISK_BYTES});
	make_on(machine, "first", 0, 0, 30 * MIB);
	make_on(machine, "second", 1, 0, 30 * MIB);
	make_on(machine, "third", 2, 3, 45 * MIB);
	make_on(machine, "excess", 2, 0, 12 * MIB);
	EXPECT_EQUAL(drain(machine, 2), -ENOSPC);
	EXPECT_EQUAL(machine->fs->data.stats.blocks_moved, 0);
	EXPECT(device_is_open(machine->fs, 2));
	EXPECT_OK(path_remove(machine, "excess"));
	remove_disk(machine, 2);
	EXPECT_EQUAL(devices_of(machine, "third"), 3);
	machine_remount(machine);
	file_expect(machine, "third", 3, 45 * MIB);
	stop_sound(machine);
}

TEST(a_removal_that_is_stopped_or_meets_damage_leaves_the_device_in_use)
{
	struct machine *machine = sample_start((struct plan){.disks = 2});
	int result;
	struct migration *job = removal_start(machine->fs, 0, &result, &machine->error);
	EXPECT_EQUAL(drain(machine, 1), -EBUSY);
	migration_close(job);
	make_on(machine, "bad", 0, 50, MIB);
	struct inode *inode = file_open(machine, "bad");
	medium_flip_bit(machine->media[0], address_block(file_address(machine, inode, 7)), 0);
	file_close(machine, inode);
	data_drop_cache(&machine->fs->data);
	EXPECT_OK(drain(machine, 0));
	EXPECT(device_is_open(machine->fs, 0));
	EXPECT_EQUAL(machine->fs->space.devices[0].used, 1);
	EXPECT_OK(path_remove(machine, "bad"));
	remove_disk(machine, 0);
	EXPECT_EQUAL(drain(machine, 1), -EINVAL);
	sample_expect(machine);
	stop_sound(machine);
}

TEST(balance_fills_disks_of_any_size_equally_with_whole_files)
{
	enum { FILES = 40 };
	struct machine *machine = machine_start((struct plan){.disk_bytes = 2 * DISK_BYTES});
	make_on(machine, "pinned", 0, 0, 4 * MIB);
	for (unsigned number = 0; number < FILES; number++)
		file_make(machine, name_of(number).text, number + 1, 2 * MIB);
	EXPECT_OK(fs_sync(machine->fs));
	plug_in(machine, DISK_BYTES);
	plug_in(machine, 4 * DISK_BYTES);
	EXPECT_EQUAL(add(machine, 1), 1);
	EXPECT_EQUAL(add(machine, 2), 2);
	EXPECT_OK(finish(machine, balance_start(machine->fs)));
	double share = (double)BLOCKS_IN(84 * MIB) / (double)total_blocks(machine);
	for (const struct space_device *device = machine->fs->space.devices; device->usable; device++)
		EXPECT_BETWEEN((double)device->used / (double)device->usable, share - 0.04, share + 0.04);
	EXPECT_EQUAL(devices_of(machine, "pinned"), 1);
	uint64_t moved = machine->fs->data.stats.blocks_moved;
	EXPECT_OK(finish(machine, balance_start(machine->fs)));
	EXPECT_EQUAL(machine->fs->data.stats.blocks_moved, moved);
	for (unsigned number = 0; number < FILES; number++) {
		EXPECT_EQUAL(__builtin_popcount(devices_of(machine, name_of(number).text)), 1);
		file_expect(machine, name_of(number).text, number + 1, 2 * MIB);
	}
	stop_sound(machine);
}

/* Losing a disk */

static void expect_only_lost(struct machine *machine, unsigned lost)
{
	for (unsigned device = 0; device < 3; device++) {
		struct inode *inode;
		uint8_t byte;
		EXPECT_OK(path_find(machine, name_of(device).text, &inode));
		EXPECT_EQUAL(inode->size, MIB);
		if (device == lost)
			EXPECT_EQUAL(file_read(machine, inode, 0, 1, &byte), -EIO);
		else
			pattern_expect(machine, inode, device + 1, 0, MIB);
		inode_put(&machine->fs->meta, inode);
	}
}

TEST_EACH(losing_any_disk_loses_only_its_files, 3)
{
	struct machine *machine = machine_start((struct plan){.disks = 3, .disk_bytes = DISK_BYTES});
	for (unsigned device = 0; device < 3; device++)
		make_on(machine, name_of(device).text, device, device + 1, MIB);
	machine_crash(machine);
	struct medium *lost = machine->media[row];
	machine->media[row] = NULL;
	uint64_t writes = machine_counters(machine).writes;
	EXPECT_EQUAL(machine_try_mount(machine), -ENXIO);
	machine->options.degraded = true;
	machine_mount(machine);
	expect_only_lost(machine, row);
	EXPECT_EQUAL(path_create(machine, "new", S_IFREG), -EROFS);
	machine_remount(machine);
	EXPECT_EQUAL(machine_counters(machine).writes, writes);

	EXPECT_OK(pool_remove_missing(machine->fs, &machine->error));
	EXPECT_EQUAL(machine->fs->store.state.mirror_count, 2);
	file_make(machine, "new", 50, 80 * MIB);
	machine_unmount(machine);
	machine_expect_sound(machine);
	machine->options.degraded = false;
	machine->media[row] = lost;
	EXPECT_EQUAL(machine_try_mount(machine), -EINVAL);
	unplug(machine, row);
	machine_mount(machine);
	expect_only_lost(machine, row);

	plug_in(machine, DISK_BYTES);
	EXPECT_EQUAL(add(machine, 3), 3);
	EXPECT_OK(path_remove(machine, name_of(row).text));
	EXPECT_OK(fs_sync(machine->fs));
	plug_in(machine, DISK_BYTES);
	EXPECT_EQUAL(add(machine, 4), row);
	file_expect(machine, "new", 50, 80 * MIB);
	stop_sound(machine);
}

/* Placement and independence */

TEST_EACH(large_files_go_to_different_disks, 2)
{
	struct machine *machine = machine_start((struct plan){.disks = 4});
	struct inode *inodes[4];
	unsigned devices = 0;
	for (unsigned i = 0; i < COUNT_OF(inodes); i++)
		inodes[i] = file_open(machine, name_of(i).text);
	for (unsigned step = 0; step < 4 * 16; step++) {
		unsigned file = row ? step % 4 : step / 16, piece = row ? step / 4 : step % 16;
		pattern_write(machine, inodes[file], 0, piece * MIB, MIB);
	}
	for (unsigned i = 0; i < COUNT_OF(inodes); i++) {
		file_close(machine, inodes[i]);
		EXPECT_EQUAL(__builtin_popcount(devices_of(machine, name_of(i).text)), 1);
		devices |= devices_of(machine, name_of(i).text);
	}
	EXPECT_EQUAL(devices, 15);
	machine_stop(machine);
}

TEST(a_larger_disk_gets_more_files_and_a_file_may_outgrow_its_disk)
{
	struct machine *machine = machine_create((struct plan){.disks = 2, .disk_bytes = DISK_BYTES});
	machine->media[1]->blocks *= 4;
	machine_format(machine);
	machine_mount(machine);
	for (unsigned number = 0; number < 30; number++) {
		file_make(machine, name_of(number).text, 0, 4 * MIB);
		EXPECT_EQUAL(__builtin_popcount(devices_of(machine, name_of(number).text)), 1);
	}
	EXPECT(machine->fs->space.devices[1].used > 2 * machine->fs->space.devices[0].used);
	file_make(machine, "huge", 0, (space_available(&machine->fs->space) - BLOCKS_IN(4 * MIB)) * BLOCK_BYTES);
	EXPECT_EQUAL(devices_of(machine, "huge"), 3);
	stop_sound(machine);
}

TEST_EACH(a_stripe_group_is_interleaved_only_where_members_share_a_disk, 2)
{
	enum { UNIT = 16 };
	struct machine *machine = machine_start((struct plan){.disks = 3});
	struct inode *members[6];
	unsigned count = 3 * (row + 1), sharing[3] = {0};
	for (unsigned i = 0; i < count; i++)
		members[i] = file_open(machine, name_of(i).text);
	EXPECT_OK(stripe_form(machine->fs, members, count, UNIT));
	for (unsigned i = 0; i < count; i++)
		pattern_write(machine, members[i], 0, 0, MIB);
	for (unsigned i = 0; i < count; i++) {
		uint64_t first = file_address(machine, members[i], 0);
		EXPECT_EQUAL(file_address(machine, members[i], UNIT) - first, UNIT * (row + 1));
		sharing[address_device(first)]++;
		file_close(machine, members[i]);
	}
	for (unsigned device = 0; device < 3; device++)
		EXPECT_EQUAL(sharing[device], row + 1);
	machine_stop(machine);
}

/* The first task streams from one disk, and the others keep asking the troubled one. */
static void read_both(struct machine *machine, unsigned index, void *context)
{
	struct job *jobs = context;
	if (index == 0) {
		jobs_run(machine, jobs, 1, NEVER);
		return;
	}
	struct inode *inode = file_open(machine, "1");
	uint8_t *buffer = allocate(MIB);
	while (!jobs->took) {
		uint64_t offset = dice_below(&machine->dice, 63) * MIB;
		EXPECT_EQUAL(file_read(machine, inode, offset, 64 * KIB, buffer) < 0, machine->media[2]->dead);
		runtime_pause(machine->runtime, MILLISECOND);
	}
	free(buffer);
	file_close(machine, inode);
}

TEST_EACH(a_slow_or_failing_disk_holds_up_no_other, 2)
{
	struct machine *machine = machine_start(
		(struct plan){.disks = 3, .disk_bytes = 100 * GIB, .drive = "desktop", .cache_bytes = 64 * MIB});
	struct job *jobs = jobs_create(1, 256 * MIB);
	make_on(machine, "0", 0, 0, 256 * MIB);
	make_on(machine, "1", 2, 0, 64 * MIB);
	machine_unmount(machine);
	struct drive_spec slow = *machine->media[2]->drive;
	slow.outer_rate /= 100;
	slow.inner_rate /= 100;
	machine->media[2]->drive = &slow;
	machine->options.atime = ATIME_NEVER;
	machine->options.read_only = true;
	machine_mount(machine);
	machine->media[2]->dead = row;
	machine_run(machine, 5, read_both, jobs);
	EXPECT_BETWEEN(job_rate(jobs) / platter_rate(machine), 0.85, 1.01);
	free(jobs);
	machine_stop(machine);
}
