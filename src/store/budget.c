#include "store/budget.h"

#include "store/checkpointer.h"

uint64_t cost_of_xattr(size_t value_length)
{
	return item_bytes(sizeof(struct xattr_record)) + divide_up(value_length, VALUE_MAX) * ITEM_OVERHEAD +
	       value_length;
}

/* Nodes for deletions, and as many again for changes in place, that growth must leave. */
static uint64_t slack_nodes(uint64_t nodes)
{
	return MAX(12, nodes / 32);
}

/* The tree and its successor, each at least two fifths full. */
static uint64_t tree_nodes(const struct store *store, uint64_t item_bytes)
{
	return 5 * item_bytes / (store_node_bytes(store) - NODE_HEADER_BYTES) + TREE_LEVELS_MAX;
}

static uint64_t nodes_with_slack(const struct store *store, uint64_t item_bytes)
{
	uint64_t nodes = tree_nodes(store, item_bytes);
	return nodes + 2 * slack_nodes(nodes);
}

static uint64_t committed_bytes(const struct store *store)
{
	return store->state.tree_bytes + store->frozen.put_bytes + store->active.put_bytes;
}

uint64_t budget_nodes_needed(const struct store *store)
{
	return nodes_with_slack(store, committed_bytes(store) + store->budget.credited_bytes);
}

bool budget_has_room(const struct store *store)
{
	return !checkpoint_overdue(store) && budget_nodes_needed(store) <= store->node_limit;
}

int budget_admit(struct store *store, uint64_t bytes, enum admission admission)
{
	int result = store_pace(store);
	if (result)
		return result;
	/* A credit may never be used, and must not keep anybody from deleting what it is for. */
	uint64_t credited = admission == ADMIT_DELETION ? 0 : store->budget.credited_bytes;
	uint64_t nodes = tree_nodes(store, committed_bytes(store) + credited + bytes);
	uint64_t shares = admission == ADMIT_GROWTH ? 2 : admission == ADMIT_PROMISED;
	if (nodes + shares * slack_nodes(nodes) <= store->node_limit)
		return 0;
	store->budget.shortfall_bytes = MAX(store->budget.shortfall_bytes, MAX(bytes, 1));
	return -ENOSPC;
}

bool budget_is_short(const struct store *store)
{
	return store->budget.shortfall_bytes;
}

uint64_t budget_take_shortfall(struct store *store, const struct credit *lasting)
{
	uint64_t needed =
		nodes_with_slack(store, store->state.tree_bytes + lasting->bytes + store->budget.shortfall_bytes);
	store->budget.shortfall_bytes = 0;
	return needed + needed / 8 > store->node_limit ? needed + needed / 4 - store->node_limit : 0;
}

/* Credits */

void credit_resize(struct store *store, struct credit *credit, uint64_t bytes)
{
	ASSERT(store->budget.credited_bytes >= credit->bytes);
	store->budget.credited_bytes += bytes - credit->bytes;
	credit->bytes = bytes;
}

int credit_take(struct store *store, struct credit *credit, uint64_t bytes, enum admission admission)
{
	int result = budget_admit(store, bytes, admission);
	if (!result)
		credit_resize(store, credit, credit->bytes + bytes);
	return result;
}

struct credit credit_split(struct credit *from, uint64_t bytes)
{
	ASSERT(from->bytes >= bytes);
	from->bytes -= bytes;
	return (struct credit){bytes};
}

void credit_merge(struct credit *into, struct credit *from)
{
	into->bytes += credit_split(from, from->bytes).bytes;
}

void credit_return(struct store *store, struct credit *credit)
{
	credit_resize(store, credit, 0);
}
