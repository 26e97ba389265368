/* Passing the end of a file to another inode, with its checksums. No data is read or moved. */
#pragma once

#include "write/writer.h"

/*
 * Hands over the blocks from `first` on. The caller holds the file's `changing` and `mapping`, and it has no batches.
 * A failure half way would leave the heir with holes, so it fails the store.
 */
MUST_USE int hand_over(struct writer *writer, struct file *file, uint64_t first, struct inode *heir);
