/*
 * Discard (TRIM) for SSDs. Freed blocks are noted in memory, which does not delay their reuse. Later the discarder
 * service holds those that are still free, as an allocation would, discards them, and releases them. So a discard
 * reaches only blocks whose release is durable, and never races with a write. A crash loses the pending discards.
 */
#pragma once

#include "fs/fs.h"

void discarder_start(struct fs *fs);
void discarder_stop(struct fs *fs); /* after the last sync; it spends a few seconds at most on what is left */
struct extent discarder_held(const struct fs *fs); /* the free blocks that it is discarding just now, if any */
