/* Where new data goes when nobody has said anything, on the simulated disk. */
#include "machine.h"

static void append(struct machine *machine, const char *path, uint64_t bytes)
{
	struct inode *inode = file_open(machine, path);
	pattern_write(machine, inode, 0, inode->size, bytes);
	EXPECT_OK(writeback_flush(&machine->fs->writer, inode));
	file_close(machine, inode);
}

static uint64_t address_at(struct machine *machine, const char *path, uint64_t offset)
{
	struct inode *inode = file_open(machine, path);
	uint64_t address = file_address(machine, inode, BLOCKS_IN(offset));
	file_close(machine, inode);
	return address;
}

static uint64_t distance(struct machine *machine, const char *path, uint64_t from, uint64_t to)
{
	return (address_at(machine, path, to) - address_at(machine, path, from)) * BLOCK_BYTES;
}

static uint64_t free_bytes(struct machine *machine)
{
	struct statvfs space;
	fs_statfs(machine->fs, &space);
	return space.f_bavail * BLOCK_BYTES;
}

TEST(the_room_ahead_of_a_file_survives_close_and_counts_as_free)
{
	struct machine *machine = machine_start((struct plan){.disk_bytes = GIB});
	uint64_t empty = free_bytes(machine);
	for (unsigned turn = 0; turn < 64; turn++) {
		append(machine, "one", 512 * KIB);
		append(machine, "other", 512 * KIB);
		runtime_pause(machine->runtime, 10 * SECOND);
	}
	/* The first piece may lie apart: a file that was written only once keeps no room. */
	EXPECT_EQUAL(distance(machine, "one", 512 * KIB, 31 * MIB), 31 * MIB - 512 * KIB);
	EXPECT_EQUAL(distance(machine, "other", 512 * KIB, 31 * MIB), 31 * MIB - 512 * KIB);
	EXPECT_BETWEEN(empty - free_bytes(machine), 64 * MIB, 65 * MIB);
	machine_stop(machine);
}

TEST_EACH(the_room_of_a_quiet_file_goes_to_the_next, 2)
{
	struct machine *machine = machine_start((struct plan){.disk_bytes = 100 * GIB});
	append(machine, "first", MIB);
	append(machine, "first", MIB);
	runtime_pause(machine->runtime, row ? 300 * SECOND : SECOND);
	append(machine, "second", MIB);
	uint64_t gap = (address_at(machine, "second", 0) - address_at(machine, "first", 0)) * BLOCK_BYTES - 2 * MIB;
	EXPECT_BETWEEN(gap, row ? 0 : 64 * MIB, row ? 0 : 66 * MIB); /* up to a track more */
	machine_stop(machine);
}

TEST(the_room_of_growing_files_yields_when_space_runs_short)
{
	struct machine *machine = machine_start((struct plan){0});
	for (char name[] = "a"; *name <= 'p'; ++*name) {
		append(machine, name, MIB);
		append(machine, name, MIB);
	}
	append(machine, "rest", free_bytes(machine) - MIB);
	EXPECT_BETWEEN(free_bytes(machine), 0, MIB);
	machine_stop(machine);
}

TEST(space_fills_from_the_outer_tracks)
{
	struct machine *machine = machine_start((struct plan){.disk_bytes = 16 * GIB});
	append(machine, "first", 8 * MIB);
	uint64_t address = address_at(machine, "first", 0);
	EXPECT_BETWEEN(address_block(address) * BLOCK_BYTES, 1, 512 * MIB);
	append(machine, "second", 8 * MIB);
	EXPECT_OK(path_remove(machine, "first"));
	machine_remount(machine);
	file_make(machine, "third", 0, 8 * MIB);
	EXPECT_OK(writeback_flush_all(&machine->fs->writer));
	EXPECT_EQUAL(address_at(machine, "third", 0), address);
	machine_stop(machine);
}
