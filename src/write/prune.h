/* Changes to a file's maps that move no data. Each change shuts the file's writers out meanwhile. */
#pragma once

#include "write/writer.h"

/*
 * Unmaps the copies that are of no use: those on disks that were given up, if another copy is not, and those that the
 * policy does not want, if the others are at hand. One that is not wanted takes the place of one that is lacking.
 */
MUST_USE int prune_copies(struct writer *writer, struct inode *inode);
/* The same, but those that are only not wanted stay. */
MUST_USE int prune_lost_copies(struct writer *writer, struct inode *inode);
/*
 * Where prune_copies would drop a copy, reads those that stay, as idle work, and heals them. Each call does one step
 * from the block `*next`, which ends at END_OF_FILE. Writers carry on.
 * -EIO: a block could not be healed, and is good only in a copy that would be dropped.
 */
MUST_USE int prune_verify(struct writer *writer, struct inode *inode, uint64_t *next);
/* Wherever another of the policy's copies lies on the disk of `device`, it changes maps with `copy`. */
MUST_USE int prune_swap_onto(struct writer *writer, struct inode *inode, unsigned copy, unsigned device);
