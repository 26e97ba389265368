/*
 * Whether a plan pays. The runs that touched its files are cut into passes, a new one whenever a file is read again,
 * and each pass is replayed in both layouts. A plan must help passes that are likely to come again, and hurt none such.
 * Only a plan that restores the ordinary layout may hurt: it takes back no more than an earlier move gave.
 */
#pragma once

#include "learn/plan.h"

struct verdict {
	unsigned occurrences; /* passes that gain */
	nanos before, after;  /* of a pass that gains no more than another does, unless a user has asked */
	bool helps, hurts;
};

/* The plan is laid out. May sleep. */
struct verdict verdict_on(struct study *study, const struct move_plan *plan);
/* `cost` is the disks' time for what is left of the move. */
bool verdict_favours(const struct verdict *verdict, nanos cost);
