/*
 * Moving data. A move is writeback to a new place, so readers and writers carry on meanwhile, and it is safe at any
 * power cut. Inode, times, holes and checksums stay as they are.
 */
#pragma once

#include "write/writer.h"

/*
 * Starts moving the logical range of `target`, at most move_blocks_max(), to its blocks, which the caller holds.
 * They are the move's from now on, even on failure: those opposite a hole are released, and so are those whose disk
 * has another copy of them. If the target's own map lacks the range, that adds a copy. Returns when the old blocks
 * have been read; writeback_flush finishes the move, and after store_sync they can be reused.
 * -EIO: some blocks were damaged and stay where they are; the rest moves.
 */
MUST_USE int move_range(struct writer *writer, struct inode *inode, const struct extent *target,
			enum queue_class class);
/* Writes the blocks of that copy anew from the others, where they lie or else to new ones, and waits for that. */
MUST_USE int move_heal(struct writer *writer, struct inode *inode, unsigned copy, uint64_t first, uint64_t end);
/* The same, but writeback_flush finishes it, so that many ranges can share one. */
MUST_USE int move_start_healing(struct writer *writer, struct inode *inode, unsigned copy, uint64_t first,
				uint64_t end);
uint32_t move_blocks_max(const struct writer *writer);
