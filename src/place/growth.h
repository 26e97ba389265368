/* How much contiguous room a file should get. Pure; all sizes are in blocks. */
#pragma once

#include "format/items.h"

/* Files up to this size are packed tightly with the others of their directory, and get little preallocation. */
#define PACKED_FILE_BLOCKS BLOCKS_IN(256 * KIB)

/* What is known of a file when some of its blocks need a place. */
struct growth {
	uint64_t logical, count; /* the blocks that need a place */
	uint64_t size;
	bool sized;    /* its size was set in advance, so its blocks may come in any order */
	bool growing;  /* more is likely to be appended */
	bool in_order; /* `logical` is 0, or the block before it has a place */
};

/* Logical blocks. */
struct file_span {
	uint64_t first, end;
};

/* The speculative preallocation of a growing file, beyond its size. */
uint64_t growth_speculation(const struct growth *growth, const struct policy *policy, uint64_t available);

/* The range around `logical`, of at most `reach` blocks, that should be contiguous on the disk. */
struct file_span growth_span(const struct growth *growth, uint64_t speculation, uint64_t reach);
