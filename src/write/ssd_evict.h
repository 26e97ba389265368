/*
 * Dropping spares. That moves no data, and is committed lazily, so the blocks are free only after the next sync.
 * A spare stays while no other copy of its blocks is at hand. Callers hold no `mapping`.
 */
#pragma once

#include "meta/remap.h"
#include "write/writer.h"

/* -EBUSY while the spare is being read or written. */
MUST_USE int ssd_evict_file(struct writer *writer, struct inode *inode);
/* Drops some of the oldest, for the sake of the room that they take in the tree. Returns whether there were any. */
bool ssd_evict_for_metadata(struct writer *writer);
/* Before a file gets so many more blocks: if it is pinned to an SSD, they are free there, as far as spares go. */
void ssd_evict_for_pinned(struct writer *writer, const struct inode *inode, uint64_t blocks);

/* For spares.c, which holds the spares' `changing`. */

/* A bounded step towards what ssd_cache_room() asks of each SSD. Returns when to take the next, or NEVER. */
nanos ssd_evict_step(struct writer *writer);
void ssd_evict_outgrown(struct writer *writer, struct inode *inode); /* ssd_evict_file, if that can be done just now */
/* remap_commit for a change to the spare alone, which wakes no disk and which no fsync waits for. */
MUST_USE int ssd_cache_remap(struct writer *writer, struct remap *remap);
