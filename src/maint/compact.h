/*
 * Gathers the free space of a device into one run, by packing the files towards the outer tracks.
 *
 * A gap of free blocks travels inwards. The next file behind it is pulled into its front: the whole file, or its whole
 * lane, in reading order, so files keep their order, come out in one piece, and groups stay striped. When the gap is
 * too narrow for a batch, what borders on it is first parked at the far end. Metadata zones, never-defragment files
 * and files of the inner zone stay, and the gap jumps over them.
 *
 * A job advances in steps of about one batch. Between them it holds no blocks and no inodes.
 */
#pragma once

#include "maint/defrag.h"

struct compaction;

struct compaction *compact_start(struct fs *fs, unsigned device);
MUST_USE int compact_step(struct compaction *job); /* returns 1 while there is more to do */
/* `swept_blocks` ends near the number of blocks that the device's files own. */
struct defrag_progress compact_progress(const struct compaction *job);
const struct number_set *compact_damaged(const struct compaction *job);
void compact_close(struct compaction *job);
