/*
 * The memtable: the changes that have not reached the tree yet, as the latest put or delete of each key. Zero is empty.
 */
#pragma once

#include "format/format.h"

struct change {
	struct map_node node; /* first, for map_free_nodes */
	uint16_t length;
	bool deleted;
	uint8_t value[];
};

/* The nodes that a merge rewrites, and how many of them lie far from the others. See footprint.h. */
struct footprint {
	uint64_t nodes, seeks;
};

struct memtable {
	struct map changes;
	uint64_t memory_bytes;
	uint64_t inline_bytes;	      /* of that memory, what holds file data */
	uint64_t inline_peak;	      /* the most that `inline_bytes` has been */
	uint64_t put_bytes;	      /* the most that the tree can grow by */
	struct tree_repairs *repairs; /* fsck's, which are merged after these changes; or NULL */
	struct footprint footprint;
};

void memtable_put(struct memtable *table, struct item_view change); /* one with no value is a deletion */
void memtable_apply(struct memtable *table, const uint8_t *changes, size_t length); /* as a frame has them */

static inline struct item_view change_view(const struct change *change)
{
	return (struct item_view){change->node.key, change->length, change->deleted ? NULL : change->value};
}

/*
 * The memory that the memtable borrows from the page cache. Inline data is deleted as soon as its blocks are written,
 * so merging it into the tree is mostly wasted. Up to a limit it therefore does not bring a checkpoint nearer.
 */
static inline uint64_t memtable_borrowed_bytes(const struct memtable *table, uint64_t table_bytes)
{
	return MIN(table->inline_bytes, 9 * table_bytes);
}

/* The one with the lower key, or else the first. Either may be NULL. */
static inline const struct change *change_earlier(const struct change *one, const struct change *other)
{
	return !one || (other && key_before(other->node.key, one->node.key)) ? other : one;
}

const struct change *memtable_ceiling(const struct memtable *table, struct key key);
const struct change *memtable_first(const struct memtable *table, struct key_range range); /* or NULL */
void memtable_clear(struct memtable *table);
