/* The checksum functions that all records use. */
#include "format/format.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

uint64_t checksum_of(const void *data, size_t length, uint64_t seed)
{
	return XXH3_64bits_withSeed(data, length, seed);
}

uint32_t block_sum(const void *block)
{
	uint32_t sum = (uint32_t)XXH3_64bits(block, BLOCK_BYTES);
	return sum ? sum : 1;
}
