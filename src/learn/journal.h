/*
 * What learning keeps on the volume: the last VISITS_KEPT visits, the last MOVES_KEPT moves, and their counts. All is
 * committed lazily, so it goes to the disk with somebody else's write, and a crash may lose the latest. Only the
 * learner changes it.
 */
#pragma once

#include "fs/fs.h"

enum { MOVES_KEPT = 64 };

MUST_USE int journal_state(struct fs *fs, struct learning_record *state); /* zero if there is none */
/* Commits the state; and `move`, unless that is NULL, as the latest of its moves. */
MUST_USE int journal_update(struct fs *fs, const struct learning_record *state, const struct move_record *move);

/* Takes the visits out of the history and saves them. They are lost if the volume has no room to spare. */
MUST_USE int journal_save_visits(struct fs *fs);
/* Appends the saved visits, oldest first. */
MUST_USE int journal_load_visits(struct fs *fs, struct bytes *visits);
/* Oldest first. Returns how many. */
MUST_USE int journal_load_moves(struct fs *fs, struct move_record moves[MOVES_KEPT]);
