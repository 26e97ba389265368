/*
 * Holds moves against what is read afterwards. A finished move is on trial for the next TRIAL_RUNS runs of the reads
 * that it was made for. If their readers wait longer than before in every one, it is undone.
 */
#pragma once

#include "learn/execution.h"
#include "learn/study.h"

enum { TRIAL_RUNS = 3 };

/* These look at the study's visits that the move has not seen; `visits` is the serial number after the study's last. */
MUST_USE int trial_continue(struct study *study, struct move_record *move, uint64_t visits);
/* Abandons the move under way if its files are now read in a way that it would slow badly. */
MUST_USE int trial_review(struct study *study, struct execution *execution, uint64_t visits);

/* Begins to undo a move whose state is MOVE_TO_UNDO. No other may be under way. */
MUST_USE int trial_undo(struct execution *execution, struct move_record *move);
