/*
 * The tree nodes that are in memory. They have `node_cache_bytes` to themselves. Beyond that they borrow from the page
 * cache, where they compete with file data by age and by what a miss costs. Nothing here sleeps.
 */
#pragma once

#include "format/format.h"

struct store;

struct node {
	struct map_node by_pointer;
	struct link by_age;
	struct node_header header;
	uint8_t *bytes;
	enum { NODE_LOADING, NODE_UNCHECKED, NODE_CHECKING, NODE_READY, NODE_BAD } state;
	unsigned pins;
	bool used, proven; /* it was looked at; and that again, some time later */
	uint64_t stamp;	   /* the clock at its last use */
	struct node_read *read;
};

/* The page cache's side of the sharing. */
struct node_lender {
	uint64_t bytes;	 /* for pages and nodes together */
	uint64_t *clock; /* counts the blocks that were put in either cache */
	/* Called for each new node. It evicts pages, or nodes through node_cache_yield. */
	void (*make_room)(struct node_lender *);
	uint64_t taken; /* for its own use */
};

struct node_cache {
	struct map nodes;      /* by number and checksum, so that a reused number never meets its old contents */
	struct list recent[2]; /* by `proven`; the least recently used is first */
	struct node_lender *lender;
	uint64_t clock; /* while there is no lender */
};

struct node *node_find(const struct store *store, struct node_pointer pointer); /* or NULL; not pinned */
/* Both return a new node, pinned, which owns `bytes`. One that is adopted has just been written, and is ready. */
struct node *node_add(struct store *store, struct node_pointer pointer, uint8_t *bytes);
struct node *node_adopt(struct store *store, const struct node_header *header, uint8_t *bytes);
void node_note_use(struct store *store, struct node *node);
void node_put(struct store *store, struct node *node);
void node_forget(struct store *store, struct node_pointer pointer); /* a checkpoint has freed the node */
void tree_drop_cache(struct store *store);			    /* all that is not in use */

void node_cache_set_lender(struct store *store, struct node_lender *lender); /* or NULL */
uint64_t node_cache_borrowed_bytes(const struct store *store);
/* Gives back the memory of one borrowed node, if there is one that is older than `age` by the clock. */
bool node_cache_yield(struct store *store, uint64_t age);
bool node_cache_holds_tree(const struct store *store); /* the whole tree would fit in half the memory */
