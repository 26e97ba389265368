/*
 * Telling an SSD which of its blocks are no longer needed. What is freed is only noted, and is as reusable as ever.
 * Later a task holds whatever of it is free, discards that, and lets it go. So a discard reaches only blocks whose
 * release is durable, and never meets a write. What was noted is forgotten in a crash.
 */
#pragma once

#include "fs/fs.h"

void discarder_start(struct fs *fs);
void discarder_stop(struct fs *fs); /* after the last sync; it spends a few seconds at most on what is left */
struct extent discarder_held(const struct fs *fs); /* the free blocks that it is discarding just now, if any */
