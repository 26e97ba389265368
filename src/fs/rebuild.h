/*
 * Giving blocks the copies that they lack, as idle work. Each is a move to a map that has nothing there. The reads run
 * ahead of the writes, across files, so that the disks work side by side.
 */
#pragma once

#include "fs/fs.h"

/* Zero but for `fs` is empty. */
struct rebuild {
	struct fs *fs;
	struct list targets; /* held, and being read */
	uint64_t blocks;
};

/* Adds one copy. Blocks that cannot be read, or find no room on another disk, are passed over. */
MUST_USE int rebuild_file(struct rebuild *rebuild, struct inode *inode);
/* Publishes all that was begun. When the copier is stopping it gives up what is not being written yet. */
MUST_USE int rebuild_finish(struct rebuild *rebuild);
