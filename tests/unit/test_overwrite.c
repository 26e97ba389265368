/* What a crash leaves of overwrites, and of changes that an fsync of something else has covered. */
#include "machine.h"
#include "write/resize.h"

enum { FILE_BLOCKS = 1024, OLD = 1, NEW = 2 };

#define FILE_BYTES (FILE_BLOCKS * BLOCK_BYTES)

struct trial {
	struct machine *machine, *left;
	uint64_t blocks_to_go;
	uint64_t address;
	struct timespec old_time;
};

static void kill_half_way(void *context, struct medium *medium, const struct disk_command *command)
{
	struct trial *trial = context;
	if (trial->left || command->op != DISK_WRITE || command->block - trial->address >= FILE_BLOCKS)
		return;
	trial->blocks_to_go -= MIN(trial->blocks_to_go, command->blocks);
	if (!trial->blocks_to_go)
		trial->left = machine_copy(trial->machine);
}

/* Leaves a machine whose daemon was killed while it overwrote "file". */
static struct trial overwrite_in_part(void)
{
	struct machine *machine = machine_start((struct plan){0});
	struct trial trial = {machine, .blocks_to_go = FILE_BLOCKS / 2};
	machine->fs->options.sched.slice_bytes = 64 * KIB;
	file_make(machine, "file", OLD, FILE_BYTES);
	EXPECT_OK(fs_sync(machine->fs));
	struct inode *inode = file_open(machine, "file");
	trial.address = file_address(machine, inode, 0);
	trial.old_time = inode->record.mtime;
	runtime_pause(machine->runtime, 2 * SECOND);
	machine->media[0]->observer = kill_half_way;
	machine->media[0]->observer_context = &trial;
	pattern_write(machine, inode, NEW, 0, FILE_BYTES);
	file_close(machine, inode);
	machine_stop(machine);
	EXPECT(trial.left);
	return trial;
}

TEST_EACH(a_half_done_overwrite_has_a_new_time_and_checksums_throughout, 2)
{
	struct trial trial = overwrite_in_part();
	struct machine *machine = trial.left;
	machine->options.read_only = row;
	machine_mount(machine);
	struct inode *inode;
	EXPECT_OK(path_find(machine, "file", &inode));
	EXPECT(inode->record.mtime.tv_sec > trial.old_time.tv_sec);
	pattern_expect(machine, inode, NEW, 0, FILE_BYTES / 4);
	pattern_expect(machine, inode, OLD, FILE_BYTES / 4 * 3, FILE_BYTES / 4);
	fs_drop_cache(machine->fs);
	for (uint64_t index = 0; index < FILE_BLOCKS; index++)
		medium_flip_bit(machine->media[0], trial.address + index, 7);
	for (uint64_t index = 0; index < FILE_BLOCKS; index++)
		EXPECT_EQUAL(file_read(machine, inode, index * BLOCK_BYTES, 1, (char[1]){0}), -EIO);
	EXPECT_EQUAL(unit_logged("tore"), 0);
	inode_put(&machine->fs->meta, inode);
	machine_stop(machine);
}

TEST(a_torn_block_stays_readable_and_its_file_is_named_once)
{
	struct trial trial = overwrite_in_part();
	struct machine *machine = trial.left;
	uint8_t torn[BLOCK_BYTES], found[BLOCK_BYTES];
	pattern_fill(torn, OLD, 0, BLOCK_BYTES);
	pattern_fill(torn, NEW, 0, 512);
	medium_poke(machine->media[0], trial.address, torn);
	machine_mount(machine);
	machine_remount(machine);
	struct inode *inode = file_open(machine, "file");
	EXPECT_EQUAL(file_read(machine, inode, 0, BLOCK_BYTES, found), BLOCK_BYTES);
	EXPECT_OK(memcmp(found, torn, BLOCK_BYTES));
	EXPECT_EQUAL(unit_logged("tore"), 1);
	EXPECT_EQUAL(unit_logged("/file"), 1);
	file_close(machine, inode);
	machine_stop(machine);
}

/* The calls around these set the times too, but in a later transaction that a crash may cut off. */
TEST_EACH(blocks_are_taken_away_together_with_a_new_time, 2)
{
	struct machine *machine = machine_start((struct plan){0});
	file_make(machine, "file", OLD, FILE_BYTES);
	EXPECT_OK(fs_sync(machine->fs));
	struct inode *inode = file_open(machine, "file");
	time_t before = inode->record.mtime.tv_sec;
	runtime_pause(machine->runtime, 2 * SECOND);
	EXPECT_OK(row ? resize_zero(&machine->fs->writer, inode, 0, MIB, false)
		      : resize_truncate(&machine->fs->writer, inode, MIB, NULL));
	EXPECT_OK(fs_fsync(machine->fs, inode));
	file_close(machine, inode);
	machine_crash(machine);
	machine_mount(machine);
	inode = file_open(machine, "file");
	EXPECT(inode->record.mtime.tv_sec > before);
	file_close(machine, inode);
	machine_stop(machine);
}

TEST_EACH(an_fsync_of_something_unchanged_covers_every_earlier_name, 2)
{
	struct machine *machine = machine_start((struct plan){0});
	struct inode *unchanged;
	EXPECT_OK(path_create(machine, "a", S_IFDIR | 0755));
	EXPECT_OK(path_create(machine, "unchanged", (row ? S_IFDIR : S_IFREG) | 0755));
	EXPECT_OK(fs_sync(machine->fs));
	EXPECT_OK(path_find(machine, "unchanged", &unchanged));
	EXPECT_OK(path_create(machine, "a/new", S_IFREG | 0644));
	EXPECT_OK(fs_fsync(machine->fs, unchanged));
	inode_put(&machine->fs->meta, unchanged);
	machine_crash(machine);
	machine_mount(machine);
	EXPECT(number_of(machine, "a/new"));
	machine_stop(machine);
}

TEST(a_number_that_a_crash_took_back_comes_again_with_another_generation)
{
	struct machine *machine = machine_start((struct plan){0});
	struct inode *inode = file_open(machine, "first");
	uint64_t number = inode->number, generation = inode->record.generation;
	file_close(machine, inode);
	machine_crash(machine);
	machine_mount(machine);
	inode = file_open(machine, "second");
	EXPECT_EQUAL(inode->number, number);
	EXPECT(inode->record.generation != generation);
	file_close(machine, inode);
	machine_stop(machine);
}

/* Leaves "file" overwritten and synced, with its intents still in the log. Returns the file's address. */
static uint64_t crash_after_synced_overwrite(struct machine *machine)
{
	file_make(machine, "file", OLD, FILE_BYTES);
	EXPECT_OK(fs_sync(machine->fs));
	struct inode *inode = file_open(machine, "file");
	uint64_t address = file_address(machine, inode, 0);
	pattern_write(machine, inode, NEW, 0, FILE_BYTES);
	EXPECT_OK(fs_fsync(machine->fs, inode));
	file_close(machine, inode);
	machine_crash(machine);
	return address;
}

TEST(an_unreadable_block_does_not_take_the_others_of_its_intent_with_it)
{
	struct machine *machine = machine_start((struct plan){0});
	uint64_t address = crash_after_synced_overwrite(machine);
	medium_add_fault(machine->media[0], address, 1, FAULT_UNREADABLE);
	machine_mount(machine);
	struct inode *inode = file_open(machine, "file");
	EXPECT_EQUAL(file_read(machine, inode, 0, 1, (char[1]){0}), -EIO);
	pattern_expect(machine, inode, NEW, BLOCK_BYTES, FILE_BYTES - BLOCK_BYTES);
	file_close(machine, inode);
	medium_clear_faults(machine->media[0]);
	machine_remount(machine);
	file_expect(machine, "file", NEW, FILE_BYTES);
	EXPECT_EQUAL(unit_logged("tore"), 0);
	machine_stop(machine);
}

TEST(overwriting_the_first_block_of_an_intent_keeps_what_it_says_of_an_unreadable_one)
{
	struct machine *machine = machine_start((struct plan){0});
	uint64_t address = crash_after_synced_overwrite(machine);
	medium_add_fault(machine->media[0], address + 5, 1, FAULT_UNREADABLE);
	machine_mount(machine);
	struct inode *inode = file_open(machine, "file");
	pattern_write(machine, inode, NEW, 0, BLOCK_BYTES);
	file_close(machine, inode);
	machine_unmount(machine);
	medium_clear_faults(machine->media[0]);
	machine_mount(machine);
	file_expect(machine, "file", NEW, FILE_BYTES);
	EXPECT_EQUAL(unit_logged("tore"), 0);
	machine_stop(machine);
}

TEST(fsync_succeeds_on_a_read_only_mount_that_has_settled_intents)
{
	struct machine *machine = machine_start((struct plan){0});
	crash_after_synced_overwrite(machine);
	machine->options.read_only = true;
	machine_mount(machine);
	struct inode *inode;
	EXPECT_OK(path_find(machine, "file", &inode));
	EXPECT_OK(fs_fsync(machine->fs, inode));
	inode_put(&machine->fs->meta, inode);
	machine_stop(machine);
}
