/*
 * What fsck wants the next merge to do as well. Its changes need not fit in memory, so they come in batches. One
 * checkpoint makes all of them durable, or none, unless a large tree lacks the free nodes for that.
 */
#pragma once

#include "store/memtable.h"

struct tree_repairs {
	/* Fills the empty `batch` with up to `most` changes from `first` on. It stays empty if there are no more. */
	int (*fill)(struct tree_repairs *repairs, struct key first, uint64_t most, struct memtable *batch);
	struct key rest; /* the changes before this key are merged; KEY_LAST once all are */
	bool whole;	 /* one checkpoint must merge them all, or fail */
	/*
	 * If `leaves` is set, the merge starts from this tree instead of the recorded one. Its inner nodes are only in
	 * the cache, pinned, under numbers that no zone has.
	 */
	uint64_t *leaves; /* a bit for each node */
	struct node_pointer root;
	uint8_t levels;
	uint64_t tree_bytes;
};
