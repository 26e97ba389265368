/*
 * Numbers and writes the new nodes of a checkpoint. They get only numbers that are free in the current tree and lie on
 * good blocks. If a write meets a bad block all the same, the result is -EAGAIN: the parents name their children by
 * number, so the merge has to start over.
 */
#pragma once

#include "store/store.h"

struct node_writer {
	struct store *store;
	struct checkpoint *next;
	uint32_t cursors[2]; /* where to look for a free number: for most nodes, and for leaves of inline data */
	struct transfers writes;
	struct bytes unwritten; /* new nodes, pinned until their writes have completed */
	struct bytes replaced;	/* of struct node_pointer: the old nodes that the new tree does not have */
	uint64_t *bad;		/* a bit for each node with a copy on a bad block; NULL if there is none */
	unsigned attempt;
	bool again; /* a new node met a bad block */
};

/* Returns whether a node in use has a copy on a bad block. */
bool node_writer_start(struct node_writer *writer, struct store *store, struct checkpoint *next, unsigned attempt);
bool node_writer_avoids(const struct node_writer *writer, uint32_t number); /* it has a copy on a bad block */

MUST_USE int node_writer_take(struct node_writer *writer, bool inline_data, struct node_pointer *pointer);
/* Starts writing the node whose number was taken, and completes the pointer. */
MUST_USE int node_writer_write(struct node_writer *writer, const struct item_view *items, unsigned count,
			       unsigned level, struct node_pointer *pointer);
void node_writer_drop(struct node_writer *writer, struct node_pointer pointer); /* from the next tree */

/* Waits for the writes. Returns `result`, the outcome so far, unless they went worse. */
MUST_USE int node_writer_finish(struct node_writer *writer, int result);
/* After that: frees the new nodes that were dropped again, for another pass. Returns how many numbers are free. */
uint64_t node_writer_restart(struct node_writer *writer);
struct bytes node_writer_end(struct node_writer *writer); /* returns `replaced` */
