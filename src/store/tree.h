/*
 * The copy-on-write B+tree: reading it through a cache of nodes, and merging the memtable into it.
 *
 * Nodes are addressed by number, and the zones map numbers to blocks. Each mirror has a copy of every node, and a lone
 * mirror has a second one, the duplicate, far from the first. A parent holds its child's checksum, which catches lost
 * and misdirected writes. A bad copy is healed from a good one.
 */
#pragma once

#include "sched/queue.h"
#include "store/footprint.h"
#include "store/node_cache.h"

struct store;

/* One copy of the tree lies in a list of these. They hold the nodes in the order of their numbers. */
struct node_run {
	uint32_t nodes;
	uint64_t block;
};

struct tree {
	struct node_cache cache;
	struct waitq loaded;
	unsigned healing;   /* lookups that are rewriting a bad copy of a node; a checkpoint waits for them */
	uint32_t bad_nodes; /* node numbers with a copy on a bad block, as of the last merge */
	bool misplaced;	    /* such a node is in use, so a checkpoint is due to move it */
	/* For `platterfs dump`: in lookups, a node that cannot be read counts as empty. */
	bool skips_damage;
	struct bytes former[DEVICES_MAX]; /* of struct node_run: the old zones of a former mirror; see former.h */
	/* While the resilver runs: a bit for each node that it has done. A checkpoint clears those that it frees. */
	struct bytes resilvered;
	struct tree_survey survey;
	struct memtable touches; /* only the keys count; see touch.h */
	uint64_t merged;	 /* the nodes that the running merge has replaced so far */
};

/* The copies are numbered from 0, and are at most MIRRORS_MAX. */
unsigned tree_copy_count(const struct store *store);
unsigned tree_copy_device(const struct store *store, unsigned copy);
struct queue *tree_copy_queue(const struct store *store, unsigned copy); /* NULL if there is none, or it is missing */
struct queue *tree_read_queue(const struct store *store); /* that a node would be read from now; or NULL */
bool tree_is_read_from_ssd(const struct store *store);
/* Where that copy of the node lies; 0 if no zone has that number. */
uint64_t tree_node_block(const struct store *store, uint32_t number, unsigned copy);
uint64_t runs_node_block(const struct store *store, const struct bytes *runs, uint32_t number); /* or 0, likewise */

/* The places where a node can be looked for: its copies, and from MIRRORS_MAX on, each member as a former mirror. */
enum { NODE_SOURCES = MIRRORS_MAX + DEVICES_MAX };
/* The address of the node there; 0 if there is no such place, or its disk does not work. */
uint64_t tree_node_source(const struct store *store, uint32_t number, unsigned source);

/*
 * Returns the node, checked and pinned. May sleep. -EAGAIN if a checkpoint ended meanwhile, so the pointer may be
 * stale.
 */
MUST_USE int node_get(struct store *store, struct node_pointer pointer, unsigned level, struct node **node);
void node_prefetch(struct store *store, struct node_pointer pointer, enum queue_class class); /* never sleeps */
/* Starts reading child `index` of `parent`, and the siblings that are likely to be needed next. */
void node_prefetch_around(struct store *store, const struct node *parent, unsigned index);
bool node_is_cached(struct store *store, struct node_pointer pointer); /* node_get would not sleep */
/* Whether the bytes are a node by their own checksum. If so, `header` is set. It drops the lock. */
bool node_is_intact(const struct store *store, const void *bytes, struct node_header *header);
/*
 * Durably writes a good copy of a node over a bad one. If the bad copy's blocks cannot be written, the next checkpoint
 * moves the node instead. Returns false if neither is possible. The caller keeps the number from being reused.
 */
bool node_heal(struct store *store, uint32_t number, unsigned copy, void *bytes);

/*
 * The first item in [first, last], good until the next sleep. Returns -EAGAIN after it had to sleep for a node:
 * everything may have changed, so ask again.
 */
MUST_USE int tree_next(struct store *store, struct key first, struct key last, struct item_view *item);

bool tree_is_cached(struct store *store, struct key key, bool fetch); /* see store_is_cached */

/* A node that is intact may still be an old one, left by a lost write. Only its parent can tell. */
enum freshness { NODE_STALE, NODE_CURRENT, NODE_PARENT_LOST };
/* The caller holds `checkpointing`. */
enum freshness tree_node_freshness(struct store *store, const struct node_header *header, const void *bytes);

/*
 * Writes the tree that results from the changes and the touches, and records it in `next`, a copy of the store's state.
 * Nodes on bad blocks are moved. `replaced` gets the pointers to the nodes that the new tree does not have.
 */
MUST_USE int tree_merge(struct store *store, const struct memtable *changes, struct checkpoint *next,
			struct bytes *replaced);
