/* Changes to a file's maps that move no data. Each change shuts the file's writers out meanwhile. */
#pragma once

#include "write/writer.h"

/*
 * Unmaps the copies that are of no use: those on disks that were given up, if another copy is at hand, and those that
 * the policy does not want, if the others are at hand. One that is not wanted takes the place of one that is lacking.
 */
MUST_USE int prune_copies(struct writer *writer, struct inode *inode, bool drops_surplus);
/* The maps whose blocks of this range prune_copies would free. Never sleeps. */
unsigned prune_foresee(const struct space *space, struct inode *inode, const struct copies *copies);
/* Wherever another of the policy's copies lies on the disk of `device`, it changes maps with `copy`. */
MUST_USE int prune_swap_onto(struct writer *writer, struct inode *inode, unsigned copy, unsigned device);
