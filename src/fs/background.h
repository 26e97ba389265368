/* What the files of fs/ do for a writable volume without being asked. */
#pragma once

#include "fs/fs.h"

nanos fs_drain_limit(const struct fs_options *options);
void committer_start(struct fs *fs);
void committer_stop(struct fs *fs);

void reaper_start(struct fs *fs);
void reaper_stop(struct fs *fs);		 /* it first finishes the deletions so far */
MUST_USE int reaper_find_orphans(struct fs *fs); /* those that a crash or the last unmount left */
/* Waits a moment for the kernel to let go of the file that was deleted last, even if that still seems to be open. */
void fs_await_forget(struct fs *fs);

/*
 * Moves file data out of the innermost run of so many blocks below the block `*end`, which gets the run's first block.
 * With 0 the run may lie anywhere on the device.
 */
MUST_USE int fs_evacuate_run(struct fs *fs, unsigned device, uint32_t blocks, uint64_t *end);
/* Clears a run for about so many nodes on each mirror. The caller holds no inode's mutex. */
MUST_USE int fs_evacuate_for_zone(struct fs *fs, uint64_t nodes);
