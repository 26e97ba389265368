/* What the files of fs/ do for a writable volume without being asked. */
#pragma once

#include "fs/fs.h"

nanos fs_drain_limit(const struct fs_options *options);
void committer_start(struct fs *fs);
void committer_stop(struct fs *fs);

/* It begins with the orphans that a crash or the last unmount left. Stopping first finishes the deletions so far. */
MUST_USE int reaper_start(struct fs *fs);
void reaper_stop(struct fs *fs);

/* Clears a run for about so many nodes on each mirror. The caller holds no inode's gate. */
MUST_USE int fs_evacuate_for_zone(struct fs *fs, uint64_t nodes);

void copier_start(struct fs *fs);
void copier_stop(struct fs *fs);
/* Between two of its steps: says whether it may go on. -ECANCELED when it is stopping. */
MUST_USE int copier_pause(struct fs *fs);
