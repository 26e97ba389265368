/*
 * The mover relocates or copies blocks of any number of files, for the defragmenter, the learner, the removal of a
 * disk, the rebuilding of copies and the growth of the metadata. It works in batches of its own: all the reads, then
 * all the writes, then one flush. mover_stream overlaps them instead. Each move is a move_range, so files stay in use
 * and a power cut harms nothing.
 *
 * A mover holds blocks and inodes from when a move is added until mover_finish. Until then the extents show the old
 * places. If the task is cancelled, the moves that have not begun are given up.
 */
#pragma once

#include "write/move.h"

/* On a busy disk batches are this small: a few seconds of the share that the disk leaves to idle work. */
enum { SMALL_BATCH_PIECES = 32, SMALL_BATCH_BLOCKS = BLOCKS_IN(16 * MIB) };

/* Blocks of one file that are adjacent in the file and on the disk. */
struct piece {
	uint64_t position; /* in a walk; the next piece is sought at position + blocks */
	uint64_t inode, logical, address;
	uint32_t blocks;
	unsigned member, copy;
	uint32_t unit, stride; /* the stripe pattern that it has once the walk is packed; 0: none */
	bool unwritten;
};

/* The caller sets the options, and zeros the rest. */
struct mover {
	struct writer *writer;
	/* If set, it must grant this much metadata space before a file's moves begin. */
	int (*admit)(struct writer *, uint64_t bytes);
	bool writer_waits; /* a writer is waiting, so use the long queue and not the idle one */
	bool gentle;	   /* batches are small even on an idle disk */
	bool alone;	   /* nobody uses the volume, so a gentle batch may have more pieces */
	enum move_manner manner;
	bool moves_deleted; /* also files that have no name any more, but are still open */

	/* What has happened, in all batches so far. */
	struct move_result result;
	struct number_set damaged; /* files whose blocks or metadata could not be read, and stayed */

	/* The current batch. */
	struct list files;
	struct map files_by_inode;
	uint64_t written_blocks, unwritten_blocks, pieces;
	uint64_t next_address, next_blocks; /* the rest of the run that mover_put is filling */
};

uint64_t mover_batch_blocks(struct mover *mover);
bool mover_is_full(struct mover *mover);
bool mover_holds(const struct mover *mover, uint64_t inode);

/*
 * Adds a move of the front of the piece to `address`. Returns how many blocks that covers: 0 if the address is in use.
 * -ESTALE if the file is gone, -ENOSPC if there is no unreserved space.
 */
MUST_USE int64_t mover_add(struct mover *mover, const struct piece *piece, uint64_t address);
/* mover_add to the longest free run that `where` finds. Lowers `where->blocks` to the length of that run. */
MUST_USE int64_t mover_put(struct mover *mover, const struct piece *piece, struct place_request *where);
/*
 * For moves between disks, where reading and writing can overlap. Takes over a target whose blocks the caller holds,
 * and starts reading its data. Once enough reads are queued, it starts writing the oldest targets.
 */
MUST_USE int mover_stream(struct mover *mover, struct inode *inode, const struct extent *target);

/* Carries the batch out. Damaged files are noted, and are no error. */
MUST_USE int mover_finish(struct mover *mover);
/* The same, and makes all moves durable, so that the old blocks are free. */
MUST_USE int mover_sync(struct mover *mover);
/* Ends a step whose `result` is 1 if there is more to do, with mover_finish or else mover_sync. Returns either error.
 */
MUST_USE int mover_end_step(struct mover *mover, int result);
void mover_close(struct mover *mover); /* gives up an unfinished batch */
