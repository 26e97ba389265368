/*
 * Decides whether a plan pays. The bursts that read its files are cut into passes: a new pass begins whenever a file is
 * read again. Each pass is simulated on the present layout and on the planned one.
 *
 * A plan must speed up passes that are likely to recur, and slow down none that are. Only a plan that undoes an earlier
 * move may slow some down, since it takes back no more than that move gave.
 */
#pragma once

#include "learn/plan.h"

struct verdict {
	unsigned occurrences; /* passes that gain */
	nanos before, after;  /* the time of the second best pass, or of the best if a user has asked */
	bool pays;
};

/* The plan must have been laid out. `cost` is the disks' time for what is left of the move. May sleep. */
struct verdict verdict_on(struct study *study, const struct move_plan *plan, nanos cost);
