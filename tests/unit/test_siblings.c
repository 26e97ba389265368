/* Which files of a directory share a disk. */
#include "fs/layout.h"
#include "maint/defrag.h"
#include "pool.h"

#include <stdio.h>

/* On a drive that is not calibrated a file is large from 23 MiB on. */
#define LARGE_BYTES (32 * MIB)

static struct machine *start(uint64_t cache_bytes)
{
	return machine_start((struct plan){.disks = 4, .disk_bytes = GIB, .cache_bytes = cache_bytes});
}

static struct name name_in(const char *directory, unsigned number)
{
	struct name name;
	snprintf(name.text, sizeof name.text, "%s/%u", directory, number);
	return name;
}

static void make_files(struct machine *machine, const char *directory, unsigned first, unsigned count, uint64_t bytes)
{
	if (!first)
		EXPECT_OK(path_create(machine, directory, S_IFDIR | 0755));
	for (unsigned number = first; number < first + count; number++)
		file_make(machine, name_in(directory, number).text, 0, bytes);
}

static unsigned devices_in(struct machine *machine, const char *directory, unsigned first, unsigned count)
{
	unsigned devices = 0;
	for (unsigned number = first; number < first + count; number++)
		devices |= devices_of(machine, name_in(directory, number).text);
	return devices;
}

static int disks_in(struct machine *machine, const char *directory, unsigned count)
{
	return __builtin_popcount(devices_in(machine, directory, 0, count));
}

static void set(struct machine *machine, const char *path, const char *setting)
{
	struct inode *inode;
	struct error error;
	EXPECT_OK(path_find(machine, path, &inode));
	EXPECT_OK(layout_set(machine->fs, inode, &setting, 1, &error));
	inode_put(&machine->fs->meta, inode);
}

TEST_EACH(each_album_lies_on_one_disk_and_the_albums_on_all, 4)
{
	struct machine *machine = start(row % 2 ? 256 * MIB : 16 * MIB);
	unsigned devices = 0;
	for (char album[] = "a"; *album <= 'f'; ++*album) {
		make_files(machine, album, 0, 1, 50 * KIB);
		make_files(machine, album, 1, 10, row / 2 ? 12 * MIB : 3 * MIB);
		make_files(machine, album, 11, 1, KIB);
		EXPECT_EQUAL(disks_in(machine, album, 12), 1);
		devices |= devices_in(machine, album, 0, 1);
	}
	EXPECT_BETWEEN(__builtin_popcount(devices), 3, 4);
	pool_stop(machine);
}

TEST(an_album_with_two_copies_lies_on_two_disks)
{
	struct machine *machine = start(0);
	make_files(machine, "a", 0, 0, 0);
	set(machine, "a", "copies=2");
	unsigned devices = 0;
	for (unsigned track = 1; track <= 10; track++) {
		make_files(machine, "a", track, 1, track % 3 ? 3 * MIB : KIB);
		devices |= copy_devices(machine, name_in("a", track).text, 0) |
			   copy_devices(machine, name_in("a", track).text, 1);
		if (track == 5)
			machine_remount(machine);
	}
	EXPECT_EQUAL(__builtin_popcount(devices), 2);
	pool_stop(machine);
}

TEST(one_directory_with_two_copies_can_fill_three_disks)
{
	struct machine *machine = machine_start((struct plan){.disks = 3, .copies = 2, .disk_bytes = DISK_BYTES});
	struct statvfs space;
	fs_statfs_for(machine->fs, 2, &space);
	make_files(machine, "a", 0, (unsigned)(space.f_bavail * 95 / 100 / BLOCKS_IN(MIB)), MIB);
	EXPECT_OK(fs_syncfs(machine->fs));
	EXPECT_EQUAL(machine->fs->meta.backlog.inodes, 0);
	pool_stop(machine);
}

TEST(an_album_that_is_written_slowly_and_over_several_mounts_lies_on_one_disk)
{
	struct machine *machine = start(0);
	make_files(machine, "a", 0, 0, 0);
	for (unsigned track = 0; track < 6; track++) {
		struct inode *inode = file_open(machine, name_in("a", track).text);
		for (uint64_t offset = 0; offset < 3 * MIB; offset += MIB) {
			pattern_write(machine, inode, 0, offset, MIB);
			runtime_pause(machine->runtime, 10 * SECOND);
		}
		file_close(machine, inode);
		if (track % 2)
			machine_remount(machine);
	}
	EXPECT_EQUAL(disks_in(machine, "a", 6), 1);
	pool_stop(machine);
}

TEST(many_new_files_join_the_old_ones_of_their_directory)
{
	struct machine *machine = start(0);
	make_files(machine, "a", 0, 3, MIB);
	machine_remount(machine);
	make_files(machine, "a", 3, 100, 4 * KIB);
	EXPECT_OK(fs_sync(machine->fs));
	EXPECT_EQUAL(disks_in(machine, "a", 103), 1);
	pool_stop(machine);
}

TEST(large_files_spread_from_among_middling_ones)
{
	struct machine *machine = start(256 * MIB);
	unsigned middling = 0, large = 0;
	for (unsigned number = 0; number < 12; number++) {
		make_files(machine, "a", number, 1, number % 2 ? LARGE_BYTES : 8 * MIB);
		runtime_pause(machine->runtime, MILLISECOND);
	}
	for (unsigned number = 0; number < 12; number++) {
		unsigned devices = devices_in(machine, "a", number, 1);
		EXPECT_EQUAL(__builtin_popcount(devices), 1);
		*(number % 2 ? &large : &middling) |= devices;
	}
	EXPECT_EQUAL(__builtin_popcount(middling), 1);
	EXPECT_EQUAL(large | middling, 15);
	pool_stop(machine);
}

TEST(a_file_that_waited_for_its_size_is_written_once_it_is_closed)
{
	struct machine *machine = start(256 * MIB);
	make_files(machine, "a", 0, 1, MIB);
	EXPECT_OK(fs_sync(machine->fs));
	struct inode *inode = file_open(machine, "a/1");
	pattern_write(machine, inode, 0, 0, 8 * MIB);
	runtime_pause(machine->runtime, 100 * MILLISECOND);
	EXPECT_EQUAL(inode->file->dirty, BLOCKS_IN(8 * MIB));
	file_close(machine, inode);
	runtime_pause(machine->runtime, 100 * MILLISECOND);
	EXPECT_EQUAL(machine->fs->writer.dirty_files.count, 0);
	pool_stop(machine);
}

TEST(a_directory_moves_on_before_its_disk_is_full)
{
	struct machine *machine = machine_start((struct plan){.disks = 4, .disk_bytes = 128 * MIB});
	make_files(machine, "a", 0, 90, 2 * MIB);
	EXPECT_EQUAL(disks_in(machine, "a", 90), 2);
	for (unsigned device = 0; device < 4; device++)
		EXPECT(space_device_free(&machine->fs->space, device) > BLOCKS_IN(4 * MIB));
	pool_stop(machine);
}

TEST(together_is_inherited_and_holds_files_of_any_size)
{
	struct machine *machine = start(0);
	make_files(machine, "top", 0, 0, 0);
	set(machine, "top", "layout=together");
	make_files(machine, "top/a", 0, 2, LARGE_BYTES);
	machine_remount(machine);
	make_files(machine, "top/a", 2, 2, LARGE_BYTES);
	make_files(machine, "top/a", 4, 2, KIB);
	make_files(machine, "top/b", 0, 2, LARGE_BYTES);
	EXPECT_EQUAL(disks_in(machine, "top/a", 6), 1);
	EXPECT_EQUAL(disks_in(machine, "top/b", 2), 1);
	EXPECT(devices_in(machine, "top/a", 0, 1) != devices_in(machine, "top/b", 0, 1));
	pool_stop(machine);
}

TEST(defrag_gathers_files_that_are_to_be_together)
{
	struct machine *machine = start(0);
	uint64_t inodes[3];
	make_files(machine, "a", 0, COUNT_OF(inodes), LARGE_BYTES);
	EXPECT_EQUAL(disks_in(machine, "a", COUNT_OF(inodes)), 3);
	machine_remount(machine);
	for (unsigned number = 0; number < COUNT_OF(inodes); number++) {
		set(machine, name_in("a", number).text, "layout=together");
		inodes[number] = number_of(machine, name_in("a", number).text);
	}
	struct job *job = defrag_start(machine->fs, inodes, COUNT_OF(inodes), ANY_OWNER, false);
	int result = 1;
	while (result == 1)
		result = job_step(job);
	job_free(job);
	EXPECT_OK(result);
	EXPECT_EQUAL(disks_in(machine, "a", COUNT_OF(inodes)), 1);
	pool_stop(machine);
}

TEST(an_album_leaves_a_disk_as_one)
{
	struct machine *machine = start(0);
	make_files(machine, "a", 0, 10, 3 * MIB);
	unsigned devices = devices_in(machine, "a", 0, 10);
	machine_remount(machine);
	EXPECT_OK(drain(machine, (unsigned)__builtin_ctz(devices)));
	EXPECT_EQUAL(disks_in(machine, "a", 10), 1);
	unplug(machine, (unsigned)__builtin_ctz(devices));
	pool_stop(machine);
}
