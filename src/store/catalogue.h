/*
 * A member that is no mirror has a catalogue, from which it can be read with no other disk. That is a snapshot of the
 * whole store, somewhat behind: copies of the tree's leaves, and the memtable. Leaves that hold only checksums of other
 * disks' data are left out, and are its *gaps*. This file reads one, view.h looks items up in several, and
 * catalogue/ writes them.
 *
 * Invariants:
 * - A snapshot has only transactions that are durable on the mirrors.
 * - While a member has an anchor, the store has its catalogue_record, and no block that the snapshot or any later state
 *   maps on that member is reused: see space/retained.h. So a block without a checksum is right too.
 */
#pragma once

#include "format/catalogue.h"
#include "store/store.h"

/* The newer anchor, or -ENOENT. `stale`, unless NULL, gets the number of the other one, which may be as new. */
MUST_USE int anchors_read(struct queue *queue, const struct label *label, struct anchor *anchor, unsigned *stale);
/* Durably writes one anchor of a member, or with NULL erases it. */
MUST_USE int anchor_write(struct store *store, unsigned device, unsigned number, const struct anchor *anchor);
/* Fails unless the member then has no anchor. */
MUST_USE int anchors_erase(struct store *store, unsigned device);

/* `cells`, unless NULL, gets a uint32_t for each cell that the head takes. */
MUST_USE int catalogue_head_read(struct queue *queue, const struct label *label, const struct anchor *anchor,
				 struct catalogue_head *head, struct bytes *cells);

/* Returns a leaf or an index, checked and pinned in the node cache. May sleep. */
MUST_USE int catalogue_node_get(struct store *store, unsigned device, struct node_pointer pointer, unsigned level,
				struct node **node);
/*
 * Reads nodes from the disk in one sweep, and returns how many are damaged. Those are left in `pointers`, at the front.
 * Unless the class is QUEUE_IDLE, as for scrub, the others enter the cache.
 */
unsigned catalogue_read_nodes(struct store *store, unsigned device, struct node_pointer *pointers, unsigned count,
			      enum queue_class class);
bool catalogue_node_is_cached(const struct store *store, struct node_pointer pointer);
/* Puts a sound node in the cache, which takes over `bytes`. Returns it pinned. */
struct node *catalogue_node_adopt(struct store *store, const struct node_header *header, uint8_t *bytes);
