/* The services of a writable volume in commit.c and orphans.c, and the evacuation of file data in evacuate.c. */
#pragma once

#include "fs/fs.h"

nanos fs_drain_limit(const struct fs_options *options); /* for `drain_limit` in struct write_settings */
void committer_start(struct fs *fs);
void committer_stop(struct fs *fs);

void reaper_start(struct fs *fs);
void reaper_stop(struct fs *fs);		 /* it first finishes the deletions so far */
MUST_USE int reaper_find_orphans(struct fs *fs); /* those that a crash or the last unmount left */
/* Waits a moment for the kernel to let go of the file that was deleted last, even if that still seems to be open. */
void fs_await_forget(struct fs *fs);

/* Clears those blocks by moving their file data elsewhere. -EPERM if a file there must not move. */
MUST_USE int fs_evacuate(struct fs *fs, const struct extent *run);
/*
 * Clears a run of `blocks` by moving its file data elsewhere. It takes the innermost run that ends by the block `*end`
 * (0: anywhere on the device), and sets `*end` to that run's first block.
 */
MUST_USE int fs_evacuate_run(struct fs *fs, unsigned device, uint32_t blocks, uint64_t *end);
/* Clears a run for about so many nodes on each mirror. The caller holds no inode's mutex. */
MUST_USE int fs_evacuate_for_zone(struct fs *fs, uint64_t nodes);
