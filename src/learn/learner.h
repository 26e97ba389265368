/*
 * The learner is a service that improves the layout by itself. In a lull (lull.h) after new reads it has a round: it
 * loads the recent reads (study.h), holds its earlier moves against them (trial.h), proposes moves (propose.h), and
 * carries out (execution.h) those that pay (decide.h).
 *
 * One move is under way at a time, over as many lulls and mounts as it needs. While the volume is in use, it takes at
 * most half of the time that its disks would be idle. The learner touches no disk that may have spun down, and when it
 * has no move it sleeps until there are new reads.
 */
#pragma once

#include "fs/fs.h"

void learner_start(struct fs *fs);
void learner_stop(struct fs *fs);	    /* saves the visits, which the final checkpoint then writes to the disk */
bool learner_may_move(const struct fs *fs); /* by the options */
uint64_t learner_day_blocks(struct fs *fs); /* the most that it moves in a day */
