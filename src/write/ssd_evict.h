/*
 * Evicting cached copies from an SSD. That moves no data and is committed lazily, so the blocks are free only after the
 * next sync. A cached copy stays while no durable copy of its blocks is online. Callers hold no `mapping`.
 */
#pragma once

#include "meta/remap.h"
#include "write/writer.h"

/* -EBUSY while the cached copy is being read or written. */
MUST_USE int ssd_evict_file(struct writer *writer, struct inode *inode);
/* Evicts some of the oldest cached copies, to free their extents' room in the tree. Returns whether there were any. */
bool ssd_evict_for_metadata(struct writer *writer);
/*
 * Call before a file grows by `blocks`. If the file is pinned to an SSD, this evicts cached copies to make room there.
 */
void ssd_evict_for_pinned(struct writer *writer, const struct inode *inode, uint64_t blocks);

/* For ssd_cache.c, which holds the SSD cache's `changing`. */

/* A bounded step towards what ssd_cache_room() asks of each SSD. Returns when to take the next, or NEVER. */
nanos ssd_evict_step(struct writer *writer);
void ssd_evict_outgrown(struct writer *writer, struct inode *inode); /* ssd_evict_file, unless it would wake a disk */
/* remap_commit for a change to the cached copy alone. It wakes no disk, and no fsync waits for it. */
MUST_USE int ssd_cache_remap(struct writer *writer, struct remap *remap);
