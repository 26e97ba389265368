/* Packing: a job that moves small files next to each other, in a given order. */
#pragma once

#include "maint/job.h"

struct pack_order {
	const uint64_t *inodes;
	size_t count;
	unsigned device;
	uint64_t blocks; /* of all the files */
	bool displaces;	 /* the order is not their directories': they get INODE_LEARNED, and otherwise lose it */
};

struct job *pack_start(struct fs *fs, const struct pack_order *order);
