/* How much data files have, in how many copies, and on which disks. It adds up what safety.h says of each range. */
#pragma once

#include "repair/safety.h"

/* In blocks. Zero is nothing. */
struct file_totals {
	uint64_t files;
	/* Data by the working disks that hold it, as in struct safety. With none it cannot be read. */
	uint64_t by_copies[COPIES_MAX + 1];
	uint64_t lacking; /* copies that were asked for and are not there */
	uint64_t pending; /* data that is only in memory yet */
	struct device_totals {
		uint64_t files, blocks;		  /* with a durable copy there */
		uint64_t sole_files, sole_blocks; /* of those, with none on any other working disk */
		uint64_t cached;
	} devices[DEVICES_MAX];
};

/*
 * Adds a regular file: all of it for ANY_DEVICE, or else what has a durable copy on that device. It reads only the
 * tree. After an error `totals` has a part of the file.
 */
MUST_USE int file_totals_add(struct fs *fs, const struct inode *inode, unsigned device, struct file_totals *totals);

static inline uint64_t file_totals_data(const struct file_totals *totals)
{
	uint64_t blocks = 0;
	for (unsigned copies = 0; copies <= COPIES_MAX; copies++)
		blocks += totals->by_copies[copies];
	return blocks;
}
