/*
 * Telling bad blocks from a bad disk. After a failed write of metadata, a probe block is written to the same member.
 * Only if the probe succeeds do the failed blocks go on the list in bad.h, and the metadata elsewhere on that member.
 * So a loose cable marks no blocks as bad.
 */
#pragma once

#include "pool/pool.h"

/*
 * Call after a write to these blocks has failed. Returns true if the blocks are at fault, and are now listed as bad.
 * Returns false if the member is at fault, or the list has no room; the caller then reports the failure to failure.h.
 * `what` names the contents in the message, such as "the log". Sleeps.
 */
bool pool_blame_blocks(struct pool *pool, unsigned device, uint64_t block, uint32_t blocks, const char *what);
/* How many blocks from this one on are not known to be bad, up to `most`. */
uint64_t pool_good_blocks(const struct pool *pool, unsigned device, uint64_t block, uint64_t most);
/* Counts the errors that assembly met on the disk, and logs a damaged label, unless a known bad block explains them. */
void pool_note_early_damage(struct pool *pool, unsigned device, bool used_backup_label);
