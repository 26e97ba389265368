/* Which members should hold the metadata. Nothing here sleeps. */
#pragma once

#include "pool/pool.h"

uint64_t pool_mirror_set(const struct pool *pool);
/* How many physical disks hold a working mirror. The volume is fully mirrored when this reaches `mirrors_wanted`. */
unsigned pool_mirrored_disks(const struct pool *pool);

/*
 * Ranks the member as a mirror beside the set `others`; higher is better. Being on a physical disk of its own counts
 * most, and then being an SSD.
 */
unsigned pool_mirror_rank(const struct pool *pool, unsigned device, uint64_t others);
