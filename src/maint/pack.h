/* Packing: a job that moves small files next to each other, in a given order. */
#pragma once

#include "maint/job.h"

/*
 * `blocks` is the size of all the files. With `displaces`, the order is not that of their directories: the files then
 * get INODE_LEARNED, and otherwise they lose it.
 */
struct job *pack_start(struct fs *fs, const uint64_t *inodes, size_t count, unsigned device, uint64_t blocks,
		       bool displaces);
