/* Balancing moves no data that it would have to bring back. */
#include "pool.h"

TEST(balance_does_not_empty_a_disk_and_fill_it_again)
{
	enum { SMALL_FILES = 30 };
	struct machine *machine = machine_start((struct plan){.disks = 2, .disk_bytes = DISK_BYTES});
	for (unsigned number = 0; number <= SMALL_FILES; number++) {
		make_on(machine, pool_name(number).text, number > 0, 0, number ? MIB : SMALL_FILES * MIB);
		struct inode *inode = file_open(machine, pool_name(number).text);
		EXPECT_OK(fs_removexattr(machine->fs, &machine->caller, inode, "user.platterfs.device"));
		file_close(machine, inode);
	}
	plug_in(machine, 4 * DISK_BYTES);
	EXPECT_EQUAL(add_disk(machine, 2), 2);
	for (unsigned run = 0; run < 2; run++)
		EXPECT_OK(migrate(machine, balance_start(machine->fs)));
	EXPECT_EQUAL(devices_of(machine, pool_name(0).text), 1);
	unsigned moved = 0;
	for (unsigned number = 1; number <= SMALL_FILES; number++)
		moved += devices_of(machine, pool_name(number).text) == 1 << 2;
	EXPECT_BETWEEN(moved, SMALL_FILES / 2, SMALL_FILES - 1);
	EXPECT_EQUAL(machine->fs->writer.stats.blocks_moved, BLOCKS_IN(moved * MIB));
	pool_stop(machine);
}
