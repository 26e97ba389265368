/* A small set of numbers, as an array of intervals that are sorted, and neither overlap nor touch. */
#pragma once

#include "base/base.h"

enum { INTERVALS_MAX = 32 };

struct interval {
	uint64_t first, end;
};

/*
 * Adds `changed` to the set, or with `member` false takes it out. Returns the new count. If the set would need more
 * than `most` intervals, the two nearest are joined: so it may hold too much, but never too little.
 */
unsigned intervals_set(struct interval *set, unsigned count, unsigned most, struct interval changed, bool member);
