/*
 * Reading every copy of tree nodes by number, straight from the disks, and telling the good copies from the bad.
 * Scrub, the resilver and fsck all do it this way. Lookups go through the cache in tree.h, and read only one copy.
 */
#pragma once

#include "store/store.h"

enum { NODE_BATCH = 128 };

struct node_copy {
	uint64_t address; /* 0 if there is no such copy, or its disk does not work */
	uint8_t *bytes;
	struct transfers read;
	bool intact; /* by its own checksum it is a node of this volume, with this number; `header` is then valid */
	struct node_header header;
	bool bad, healed;
};

struct node_copies {
	uint32_t number;
	bool parentless; /* set by fsck: any intact copy is good, and the newest is best */
	/* It has no good copy, but one of the disks does not answer at all. The node must not be given up then. */
	bool out_of_reach;
	struct node_copy each[MIRRORS_MAX];
	struct node_copy salvaged; /* from a former mirror */
};

struct node_copies *node_batch_create(const struct store *store); /* NODE_BATCH of them */
void node_batch_free(struct node_copies *batch);
/* Reads all copies of the first `count` nodes, whose numbers the caller has filled in. */
void node_batch_read(struct store *store, struct node_copies *batch, size_t count, enum queue_class class,
		     uint64_t stream);

/*
 * Marks the bad copies of a node that was read, and returns a good one, or NULL. A good copy matches `pointer`; if
 * that is NULL, the node's parent is looked up. Before a copy counts as bad it is read a second time.
 * The tree must not change meanwhile, so on a mounted volume the caller holds `checkpointing`.
 */
const struct node_copy *node_copies_verify(struct store *store, struct node_copies *copies,
					   const struct node_pointer *pointer);
/* node_copies_verify, which also counts and logs the bad copies, and heals them if the volume is writable. */
const struct node_copy *node_copies_repair(struct store *store, struct node_copies *copies);
