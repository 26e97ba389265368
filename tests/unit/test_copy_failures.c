/* Copies, when two things happen at once or a second thing goes wrong. */
#include "copies.h"
#include "meta/sums.h"
#include "pool/bad.h"
#include "pool/failure.h"
#include "repair/rebuilder.h"
#include "repair/scrub.h"
#include "write/batch.h"
#include "write/gather.h"
#include "write/intents.h"
#include "write/prune.h"
#include "write/recover.h"

/* Holds a mutex as a slow task would. The test goes on to do the work of other tasks, which is out of order for one. */
static void stall(struct machine *machine, struct mutex *mutex)
{
	machine->runtime->strict = false;
	mutex_lock(machine->runtime, mutex);
}

/* Disks that come and go */

/* Other maintenance keeps the disk waiting after its sync, and an overwrite sets out meanwhile. */
static void revive_or_overwrite(struct machine *machine, unsigned index, void *inode)
{
	struct fs *fs = machine->fs;
	if (index) {
		runtime_pause(machine->runtime, MILLISECOND);
		EXPECT_EQUAL(device_revive(fs, 1, &machine->error), 1);
		return;
	}
	struct list round = {0};
	mutex_lock(machine->runtime, &fs->maintaining);
	runtime_pause(machine->runtime, 100 * MILLISECOND);
	pattern_write(machine, inode, 2, 0, MIB);
	EXPECT_OK(gather_file(&fs->writer, ((struct inode *)inode)->file, GATHER_ALL, &round));
	batches_submit(&fs->writer, &round);
	runtime_pause(machine->runtime, 10 * MILLISECOND);
	mutex_unlock(machine->runtime, &fs->maintaining);
}

TEST(an_overwrite_that_a_failed_disk_missed_is_synced_although_the_disk_returns_meanwhile)
{
	struct machine *machine = pool_start((struct plan){.disks = 2, .copies = 2});
	file_make(machine, "file", 1, MIB);
	EXPECT_OK(fs_sync(machine->fs));
	struct inode *inode = file_open(machine, "file");
	EXPECT_OK(pool_fail_member(machine->fs->pool, 1, -EIO, "it is told to"));
	machine_run(machine, 2, revive_or_overwrite, inode);
	EXPECT_OK(fs_fsync(machine->fs, inode));

	struct machine *after = machine_copy(machine);
	machine_cut_power(after);
	machine_mount(after);
	file_expect(after, "file", 2, MIB);
	expect_protected(after);
	pool_stop(after);
	EXPECT_EQUAL(machine->fs->pool->bad_blocks[1], 0);
	file_close(machine, inode);
	expect_protected(machine);
	pool_stop(machine);
}

/* The settling reads the old blocks, and is held up by an earlier intent until the overwrite is published. */
static void overwrite_or_settle(struct machine *machine, unsigned index, void *context)
{
	struct inode **inodes = context;
	struct writer *writer = &machine->fs->writer;
	if (index) {
		while (!writer->disks[0].intent_batches && !writer->disks[1].intent_batches)
			runtime_pause(machine->runtime, MICROSECOND);
		intents_recover(writer);
		return;
	}
	stall(machine, &inodes[0]->mapping);
	pattern_write(machine, inodes[1], 2, 0, 64 * KIB);
	EXPECT_OK(writeback_flush(writer, inodes[1]));
	mutex_unlock(machine->runtime, &inodes[0]->mapping);
}

/* Every disk that joins has the intents settled. */
TEST_EACH(settling_leaves_the_intent_of_a_running_overwrite_alone, 2)
{
	struct machine *machine = machine_start((struct plan){.disks = 2, .copies = 1 + row});
	struct inode *inodes[2];
	inodes[0] = file_open(machine, "earlier");
	inodes[1] = file_open(machine, "file");
	pattern_write(machine, inodes[1], 1, 0, 64 * KIB);
	EXPECT_OK(fs_sync(machine->fs));
	struct txn txn = {0};
	intents_put(&txn, inodes[0]->number, 0, 1, &(uint32_t){1});
	store_commit(&machine->fs->store, &txn);
	machine_run(machine, 2, overwrite_or_settle, inodes);
	EXPECT_EQUAL(unit_logged("a crash tore"), 0);
	file_close(machine, inodes[0]);
	file_close(machine, inodes[1]);
	machine_remount(machine);
	file_expect(machine, "file", 2, 64 * KIB);
	pool_stop(machine);
}

/* The file's first blocks, as a cut after a synced overwrite leaves them while their disk is away. */
static struct inode *open_with_unsettled_blocks(struct machine *machine)
{
	enum { BLOCKS = 16 };
	struct fs *fs = machine->fs;
	struct inode *inode = file_open(machine, "file");
	uint32_t sums[2][BLOCKS];
	for (unsigned version = 0; version < 2; version++) {
		pattern_write(machine, inode, 1 + version, 0, BLOCKS * BLOCK_BYTES);
		EXPECT_OK(fs_sync(fs));
		EXPECT_OK(sums_read(&fs->meta, inode->number, 0, BLOCKS, sums[version]));
	}
	struct txn txn = {0};
	EXPECT_OK(sums_write(&fs->meta, &txn, inode->number, 0, BLOCKS, sums[0]));
	intents_put(&txn, inode->number, 0, BLOCKS, sums[1]);
	store_commit(&fs->store, &txn);
	fs_drop_cache(fs);
	return inode;
}

TEST_EACH(an_overwrite_that_was_cut_is_settled_although_its_file_is_being_written, 2)
{
	struct machine *machine = machine_start((struct plan){.disks = 2, .copies = 1 + row});
	struct writer *writer = &machine->fs->writer;
	struct inode *inode = open_with_unsettled_blocks(machine);
	struct list round = {0};
	pattern_write(machine, inode, 2, 64 * KIB, 64 * KIB);
	EXPECT_OK(gather_file(writer, inode->file, GATHER_ALL, &round));
	batches_submit(writer, &round);
	intents_recover(writer);
	file_close(machine, inode);
	file_expect(machine, "file", 2, 128 * KIB);
	expect_protected(machine);
	pool_stop(machine);
}

TEST(what_was_read_ahead_before_the_settling_is_not_held_to_the_old_checksums)
{
	struct machine *machine = machine_start((struct plan){0});
	struct inode *inode = open_with_unsettled_blocks(machine);
	EXPECT_EQUAL(fetch_prefetch(&machine->fs->cache, inode, 0, 16,
				    (struct fetch_order){.class = QUEUE_LONG, .stream = 1}),
		     16);
	intents_recover(&machine->fs->writer);
	pattern_expect(machine, inode, 2, 0, 64 * KIB);
	file_close(machine, inode);
	pool_stop(machine);
}

/* The settling reads the blocks before they are overwritten, and judges them after that is published. */
static void overwrite_within_or_settle(struct machine *machine, unsigned index, void *context)
{
	struct inode **inodes = context;
	struct writer *writer = &machine->fs->writer;
	if (index) {
		while (!writer->disks[0].intent_batches && !writer->disks[1].intent_batches)
			runtime_pause(machine->runtime, MICROSECOND);
		intents_recover(writer);
		return;
	}
	stall(machine, &inodes[0]->mapping);
	pattern_write(machine, inodes[1], 3, 4 * KIB, 60 * KIB);
	EXPECT_OK(writeback_flush(writer, inodes[1]));
	mutex_unlock(machine->runtime, &inodes[0]->mapping);
}

TEST_EACH(settling_an_old_intent_does_not_undo_a_new_overwrite_of_its_blocks, 2)
{
	struct machine *machine = machine_start((struct plan){.disks = 2, .copies = 1 + row});
	struct inode *inodes[2];
	inodes[0] = file_open(machine, "earlier");
	inodes[1] = open_with_unsettled_blocks(machine);
	struct txn txn = {0};
	intents_put(&txn, inodes[0]->number, 0, 1, &(uint32_t){1});
	store_commit(&machine->fs->store, &txn);
	machine_run(machine, 2, overwrite_within_or_settle, inodes);
	fs_drop_cache(machine->fs);
	pattern_expect(machine, inodes[1], 2, 0, 4 * KIB);
	pattern_expect(machine, inodes[1], 3, 4 * KIB, 60 * KIB);
	file_close(machine, inodes[0]);
	file_close(machine, inodes[1]);
	expect_protected(machine);
	pool_stop(machine);
}

/* The overwrite comes between the disk's return and the settling. */
static void revive_or_overwrite_the_first_block(struct machine *machine, unsigned index, void *inode)
{
	struct fs *fs = machine->fs;
	if (index) {
		EXPECT_EQUAL(device_revive(fs, 1, &machine->error), 1);
		return;
	}
	while (!pool_member_works(fs->pool, 1))
		runtime_pause(machine->runtime, MICROSECOND);
	pattern_write(machine, inode, 3, 0, 4 * KIB);
	EXPECT_OK(writeback_flush(&fs->writer, inode));
}

TEST(an_overwrite_does_not_take_the_place_of_a_longer_intent_that_is_not_settled)
{
	struct machine *machine = machine_start((struct plan){.disks = 2});
	make_on(machine, "file", 1, 1, 64 * KIB);
	struct inode *inode = open_with_unsettled_blocks(machine);
	struct fs *fs = machine->fs;
	EXPECT_OK(fs_sync(fs));
	EXPECT_OK(pool_fail_member(fs->pool, 1, -EIO, "it is told to"));
	intents_recover(&fs->writer);
	machine_run(machine, 2, revive_or_overwrite_the_first_block, inode);
	fs_drop_cache(fs);
	pattern_expect(machine, inode, 3, 0, 4 * KIB);
	pattern_expect(machine, inode, 2, 4 * KIB, 60 * KIB);
	file_close(machine, inode);
	pool_stop(machine);
}

static void give_up(struct machine *machine, unsigned device, unsigned index)
{
	EXPECT_OK(pool_fail_member(machine->fs->pool, device, -EIO, "it is told to"));
	EXPECT_OK(device_remove_missing(machine->fs, &machine->error));
	unplug(machine, index);
}

TEST(a_new_disk_that_is_given_up_during_the_rebuilding_has_its_copies_rebuilt_too)
{
	struct machine *machine =
		machine_start((struct plan){.disks = 3, .copies = 2, .disk_bytes = GIB, .drive = "desktop"});
	make_on(machine, "large", 2, 0, 64 * MIB);
	give_up(machine, 2, 2);
	while (machine->fs->space.devices[2].used || !machine->fs->writer.moves)
		runtime_pause(machine->runtime, MILLISECOND);
	struct inode *large = file_open(machine, "large");
	stall(machine, &large->changing);
	EXPECT_OK(fs_sync(machine->fs));
	plug_in(machine, GIB);
	EXPECT_EQUAL(add_disk(machine, 3), 2);
	make_on(machine, "new", 2, 1, MIB);
	EXPECT_EQUAL(devices_of(machine, "new"), 4);
	give_up(machine, 2, 3);
	EXPECT(rebuilder_is_busy(machine->fs));
	mutex_unlock(machine->runtime, &large->changing);
	file_close(machine, large);
	expect_protected(machine);
	pool_stop(machine);
}

/* Room */

TEST(what_was_promised_two_copies_gets_them_behind_a_block_that_was_promised_one)
{
	struct machine *machine = pool_start((struct plan){.disks = 2});
	struct space *space = &machine->fs->space;
	struct inode *inode = file_open(machine, "file");
	pattern_write(machine, inode, 1, 0, BLOCK_BYTES);
	set_copies(machine, "file", 2);
	pattern_write(machine, inode, 1, BLOCK_BYTES, 512 * KIB);
	uint64_t rest = space_available(space);
	EXPECT_OK(space_reserve(space, rest, 1));
	EXPECT_OK(writeback_flush(&machine->fs->writer, inode));
	EXPECT_EQUAL(machine->fs->meta.backlog.blocks, 1);
	space_unreserve(space, rest, 1);
	file_close(machine, inode);
	expect_protected(machine);
	pool_stop(machine);
}

/* Dropping copies */

TEST(readahead_from_a_copy_that_is_dropped_never_shows_what_its_blocks_hold_next)
{
	struct machine *machine =
		machine_create((struct plan){.disks = 2, .copies = 2, .drive = "desktop", .cache_bytes = 128 * MIB});
	uint64_t bytes = 16 * MIB, last = BLOCKS_IN(bytes) - 1;
	machine->options.write.no_checksums = true;
	machine_format(machine);
	machine_mount(machine);
	file_make(machine, "file", 0, bytes);
	machine_remount(machine);
	struct fs *fs = machine->fs;
	struct inode *inode = file_open(machine, "file");
	uint64_t address = copy_address(machine, "file", 1, last);
	for (unsigned index = 0; index < SOURCES; index++)
		fs->cache.sources[index] = (struct source){1, address_device(address), runtime_now(machine->runtime)};
	fetch_prefetch(&fs->cache, inode, 0, last + 1, (struct fetch_order){.class = QUEUE_IDLE, .stream = 1});
	EXPECT_EQUAL(page_find(inode->file, last)->copy, 1);

	set_copies(machine, "file", 1);
	EXPECT_OK(prune_copies(&fs->writer, inode, true));
	EXPECT_OK(store_sync(&fs->store, fs->store.committed));
	EXPECT(inode->file->fetches.count);
	medium_flip_bit(machine->media[address_device(address)], address_block(address), 1);
	pattern_expect(machine, inode, 0, last * BLOCK_BYTES, BLOCK_BYTES);
	file_close(machine, inode);
	pool_stop(machine);
}

/* Needs */

static struct machine *start_with_a_rotten_block(unsigned disks)
{
	struct machine *machine = pool_start((struct plan){.disks = disks});
	machine_remount(machine);
	uint64_t address = copy_address(machine, "1", 0, 5);
	medium_flip_bit(machine->media[address_device(address)], address_block(address), 1);
	return machine;
}

TEST(a_block_that_cannot_be_copied_keeps_no_other_from_its_third_copy)
{
	struct machine *machine = start_with_a_rotten_block(3);
	set_copies(machine, "1", 3);
	await_rebuilder(machine);
	EXPECT_EQUAL(machine->fs->meta.backlog.blocks, 2);
	pool_stop(machine);
}

TEST_EACH(a_copy_that_could_not_be_finished_is_dropped_when_it_is_no_longer_wanted, 2)
{
	const char *path = row ? "directory" : "directory/1";
	struct machine *machine = start_with_a_rotten_block(2);
	EXPECT_OK(path_create(machine, "directory", S_IFDIR | 0755));
	EXPECT_OK(path_rename(machine, "1", "directory/1", 0));
	set_copies(machine, path, 2);
	await_rebuilder(machine);
	EXPECT_EQUAL(machine->fs->meta.backlog.blocks, 1);
	set_copies(machine, path, 1);
	expect_protected(machine);
	pool_stop(machine);
}

static void break_next_data_write(void *context, struct medium *medium, const struct disk_command *command)
{
	if (command->op != DISK_WRITE || command->blocks < BLOCKS_IN(pool_file_bytes(1)))
		return;
	medium_add_fault(medium, command->block, 1, FAULT_BROKEN);
	medium->observer = NULL;
}

TEST(a_new_copy_that_meets_a_bad_block_is_written_elsewhere)
{
	struct machine *machine = pool_start((struct plan){.disks = 2});
	struct medium *target = machine->media[!address_device(copy_address(machine, "1", 0, 0))];
	target->observer = break_next_data_write;
	set_copies(machine, "1", 2);
	expect_protected(machine);
	EXPECT(target->counters.errors);
	pool_stop(machine);
}

/* Healing */

/* A spare is not written elsewhere. */
TEST(scrub_does_not_call_a_copy_healed_that_could_not_be_written)
{
	struct machine *machine = machine_start((struct plan){.disks = 2, .ssds = 1, .disk_bytes = DISK_BYTES});
	file_make(machine, "file", 1, 32 * KIB);
	EXPECT_OK(fs_syncfs(machine->fs));
	runtime_pause(machine->runtime, SECOND);
	uint64_t block = address_block(copy_address(machine, "file", CACHED_COPY, 0));
	medium_add_fault(machine->media[0], block + 1, 1, FAULT_BROKEN);
	medium_flip_bit(machine->media[0], block + 5, 1);
	struct scrub *scrub = scrub_start(machine->fs);
	while (!scrub->done)
		scrub_step(scrub);
	EXPECT_EQUAL(scrub->counts.healed_bytes, BLOCK_BYTES);
	EXPECT_EQUAL(scrub->counts.unhealed_bytes, BLOCK_BYTES);
	scrub_end(scrub);
	pool_stop(machine);
}
