/* What the daemon's heap holds. A process's resident size moves in steps that are too large for a small test. */
#include "machine.h"

#include <malloc.h>

/* The address sanitizer has a heap of its own, and shows only that the inodes are used and freed properly. */
TEST(a_cached_inode_takes_408_bytes_and_strands_no_hole_of_its_size)
{
	enum { FILES = 60000 };
	struct machine *machine =
		machine_start((struct plan){.disk_bytes = 4 * GIB, .cache_bytes = 4 * MIB, .table_bytes = 256 * KIB});
	uint64_t *numbers = allocate(FILES * sizeof *numbers);
	for (unsigned index = 0; index < FILES; index++) {
		char name[32];
		snprintf(name, sizeof name, "file%u", index);
		struct inode *inode = file_open(machine, name);
		fs_remember(machine->fs, inode);
		numbers[index] = inode->number;
		file_close(machine, inode);
	}
	EXPECT_OK(fs_sync(machine->fs));
	struct mallinfo2 full = mallinfo2();
	for (unsigned index = 0; index < FILES; index++)
		fs_forget(machine->fs, numbers[index], 1);
	EXPECT_BETWEEN(machine->fs->meta.inodes.count, 0, 1);
	EXPECT_BETWEEN((full.uordblks - mallinfo2().uordblks) / FILES, 0, 408);
	/* Some holes are the tree's, whose cache is still filling. */
	EXPECT_BETWEEN(full.fordblks / FILES, 0, sizeof(struct inode));
	free(numbers);
	machine_stop(machine);
}
