/* A disk that was away and answers again costs nothing that an fsync has acknowledged. */
#include "pool.h"

/* Nothing is left of what its cache held, and the next flush would not say so. */
TEST_EACH(the_last_mirror_acknowledges_nothing_that_it_lost_while_it_was_silent, 4)
{
	bool has_unflushed = row % 2;
	struct machine *machine = machine_start((struct plan){.disks = 1 + row / 2});
	make_on(machine, "cold", 0, 1, MIB);
	machine_remount(machine);
	struct fs *fs = machine->fs;
	if (machine->disk_count > 1)
		machine->media[1]->dead = true;
	struct inode *cold = file_open(machine, "cold"), *file = file_open(machine, "file");
	EXPECT_OK(fs_sync(fs));
	runtime_pause(machine->runtime, 10 * SECOND);
	if (has_unflushed) {
		pattern_write(machine, file, 2, 0, 3 * MIB);
		runtime_pause(machine->runtime, 500 * MILLISECOND);
		EXPECT(fs->writer.written.count);
	}
	medium_lose_cache(machine->media[0]);
	machine->media[0]->dead = true;
	EXPECT_EQUAL(file_read(machine, cold, 0, 1, &(char){0}), -EIO);
	machine->media[0]->dead = false;
	pattern_write(machine, file, 2, 3 * MIB, MIB);
	EXPECT_EQUAL(fs_fsync(fs, file), has_unflushed ? -EIO : 0);
	file_close(machine, cold);
	file_close(machine, file);
	EXPECT_EQUAL(machine_try_unmount(machine), has_unflushed ? -EIO : 0);
	machine_stop(machine);
}
