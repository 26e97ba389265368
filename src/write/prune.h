/* Dropping and renumbering a file's copies, without moving data. Each call locks out the file's writers. */
#pragma once

#include "write/writer.h"

/*
 * Unmaps copies on disks that were given up, if another copy is online. A surplus copy, one that the policy does not
 * ask for, is renumbered to replace a missing one. With `drops_surplus` the remaining surplus copies are unmapped too,
 * if the wanted ones are online.
 */
MUST_USE int prune_copies(struct writer *writer, struct inode *inode, bool drops_surplus);
/* The copies of this range whose blocks prune_copies would free, with `drops_surplus`. Never sleeps. */
unsigned prune_foresee(const struct space *space, struct inode *inode, const struct copies *copies);
/* Wherever another of the policy's copies lies on the disk of `device`, swaps the numbers of that copy and `copy`. */
MUST_USE int prune_swap_onto(struct writer *writer, struct inode *inode, unsigned copy, unsigned device);
/* Unmaps the copies on that device, wherever a working disk has a durable one. */
MUST_USE int prune_device(struct writer *writer, struct inode *inode, unsigned device);
