/*
 * The learner: a task that waits for the disks to be idle, studies the reads that it has not seen yet, and carries out
 * the moves that pay. It stops after the current small batch when somebody uses the volume, touches no disk that may
 * have spun down, and does nothing more until there are new reads.
 */
#pragma once

#include "fs/fs.h"

#define LEARNER_DAY_BLOCKS BLOCKS_IN(64 * GIB) /* the most that it moves in a day */

/* From now on it runs whenever the volume is writable. fs_unmount frees it. */
void learner_attach(struct fs *fs);
bool learner_may_move(const struct fs *fs);						/* by the options */
uint64_t learner_moved_today(const struct fs *fs, const struct learning_record *state); /* blocks */
