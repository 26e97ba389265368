/* The checksums and hashes that the format prescribes. */
#include "format/codec.h"
#include "format/items.h"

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

uint32_t summary_of(const uint32_t sums[SUMMARY_BLOCKS])
{
	uint8_t bytes[SUMMARY_BLOCKS * SUM_BYTES];
	for (size_t index = 0; index < SUMMARY_BLOCKS; index++) {
		if (!sums[index])
			return 0;
		store_u32(bytes, index * SUM_BYTES, sums[index]);
	}
	uint32_t summary = (uint32_t)checksum_of(bytes, sizeof bytes, 0);
	return summary ? summary : 1;
}

uint64_t name_offset(uint64_t seed, const char *name, unsigned collision)
{
	return checksum_of(name, strlen(name), seed) >> 9 << 8 | collision;
}

uint64_t xattr_offset(uint64_t seed, const char *name, unsigned collision, unsigned piece)
{
	return checksum_of(name, strlen(name), seed) >> 17 << 16 | collision << 8 | piece;
}
