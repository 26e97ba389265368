/*
 * Decides whether a plan pays. The bursts that read its files are cut into passes: a new pass begins whenever a file is
 * read again. Each pass is simulated on the present layout and on the planned one.
 *
 * A plan must speed up passes that are likely to recur, and slow down none that are. Only a plan that undoes an earlier
 * move may slow some down, since it takes back no more than that move gave.
 */
#pragma once

#include "learn/plan.h"

/* Why a move is not made. verdict_on gives the first group, and decide.h the others. */
enum objection {
	OBJECTION_NONE,
	OBJECTION_GAINS_LITTLE,
	OBJECTION_SEEN_ONCE,
	OBJECTION_NOT_RECENT,
	OBJECTION_SLOWS_OTHERS,
	OBJECTION_NOT_REPAID,

	OBJECTION_POINTLESS, /* too few files are left to move */
	OBJECTION_PINNED,
	OBJECTION_NO_ROOM,
	OBJECTION_UNDER_WAY,
	OBJECTION_REPEATED,
	OBJECTION_DID_HARM,
	OBJECTIONS,
};

struct verdict {
	enum objection objection;
	unsigned occurrences; /* passes that gain */
	bool ruinous;	      /* some recent pass would get much slower */
	/* These are of the second best pass; of the best if a user has asked, or there is no second. */
	nanos before, after;
	uint64_t read_blocks; /* of the plan's files */
	nanos waited; /* what reading those took by the clock, in the slower of the two best passes; 0: unknown */
};

/* The plan must have been laid out. May sleep. */
struct verdict verdict_on(struct study *study, const struct move_plan *plan);

/* A pass of so many visits stands for a whole one, which the history may not hold. */
enum { SAMPLE_VISITS_MIN = 1000 };

struct measurement {
	unsigned runs;
	nanos waited; /* in the fastest, scaled to the move's `read_blocks` */
};

/* The runs, from that visit on, of the reads for which the plan's files were moved. May sleep. */
struct measurement verdict_measure(struct study *study, const struct move_plan *plan, const struct move_record *move,
				   size_t first);
