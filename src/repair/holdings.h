/* How much data the volume has at each number of copies. It is counted from all inodes, so that takes a while. */
#pragma once

#include "fs/fs.h"

/*
 * Raises `*number` to that of the next inode, and gives its record unless `record` is NULL. -ENOENT if there is none;
 * -EBADMSG if only that record is damaged.
 */
MUST_USE int inodes_next(struct fs *fs, uint64_t *number, struct inode_record *record);

struct holdings {
	uint64_t beyond[COPIES_MAX]; /* the copies that blocks have beyond their first k, for each k */
	uint64_t fixed[DEVICES_MAX]; /* the blocks of the files that cannot move, which `beyond` leaves out */
};

/* Files with data on `leaving` can move whatever their settings. It may be ANY_DEVICE. Damage is passed over. */
void holdings_count(struct holdings *holdings, struct fs *fs, unsigned leaving);
/* By how many blocks the other disks are too small to hold it all, each copy on its own, however it is arranged. */
uint64_t holdings_excess(const struct holdings *holdings, const struct space *space, unsigned leaving);
/* The number of copies that the free space should suit: the root's, or what a fair part of the data has. */
unsigned holdings_usual_copies(struct fs *fs);
