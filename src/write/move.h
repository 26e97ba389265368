/*
 * Moving data. A move is writeback to a new place, so readers and writers carry on meanwhile, and it is safe at any
 * power cut. Inode, times, holes and checksums stay as they are.
 */
#pragma once

#include "write/writer.h"

/* The outcome of any number of moves. It starts as zero, and must stay valid until move_wait has returned. */
struct move_result {
	uint64_t moved_blocks;
	uint64_t failed_blocks; /* that could not be read or written, and stay as they were */
	unsigned pending;	/* batches that are not published yet */
};

enum move_manner {
	MOVE_PLAIN,
	MOVE_HASTY, /* where a read fails and there is no other copy, all of that request stays, up to 1 MiB */
	MOVE_HEAL,  /* for move_heal */
};

/*
 * Starts moving the logical range of `target`, at most move_blocks_max() long, to the target's blocks, which the caller
 * holds. The move takes those blocks over, even on failure, and releases the ones that it cannot use: where the file
 * has a hole, or already has another copy on that disk. If the target's copy lacks the range, the move creates that
 * copy. Returns once the old blocks have been read.
 * -EIO: some blocks were damaged and stay where they are; the rest moves.
 */
MUST_USE int move_range(struct writer *writer, struct inode *inode, const struct extent *target,
			enum move_manner manner, enum queue_class class, struct move_result *outcome);
/* Starts rewriting a range of one copy from the other copies: in place, or elsewhere if that fails. Logs any error. */
void move_heal(struct writer *writer, struct inode *inode, unsigned copy, uint64_t first, uint64_t end,
	       struct move_result *result);
/*
 * Waits until the moves are published. Pass `inode` if all are of that file, else NULL. The old blocks can be reused
 * after the next store_sync.
 */
MUST_USE int move_wait(struct writer *writer, struct inode *inode, struct move_result *result);
uint32_t move_blocks_max(const struct writer *writer);
