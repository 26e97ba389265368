/* Which copy a read goes to. Never sleeps. */
#pragma once

#include "cache/cache.h"

/*
 * Chooses the one of `copies` that is expected to be read soonest: see sched/hindrance.h. `copies` must not be a hole.
 * A stream sticks to its disk, so that the other disks stay free for other work.
 */
const struct extent *source_choose(struct cache *cache, const struct inode *inode, const struct copies *copies,
				   uint64_t stream, enum queue_class class);
/* Whether a read that waits for `queue` should rather go to one of these devices. */
bool source_has_better(const struct cache *cache, const struct queue *queue, uint64_t devices);
