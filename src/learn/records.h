/*
 * The items that the learner keeps in the tree: the last VISITS_KEPT visits, the order of the last ORDER_KEPT reads of
 * small files, MOVES_KEPT moves with their lists of files, and a state record that counts them. They are committed
 * lazily, so they reach the disk with some other write and wake no disk, and a crash may lose the latest. Only the
 * learner changes them.
 */
#pragma once

#include "fs/fs.h"

enum { MOVES_KEPT = 64, ORDER_KEPT = 1 << 24 };

/* Oldest first. Only the last can be under way. */
struct moves {
	unsigned count;
	struct move_record list[MOVES_KEPT];
};

uint64_t records_wall_seconds(const struct fs *fs);
uint64_t records_moved_today(const struct fs *fs, const struct learning_record *state); /* blocks */

MUST_USE int records_load_state(struct fs *fs, struct learning_record *state); /* zero if there is none */
MUST_USE int records_update(struct fs *fs, const struct learning_record *state);

/* Moves the visits and the order from the history to the tree. They are dropped if metadata space is short. */
MUST_USE int records_save_visits(struct fs *fs);
/* Appends the saved visits, oldest first. */
MUST_USE int records_load_visits(struct fs *fs, struct bytes *visits);
/* The piece of the saved order that holds that entry, or else the next piece; or -ENOENT. `first` gets its start. */
MUST_USE int records_load_order(struct fs *fs, uint64_t entry, struct order_record *record, uint64_t *first);

MUST_USE int records_load_moves(struct fs *fs, struct moves *moves);
/* Stores a new move and its files, and completes `move` from them. The oldest move that did no harm makes way. */
MUST_USE int records_add_move(struct fs *fs, struct move_record *move, const uint64_t *inodes, size_t count);
/* Also deletes the move's list of files, once its state needs none. */
MUST_USE int records_update_move(struct fs *fs, const struct move_record *move);
/* Appends so many of the move's files. -ENOENT if fsck has dropped some. */
MUST_USE int records_load_files(struct fs *fs, const struct move_record *move, uint32_t first, uint32_t count,
				struct bytes *inodes);
