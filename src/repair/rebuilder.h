/*
 * The service that keeps every file's copies as its policy wants them. It heals the flaws that reads have found, unmaps
 * what lies on disks that were given up, and works through the need records. All its work follows from what the volume
 * holds, so after a power cut it simply begins again.
 */
#pragma once

#include "fs/fs.h"

void rebuilder_start(struct fs *fs);
void rebuilder_stop(struct fs *fs);
/* It is at work or about to be. If not, the needs that are left wait for a disk, for room, or for damage to go. */
bool rebuilder_is_busy(struct fs *fs);
