/* Copies strand no free space, and work that lacks room makes some, or goes on when there is some. */
#include "copies.h"
#include "maint/resilverer.h"
#include "place/mirrors.h"
#include "pool/failure.h"
#include "store/zones.h"

#include <stdio.h>

static uint64_t offered(struct machine *machine, unsigned copies)
{
	struct statvfs space;
	EXPECT_OK(fs_sync(machine->fs));
	fs_statfs_for(machine->fs, copies, &space);
	return space.f_bavail * BLOCK_BYTES;
}

static uint64_t free_on(struct machine *machine, unsigned device)
{
	return space_device_free(&machine->fs->space, device) * BLOCK_BYTES;
}

static int grow(struct machine *machine, const char *path, uint64_t bytes)
{
	struct inode *inode = file_open(machine, path);
	int result = fs_fallocate(machine->fs, inode, 0, inode->size, bytes);
	file_close(machine, inode);
	return result;
}

/* How often a copy of the file goes on at another disk, but for its last 2%, which may take the last crumbs. */
static unsigned disk_changes(struct machine *machine, const char *path)
{
	struct inode *inode = file_open(machine, path);
	uint64_t number = inode->number, end = inode_size_blocks(inode) * 98 / 100;
	file_close(machine, inode);
	unsigned changes = 0;
	struct extent extent;
	EACH_COPY (copy, ALL_MAPS & ~CACHED_MAP)
		for (uint64_t next = 0, device = 0; !extents_find(&machine->fs->meta, number, copy, next, &extent);
		     next = extent_end(&extent), device = address_device(extent.start))
			changes += next && next < end && address_device(extent.start) != device;
	return changes;
}

/* Its two copies lie on those disks, as an older release may have left them. */
static void make_pair(struct machine *machine, const char *path, unsigned disks, uint64_t tag, uint64_t bytes)
{
	struct pool *pool = machine->fs->pool;
	for (unsigned device = 0; device < pool->device_count; device++)
		pool_set_leaving(pool, device, !(disks >> device & 1));
	file_make(machine, path, tag, bytes);
	EXPECT_OK(fs_sync(machine->fs));
	for (unsigned device = 0; device < pool->device_count; device++)
		pool_set_leaving(pool, device, false);
	EXPECT_EQUAL(copy_devices(machine, path, 0) | copy_devices(machine, path, 1), disks);
}

static struct machine *start(unsigned disks)
{
	return machine_start(
		(struct plan){.disks = disks, .copies = 2, .disk_bytes = DISK_BYTES, .node_bytes = NODE_BYTES_MIN});
}

static void make_single(struct machine *machine, const char *path, unsigned device, uint64_t bytes)
{
	file_make(machine, path, 0, 0);
	set_copies(machine, path, 1);
	make_on(machine, path, device, 0, bytes);
}

static void lose(struct machine *machine, unsigned device)
{
	machine->media[device]->dead = true;
	EXPECT_OK(pool_fail_member(machine->fs->pool, device, -EIO, "the test says so"));
	EXPECT_OK(device_remove_missing(machine->fs, &machine->error));
	await_rebuilder(machine);
}

/* By writes; by small and by large preallocations; and with three copies on four disks. */
TEST_EACH(a_growing_file_gets_what_df_offered_and_seldom_changes_disks, 4)
{
	unsigned copies = row == 3 ? 3 : 2;
	struct machine *machine = machine_start(
		(struct plan){.disks = copies + 1, .copies = copies, .disk_bytes = row ? GIB : DISK_BYTES});
	uint64_t shown = offered(machine, copies);
	static const uint8_t zeros[MIB];
	struct inode *inode = file_open(machine, "file");
	while (!row && file_write(machine, inode, inode->size, sizeof zeros, zeros) > 0)
		continue;
	for (uint64_t step = row == 2 ? 400 * MIB : 8 * MIB; row && step >= 8 * MIB; step /= 2)
		while (!fs_fallocate(machine->fs, inode, 0, inode->size, step))
			continue;
	EXPECT_OK(fs_sync(machine->fs));
	EXPECT_BETWEEN(inode->size, shown * 97 / 100, shown * 11 / 10);
	file_close(machine, inode);
	EXPECT_BETWEEN(disk_changes(machine, "file"), 1, 2 * copies);
	expect_protected(machine);
	pool_stop(machine);
}

TEST(a_sleeping_disk_is_woken_only_for_a_large_file_that_would_strand_its_room)
{
	struct machine *machine =
		machine_start((struct plan){.disks = 3, .copies = 2, .disk_bytes = GIB, .drive = "desktop"});
	make_pair(machine, "log", 3, 0, MIB);
	make_pair(machine, "large", 3, 0, MIB);
	machine->fs->options.sched.spindown = 10 * SECOND;
	machine->options = machine->fs->options;
	machine_remount(machine);
	runtime_pause(machine->runtime, 60 * SECOND);
	EXPECT(medium_is_asleep(machine->media[2]));
	EXPECT_OK(grow(machine, "large", 300 * MIB));
	EXPECT_EQUAL(disk_changes(machine, "large"), 0);
	EXPECT_OK(grow(machine, "large", 400 * MIB));
	EXPECT_EQUAL(disk_changes(machine, "large"), 1);
	runtime_pause(machine->runtime, 3 * 3600 * SECOND);
	uint64_t spin_ups = machine->media[2]->counters.spin_ups;
	struct inode *inode = file_open(machine, "log");
	pattern_write(machine, inode, 0, MIB, 4 * MIB);
	file_close(machine, inode);
	EXPECT_OK(fs_sync(machine->fs));
	EXPECT_EQUAL(disk_changes(machine, "log"), 0);
	EXPECT_EQUAL(machine->media[2]->counters.spin_ups, spin_ups);
	pool_stop(machine);
}

TEST(balance_splits_a_file_to_free_stranded_room_and_then_leaves_it)
{
	struct machine *machine = start(3);
	uint64_t shown = offered(machine, 2), bytes = round_down(free_on(machine, 0) - 2 * MIB, MIB);
	make_pair(machine, "file", 3, 1, bytes);
	EXPECT_BETWEEN(offered(machine, 2), 0, 6 * MIB);
	EXPECT_OK(migrate(machine, balance_start(machine->fs)));
	EXPECT_BETWEEN(bytes + offered(machine, 2), shown * 97 / 100, shown * 103 / 100);
	uint64_t moved = machine->fs->writer.stats.blocks_moved;
	EXPECT_BETWEEN(moved, 1, BLOCKS_IN(DISK_BYTES / 2));
	EXPECT_EQUAL(disk_changes(machine, "file"), 1);
	EXPECT_OK(migrate(machine, balance_start(machine->fs)));
	EXPECT_EQUAL(machine->fs->writer.stats.blocks_moved, moved);
	expect_protected(machine);
	machine_remount(machine);
	file_expect(machine, "file", 1, bytes);
	pool_stop(machine);
}

TEST_EACH(one_of_four_disks_that_are_70_percent_full_can_be_removed_or_lost, 2)
{
	struct machine *machine = start(4);
	uint64_t bytes = round_down(free_on(machine, 3) * 7 / 10, MIB);
	make_pair(machine, "first", 3, 1, bytes);
	make_pair(machine, "second", 12, 2, bytes);
	uint64_t lacking = bytes - free_on(machine, 0) - free_on(machine, 1);
	EXPECT_BETWEEN(lacking, MIB, bytes);
	if (row)
		lose(machine, 3);
	else
		EXPECT_OK(drain(machine, 3));
	expect_protected(machine);
	const struct write_stats *stats = &machine->fs->writer.stats;
	EXPECT_BETWEEN((stats->blocks_moved + stats->blocks_copied) * BLOCK_BYTES, bytes, bytes + 2 * lacking);
	EXPECT_BETWEEN(disk_changes(machine, "first") + disk_changes(machine, "second"), 2, 6);
	machine_unmount(machine);
	unplug(machine, 3);
	machine_mount(machine);
	file_expect(machine, "first", 1, bytes);
	file_expect(machine, "second", 2, bytes);
	pool_stop(machine);
}

/* The volume as a whole has less room afterwards, but the disk that matters has more. */
TEST(a_rebuild_goes_on_when_the_right_disk_has_room)
{
	struct machine *machine = start(3);
	make_pair(machine, "file", 6, 1, 4 * MIB);
	make_single(machine, "filler", 0, free_on(machine, 0) - 8 * MIB);
	make_single(machine, "last", 0, free_on(machine, 0) - MIB);
	lose(machine, 2);
	EXPECT_EQUAL(machine->fs->meta.backlog.inodes, 1);
	make_single(machine, "elsewhere", 1, 16 * MIB);
	EXPECT_OK(path_remove(machine, "last"));
	runtime_pause(machine->runtime, 120 * SECOND);
	EXPECT_EQUAL(machine->fs->meta.backlog.inodes, 0);
	expect_protected(machine);
	machine_stop(machine);
}

/* By a deletion; by a new disk; and by a deletion in a later mount. */
TEST_EACH(a_removal_that_finds_the_other_disks_full_goes_on_when_there_is_room, 3)
{
	struct machine *machine = start(3);
	struct job_watch watch = {0};
	make_pair(machine, "file", 6, 1, 4 * MIB);
	struct job *job = begin_removal(machine, 2);
	make_single(machine, "filler", 0, free_on(machine, 0) - MIB);
	EXPECT_OK(job_submit(job, &watch));
	runtime_pause(machine->runtime, 60 * SECOND);
	EXPECT(job->result == JOB_MORE && job->awaits_room);
	job_unwatch(&watch);
	machine->plan.all_services = true;
	if (row == 2)
		machine_remount(machine);
	runtime_pause(machine->runtime, 600 * SECOND);
	struct medium_counters before = machine_counters(machine);
	runtime_pause(machine->runtime, 600 * SECOND);
	EXPECT_EQUAL(machine_counters(machine).writes, before.writes);
	if (row == 1) {
		plug_in(machine, DISK_BYTES);
		EXPECT_EQUAL(add_disk(machine, 3), 3);
	} else {
		EXPECT_OK(path_remove(machine, "filler"));
	}
	runtime_pause(machine->runtime, 120 * SECOND);
	EXPECT_EQUAL(pool_member_status(machine->fs->pool, 2), STATUS_UNUSED);
	unplug(machine, 2);
	expect_protected(machine);
	machine_remount(machine);
	file_expect(machine, "file", 1, 4 * MIB);
	pool_stop(machine);
}

TEST(a_rebuild_that_lacks_room_keeps_off_the_ssd)
{
	struct machine *machine =
		machine_start((struct plan){.disks = 4, .ssds = 8, .copies = 2, .disk_bytes = DISK_BYTES});
	file_make(machine, "file", 0, 0);
	set_copies(machine, "file", 1);
	make_on(machine, "file", 1, 1, 4 * MIB);
	for (unsigned device = 0; device < 3; device++)
		make_single(machine, pool_name(device).text, device,
			    free_on(machine, device) - (device == 1 ? 64 * KIB : 0));
	set_copies(machine, "file", 2);
	await_rebuilder(machine);
	EXPECT_EQUAL(machine->fs->space.devices[3].used, 0);
	EXPECT_EQUAL(machine->fs->meta.backlog.inodes, 1);
	pool_stop(machine);
}

/* Room comes in pieces that are each too small for the mirror, and copies are lacking too. */
TEST(a_new_mirror_gets_the_room_that_is_freed_before_the_copies_do)
{
	struct machine *machine = start(3);
	struct fs *fs = machine->fs;
	uint64_t piece = 384 * KIB;
	make_pair(machine, "file", 3, 1, 24 * MIB);
	make_single(machine, "first", 0, free_on(machine, 0));
	for (unsigned number = 0; number < 8; number++)
		make_single(machine, pool_name(number).text, 2, piece);
	make_single(machine, "rest", 2, free_on(machine, 2));
	EXPECT_BETWEEN(mirrors_blocks_needed(&fs->store) * BLOCK_BYTES, 2 * piece, 4 * piece);
	resilverer_start(fs);
	lose(machine, 1);
	EXPECT_EQUAL(fs->pool->mirror_count, 1);
	for (unsigned number = 0; number < 8; number++) {
		EXPECT_OK(path_remove(machine, pool_name(number).text));
		runtime_pause(machine->runtime, 120 * SECOND);
	}
	EXPECT_EQUAL(fs->pool->mirror_count, 2);
	machine_stop(machine);
}

/* Pools, fills and changes by the dice. Most data is preallocated, which is placed and moved like any other. */

enum { FILES_MAX = 200, STEPS = 10, WRITTEN_BYTES = 64 * KIB };

struct trial {
	struct machine *machine;
	unsigned copies;		   /* of the root */
	unsigned disks;			   /* a bit for each hard disk that is a member */
	unsigned media[MACHINE_DISKS_MAX]; /* by device */
	struct drawn_file {
		unsigned copies; /* 0: there is no such file */
		uint64_t bytes;
	} files[FILES_MAX];
	unsigned file_count;
};

static uint64_t roll(struct trial *trial, uint64_t least, uint64_t most)
{
	return least + dice_below(&trial->machine->dice, most - least + 1);
}

/* Whether the files, and so many more bytes, fit on that share of the disks in any arrangement. */
static bool fits(const struct trial *trial, unsigned disks, double share, unsigned copies, uint64_t bytes)
{
	double by_copies[COPIES_MAX + 1] = {0};
	by_copies[copies] = (double)bytes;
	for (const struct drawn_file *file = trial->files; file < trial->files + trial->file_count; file++)
		by_copies[file->copies] += (double)file->bytes;
	/* For each set of disks: the copies that it cannot take, since it has too few disks, must fit on the others. */
	for (unsigned set = 0; set < 1U << MACHINE_DISKS_MAX; set++) {
		double room = 0;
		EACH_DEVICE (device, disks & ~set)
			room += share * (double)(trial->machine->fs->space.devices[device].usable * BLOCK_BYTES);
		for (int count = __builtin_popcount(set), each = count + 1; each <= COPIES_MAX; each++)
			room -= by_copies[each] * (each - count);
		if (room < 0)
			return false;
	}
	return true;
}

static uint64_t room_by_arithmetic(const struct trial *trial, double share, unsigned copies)
{
	uint64_t room = 0;
	for (uint64_t step = 512 * GIB; step >= MIB; step /= 2)
		room += fits(trial, trial->disks, share, copies, room + step) ? step : 0;
	return room;
}

static unsigned add_file(struct trial *trial, unsigned copies)
{
	unsigned number = trial->file_count++;
	EXPECT(number < FILES_MAX);
	file_make(trial->machine, pool_name(number).text, 0, 0);
	set_copies(trial->machine, pool_name(number).text, copies);
	trial->files[number].copies = copies;
	return number;
}

/* One file, several that grow side by side, or many in turn. It must get what it asks of df's figure. */
static void fill(struct trial *trial, unsigned copies, uint64_t percent)
{
	struct machine *machine = trial->machine;
	/* In the last few megabytes, the mirrors keep more for their next zone than df foresees. */
	uint64_t goal = (MAX(offered(machine, copies), 16 * MIB) - 16 * MIB) * percent / 100,
		 count = roll(trial, 0, 1) ? 1 : roll(trial, 2, 12);
	uint64_t steps = roll(trial, 0, 2) ? roll(trial, 2, 24) : 1, first = trial->file_count;
	uint64_t bytes = round_down(goal / count / steps, BLOCK_BYTES);
	if (bytes < MIB)
		return;
	for (uint64_t step = 0; step < steps * count; step++) {
		unsigned number = step < count ? add_file(trial, copies) : (unsigned)(first + step % count);
		if (grow(machine, pool_name(number).text, bytes))
			FAIL("no room after %" PRIu64 " of %" PRIu64 " bytes", step * bytes, goal);
		trial->files[number].bytes += bytes;
	}
	for (unsigned number = (unsigned)first; number < trial->file_count; number++) {
		struct inode *inode = file_open(machine, pool_name(number).text);
		pattern_write(machine, inode, number + 1, 0, WRITTEN_BYTES);
		file_close(machine, inode);
		EXPECT_BETWEEN(disk_changes(machine, pool_name(number).text), 0, 2 * __builtin_popcount(trial->disks));
	}
}

static void delete_file(struct trial *trial, unsigned number)
{
	if (trial->files[number].copies)
		EXPECT_OK(path_remove(trial->machine, pool_name(number).text));
	trial->files[number] = (struct drawn_file){0};
}

static void add_hard_disk(struct trial *trial)
{
	struct machine *machine = trial->machine;
	if (machine->disk_count == MACHINE_DISKS_MAX)
		return;
	plug_in(machine, roll(trial, 16384, 65536) * MIB);
	int device = add_disk(machine, machine->disk_count - 1);
	EXPECT_BETWEEN(device, 0, MACHINE_DISKS_MAX - 1);
	trial->media[device] = machine->disk_count - 1;
	trial->disks |= 1U << device;
}

/* Afterwards a file with the root's copies must get all the room that any arrangement would leave. */
static void balance(struct trial *trial)
{
	struct machine *machine = trial->machine;
	EXPECT_OK(migrate(machine, balance_start(machine->fs)));
	uint64_t bytes = 0;
	for (uint64_t step = 4 * GIB; step >= 4 * MIB; step /= 4)
		while (!grow(machine, "probe", step))
			bytes += step;
	EXPECT_BETWEEN(bytes, room_by_arithmetic(trial, 0.97, trial->copies),
		       room_by_arithmetic(trial, 1.03, trial->copies));
	EXPECT_OK(path_remove(machine, "probe"));
}

static void remove_disk(struct trial *trial, unsigned device)
{
	struct machine *machine = trial->machine;
	unsigned others = trial->disks & ~(1U << device);
	bool must = fits(trial, others, 0.97, 0, 0), cannot = !fits(trial, others, 1.03, 0, 0);
	uint64_t moved = machine->fs->writer.stats.blocks_moved;
	int result = drain(machine, device);
	if (result && must)
		FAIL("the removal failed with %d: %s", result, machine->error.text);
	EXPECT(!cannot || (result && moved == machine->fs->writer.stats.blocks_moved));
	if (result)
		return;
	unplug(machine, trial->media[device]);
	trial->disks = others;
}

/* Deletes files until all copies fit. Then the rebuild must end by itself. */
static void await_copies(struct trial *trial)
{
	await_rebuilder(trial->machine);
	while (!fits(trial, trial->disks, 0.97, 0, 0))
		delete_file(trial, (unsigned)roll(trial, 0, trial->file_count - 1));
	runtime_pause(trial->machine->runtime, 120 * SECOND);
	expect_protected(trial->machine);
}

static void lose_disk(struct trial *trial, unsigned device)
{
	struct machine *machine = trial->machine;
	for (unsigned number = 0; number < trial->file_count; number++)
		if (trial->files[number].copies == 1 && devices_of(machine, pool_name(number).text) >> device & 1)
			delete_file(trial, number);
	EXPECT_OK(fs_sync(machine->fs));
	machine->media[trial->media[device]]->dead = true;
	EXPECT_OK(pool_fail_member(machine->fs->pool, device, -EIO, "the test says so"));
	EXPECT_OK(device_remove_missing(machine->fs, &machine->error));
	unplug(machine, trial->media[device]);
	trial->disks &= ~(1U << device);
	await_copies(trial);
	EXPECT_EQUAL(machine->fs->pool->mirror_count, machine->fs->pool->mirrors_wanted);
}

static void raise_copies(struct trial *trial, unsigned number, unsigned copies)
{
	if (!trial->files[number].copies || trial->files[number].copies >= copies)
		return;
	set_copies(trial->machine, pool_name(number).text, copies);
	trial->files[number].copies = copies;
	await_copies(trial);
}

static void take_step(struct trial *trial, unsigned most_copies)
{
	unsigned device, copies = roll(trial, 0, 1) ? trial->copies : (unsigned)roll(trial, 1, most_copies);
	do
		device = (unsigned)roll(trial, 0, MACHINE_DISKS_MAX - 1);
	while (!(trial->disks >> device & 1));
	bool spare = (unsigned)__builtin_popcount(trial->disks) > most_copies;
	uint64_t choice = roll(trial, 0, 7);
	if (choice == 0)
		for (unsigned count = 0; count <= trial->file_count / 3; count++)
			delete_file(trial, (unsigned)roll(trial, 0, trial->file_count));
	else if (choice == 1)
		balance(trial);
	else if (choice == 2)
		raise_copies(trial, (unsigned)roll(trial, 0, trial->file_count), copies);
	else if (choice <= 4 && !spare)
		add_hard_disk(trial);
	else if (choice == 3)
		remove_disk(trial, device);
	else if (choice == 4)
		lose_disk(trial, device);
	else
		fill(trial, copies, roll(trial, 0, 3) ? roll(trial, 20, 70) : 97);
}

TEST_SEEDS(whatever_fits_by_arithmetic_is_achieved_within_3_percent, 12)
{
	unsigned copies = 1 + seed % 3, ssds = seed / 3 % 2, most_copies = MAX(copies, 2 + seed / 6 % 2);
	struct machine *machine =
		machine_create((struct plan){seed, .disk_bytes = 16 * GIB, .ssds = ssds, .copies = copies,
					     .cache_bytes = 512 * MIB, .all_services = true});
	struct trial trial = {machine, copies, !ssds, {0, 1, 2, 3, 4, 5, 6, 7}};
	for (uint64_t disks = roll(&trial, most_copies, 5) + ssds; machine->disk_count < disks;) {
		trial.disks |= 1U << machine->disk_count;
		plug_in(machine, roll(&trial, 0, 1) ? 16 * GIB : roll(&trial, 16384, 65536) * MIB);
	}
	machine_format(machine);
	machine_mount(machine);
	fill(&trial, copies, roll(&trial, 30, 70));
	for (unsigned step = 0; step < STEPS; step++)
		take_step(&trial, most_copies);
	balance(&trial);
	fill(&trial, copies, 97);
	expect_protected(machine);
	machine_remount(machine);
	for (unsigned number = 0; number < trial.file_count; number++) {
		if (!trial.files[number].copies)
			continue;
		struct inode *inode = file_open(machine, pool_name(number).text);
		pattern_expect(machine, inode, number + 1, 0, WRITTEN_BYTES);
		file_close(machine, inode);
	}
	pool_stop(machine);
}
