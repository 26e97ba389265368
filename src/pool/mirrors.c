#include "pool/mirrors.h"

uint64_t pool_mirror_set(const struct pool *pool)
{
	uint64_t devices = 0;
	for (unsigned mirror = 0; mirror < pool->mirror_count; mirror++)
		devices |= UINT64_C(1) << pool->mirrors[mirror];
	return devices;
}

unsigned pool_mirrored_disks(const struct pool *pool)
{
	return pool_count_disks(pool, pool_mirror_set(pool) & pool_select(pool, pool_member_works));
}

unsigned pool_mirror_rank(const struct pool *pool, unsigned device, uint64_t others)
{
	return (pool_same_disk(pool, device) & others ? 0U : 2U) + pool_is_ssd(pool, device);
}
