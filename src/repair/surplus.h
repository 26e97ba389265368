/* A copy must not be dropped while it is the only good one. */
#pragma once

#include "write/writer.h"

/*
 * Where prune_copies would drop a copy, reads those that stay, as idle work, and heals them. Each call does one step
 * from the block `*next`, which ends at END_OF_FILE. Writers carry on.
 * -EIO: a block could not be healed, and is good only in a copy that would be dropped.
 */
MUST_USE int surplus_check(struct writer *writer, struct inode *inode, uint64_t *next);
