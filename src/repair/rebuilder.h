/*
 * The service that keeps every file's copies as its policy asks. It serves the repair queue that reads fill, unmaps
 * copies on disks that were given up, works through the rebuild backlog, and replaces the copies on members that have
 * been away for long. All but the first follow from what the volume stores, so after a power cut it simply starts
 * again.
 */
#pragma once

#include "fs/fs.h"

void rebuilder_start(struct fs *fs);
void rebuilder_stop(struct fs *fs);
/*
 * Whether it is working or about to. If not, the rest of the backlog waits for a disk, for space, or for damage to be
 * fixed.
 */
bool rebuilder_is_busy(struct fs *fs);
