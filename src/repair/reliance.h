/* What relies on a disk: the blocks that have no copy without it, and whether other disks could take its copies. */
#pragma once

#include "fs/fs.h"

/*
 * The next blocks of the owner's extent, from the logical block `from` on, of which no copy is at hand. Of several
 * such copies only the first has them, so that they count once. False if there are no more. May sleep.
 */
bool reliance_next_lost(struct fs *fs, const struct rmap_record *rmap, uint64_t from, struct extent *lost);

/* Appends to `demands` what a device's copies need of the other disks. It reads the inodes of all its files. */
void reliance_measure(struct fs *fs, unsigned device, struct bytes *demands);
/*
 * Whether the volume can do without the device for new data: each of those copies has an open disk that holds no other
 * copy, and the data in the cache has room. If the device's contents are to move too, they must also fit.
 */
MUST_USE int reliance_check(struct fs *fs, unsigned device, const struct bytes *demands, bool moves,
			    struct error *error);
