/* What the files of fs/ do for a writable volume without being asked. */
#pragma once

#include "fs/fs.h"

nanos fs_drain_limit(const struct fs_options *options);
void run_committer(void *fs);
void run_reaper(void *fs);

/* Hands the orphans that a crash or the last unmount left to the reaper. */
MUST_USE int fs_find_orphans(struct fs *fs);

/* Clears a run for about so many nodes on each mirror. The caller holds no inode's gate. */
MUST_USE int fs_evacuate_for_zone(struct fs *fs, uint64_t nodes);

void copier_start(struct fs *fs);
void copier_stop(struct fs *fs);
/* Between two of its steps: lets others run, and says whether it may go on. -ECANCELED when it is stopping. */
MUST_USE int copier_pause(struct fs *fs);
