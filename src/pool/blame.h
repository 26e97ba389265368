/*
 * Telling bad blocks from a bad disk. Metadata that cannot be written goes elsewhere on the same member, as long as
 * that takes other writes. Only then are the blocks remembered as bad, so that a loose cable leaves no marks.
 */
#pragma once

#include "pool/pool.h"

/*
 * After a write to these blocks has failed. True if they are to blame, and are now remembered and logged; false if the
 * member is, which the caller reports to failure.h. `what` is as in "the log". Sleeps.
 */
bool pool_blame_blocks(struct pool *pool, unsigned device, uint64_t block, uint32_t blocks, const char *what);
/* How many blocks from this one on are not known to be bad, up to `most`. */
uint64_t pool_good_blocks(const struct pool *pool, unsigned device, uint64_t block, uint64_t most);
/* Counts and logs what went wrong on a disk before it was attached, unless a known bad block explains it. */
void pool_note_early_damage(struct pool *pool, unsigned device, bool label_by_copy);
