/*
 * Gathers the free space of a device into one run, by packing the files towards the outer tracks.
 *
 * A gap of free blocks travels inwards. The next file behind it is pulled into its front: the whole file, or its whole
 * lane, in reading order, so files keep their order, come out in one piece, and groups stay striped. When the gap is
 * too narrow for a batch, what borders on it is first parked at the far end. Metadata zones, never-defragment files
 * and files of the inner zone stay, and the gap jumps over them.
 */
#pragma once

#include "maint/job.h"

struct job *compact_start(struct fs *fs, unsigned device);
