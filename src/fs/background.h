/* The tasks of a writable volume. */
#pragma once

#include "fs/fs.h"

void run_committer(void *fs);
void run_reaper(void *fs);

/* Hands the orphans that a crash or the last unmount left to the reaper. */
MUST_USE int fs_find_orphans(struct fs *fs);
