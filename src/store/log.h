/* The redo log: a ring of chained frames, with a copy on each mirror. Whoever syncs writes for everybody. */
#pragma once

#include "base/runtime.h"
#include "format/format.h"

struct store;

struct log {
	struct bytes pending;	  /* committed, and in no frame yet */
	struct log_position head; /* where the next frame goes */
	uint64_t used_blocks;	  /* from the checkpoint's position to the head */
	struct gate writing;
	nanos synced; /* when the last frame became durable */
	nanos lead;   /* how far ahead of the head the next frame is put */
	uint64_t replayed_frames;
	bool unreadable; /* replay stopped at a read error, or at damage */
};

/* Applies the frames after the checkpoint to the store's active table. */
MUST_USE int log_replay(struct store *store);

bool log_has_room(const struct store *store);
/* With `writing` held: makes all that is pending durable. The log must have room. */
MUST_USE int log_write(struct store *store);
