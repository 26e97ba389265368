/* What relies on a disk: the blocks that have no copy without it, and whether other disks could take its copies. */
#pragma once

#include "fs/fs.h"

/*
 * The next blocks of the owner's extent, from the logical block `from` on, of which no copy is at hand. Of several
 * such copies only the first has them, so that they count once. False if there are no more. May sleep.
 */
bool reliance_next_lost(struct fs *fs, const struct owner_record *owner, uint64_t from, struct extent *lost);

/* Appends to `demands` what a device's copies need of the other disks. It reads the inodes of all its files. */
void reliance_measure(struct fs *fs, unsigned device, struct bytes *demands);
/* Whether each of those copies has an open disk that holds no other, */
MUST_USE int reliance_check_disks(struct fs *fs, unsigned device, const struct bytes *demands, struct error *error);
/* and whether they all fit on such disks. */
MUST_USE int reliance_check_room(struct fs *fs, unsigned device, const struct bytes *demands, struct error *error);
