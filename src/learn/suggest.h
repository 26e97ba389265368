/* For `platterfs stripe --suggest`: the changes to stripe groups that would pay. One occurrence is evidence enough. */
#pragma once

#include "learn/plan.h"
#include "learn/replay.h"

/* To read some files in turn, and to read the first alone; before and after a move. */
struct read_times {
	nanos together_now, together_after;
	nanos alone_now, alone_after;
};

/* The pair of times that the move improves comes from real reads. The other shows what the move would cost. */
struct suggestion {
	struct link link;
	enum move_kind kind; /* stripe, separate or unstripe */
	unsigned count;
	uint32_t unit_blocks;
	struct read_times times;
	uint64_t inodes[]; /* in the order in which they are read */
};

/* Appends to `suggestions`, and the caller frees each. Unless `owner` is ANY_OWNER, only that user's files count. */
MUST_USE int suggest(struct fs *fs, uint32_t owner, struct list *suggestions);

/* For invented reads of the plan's files from end to end, which take `unit_blocks` from each in turn. */
struct read_times read_times_of(struct study *study, const struct move_plan *plan, uint32_t unit_blocks,
				enum replayed_layout after);
