#include "store/occupancy.h"

/* Nodes are at least two fifths full. */
uint64_t nodes_when_loose(const struct store *store, uint64_t bytes)
{
	return 5 * bytes / (2 * store_node_room(store));
}

/* A long run fills its nodes to eight ninths, unless the next item does not fit. The inner nodes take less than 1%. */
uint64_t nodes_when_packed(const struct store *store, uint64_t bytes)
{
	return 8 * bytes / (7 * (store_node_room(store) - item_bytes(VALUE_MAX)));
}

uint64_t nodes_above(const struct store *store, uint64_t nodes)
{
	return nodes_when_loose(store, nodes * item_bytes(NODE_POINTER_BYTES));
}

uint64_t unmerged_bytes(const struct store *store)
{
	return store->frozen.put_bytes + store->active.put_bytes;
}

uint64_t tree_free_nodes(const struct store *store)
{
	uint64_t used = store->tree.survey.nodes, taken = used + nodes_above(store, used) + store->tree.bad_nodes;
	return store->node_limit - MIN(store->node_limit, taken);
}

bool tree_fits_twice(const struct store *store)
{
	return nodes_when_loose(store, store->state.tree_bytes + unmerged_bytes(store)) + TREE_LEVELS_MAX <=
	       tree_free_nodes(store);
}
