/*
 * A job that gathers the free space of a device into one run, by packing the files towards the outer tracks.
 *
 * A gap of free blocks travels inwards. The next file behind the gap is pulled to the gap's front, whole and in reading
 * order; so are the members of a stripe group on this disk. Files therefore keep their order and come out in one piece,
 * and groups stay striped. When the gap is too narrow for a batch, the blocks next to it are first moved aside, to the
 * far end of the disk. Metadata zones, never-defragment files and files that are set to the inner tracks stay, and the
 * gap jumps over them.
 */
#pragma once

#include "maint/job.h"

struct job *compact_start(struct fs *fs, unsigned device);
