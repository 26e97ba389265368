/* The spare copy of small files on an SSD: who gets one, what it saves, and that nothing depends on it. */
#include "copies.h"
#include "fs/background.h"
#include "pool/failure.h"
#include "read/neighbours.h"
#include "repair/rebuilder.h"
#include "store/zones.h"
#include "write/prune.h"
#include "write/ssd_evict.h"

enum { FILES = 200, FILE_BYTES = 30000, FILE_BLOCKS = FILE_BYTES / BLOCK_BYTES + 1 };

static struct inode_record record_of(struct machine *machine, const char *path)
{
	struct inode *inode;
	EXPECT_OK(path_find(machine, path, &inode));
	struct inode_record record = inode->record;
	inode_put(&machine->fs->meta, inode);
	return record;
}

static uint64_t spare_of(struct machine *machine, const char *path)
{
	return record_of(machine, path).copy_blocks[CACHED_COPY];
}

static void rest(struct machine *machine)
{
	runtime_pause(machine->runtime, SECOND);
}

static void sync_and_rest(struct machine *machine)
{
	EXPECT_OK(fs_syncfs(machine->fs));
	rest(machine);
}

static void make_files(struct machine *machine, unsigned first, unsigned end, uint64_t bytes)
{
	for (unsigned number = first; number < end; number++)
		file_make(machine, pool_name(number).text, number + 1, bytes);
	sync_and_rest(machine);
}

static void expect_files(struct machine *machine, unsigned first, unsigned end, uint64_t bytes)
{
	for (unsigned number = first; number < end; number++)
		file_expect(machine, pool_name(number).text, number + 1, bytes);
}

static struct medium_counters hard_disk_counters(const struct machine *machine)
{
	struct medium_counters sum = {0};
	for (unsigned index = 0; index < machine->disk_count; index++) {
		const struct medium *medium = machine->media[index];
		if (medium->solid_state)
			continue;
		sum.reads += medium->counters.reads;
		sum.writes += medium->counters.writes;
		sum.flushes += medium->counters.flushes;
		sum.blocks_read += medium->counters.blocks_read;
		sum.blocks_written += medium->counters.blocks_written;
		sum.seeks += medium->counters.seeks;
		sum.spin_ups += medium->counters.spin_ups;
	}
	return sum;
}

static struct medium_counters let_sleep(struct machine *machine)
{
	runtime_pause(machine->runtime, 120 * SECOND);
	for (unsigned index = 0; index < machine->disk_count; index++)
		EXPECT(machine->media[index]->solid_state || medium_is_asleep(machine->media[index]));
	return hard_disk_counters(machine);
}

static void expect_undisturbed(struct machine *machine, struct medium_counters before)
{
	struct medium_counters after = hard_disk_counters(machine);
	EXPECT_EQUAL(after.spin_ups, before.spin_ups);
	EXPECT_EQUAL(after.seeks, before.seeks);
	EXPECT_EQUAL(after.reads + after.writes + after.flushes, before.reads + before.writes + before.flushes);
}

/* Two desktop drives, and then the SSDs. */
static struct machine *desktop_start(unsigned ssds)
{
	struct machine *machine = machine_start(
		(struct plan){.disks = 2 + ssds, .ssds = ssds ? 12 : 0, .drive = "desktop", .disk_bytes = 4 * GIB});
	machine->options.sched.spindown = 30 * SECOND;
	machine_remount(machine);
	return machine;
}

static void add_ssd(struct machine *machine, uint64_t bytes)
{
	plug_in(machine, bytes)->solid_state = true;
	EXPECT_EQUAL(add_disk(machine, machine->disk_count - 1), machine->disk_count - 1);
}

/* The SSD is device 0. */
static struct machine *small_start(unsigned hard_disks)
{
	return machine_start((struct plan){.disks = 1 + hard_disks, .ssds = 1, .disk_bytes = DISK_BYTES});
}

/* The SSD is device 1, and the files are more than it holds. */
enum { CROWD = 150, CROWD_BYTES = 512 * KIB };

static struct machine *crowded_start(void)
{
	struct machine *machine = machine_start((struct plan){.disk_bytes = GIB, .log_blocks = 256});
	add_ssd(machine, DISK_BYTES);
	for (unsigned number = 0; number < CROWD; number++) {
		file_make(machine, pool_name(number).text, 0, CROWD_BYTES);
		sync_and_rest(machine);
	}
	return machine;
}

static void lose(struct machine *machine, unsigned device)
{
	machine->media[device]->dead = true;
	EXPECT_OK(pool_fail_member(machine->fs->pool, device, -EIO, "it is dead"));
}

/* What it saves */

TEST_EACH(reading_small_files_that_were_written_wakes_no_hard_disk, 4)
{
	struct machine *machine = desktop_start(1 + row % 2);
	make_files(machine, 0, FILES, FILE_BYTES);
	if (row / 2)
		machine_remount(machine);
	fs_drop_cache(machine->fs);
	struct medium_counters before = let_sleep(machine);
	for (unsigned number = 0; number < FILES; number++) {
		struct inode *inode;
		struct stat attributes;
		EXPECT_OK(path_find(machine, pool_name(number).text, &inode));
		fs_stat(machine->fs, inode, &attributes);
		EXPECT_EQUAL(attributes.st_blocks * 512, FILE_BLOCKS * BLOCK_BYTES);
		inode_put(&machine->fs->meta, inode);
	}
	fs_statfs(machine->fs, &(struct statvfs){0});
	expect_files(machine, 0, FILES, FILE_BYTES);
	let_sleep(machine);
	expect_undisturbed(machine, before);
	pool_stop(machine);
}

TEST(a_read_makes_a_spare_with_no_second_read_and_no_commit)
{
	struct machine *machine = desktop_start(0);
	make_files(machine, 0, FILES, FILE_BYTES);
	add_ssd(machine, GIB);
	machine_remount(machine);
	struct medium_counters before = let_sleep(machine);
	expect_files(machine, 0, FILES, FILE_BYTES);
	struct medium_counters after = let_sleep(machine);
	EXPECT_EQUAL(after.blocks_read - before.blocks_read, FILES * FILE_BLOCKS);
	EXPECT_EQUAL(after.writes + after.flushes, before.writes + before.flushes);
	EXPECT_EQUAL(machine->fs->writer.stats.spares_made, FILES * FILE_BLOCKS);
	machine_remount(machine);
	before = let_sleep(machine);
	expect_files(machine, 0, FILES, FILE_BYTES);
	expect_undisturbed(machine, before);
	pool_stop(machine);
}

TEST(spares_are_left_out_rather_than_wake_a_mirror_for_a_checkpoint)
{
	struct machine *machine = desktop_start(0);
	for (unsigned number = 0; number < FILES; number++)
		make_on(machine, pool_name(number).text, 1, number + 1, 100);
	sync_and_rest(machine);
	add_ssd(machine, GIB);
	EXPECT(pool_is_mirror(machine->fs->pool, 0) && !pool_is_mirror(machine->fs->pool, 1));
	machine->options.table_bytes = 64 * KIB;
	machine_remount(machine);
	let_sleep(machine);
	uint64_t spin_ups = machine->media[0]->counters.spin_ups;
	expect_files(machine, 0, FILES, 100);
	let_sleep(machine);
	EXPECT_BETWEEN(machine->fs->writer.stats.spares_made, 1, FILES - 1);
	EXPECT_EQUAL(machine->media[0]->counters.spin_ups, spin_ups);
	pool_stop(machine);
}

TEST(with_two_ssds_a_synced_change_to_a_small_file_wakes_no_hard_disk)
{
	struct machine *machine = desktop_start(2);
	make_files(machine, 0, 1, FILE_BYTES);
	machine_remount(machine);
	struct medium_counters before = let_sleep(machine);
	struct inode *inode = file_open(machine, "0");
	nanos began = runtime_now(machine->runtime);
	pattern_write(machine, inode, 2, 5000, 100);
	EXPECT_OK(fs_fsync(machine->fs, inode));
	EXPECT_BETWEEN(runtime_now(machine->runtime) - began, 1, 3 * MILLISECOND);
	expect_undisturbed(machine, before);
	file_close(machine, inode);
	expect_protected(machine);
	pool_stop(machine);
}

TEST(no_fsync_waits_for_a_spare)
{
	struct machine *machine = small_start(1);
	struct inode *inode = file_open(machine, "file");
	pattern_write(machine, inode, 1, 0, FILE_BYTES);
	sync_and_rest(machine);
	EXPECT_EQUAL(spare_of(machine, "file"), FILE_BLOCKS);
	struct medium_counters before = hard_disk_counters(machine);
	EXPECT_OK(fs_fsync(machine->fs, inode));
	expect_undisturbed(machine, before);
	file_close(machine, inode);
	pool_stop(machine);
}

TEST(a_stream_costs_the_hard_disks_no_more_beside_an_ssd)
{
	struct medium_counters costs[2];
	for (unsigned ssds = 0; ssds < 2; ssds++) {
		struct machine *machine = desktop_start(ssds);
		struct medium_counters before = hard_disk_counters(machine);
		file_make(machine, "film", 0, 128 * MIB);
		sync_and_rest(machine);
		fs_drop_cache(machine->fs);
		file_expect(machine, "film", 0, 128 * MIB);
		rest(machine);
		struct medium_counters after = hard_disk_counters(machine);
		costs[ssds] = (struct medium_counters){.blocks_read = after.blocks_read - before.blocks_read,
						       .blocks_written = after.blocks_written - before.blocks_written,
						       .seeks = after.seeks - before.seeks};
		EXPECT_EQUAL(machine->fs->writer.stats.spares_made, 0);
		pool_stop(machine);
	}
	EXPECT_BETWEEN(costs[1].blocks_read, BLOCKS_IN(128 * MIB), costs[0].blocks_read);
	EXPECT_BETWEEN(costs[1].blocks_written, BLOCKS_IN(128 * MIB), costs[0].blocks_written);
	EXPECT_BETWEEN(costs[1].seeks, 1, costs[0].seeks);
}

/* In row 1 every third file has a spare, and in row 2 all have. */
TEST_EACH(small_files_are_read_ahead_wherever_they_come_from, 3)
{
	struct machine *machine = desktop_start(0);
	make_files(machine, 0, FILES, FILE_BYTES);
	add_ssd(machine, GIB);
	for (unsigned number = 0; row && number < FILES; number += row == 1 ? 3 : 1)
		expect_files(machine, number, number + 1, FILE_BYTES);
	machine_remount(machine);
	EXPECT_EQUAL(machine->fs->space.devices[2].cached,
		     (row == 1 ? divide_up(FILES, 3) : row / 2 * FILES) * FILE_BLOCKS);
	uint64_t seeks = hard_disk_counters(machine).seeks;
	expect_files(machine, 0, FILES, FILE_BYTES);
	EXPECT_BETWEEN(machine->fs->reader.stats.cache_misses, 1, FILES * FILE_BLOCKS / 20);
	EXPECT_BETWEEN(hard_disk_counters(machine).seeks - seeks, 0, row == 2 ? 0 : FILES / 20);
	pool_stop(machine);
}

/* A miss there costs next to nothing, so it pays for next to no neighbours. */
TEST(scattered_reads_from_an_ssd_fetch_few_neighbours)
{
	enum { MANY = 8000, READS = 600, BYTES = 16 * KIB };
	struct machine *machine = desktop_start(1);
	make_files(machine, 0, MANY, BYTES);
	machine->options.cache.bytes = GIB;
	machine_remount(machine);
	uint64_t before = machine->media[2]->counters.blocks_read;
	for (unsigned read = 0; read < READS; read++) {
		unsigned number = (unsigned)dice_below(&machine->dice, MANY);
		expect_files(machine, number, number + 1, BYTES);
	}
	EXPECT_BETWEEN(machine->media[2]->counters.blocks_read - before, READS * BLOCKS_IN(BYTES) / 2,
		       4 * READS * BLOCKS_IN(BYTES));
	pool_stop(machine);
}

/* Who gets one */

TEST_EACH(a_file_that_outgrows_its_spare_loses_it, 3)
{
	struct machine *machine = small_start(1);
	uint64_t small = small_file_blocks(pool_costs(machine->fs->pool)) * BLOCK_BYTES;
	struct inode *inode = file_open(machine, "file");
	pattern_write(machine, inode, 1, 0, 5000);
	sync_and_rest(machine);
	pattern_write(machine, inode, 1, 5000, small - 5000);
	sync_and_rest(machine);
	EXPECT_EQUAL(spare_of(machine, "file"), BLOCKS_IN(small));
	expect_protected(machine);
	if (!row)
		pattern_write(machine, inode, 1, small, 1);
	else
		EXPECT_OK(row == 1 ? fs_truncate(machine->fs, inode, small + 1)
				   : fs_fallocate(machine->fs, inode, 0, small, 1));
	sync_and_rest(machine);
	EXPECT_EQUAL(machine->fs->space.devices[0].cached, 0);
	file_close(machine, inode);
	pool_stop(machine);
}

TEST(spares_count_neither_in_df_nor_as_copies)
{
	struct machine *machine = small_start(2);
	struct statvfs before, after;
	fs_statfs(machine->fs, &before);
	make_files(machine, 0, 20, FILE_BYTES);
	fs_statfs(machine->fs, &after);
	EXPECT_EQUAL(machine->fs->space.devices[0].cached, 20 * FILE_BLOCKS);
	EXPECT_EQUAL(after.f_blocks, before.f_blocks);
	EXPECT_EQUAL(before.f_bfree - after.f_bfree, 20 * FILE_BLOCKS);
	set_copies(machine, "0", 2);
	expect_protected(machine);
	EXPECT_EQUAL(copy_devices(machine, "0", 0) | copy_devices(machine, "0", 1), 6);
	EXPECT_OK(migrate(machine, balance_start(machine->fs)));
	EXPECT_EQUAL(machine->fs->space.devices[0].cached, 20 * FILE_BLOCKS);
	pool_stop(machine);
}

/* Room */

TEST(the_oldest_spares_make_way_also_after_a_remount)
{
	struct machine *machine = crowded_start();
	for (unsigned end = CROWD; end <= CROWD + 20; end += 20) {
		unsigned oldest = end;
		while (oldest && spare_of(machine, pool_name(oldest - 1).text) == BLOCKS_IN(CROWD_BYTES))
			oldest--;
		EXPECT_BETWEEN((end - oldest) * CROWD_BYTES, DISK_BYTES / 3, DISK_BYTES);
		EXPECT_EQUAL(machine->fs->space.devices[1].cached, (end - oldest) * BLOCKS_IN(CROWD_BYTES));
		machine_remount(machine);
		for (unsigned number = end; number < end + 20; number++) {
			file_make(machine, pool_name(number).text, 0, CROWD_BYTES);
			sync_and_rest(machine);
		}
	}
	pool_stop(machine);
}

TEST_EACH(spares_make_way_for_pinned_data, 2)
{
	struct machine *machine = crowded_start();
	uint64_t bytes = (machine->fs->space.devices[1].cached + space_device_free(&machine->fs->space, 1)) / 10 * 9 *
			 BLOCK_BYTES;
	make_on(machine, "pinned", 1, 0, row ? 1 : bytes);
	struct inode *inode = file_open(machine, "pinned");
	EXPECT_OK(fs_fallocate(machine->fs, inode, 0, 0, bytes));
	file_close(machine, inode);
	EXPECT_EQUAL(devices_of(machine, "pinned"), 2);
	pool_stop(machine);
}

TEST(spares_make_way_for_the_metadata_ahead_of_time)
{
	static const uint8_t value[XATTR_BYTES_MAX];
	struct machine *machine = crowded_start();
	uint64_t zones = store_mirror_blocks(&machine->fs->store), spare = machine->fs->space.devices[1].cached;
	for (unsigned number = 0; store_mirror_blocks(&machine->fs->store) < zones + spare / 4; number++) {
		uint32_t count = machine->fs->store.state.zone_count;
		struct inode *inode = file_open(machine, pool_name(number).text);
		EXPECT_OK(fs_setxattr(machine->fs, &machine->caller, inode, "user.bulk", value, sizeof value, 0));
		file_close(machine, inode);
		sync_and_rest(machine);
		/* A zone that found no free run would come in pieces. */
		EXPECT_BETWEEN(machine->fs->store.state.zone_count, count, count + 1);
	}
	EXPECT(pool_is_mirror(machine->fs->pool, 1) && !machine->fs->writer.stats.blocks_moved);
	EXPECT(machine->fs->space.devices[1].cached < spare);
	pool_stop(machine);
}

TEST(metadata_is_not_refused_while_spares_take_room_in_the_tree)
{
	struct machine *machine = small_start(1);
	make_files(machine, 0, FILES, 100);
	struct statvfs statistics;
	fs_statfs(machine->fs, &statistics);
	file_make(machine, "filler", 0, statistics.f_bavail * BLOCK_BYTES);
	sync_and_rest(machine);
	EXPECT_EQUAL(machine->fs->space.devices[0].cached, FILES);
	int result = 0;
	for (unsigned number = FILES; !result; number++)
		result = path_create(machine, pool_name(number).text, S_IFREG | 0644);
	EXPECT_EQUAL(result, -ENOSPC);
	EXPECT_EQUAL(machine->fs->space.devices[0].cached, 0);
	pool_stop(machine);
}

/* Disks that come and go */

TEST(removing_the_ssd_drops_its_spares_and_moves_nothing)
{
	struct machine *machine = small_start(2);
	make_files(machine, 0, FILES, FILE_BYTES);
	EXPECT_OK(drain(machine, 0));
	EXPECT_EQUAL(machine->fs->writer.stats.spares_dropped, FILES * FILE_BLOCKS);
	EXPECT_EQUAL(machine->fs->writer.stats.blocks_moved, 0);
	unplug(machine, 0);
	machine_remount(machine);
	expect_files(machine, 0, FILES, FILE_BYTES);
	pool_stop(machine);
}

TEST_EACH(the_ssd_takes_over_from_the_last_hard_disk, 2)
{
	struct machine *machine = small_start(1);
	make_files(machine, 0, 20, FILE_BYTES);
	if (row)
		lose(machine, 1);
	EXPECT_OK(row ? device_remove_missing(machine->fs, &machine->error) : drain(machine, 1));
	expect_protected(machine);
	EXPECT(machine->fs->space.devices[0].used == 20 * FILE_BLOCKS && !machine->fs->space.devices[0].cached);
	unplug(machine, 1);
	machine_remount(machine);
	expect_files(machine, 0, 20, FILE_BYTES);
	pool_stop(machine);
}

/* In row 1 the file is overwritten before the rebuilder has come to it. */
TEST_EACH(a_spare_takes_no_write_alone_but_rescues_the_file_of_a_lost_hard_disk, 2)
{
	struct machine *machine = small_start(2);
	make_on(machine, "file", 2, 1, FILE_BYTES);
	sync_and_rest(machine);
	lose(machine, 2);
	fs_drop_cache(machine->fs);
	struct inode *inode = file_open(machine, "file");
	pattern_expect(machine, inode, 1, 0, FILE_BYTES);
	EXPECT_EQUAL(file_write(machine, inode, 0, 1, "x"), -EIO);
	EXPECT_EQUAL(ssd_evict_file(&machine->fs->writer, inode), 0);
	EXPECT_EQUAL(spare_of(machine, "file"), FILE_BLOCKS);
	if (row)
		rebuilder_stop(machine->fs);
	EXPECT_OK(device_remove_missing(machine->fs, &machine->error));
	if (row) {
		EXPECT_OK(prune_copies(&machine->fs->writer, inode, true));
		EXPECT_EQUAL(inode_maps(&inode->record), CACHED_MAP);
		pattern_write(machine, inode, 2, 0, FILE_BYTES);
		EXPECT_OK(fs_syncfs(machine->fs));
		EXPECT_EQUAL(inode->record.copy_blocks[0], FILE_BLOCKS);
		rebuilder_start(machine->fs);
	}
	file_close(machine, inode);
	expect_protected(machine);
	EXPECT_EQUAL(devices_of(machine, "file"), 2);
	unplug(machine, 2);
	machine_remount(machine);
	file_expect(machine, "file", 1 + row, FILE_BYTES);
	pool_stop(machine);
}

TEST(an_overwrite_that_was_cut_leaves_an_absent_hard_disk_its_copy)
{
	struct machine *first = small_start(2);
	make_on(first, "file", 2, 1, FILE_BYTES);
	sync_and_rest(first);
	struct inode *inode = file_open(first, "file");
	struct list round = {0};
	pattern_write(first, inode, 2, 0, FILE_BYTES);
	EXPECT_OK(gather_file(&first->fs->writer, inode->file, GATHER_ALL, &round));
	batches_submit(&first->fs->writer, &round);
	runtime_pause(first->runtime, 500 * MILLISECOND);
	struct machine *second = machine_copy(first);
	struct medium *away = second->media[2];
	medium_lose_cache(away);
	second->media[2] = NULL;
	second->options.degraded = true;
	machine_mount(second);
	EXPECT_EQUAL(inode_maps(&(struct inode_record[]){record_of(second, "file")}[0]), 1 | CACHED_MAP);
	file_expect(second, "file", 2, FILE_BYTES);
	machine_unmount(second);
	second->media[2] = away;
	machine_mount(second);
	expect_protected(second);
	pool_stop(second);
	file_close(first, inode);
	pool_stop(first);
}

TEST(a_bad_spare_is_replaced_and_is_no_damage)
{
	struct machine *machine = small_start(1);
	make_files(machine, 0, 1, FILE_BYTES);
	medium_flip_bit(machine->media[0], address_block(copy_address(machine, "0", CACHED_COPY, 1)), 9);
	for (unsigned round = 0; round < 2; round++) {
		fs_drop_cache(machine->fs);
		expect_files(machine, 0, 1, FILE_BYTES);
		rest(machine);
	}
	EXPECT_EQUAL(machine->fs->cache.stats.blocks_rescued, 1);
	EXPECT_EQUAL(spare_of(machine, "0"), FILE_BLOCKS);
	expect_protected(machine);
	pool_stop(machine);
}

/* The SSD is no mirror, so no flush of the log covers it. */
static void cut_after_making_a_spare(void *omitted_safeguards)
{
	struct machine *machine = machine_start((struct plan){.disks = 4, .ssds = 14, .disk_bytes = DISK_BYTES});
	machine->runtime->omitted_safeguards = *(unsigned *)omitted_safeguards;
	make_files(machine, 0, 1, FILE_BYTES);
	unsigned device = address_device(copy_address(machine, "0", CACHED_COPY, 0));
	EXPECT(!pool_is_mirror(machine->fs->pool, device));
	EXPECT_OK(fs_sync(machine->fs));
	struct machine *cut = machine_copy(machine);
	medium_lose_cache(cut->media[device]);
	machine_mount(cut);
	expect_protected(cut);
	pool_stop(cut);
	pool_stop(machine);
}

TEST(a_spare_survives_a_cut_only_because_it_is_flushed)
{
	cut_after_making_a_spare(&(unsigned){0});
	EXPECT(unit_fails(cut_after_making_a_spare, &(unsigned){SAFEGUARD_CACHED_FLUSH}));
}

/* It would serve reads, but no write can go to it. */
TEST(a_cached_copy_does_not_let_the_only_durable_one_go_offline_unforced)
{
	struct machine *machine = machine_start((struct plan){.disks = 3, .ssds = 4});
	make_files(machine, 0, 1, FILE_BYTES);
	const char *name = "0";
	EXPECT_EQUAL(spare_of(machine, name), FILE_BLOCKS);
	unsigned device = (unsigned)__builtin_ctz(devices_of(machine, name));
	EXPECT_EQUAL(device_take_offline(machine->fs, device, false, &machine->error), -EBUSY);
	EXPECT_OK(device_take_offline(machine->fs, 2, false, &machine->error));
	machine_stop(machine);
}
