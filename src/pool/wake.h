/* Spinning disks up together, for work that would otherwise wait for one after the other. */
#pragma once

#include "pool/pool.h"

/* Starts a small read on each of those members that may be asleep, and does not wait for it. Never sleeps. */
void pool_wake(struct pool *pool, uint64_t devices);
