/* Which members should be the mirrors. A set of devices here is a word with a bit for each. Nothing here sleeps. */
#pragma once

#include "pool/pool.h"

uint64_t pool_mirror_set(const struct pool *pool);
/* How many mirrors the volume should have. It has fewer while it lacks the members or the room. */
unsigned pool_mirrors_wanted(const struct pool *pool);
/* On how many physical disks a working mirror lies. The volume has what it wants when this reaches that number. */
unsigned pool_mirrored_disks(const struct pool *pool);

/*
 * How well the member would do as a mirror beside `others`; more is better. A disk of its own counts most, then an SSD.
 */
unsigned pool_mirror_rank(const struct pool *pool, unsigned device, uint64_t others);
