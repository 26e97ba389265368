/* Spinning disks up together, for work that would otherwise wait for one after the other. */
#pragma once

#include "pool/pool.h"

/* Starts a small read on each of those members that may be asleep, and does not wait for it. Never sleeps. */
void pool_wake(struct pool *pool, uint64_t devices);

/* Starts reading that block only for the sake of the command, and drops the data. Never sleeps. */
void probe_disk(struct queue *queue, uint64_t block, enum effort effort);
