/*
 * A small synced write travels inside the log, so that its fsync is one write and one flush instead of two of each.
 * So do scattered pages, which would otherwise cost a seek each while somebody waits.
 * The blocks become inline items and stay dirty; publishing them deletes the items. So only recovery ever reads one.
 */
#pragma once

#include "write/writer.h"

/* Commits the file's unlogged pages as inline items, if there is room and they are at most `pages_max`. */
bool inline_commit(struct writer *writer, struct file *file, uint64_t pages_max);
/*
 * Marks as `postponed` the dirty files whose writeback should wait, after committing their unlogged pages as inline
 * items. Returns whether there are any.
 */
bool inline_postpone(struct writer *writer);
/* How many more pages may be inline before they should be written out. Some room is left even then. */
uint64_t inline_spare_pages(const struct writer *writer);
/* Adds the deletion of a block's inline items to `txn`. */
void inline_delete(struct txn *txn, uint64_t inode, uint64_t index);
/* Turns the inline items that a crash left into dirty pages. */
MUST_USE int inline_recover(struct writer *writer);
