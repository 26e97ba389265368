/*
 * Moving data. A move is writeback to a new place, so readers and writers carry on meanwhile, and it is safe at any
 * power cut. Inode, times, holes and checksums stay as they are.
 */
#pragma once

#include "write/writer.h"

/* What has come of any number of moves. Zero is none. It must stay where it is until move_wait has returned. */
struct move_result {
	uint64_t moved_blocks;
	uint64_t failed_blocks; /* that could not be read or written, and stay as they were */
	unsigned pending;	/* batches */
};

/*
 * Starts moving the logical range of `target`, at most move_blocks_max(), to its blocks, which the caller holds.
 * They are the move's from now on, even on failure: those opposite a hole are released, and so are those whose disk
 * has another copy of them. If the target's own map lacks the range, that adds a copy. Returns when the old blocks
 * have been read. -EIO: some of them were damaged and stay where they are; the rest moves.
 */
MUST_USE int move_range(struct writer *writer, struct inode *inode, const struct extent *target, enum queue_class class,
			struct move_result *result);
/* Starts writing the blocks of that copy anew from the others, where they lie or else to new ones. It logs a failure. */
void move_heal(struct writer *writer, struct inode *inode, unsigned copy, uint64_t first, uint64_t end,
	       struct move_result *result);
/* Finishes the moves; `inode` is NULL unless all are of that file. After store_sync their old blocks can be reused. */
MUST_USE int move_wait(struct writer *writer, struct inode *inode, const struct move_result *result);
uint32_t move_blocks_max(const struct writer *writer);
