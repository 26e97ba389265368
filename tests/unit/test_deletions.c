/* What `df` shows after an unlink. The kernel's FORGET comes a moment after the call that has freed the file. */
#include "machine.h"

static uint64_t free_blocks(struct machine *machine)
{
	struct statvfs statistics;
	fs_statfs(machine->fs, &statistics);
	return statistics.f_bfree;
}

struct deletion {
	uint64_t number, free_blocks;
};

static void ask_or_forget(struct machine *machine, unsigned index, void *context)
{
	struct deletion *deletion = context;
	if (index) {
		runtime_pause(machine->runtime, 10 * MILLISECOND);
		fs_forget(machine->fs, deletion->number, 1);
	} else {
		deletion->free_blocks = free_blocks(machine);
	}
}

TEST_EACH(df_waits_for_a_deleted_file_only_once_it_is_closed, 2)
{
	struct machine *machine = machine_start((struct plan){0});
	struct inode *inode = file_open(machine, "file");
	struct deletion deletion = {inode->number};
	fs_remember(machine->fs, inode);
	pattern_write(machine, inode, 1, 0, 4 * MIB);
	EXPECT_OK(fs_fsync(machine->fs, inode));
	uint64_t before = free_blocks(machine);
	if (!row)
		file_close(machine, inode);
	EXPECT_OK(path_remove(machine, "file"));
	if (row) {
		nanos began = runtime_now(machine->runtime);
		EXPECT_EQUAL(free_blocks(machine), before);
		EXPECT_EQUAL(runtime_now(machine->runtime), began);
		runtime_pause(machine->runtime, SECOND);
		file_close(machine, inode);
	}
	machine_run(machine, 2, ask_or_forget, &deletion);
	EXPECT_EQUAL(deletion.free_blocks, before + BLOCKS_IN(4 * MIB));
	machine_stop(machine);
}
