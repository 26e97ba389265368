/* The ranges are sorted, and no two touch. */
#include "pool/bad.h"

static uint64_t end_of(const struct bad_range *range)
{
	return range->start + range->length;
}

static unsigned first_ending_after(const struct pool *pool, uint64_t address)
{
	unsigned low = 0;
	for (unsigned high = pool->bad_count; low < high;) {
		unsigned middle = (low + high) / 2;
		if (end_of(&pool->bad[middle]) > address)
			high = middle;
		else
			low = middle + 1;
	}
	return low;
}

/* Replaces the ranges [first, end) of the list by `count` entries, which the caller fills in. */
static void splice(struct pool *pool, unsigned first, unsigned end, unsigned count)
{
	memmove(&pool->bad[first + count], &pool->bad[end], (pool->bad_count - end) * sizeof *pool->bad);
	pool->bad_count = pool->bad_count - (end - first) + count;
}

bool pool_remember_bad(struct pool *pool, uint64_t address, uint32_t blocks)
{
	ASSERT(blocks && address_device(address) < DEVICES_MAX);
	uint64_t end = address + blocks;
	unsigned first = first_ending_after(pool, address ? address - 1 : 0);
	unsigned after = first;
	while (after < pool->bad_count && pool->bad[after].start <= end)
		after++;
	if (first == after && pool->bad_count == BAD_RANGES_MAX) {
		uint64_t below = first ? address - end_of(&pool->bad[first - 1]) : UINT64_MAX;
		uint64_t above = after < pool->bad_count ? pool->bad[after].start - end : UINT64_MAX;
		first -= below <= above;
		after = first + 1;
	}
	if (first < after) {
		address = MIN(address, pool->bad[first].start);
		end = MAX(end, end_of(&pool->bad[after - 1]));
	}
	/* This also refuses a range that would span two devices, whose addresses are 2^48 apart. */
	if (end - address > UINT32_MAX)
		return false;
	uint64_t *count = &pool->bad_blocks[address_device(address)];
	for (unsigned index = first; index < after; index++)
		*count -= pool->bad[index].length;
	*count += end - address;
	splice(pool, first, after, 1);
	pool->bad[first] = (struct bad_range){address, (uint32_t)(end - address)};
	return true;
}

bool pool_release_bad(struct pool *pool, uint64_t address, uint32_t blocks)
{
	unsigned index = first_ending_after(pool, address);
	uint64_t end = address + blocks;
	if (index == pool->bad_count || pool->bad[index].start > address || end_of(&pool->bad[index]) < end)
		return false;
	struct bad_range before = {pool->bad[index].start, (uint32_t)(address - pool->bad[index].start)};
	struct bad_range after = {end, (uint32_t)(end_of(&pool->bad[index]) - end)};
	if (before.length && after.length && pool->bad_count == BAD_RANGES_MAX)
		return false;
	splice(pool, index, index + 1, (unsigned)(before.length != 0) + (after.length != 0));
	if (before.length)
		pool->bad[index++] = before;
	if (after.length)
		pool->bad[index] = after;
	pool->bad_blocks[address_device(address)] -= blocks;
	return true;
}

void pool_forget_bad(struct pool *pool, unsigned device)
{
	splice(pool, first_ending_after(pool, address_of(device, 0)),
	       first_ending_after(pool, address_of(device + 1, 0)), 0);
	pool->bad_blocks[device] = 0;
}

const struct bad_range *pool_next_bad(const struct pool *pool, uint64_t address)
{
	unsigned index = first_ending_after(pool, address);
	return index < pool->bad_count ? &pool->bad[index] : NULL;
}
