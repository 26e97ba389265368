/* What relies on a disk: the blocks that have no copy without it, and whether other disks could take its copies. */
#pragma once

#include "repair/holdings.h"
#include "repair/leveller.h"

/*
 * The next blocks of the extent, from the logical block `from` on, that have no online copy. Only the lowest-numbered
 * copy reports them, so that they count once. False if there are no more. May sleep.
 */
bool reliance_next_lost(struct fs *fs, const struct rmap_record *rmap, uint64_t from, struct extent *lost);

/* Counts the device's blocks that would have no durable copy online without it. It reads all their inodes. */
MUST_USE int reliance_count_sole(struct fs *fs, unsigned device, uint64_t *blocks);

/*
 * Adds up in `demands` the device's blocks that have other copies, by the disks that hold those copies. It reads the
 * inodes of all files on the device.
 */
void reliance_measure(struct fs *fs, unsigned device, struct bytes *demands);
/*
 * Whether the device can be closed to new data: each of its copies must have an open disk that holds no other copy, and
 * the dirty data must fit. With `moves`, the device's contents must fit on the other disks too, if need be after
 * their own copies have moved.
 */
MUST_USE int reliance_check(struct fs *fs, unsigned device, const struct bytes *demands, const struct holdings *moves,
			    struct error *error);
/* Gives the leveller the device's blocks for which only the disks of their other copies have room. */
void reliance_find_shortage(struct fs *fs, unsigned device, struct leveller *leveller);
