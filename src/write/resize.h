/* Taking blocks away from a file: truncating, punching and zeroing. */
#pragma once

#include "write/writer.h"

/* Commits the inode, with whatever else the caller has changed in its record. Sets mtime and ctime. */
MUST_USE int resize_truncate(struct writer *writer, struct inode *inode, uint64_t size);
/* Removes what lies past the size, after a crash in the middle of resize_truncate. */
MUST_USE int resize_finish_truncate(struct writer *writer, struct inode *inode);
/* Removes all contents of a file that is being deleted, however full the volume is. */
MUST_USE int resize_discard(struct writer *writer, struct inode *inode);
/* Makes the range read as zeros; whole blocks become holes, or with `keep_blocks` unwritten. */
MUST_USE int resize_zero(struct writer *writer, struct inode *inode, uint64_t offset, uint64_t bytes, bool keep_blocks);
