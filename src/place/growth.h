/* How much room a file should get. Pure; all sizes are in blocks. */
#pragma once

#include "format/items.h"

/* Up to this size a file lies with the others of its directory. */
#define SMALL_FILE_BLOCKS BLOCKS_IN(256 * KIB)

/* What is known of a file when some of its blocks need a place. */
struct growth {
	uint64_t logical, count; /* the blocks in question */
	uint64_t size;
	bool sized;    /* its size was set in advance, so its blocks may come in any order */
	bool growing;  /* more is likely to be appended */
	bool in_order; /* the block before `logical` has a place, or there is none */
};

/* Logical blocks. */
struct file_span {
	uint64_t first, end;
};

/* How far beyond its size a growing file gets room. */
uint64_t growth_speculation(const struct growth *growth, const struct policy *policy, uint64_t available);

/* The logical blocks, at most `reach` of them, that should lie in one run. It holds `logical`. */
struct file_span growth_span(const struct growth *growth, uint64_t speculation, uint64_t reach);
