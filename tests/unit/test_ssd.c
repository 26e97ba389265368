/* An SSD beside hard disks, and alone: what it holds, and what it spares them. */
#include "fs/discard.h"
#include "maint/resilverer.h"
#include "maint/stripe.h"
#include "pool.h"
#include "pool/failure.h"
#include "pool/mirrors.h"
#include "store/zones.h"

static uint64_t hard_disk_commands(const struct machine *machine)
{
	uint64_t commands = 0;
	for (unsigned index = 0; index < machine->disk_count; index++) {
		const struct medium *medium = machine->media[index];
		if (!medium->solid_state)
			commands += medium->counters.reads + medium->counters.writes + medium->counters.flushes;
	}
	return commands;
}

static unsigned add_ssd(struct machine *machine, uint64_t bytes)
{
	plug_in(machine, bytes)->solid_state = true;
	EXPECT_EQUAL(add_disk(machine, machine->disk_count - 1), machine->disk_count - 1);
	return machine->disk_count - 1;
}

static struct statvfs statistics_of(struct machine *machine)
{
	struct statvfs statistics;
	fs_statfs(machine->fs, &statistics);
	return statistics;
}

/* Returns how many blocks it took. */
static uint64_t fill(struct machine *machine)
{
	static const uint8_t zeros[MIB];
	struct inode *inode = file_open(machine, "filler");
	uint64_t before = inode->size;
	for (uint64_t step = MIB; step >= BLOCK_BYTES; step /= 16)
		while (file_write(machine, inode, inode->size, step, zeros) > 0)
			continue;
	uint64_t blocks = BLOCKS_IN(inode->size - before);
	EXPECT_OK(fs_syncfs(machine->fs));
	file_close(machine, inode);
	return blocks;
}

TEST_EACH(a_cold_walk_sends_no_command_to_a_hard_disk, 2)
{
	struct machine *machine = machine_start((struct plan){.disks = 3 - row, .ssds = row ? 0 : 4});
	for (unsigned number = 0; number < 2000; number++)
		file_make(machine, pool_name(number).text, 1, 100);
	if (row)
		add_ssd(machine, 256 * MIB);
	EXPECT_EQUAL(pool_mirror_device(machine->fs->pool, 0), 2);
	machine_remount(machine);
	uint64_t commands = hard_disk_commands(machine), reads = machine->media[2]->counters.reads;
	for (unsigned number = 0; number < 2000; number++)
		EXPECT(number_of(machine, pool_name(number).text));
	EXPECT(statistics_of(machine).f_bavail);
	runtime_pause(machine->runtime, 60 * SECOND);
	EXPECT_EQUAL(hard_disk_commands(machine), commands);
	EXPECT(machine->media[2]->counters.reads > reads);
	pool_stop(machine);
}

TEST(with_two_ssds_a_small_sync_is_quick_and_touches_no_hard_disk)
{
	struct machine *machine =
		machine_start((struct plan){.disks = 3, .ssds = 6, .drive = "desktop", .disk_bytes = 4 * GIB});
	struct store *store = &machine->fs->store;
	EXPECT_EQUAL(pool_mirror_set(store->pool), 6);
	struct inode *inode = file_open(machine, "journal");
	uint64_t commands = hard_disk_commands(machine), logged = store->log.used_blocks;
	/* As after syncs on a hard disk that held the log before. */
	store->log.gap = MILLISECOND;
	for (unsigned record = 0; record < 50; record++) {
		nanos began = runtime_now(machine->runtime);
		pattern_write(machine, inode, 1, 20ULL * record, 20);
		EXPECT_OK(fs_fsync(machine->fs, inode));
		EXPECT_BETWEEN(runtime_now(machine->runtime) - began, 1, 3 * MILLISECOND);
	}
	EXPECT_EQUAL(hard_disk_commands(machine), commands);
	EXPECT_EQUAL(store->log.used_blocks - logged, 50);
	file_close(machine, inode);
	pool_stop(machine);
}

TEST(a_hard_disk_takes_over_from_one_of_two_ssds_until_that_is_back)
{
	struct machine *machine = pool_start((struct plan){.disks = 3, .ssds = 3});
	resilverer_start(machine->fs);
	machine->media[0]->dead = true;
	file_make(machine, "new", 1, MIB);
	EXPECT_OK(fs_syncfs(machine->fs));
	runtime_pause(machine->runtime, 10 * SECOND);
	EXPECT(pool_mirror_set(machine->fs->pool) == 6 && pool_mirror_device(machine->fs->pool, 0) == 1);
	machine->media[0]->dead = false;
	EXPECT_EQUAL(device_revive(machine->fs, 0, &machine->error), 0);
	EXPECT_EQUAL(pool_mirror_set(machine->fs->pool), 3);
	resilverer_stop(machine->fs);
	pool_expect(machine);
	pool_stop(machine);
}

TEST(two_partitions_of_one_ssd_hold_one_mirror)
{
	struct machine *machine = machine_create((struct plan){.disks = 3, .ssds = 6});
	machine->media[1]->whole_disk = machine->media[2]->whole_disk = 1;
	machine_format(machine);
	machine_mount(machine);
	EXPECT_OK(device_restore_mirror(machine->fs, &machine->error));
	EXPECT_EQUAL(pool_mirror_set(machine->fs->pool), 3);
	pool_stop(machine);
}

TEST_EACH(data_stays_off_the_ssd_and_df_says_what_fits, 2)
{
	struct machine *machine = pool_start((struct plan){.disks = 3, .ssds = row ? 3 : 1});
	struct statvfs before = statistics_of(machine);
	EXPECT_BETWEEN(before.f_blocks, (2 - row) * BLOCKS_IN(DISK_BYTES) * 8 / 10, (2 - row) * BLOCKS_IN(DISK_BYTES));
	EXPECT_BETWEEN(fill(machine), before.f_bavail, before.f_bfree);
	EXPECT_EQUAL(statistics_of(machine).f_bavail, 0);
	EXPECT_OK(migrate(machine, balance_start(machine->fs)));
	EXPECT_EQUAL(machine->fs->space.devices[0].used, 0);
	pool_stop(machine);
}

TEST(pinned_data_goes_to_the_ssd_and_spills_over_when_that_is_full)
{
	struct machine *machine = machine_start((struct plan){.disks = 2, .ssds = 1, .disk_bytes = DISK_BYTES});
	uint64_t available = statistics_of(machine).f_bavail;
	make_on(machine, "small", 0, 1, 5000);
	make_on(machine, "large", 0, 0, 40 * MIB);
	file_make(machine, "neighbour", 2, 5000);
	EXPECT(devices_of(machine, "small") == 1 && devices_of(machine, "large") == 1);
	EXPECT_EQUAL(devices_of(machine, "neighbour"), 2);
	EXPECT_OK(migrate(machine, balance_start(machine->fs)));
	EXPECT_EQUAL(devices_of(machine, "large"), 1);
	EXPECT_BETWEEN(statistics_of(machine).f_bavail, available - 100, available);
	make_on(machine, "more", 0, 0, 40 * MIB);
	EXPECT_EQUAL(devices_of(machine, "more"), 3);
	EXPECT_OK(path_remove(machine, "large"));
	EXPECT(statistics_of(machine).f_bavail < available);
	pool_stop(machine);
}

/* In row 1 the group has had its lanes on the SSD since before the hard disks came. */
TEST_EACH(a_stripe_group_stays_off_the_ssd, 2)
{
	struct machine *machine = machine_start((struct plan){.disks = row ? 1 : 3, .ssds = 1});
	struct inode *members[3];
	for (unsigned index = 0; index < COUNT_OF(members); index++)
		members[index] = file_open(machine, pool_name(index).text);
	EXPECT_OK(stripe_form(machine->fs, members, COUNT_OF(members), 16, false));
	if (row) {
		plug_in(machine, DISK_BYTES);
		EXPECT_EQUAL(add_disk(machine, 1), 1);
	}
	for (unsigned index = 0; index < COUNT_OF(members); index++) {
		pattern_write(machine, members[index], 1, 0, MIB);
		file_close(machine, members[index]);
	}
	EXPECT_OK(fs_syncfs(machine->fs));
	EXPECT_EQUAL(machine->fs->space.devices[0].used, 0);
	pool_stop(machine);
}

TEST_EACH(an_ssd_joins_a_full_volume_and_leaves_it_again, 3)
{
	struct machine *machine = pool_start((struct plan){.disks = 1 + row});
	fill(machine);
	unsigned ssd = add_ssd(machine, DISK_BYTES);
	EXPECT(pool_mirror_device(machine->fs->pool, 0) == ssd && machine->fs->pool->mirror_count == 2);
	machine_remount(machine);
	EXPECT_OK(drain(machine, ssd));
	EXPECT_EQUAL(machine->fs->pool->mirror_count, row ? 2 : 1);
	unplug(machine, ssd);
	machine_remount(machine);
	pool_expect(machine);
	pool_stop(machine);
}

TEST(ssds_hold_the_data_while_there_is_no_hard_disk)
{
	struct machine *machine = pool_start((struct plan){.disks = 2, .ssds = 3});
	const struct space_device *devices = machine->fs->space.devices;
	EXPECT(statistics_of(machine).f_bavail > BLOCKS_IN(DISK_BYTES));
	plug_in(machine, DISK_BYTES);
	EXPECT_EQUAL(add_disk(machine, 2), 2);
	struct inode *inode = file_open(machine, "1");
	uint64_t used = devices[0].used + devices[1].used, size = inode->size;
	pattern_write(machine, inode, 0, round_up(size, BLOCK_BYTES), MIB);
	EXPECT_OK(fs_sync(machine->fs));
	EXPECT_EQUAL(devices[0].used + devices[1].used, used);
	EXPECT_OK(fs_truncate(machine->fs, inode, size));
	file_close(machine, inode);
	EXPECT_OK(migrate(machine, balance_start(machine->fs)));
	EXPECT_EQUAL(devices[0].used + devices[1].used, 0);
	EXPECT_OK(drain(machine, 2));
	unplug(machine, 2);
	machine_remount(machine);
	pool_expect(machine);
	pool_stop(machine);
}

TEST(what_was_promised_room_on_a_hard_disk_that_dies_goes_to_the_ssd)
{
	struct machine *machine = machine_start((struct plan){.disks = 2, .ssds = 1});
	file_make(machine, "promised", 1, 100 * KIB);
	machine->media[1]->dead = true;
	EXPECT_OK(pool_fail_member(machine->fs->pool, 1, -EIO, "it is dead"));
	EXPECT_OK(fs_syncfs(machine->fs));
	EXPECT_EQUAL(devices_of(machine, "promised"), 1);
	EXPECT_EQUAL(fill(machine), 0);
	machine_stop(machine);
}

TEST_EACH(a_volume_mounts_without_its_ssd_unless_that_holds_data, 2)
{
	struct machine *machine = pool_start((struct plan){.disks = 3, .ssds = 1});
	if (row)
		make_on(machine, "pinned", 0, 1, MIB);
	machine_crash(machine);
	unplug(machine, 0);
	EXPECT_EQUAL(machine_try_mount(machine), row ? -ENXIO : 0);
	EXPECT(!row || strstr(machine->error.text, "holds file data"));
	if (!row)
		pool_expect(machine);
	machine_stop(machine);
}

/* Metadata that is large beside the SSD */

TEST(zones_that_are_mostly_empty_shrink_to_fit_an_ssd)
{
	struct machine *machine = pool_start((struct plan){.disks = 2, .disk_bytes = 8 * GIB, .log_blocks = 256});
	EXPECT(store_mirror_blocks(&machine->fs->store) > BLOCKS_IN(DISK_BYTES));
	EXPECT_EQUAL(pool_mirror_device(machine->fs->pool, 0), 0);
	unsigned ssd = add_ssd(machine, DISK_BYTES);
	EXPECT_EQUAL(pool_mirror_device(machine->fs->pool, 0), ssd);
	machine_crash(machine);
	machine_mount(machine);
	pool_expect(machine);
	pool_stop(machine);
}

static void add_metadata(struct machine *machine, uint64_t bytes)
{
	static const uint8_t value[XATTR_BYTES_MAX];
	for (unsigned number = 0; number < bytes / sizeof value; number++) {
		struct inode *inode = file_open(machine, pool_name(number).text);
		EXPECT_OK(fs_setxattr(machine->fs, &machine->caller, inode, "user.bulk", value, sizeof value, 0));
		file_close(machine, inode);
	}
}

TEST(pinned_data_makes_way_for_the_metadata)
{
	struct machine *machine = machine_start((struct plan){.disks = 2, .ssds = 1, .disk_bytes = DISK_BYTES});
	make_on(machine, "pinned", 0, 0, space_device_free(&machine->fs->space, 0) * BLOCK_BYTES);
	EXPECT_EQUAL(devices_of(machine, "pinned"), 1);
	add_metadata(machine, 2 * MIB);
	EXPECT(devices_of(machine, "pinned") == 3 && pool_is_mirror(machine->fs->pool, 0));
	pool_stop(machine);
}

TEST_EACH(metadata_that_outgrows_the_ssd_moves_to_the_hard_disks, 2)
{
	struct machine *machine = machine_start((struct plan){.disks = 1 + row, .disk_bytes = GIB});
	resilverer_start(machine->fs);
	unsigned ssd = add_ssd(machine, DISK_BYTES);
	EXPECT(pool_is_mirror(machine->fs->pool, ssd));
	add_metadata(machine, 15 * MIB);
	runtime_pause(machine->runtime, 10 * SECOND);
	resilverer_stop(machine->fs);
	EXPECT(!pool_is_mirror(machine->fs->pool, ssd) && tree_copy_count(&machine->fs->store) == 2);
	pool_stop(machine);
}

TEST_EACH(what_df_shows_can_be_preallocated_though_its_metadata_outgrows_the_ssd, 2)
{
	struct machine *machine =
		machine_start((struct plan){.disks = 1 + row, .disk_bytes = 16 * GIB, .log_blocks = 256});
	resilverer_start(machine->fs);
	EXPECT(pool_is_mirror(machine->fs->pool, add_ssd(machine, 128 * MIB)));
	struct inode *inode = file_open(machine, "all");
	EXPECT_OK(fs_fallocate(machine->fs, inode, 0, 0, statistics_of(machine).f_bavail * BLOCK_BYTES));
	file_close(machine, inode);
	resilverer_stop(machine->fs);
	pool_stop(machine);
}

/* Discarding */

TEST(freed_blocks_are_discarded_together_once_that_is_durable)
{
	struct machine *machine = machine_start((struct plan){.disks = 2, .ssds = 1});
	struct medium_counters *counters = &machine->media[0]->counters;
	EXPECT_EQUAL(counters->blocks_discarded, machine->media[0]->blocks);
	for (unsigned number = 0; number < 20; number++)
		make_on(machine, pool_name(number).text, 0, 1, 64 * KIB);
	make_on(machine, "kept", 0, 2, 64 * KIB);
	file_make(machine, "elsewhere", 3, 4 * MIB);
	machine->options.commit_seconds = 600;
	machine_remount(machine);
	*counters = (struct medium_counters){0};
	for (unsigned number = 0; number < 20; number++)
		EXPECT_OK(path_remove(machine, pool_name(number).text));
	EXPECT_OK(path_remove(machine, "elsewhere"));
	runtime_pause(machine->runtime, 60 * SECOND);
	EXPECT_EQUAL(counters->discards, 0);
	EXPECT_OK(fs_sync(machine->fs));
	runtime_pause(machine->runtime, 5 * SECOND);
	EXPECT_EQUAL(counters->blocks_discarded, 20 * BLOCKS_IN(64 * KIB));
	EXPECT_BETWEEN(counters->discards, 1, 2);
	EXPECT_EQUAL(machine->media[1]->counters.discards, 0);
	machine_remount(machine);
	file_expect(machine, "kept", 2, 64 * KIB);
	pool_stop(machine);
}

/* Each new file needs all the room, and comes at another moment of the discards. */
TEST(a_discard_costs_a_writer_neither_room_nor_data)
{
	struct machine *machine = machine_start((struct plan){.ssds = 1, .disk_bytes = DISK_BYTES});
	struct inode *inode = file_open(machine, "file");
	uint64_t available = statistics_of(machine).f_bavail, met = 0;
	for (unsigned round = 0; round < 20; round++) {
		met += discarder_held(machine->fs).length > 0;
		EXPECT_EQUAL(statistics_of(machine).f_bavail, available);
		EXPECT_OK(fs_fallocate(machine->fs, inode, 0, 0, available * BLOCK_BYTES));
		pattern_write(machine, inode, round + 1, 0, MIB);
		EXPECT_OK(fs_sync(machine->fs));
		runtime_pause(machine->runtime, 3 * SECOND);
		fs_drop_cache(machine->fs);
		pattern_expect(machine, inode, round + 1, 0, MIB);
		EXPECT_OK(fs_truncate(machine->fs, inode, 0));
		EXPECT_OK(fs_sync(machine->fs));
		EXPECT_OK(store_checkpoint(&machine->fs->store));
		runtime_pause(machine->runtime, SECOND + (2LL * round - 10) * MILLISECOND);
	}
	EXPECT_BETWEEN(met, 1, 19);
	file_close(machine, inode);
	pool_stop(machine);
}

/* Its queue */

static void note_depth(void *deepest, struct medium *medium, const struct disk_command *command)
{
	*(uint64_t *)deepest = MAX(*(uint64_t *)deepest, medium->in_flight.count);
}

TEST(a_stream_fills_the_queue_of_an_ssd_and_causes_no_seek_or_flush)
{
	struct machine *machine = machine_start((struct plan){.ssds = 1, .drive = "desktop"});
	struct medium *medium = machine->media[0];
	file_make(machine, "file", 0, 64 * MIB);
	machine_remount(machine);
	uint64_t deepest = 0, flushes = medium->counters.flushes;
	medium->observer = note_depth;
	medium->observer_context = &deepest;
	file_expect(machine, "file", 0, 64 * MIB);
	medium->observer = NULL;
	EXPECT_BETWEEN(deepest, 8, DISK_DEPTH);
	EXPECT(medium->counters.flushes == flushes && !pool_queue(machine->fs->pool, 0)->stats.seeks);
	pool_stop(machine);
}

TEST(an_ssd_changes_no_size_that_follows_from_the_hard_disks)
{
	struct machine *machine = machine_start((struct plan){.drive = "laptop", .disk_bytes = 4 * GIB});
	struct costs before = pool_costs(machine->fs->pool);
	add_ssd(machine, GIB);
	struct costs after = pool_costs(machine->fs->pool);
	EXPECT(after.seek_blocks == before.seek_blocks && after.second_blocks == before.second_blocks);
	pool_stop(machine);
}
