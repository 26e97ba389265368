/*
 * The items that the learner keeps in the tree: the last VISITS_KEPT visits, the last MOVES_KEPT moves, and a state
 * record that counts both. They are committed lazily, so they reach the disk with some other write and wake no disk,
 * and a crash may lose the latest. Only the learner changes them.
 */
#pragma once

#include "fs/fs.h"

enum { MOVES_KEPT = 64 };

MUST_USE int records_load_state(struct fs *fs, struct learning_record *state); /* zero if there is none */
/* Commits the state. Unless `move` is NULL, it is stored as the latest move. */
MUST_USE int records_update(struct fs *fs, const struct learning_record *state, const struct move_record *move);

/* Moves the visits from the history in memory to the tree. They are dropped if metadata space is short. */
MUST_USE int records_save_visits(struct fs *fs);
/* Appends the saved visits, oldest first. */
MUST_USE int records_load_visits(struct fs *fs, struct bytes *visits);
/* Oldest first. Returns how many. */
MUST_USE int records_load_moves(struct fs *fs, struct move_record moves[MOVES_KEPT]);
