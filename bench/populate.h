/*
 * Gives a volume the metadata of many files, without the time and room that their data would take. Each file has
 * extents and checksums as if it had been written, but its blocks are never touched, so it cannot be read.
 */
#pragma once

#include "fs/fs.h"

/* Every tenth file is moved to the directory "0", and the others lie in directories of a thousand. */
MUST_USE int populate(struct fs *fs, uint64_t files, uint64_t file_blocks);
