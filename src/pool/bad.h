/*
 * The blocks that failed. Checkpoints keep the list, and space/ does not hand them out until scrub has retested them. A
 * range may cover blocks that are still in use: a file keeps those until it frees them. Nothing here sleeps.
 */
#pragma once

#include "pool/pool.h"

/* Adds blocks to the list. If that is full, the device's nearest range grows to cover them; false if it has none. */
bool pool_remember_bad(struct pool *pool, uint64_t address, uint32_t blocks);
/* Takes blocks off the list. False if they are not within one range, or the list is too full to split it. */
bool pool_release_bad(struct pool *pool, uint64_t address, uint32_t blocks);
void pool_forget_bad(struct pool *pool, unsigned device);
/* The first range that ends after `address`, perhaps on a later device; or NULL. Valid until the list changes. */
const struct bad_range *pool_next_bad(const struct pool *pool, uint64_t address);
