/* Throttling of operations that change the metadata of much data at once. */
#pragma once

#include "store/pressure.h"

/*
 * store_pace, for the next step of an operation on so many blocks. A large one fills the memtable faster than any
 * checkpoint empties it. So it stops as soon as a checkpoint is due, and leaves the rest of the memtable to other
 * tasks.
 */
static inline MUST_USE int pace_for(struct store *store, uint64_t blocks)
{
	while (blocks > REGION_BLOCKS && checkpoint_due(store)) {
		waitq_wake(store->runtime, &store->work); /* a disk that has spun up makes one due, and tells nobody */
		waitq_wait(store->runtime, &store->progress, NEVER);
	}
	return store_pace(store);
}
