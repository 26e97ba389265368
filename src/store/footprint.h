/*
 * What merging a memtable will cost, known without reading anything. A merge rewrites every leaf that has a change, so
 * a few thousand scattered changes can cost more than a full memtable of neighbouring ones. Nothing here sleeps.
 */
#pragma once

#include "base/runtime.h"
#include "store/memtable.h"

struct store;
struct node;

/* Of the current tree and its disks. */
struct tree_survey {
	uint64_t nodes;	  /* in use */
	uint64_t spans;	  /* aligned runs of 64 numbers that have a node in use */
	nanos seek, node; /* to get to the next node of a sweep, and to transfer one, on the slowest mirror */
};

void tree_survey(struct store *store); /* after the tree or the mirrors have changed */

/* A node on the way to a key, and the keys [first, end) that belong in it. */
struct tree_place {
	struct node_pointer pointer;
	unsigned level;
	struct key first, end;
	const struct node *parent; /* NULL for the root; good until the next sleep */
	unsigned index;		   /* in the parent */
	struct key parent_first, parent_end;
};

/* The leaf for the key, or else the first inner node on the way that is not cached. The tree must not be empty. */
struct tree_place tree_locate(struct store *store, const struct checkpoint *tree, struct key key);

/* memtable_put, which also adds to the table's footprint. */
void footprint_put(struct store *store, struct memtable *table, struct item_view change);
/* How long a merge keeps a mirror busy if no node is cached, as after a crash. */
nanos footprint_time(const struct store *store, struct footprint footprint);
