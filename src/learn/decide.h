/* Whether the learner makes a move, and for `platterfs learned` the reasons why it has not made the others. */
#pragma once

#include "learn/records.h"
#include "learn/verdict.h"

/* Lays the plan out, and judges it by the recent reads and by what became of earlier moves. May sleep. */
struct verdict decide(struct study *study, struct move_plan *plan, const struct moves *moves);

enum { DECLINED_MAX = 16 };

struct declined {
	enum move_kind kind;
	size_t files;
	uint64_t inode; /* the first of them */
	uint64_t blocks;
	nanos cost;
	struct verdict verdict; /* with no objection if the move only waits for a lull */
};

/* Studies the history anew. Appends up to DECLINED_MAX, those whose reads take longest first. */
MUST_USE int decide_explain(struct fs *fs, const struct moves *moves, struct bytes *declined);
