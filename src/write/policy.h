/*
 * The decisions of writeback: which files to write now, when to flush, and which writers must wait. Nothing here sleeps
 * or does I/O.
 *
 * Each visit to a file costs a seek, whatever it writes. So data goes early only if waiting would gain little: the file
 * has enough for a long write, or is complete. The other files wait for the periodic commit. If their disk nears its
 * dirty limit before that, the files with most dirty data go first, and the rest go on growing.
 */
#pragma once

#include "write/gather.h"

struct choice {
	struct file *file;
	enum gather_mode mode;
};

/*
 * Chooses among the files in `choices`. Moves those that should be written now to the front, sets their modes, and
 * returns how many they are. With `all`, a file need not have gathered enough to pay for its seek.
 */
size_t policy_choose_files(struct writer *writer, struct choice *choices, size_t count, bool all);

/*
 * Whether the dirty pages are mostly appends that seem to come from what the disk has just read, and faster than it can
 * write them. The disk cannot do both at once, so such a writer loses nothing by filling the whole limit and then
 * waiting for one sweep. Reading during the sweep would make that slower and the new data older, so that commits had to
 * come more often.
 */
bool policy_takes_turns(const struct writer *writer, unsigned device);

/* A bit for each disk that has enough written data to be worth a flush. */
uint64_t policy_disks_to_flush(const struct writer *writer);

enum hold_reason {
	HOLD_NONE,
	HOLD_MEMORY, /* the disk is at its dirty limit */
	HOLD_SEEKS,  /* it would need too long for the scattered data that is waiting */
	HOLD_TURN,   /* the same, and see policy_takes_turns */
	HOLD_IDLE,   /* a writer of the idle class has used its share */
};

/* Why a write to the file must wait for that disk. */
enum hold_reason policy_hold_reason(const struct writer *writer, const struct file *file, unsigned device);
