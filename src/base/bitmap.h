/* Bit arrays. Ranges are [first, end). */
#pragma once

#include "base/base.h"

static inline size_t bitmap_bytes(uint64_t bits)
{
	return divide_up(bits, 64) * sizeof(uint64_t);
}

static inline bool bitmap_test(const uint64_t *words, uint64_t bit)
{
	return words[bit / 64] >> bit % 64 & 1;
}

void bitmap_fill(uint64_t *words, uint64_t first, uint64_t end, bool value);

/* The first bit in the range that equals `value`, or `end`. */
uint64_t bitmap_find(const uint64_t *words, uint64_t first, uint64_t end, bool value);
