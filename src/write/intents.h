/*
 * Overwriting in place without losing the checksums. Before a written block is overwritten, the checksum that it is
 * going to have is made durable beside the old one, together with the file's new times. Publishing deletes that intent.
 *
 * After a crash a block that matches either checksum is good. One that matches neither was torn: it stays readable,
 * since databases repair torn pages themselves, but has no checksum, and its file is named in the log and by scrub.
 */
#pragma once

#include "write/writer.h"

/* Both add to `txn`, for the same blocks. A block is in one intent at a time. */
void intents_put(struct txn *txn, uint64_t inode, uint64_t first, uint32_t count, const uint32_t *sums);
void intents_delete(struct txn *txn, uint64_t inode, uint64_t first, uint32_t count);

/*
 * Settles the intents that a crash left, by reading their blocks. On a read-only volume that stays in memory. Those
 * whose blocks or metadata cannot be read stay, so call it again when a disk has returned. It passes over files that
 * are being written.
 */
void intents_recover(struct writer *writer);
