/*
 * Moves blocks of any number of files in batches: all the reads of a batch, then all its writes, then one flush, at
 * idle priority. Each move is a move_range, so files stay in use and a power cut harms nothing.
 *
 * On a busy disk batches are small, since a job can be stopped only between two of them.
 *
 * A mover holds blocks and inodes from mover_add until mover_finish. Until then the extents show the old places.
 */
#pragma once

#include "maint/walk.h"

/* A few seconds of the share that a busy disk leaves to idle work. */
enum { SMALL_BATCH_PIECES = 32, SMALL_BATCH_BLOCKS = BLOCKS_IN(16 * MIB) };

/* Zero but for `fs` is empty. */
struct mover {
	struct fs *fs;
	bool moves_deleted; /* also files that have no name any more, but are still open */
	bool gentle;	    /* batches are small even on an idle disk */
	struct list files;
	struct map files_by_inode;
	uint64_t written_blocks, unwritten_blocks; /* in this batch */
	uint64_t pieces;
	uint64_t moved_blocks;	   /* in the batches so far */
	struct number_set damaged; /* files with blocks that could not be read, and stayed */
	/* The rest of the run that mover_put is filling. */
	uint64_t next_address, next_blocks;
};

uint64_t mover_batch_blocks(struct mover *mover);
bool mover_is_full(struct mover *mover);
bool mover_holds(const struct mover *mover, uint64_t inode);

/*
 * Adds the move of the front of the piece to `address`. Returns how many blocks that is: 0 if the place is taken.
 * -ESTALE if the file is gone, -ENOSPC if no block can be spared.
 */
MUST_USE int64_t mover_add(struct mover *mover, const struct piece *piece, uint64_t address);
/* The same, to the longest run that `where` finds, up to `where->blocks`; it lowers that to what there is. */
MUST_USE int64_t mover_put(struct mover *mover, const struct piece *piece, struct place_request *where);

/*
 * Adds the blocks of the copy `where->copy` from `*logical` on that lie at the addresses [first, end), for wherever
 * `where` finds room, and advances `*logical`. Returns 0 at the file's end, and 1 when the batch is full:
 * finish it and call again.
 * A whole device is [address_of(device, 0), address_of(device + 1, 0)). It moves never-defragment files too.
 */
MUST_USE int mover_move_off(struct mover *mover, uint64_t inode, uint64_t *logical, uint64_t first, uint64_t end,
			    struct place_request *where);

/* Carries the batch out. Damaged files are noted, and are no error. */
MUST_USE int mover_finish(struct mover *mover);
/* The same, and makes all moves durable, so that the old blocks are free. */
MUST_USE int mover_sync(struct mover *mover);
void mover_close(struct mover *mover); /* gives up an unfinished batch */
