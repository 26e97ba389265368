/* For `platterfs stripe --suggest`: the changes to stripe groups that would pay. One occurrence is evidence enough. */
#pragma once

#include "learn/plan.h"
#include "learn/replay.h"

/*
 * The estimated times to read the files together, and to read one alone. The pair that the move improves comes from
 * real reads. The other pair comes from invented ones, and shows what the move would cost.
 */
struct suggestion {
	struct link link;
	enum move_kind kind; /* stripe, separate or unstripe */
	unsigned count;
	uint32_t unit_blocks;
	nanos together_now, together_after;
	nanos alone_now, alone_after;
	uint64_t inodes[]; /* in the order in which they are read */
};

/* Appends to `suggestions`. Unless `owner` is ANY_OWNER, it looks at that user's files only. */
MUST_USE int suggest(struct fs *fs, uint32_t owner, struct list *suggestions);
void suggestions_free(struct list *suggestions);

/* The time to read the plan's first `count` files from end to end, taking `unit_blocks` from each in turn. */
nanos time_in_turn(struct study *study, const struct move_plan *plan, uint32_t count, uint32_t unit_blocks,
		   enum replayed_layout layout);
