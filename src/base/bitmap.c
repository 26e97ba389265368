#include "base/bitmap.h"

void bitmap_fill(uint64_t *words, uint64_t first, uint64_t end, bool value)
{
	while (first < end) {
		uint64_t count = MIN(end - first, 64 - first % 64);
		uint64_t mask = UINT64_MAX >> (64 - count) << first % 64;
		words[first / 64] = value ? words[first / 64] | mask : words[first / 64] & ~mask;
		first += count;
	}
}

uint64_t bitmap_find(const uint64_t *words, uint64_t first, uint64_t end, bool value)
{
	while (first < end) {
		uint64_t word = (value ? words[first / 64] : ~words[first / 64]) >> first % 64;
		if (word)
			return MIN(end, first + (uint64_t)__builtin_ctzll(word));
		first += 64 - first % 64;
	}
	return end;
}
