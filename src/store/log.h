/* The redo log: a ring of numbered frames, with a copy on each mirror. Whoever syncs writes for everybody. */
#pragma once

#include "base/runtime.h"
#include "format/format.h"

struct store;

struct log {
	struct bytes pending;	  /* committed, and in no frame yet */
	struct log_position head; /* where the next frame goes */
	uint64_t used_blocks;	  /* from the checkpoint's position to the head */
	struct gate writing;
	bool interrupted; /* a frame could not be written, so none may follow in this epoch */
	bool hurried;	  /* a small sync waits for the next frame, and more of them are likely to come */
	nanos synced;	  /* when the last frame became durable */
	nanos lead;	  /* how far ahead of the head the next frame is put */

	/* What replay found. */
	uint64_t replayed_frames;
	uint64_t lost_frames;	  /* the damaged one, and those that were found after it */
	bool cut_short;		  /* it stopped at damage or a read error; only fsck may write then */
	unsigned damaged_mirrors; /* a bit for each whose copy could not be read somewhere */
};

/* Applies the frames after the checkpoint to the store's active table. */
void log_replay(struct store *store);
void log_describe_loss(const struct log *log, struct error *loss); /* of one that was cut short */

bool log_has_room(const struct store *store);
/* With `writing` held until a checkpoint has recorded the head, which moves to the longest stretch of good blocks. */
void log_new_epoch(struct store *store);
/*
 * With `writing` held: makes all that is pending durable. The log must have room. If the frame meets a bad block this
 * succeeds with `durable` as it was, and leaves the log without room: a checkpoint has to take over.
 */
MUST_USE int log_write(struct store *store);
