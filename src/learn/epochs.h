/*
 * Finds an epoch in the saved order of small reads (read/order.h): a pass over more files than the visits could hold
 * twice, in an order that recurs. Only the order is known in full. A few runs of it, the same ones in each pass, become
 * a study, on which packing all the files is judged like any other plan.
 *
 * The order is read piece by piece. So the memory is that of the plan's list, 8 bytes for each file, and of two bitmaps
 * with a bit for each inode number, of at most 16 MiB each.
 */
#pragma once

#include "learn/plan.h"

bool epochs_are_due(const struct learning_record *state); /* enough of the order is new to look at it */

/* Fills a study that has no visits yet. `plan` gets a plan for that study, or NULL. May sleep. */
MUST_USE int epochs_propose(struct study *study, const struct learning_record *state, struct move_plan **plan);
