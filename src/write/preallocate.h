/* fallocate(2) without flags. */
#pragma once

#include "write/writer.h"

/* Gives the holes in the range unwritten blocks. Leaves the size alone. */
MUST_USE int preallocate(struct writer *writer, struct inode *inode, uint64_t offset, uint64_t bytes);
