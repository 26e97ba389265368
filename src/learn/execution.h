/*
 * Carries out one move, a batch at a time. The move's record and its list of files are on the volume (records.h), so it
 * goes on after any pause, unmount or crash, however large it is. The work is done by defrag and pack jobs.
 *
 * A stripe group is formed at the start, and then filled from its first row on. Each row that has moved is read at the
 * platter's rate, and the others as before. So a move pays in proportion to its progress, and may stop anywhere.
 */
#pragma once

#include "maint/job.h"
#include "meta/sections.h"

struct execution {
	struct fs *fs;
	struct move_record move;
	struct job *job;		    /* for the current piece of the list; NULL between two pieces */
	struct bytes inodes;		    /* of that piece */
	nanos vetted_at;		    /* when their settings were last looked at */
	uint64_t next_address, next_blocks; /* the rest of the run that a pack is filling */
	uint64_t longest;		    /* the size of its longest file, in blocks */
	uint64_t day, day_blocks;	    /* as in the learning_record */
};

static inline bool execution_is_under_way(const struct execution *execution)
{
	return execution->move.state == MOVE_UNDER_WAY;
}

/*
 * Saves the move, which must be the only one under way. Forms or dissolves its group, or for a MOVE_INTERLEAVE gives
 * the file its `sections`. No data moves yet.
 */
MUST_USE int execution_begin(struct execution *execution, const struct move_record *move, const uint64_t *inodes,
			     size_t count, const struct sections *sections);
/* Moves one batch, a smaller one if the disks are `shared`, and saves the progress. An error ends the move. */
MUST_USE int execution_step(struct execution *execution, bool shared);
MUST_USE int execution_abandon(struct execution *execution); /* what has moved stays where it is */
void execution_close(struct execution *execution);	     /* frees its memory; the move can still go on */
