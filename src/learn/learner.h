/*
 * The learner is a service that improves the layout by itself. When the disks are idle, it loads the recent reads
 * (study.h), proposes moves (propose.h), simulates the reads with and without each move (verdict.h), and runs the moves
 * that pay as defrag or pack jobs.
 *
 * It stops after the current small batch when somebody uses the volume, touches no disk that may have spun down, and
 * then sleeps until there are new reads.
 */
#pragma once

#include "fs/fs.h"

#define LEARNER_DAY_BLOCKS BLOCKS_IN(64 * GIB) /* the most that it moves in a day */

void learner_start(struct fs *fs);
void learner_stop(struct fs *fs);	    /* saves the visits, which the final checkpoint then writes to the disk */
bool learner_may_move(const struct fs *fs); /* by the options */
uint64_t learner_moved_today(const struct fs *fs, const struct learning_record *state); /* blocks */
