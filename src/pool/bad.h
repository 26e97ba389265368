/*
 * The blocks that failed. Checkpoints keep the list, and space/ does not hand them out until scrub has retested them. A
 * range may cover blocks that are still in use: their owner keeps them until it lets go. Nothing here sleeps.
 */
#pragma once

#include "pool/pool.h"

/* When the list is full the nearest range of that device grows to cover it. False if there is none. */
bool pool_remember_bad(struct pool *pool, uint64_t address, uint32_t blocks);
/* Takes blocks off the list. False if they are not within one range, or the list is too full to split that. */
bool pool_release_bad(struct pool *pool, uint64_t address, uint32_t blocks);
void pool_forget_bad(struct pool *pool, unsigned device);
/* The first range that ends after `address`, perhaps on a later device; or NULL. Good until the next change. */
const struct bad_range *pool_next_bad(const struct pool *pool, uint64_t address);
uint64_t pool_bad_blocks(const struct pool *pool, unsigned device);
