/*
 * The redo log: a ring of numbered frames, with a copy on each mirror. A frame holds whole transactions. Commits are
 * grouped: the task that syncs writes all that is pending, also for others. Frames are checksummed with the seed of
 * their epoch, so starting a new epoch invalidates all frames that are on the disk.
 */
#pragma once

#include "base/runtime.h"
#include "format/format.h"

struct store;

struct log {
	struct bytes pending;	  /* committed, and in no frame yet */
	struct log_position head; /* where the next frame goes */
	uint64_t used_blocks;	  /* from the checkpoint's position to the head */
	struct mutex writing;
	bool interrupted; /* a frame could not be written, so none may follow in this epoch */
	bool hurried;	  /* a small sync waits for the next frame, and more of them are likely to come */
	nanos synced;	  /* when the last frame became durable */
	uint64_t end;	  /* the block after it on the disk */
	nanos pause;	  /* from the frame before it, to when it began */
	nanos gap_left;	  /* the rotation between it and `head` */
	nanos gap;	  /* the rotation to leave between two frames in a row; see log.c */

	/* What replay found. */
	uint64_t replayed_frames;
	uint64_t lost_frames;	  /* the damaged frame, and the whole ones that were found after it */
	bool cut_short;		  /* replay stopped at damage or a read error; only fsck may write then */
	unsigned damaged_mirrors; /* a bit for each mirror whose copy had a read error */
};

/* Applies the frames after the checkpoint to the store's active memtable. */
void log_replay(struct store *store);
void log_describe_loss(const struct log *log, struct error *loss); /* if it is `cut_short` */

bool log_has_room(const struct store *store);
/*
 * Draws a new seed, and moves the head to the longest stretch of good blocks. The caller holds `writing` until a
 * checkpoint has recorded that.
 */
void log_new_epoch(struct store *store);
/*
 * Writes all pending transactions as one durable frame. The caller holds `writing`, and has checked log_has_room. If
 * the frame meets a bad block, this returns 0 but does not advance `durable`. The log then has no room, so the caller
 * falls back on a checkpoint.
 */
MUST_USE int log_write(struct store *store);
