/* What the files of fs/ do for a writable volume without being asked. */
#pragma once

#include "fs/fs.h"

nanos fs_drain_limit(const struct fs_options *options);
void committer_start(struct fs *fs);
void committer_stop(struct fs *fs);

/* It begins with the orphans that a crash or the last unmount left. Stopping first finishes the deletions so far. */
MUST_USE int reaper_start(struct fs *fs);
void reaper_stop(struct fs *fs);
/* Waits a moment for the kernel to let go of the file that was deleted last, even if that still seems to be open. */
void fs_await_forget(struct fs *fs);

/*
 * Moves file data out of the innermost run of so many blocks below block `*end`, or anywhere on the device if that is
 * 0.
 * `*end` gets the run's first block.
 */
MUST_USE int fs_evacuate_run(struct fs *fs, unsigned device, uint32_t blocks, uint64_t *end);
/* Clears a run for about so many nodes on each mirror. The caller holds no inode's gate. */
MUST_USE int fs_evacuate_for_zone(struct fs *fs, uint64_t nodes);

void copier_start(struct fs *fs);
void copier_stop(struct fs *fs);
