/*
 * How much of the volume's data has one copy: the total of file_totals.h over all files, kept in memory for `status`.
 *
 * Files are counted when somebody asks and the last count is out of date. That must wake no disk, not even one that a
 * timer of its own has stopped. So the count reads tree nodes only while their disk is in use anyway. Otherwise it gets
 * as far as the cache takes it, and waits.
 */
#pragma once

#include "repair/file_totals.h"

struct exposure_totals {
	uint64_t data_blocks, one_copy_blocks;
	uint64_t time; /* when the count began, in seconds since 1970; 0: there is none for the disks as they are */
};

/* With `recount`, this starts a count if one is due, and waits for it up to a second. */
struct exposure_totals exposure_get(struct fs *fs, bool recount);
void exposure_start(struct fs *fs); /* with the census */
void exposure_stop(struct fs *fs);
