/*
 * A zone is a run of blocks that holds tree nodes, with one such run for each copy of the tree. The store keeps the
 * list of zones, and place/zones.h finds the blocks for them. Whoever changes the list holds `checkpointing`.
 */
#pragma once

#include "store/store.h"

#define FIRST_ZONE_BYTES (512 * MIB) /* at most, on a new volume */

enum { LARGE_ZONE_NODES = 2048 }; /* store_zones_fit accepts one of so many nodes, however small the others are */

struct zone store_zone(const struct store *store, uint32_t zone);
/* Lists the runs of blocks that zones take on a device: the one with that `index`, or false past the last. */
bool store_zone_blocks(const struct store *store, unsigned device, uint32_t index, uint64_t *first, uint64_t *end);
uint64_t store_mirror_blocks(const struct store *store); /* what one copy of all zones takes */

uint32_t store_node_count(const struct store *store);	   /* in all zones, used or not */
uint32_t store_permanent_nodes(const struct store *store); /* those that are never given back to file data */
bool store_node_in_use(const struct store *store, uint32_t number);
uint64_t store_nodes_in_use(const struct store *store);

/* Whether a checkpoint with so many zones and nodes would fit in a slot. */
bool store_zones_fit(const struct store *store, uint32_t zones, uint64_t nodes);
/* The new zone is used only after store_record_zones, because recovery must have room for whatever the log holds. */
void store_add_zone(struct store *store, struct zone zone);
MUST_USE int store_record_zones(struct store *store);
/* `runs` (of struct node_run) are the places of one more copy of all zones. A zone is cut where a run ends. */
bool store_copy_fits(const struct store *store, const struct bytes *runs); /* the zones would still fit in a slot */
void store_place_copy(struct store *store, unsigned copy, const struct bytes *runs);
/* Records those runs, which hold the tree, as the lone mirror's duplicate, in place of any that it has. */
MUST_USE int store_add_duplicate(struct store *store, const struct bytes *runs);
/*
 * Moves the tree into the first `nodes` nodes, and drops the rest of the zones. Less is dropped if a node cannot be
 * read or the task is cancelled. Zones may be gone even if this fails.
 */
MUST_USE int store_cut_zones(struct store *store, uint32_t nodes);
/* To how few nodes the zones can be cut by moving at most so many. */
uint32_t store_nodes_after_moving(const struct store *store, uint64_t moves);
