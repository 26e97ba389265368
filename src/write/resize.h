/* Taking blocks away from a file: truncating, punching and zeroing. */
#pragma once

#include "write/writer.h"

/* An orphan that gets the blocks which a truncation cuts off, and is then kept under this record. */
struct heir {
	struct inode *inode; /* it has the old size, and no blocks from the new size on */
	struct past_record past;
	bool has_copy; /* it has all the contents already, and gets no blocks */
};

/*
 * Commits the inode, with whatever else the caller has changed in its record. Sets mtime and ctime. `heir` may be NULL.
 * It gets no dirty pages.
 */
MUST_USE int resize_truncate(struct writer *writer, struct inode *inode, uint64_t size, struct heir *heir);
/* Goes on with resize_truncate after a crash. `heir` may be NULL. */
MUST_USE int resize_finish_truncate(struct writer *writer, struct inode *inode, struct inode *heir);
/* Removes all contents of a file that is being deleted, however full the volume is. */
MUST_USE int resize_discard(struct writer *writer, struct inode *inode);
/* Makes the range read as zeros; whole blocks become holes, or with `keep_blocks` unwritten. */
MUST_USE int resize_zero(struct writer *writer, struct inode *inode, uint64_t offset, uint64_t bytes, bool keep_blocks);
