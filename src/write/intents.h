/*
 * Overwriting in place without losing the checksums. Before a written block is overwritten, the checksum that it is
 * going to have is made durable beside the old one, together with the file's new times. Publishing deletes that intent.
 */
#pragma once

#include "write/writer.h"

/* Both add to `txn`, for the same blocks. A block is in one intent at a time. */
void intents_put(struct txn *txn, uint64_t inode, uint64_t first, uint32_t count, const uint32_t *sums);
void intents_delete(struct txn *txn, uint64_t inode, uint64_t first, uint32_t count);
