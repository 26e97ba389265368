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
/* Reads so many of an index's leaves, from `first` on, into the cache, in one sweep. Errors show in the next get. */
void catalogue_read_leaves(struct store *store, unsigned device, const struct node *index, unsigned first,
			   unsigned count);
bool catalogue_node_is_cached(const struct store *store, struct node_pointer pointer);
/* Whether the bytes are the node that the pointer means. If so, `header` is set. */
bool catalogue_node_is_sound(const struct store *store, const void *bytes, struct node_pointer pointer,
			     struct node_header *header);
/* Puts a sound node in the cache, which takes over `bytes`. Returns it pinned. */
struct node *catalogue_node_adopt(struct store *store, const struct node_header *header, uint8_t *bytes);

static inline struct node_pointer index_child(const struct node *index, unsigned child)
{
	return node_pointer_decode(node_item(index->bytes, child).value);
}

/* The last child that starts at or before the key, or else the first. */
static inline unsigned index_child_with(const struct node *index, struct key key)
{
	return MAX(node_search(index->bytes, key_after(key)), 1) - 1;
}
