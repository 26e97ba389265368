/* How many nodes items take, and how many are free. The budget and the checkpoints' pressure both go by this. */
#pragma once

#include "store/store.h"

/* The most nodes that so many bytes of items take: at any time, and after repacking. */
uint64_t nodes_when_loose(const struct store *store, uint64_t bytes);
uint64_t nodes_when_packed(const struct store *store, uint64_t bytes);
/* The most that lie above so many nodes. Moving one node off a bad block rewrites them all. */
uint64_t nodes_above(const struct store *store, uint64_t nodes);

uint64_t unmerged_bytes(const struct store *store);  /* the most that the memtables add to the tree */
uint64_t tree_free_nodes(const struct store *store); /* for the leaves of the next checkpoint */
bool tree_fits_twice(const struct store *store);     /* the free nodes would hold the tree and the memtables */
