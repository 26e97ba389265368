#include "store/budget.h"

#include "store/checkpointer.h"

uint64_t cost_of_xattr(size_t value_length)
{
	return item_bytes(XATTR_VALUE_MAX) + divide_up(value_length, VALUE_MAX) * ITEM_OVERHEAD + value_length;
}

uint64_t cost_of_preallocation(uint64_t blocks)
{
	return blocks * COST_UNWRITTEN_BLOCK + (blocks / REGION_BLOCKS + 2) * 2 * (COST_EXTENT + COST_REGION);
}

static const struct {
	unsigned reserve_quarters; /* of the reserve, which the request must leave untouched */
	unsigned unwritten_bytes;  /* that must stay free for each unwritten block */
} rules[] = {
	[ADMIT_GROWTH] = {8, COST_UNWRITTEN_BLOCK},
	[ADMIT_CHANGE] = {6, COST_UNWRITTEN_BLOCK},
	[ADMIT_OWNED] = {4, COST_UNWRITTEN_SPLITS},
	[ADMIT_BARE] = {2, 0},
	[ADMIT_DELETION] = {0, 0},
};

/* The old tree and the new one exist side by side during a checkpoint, and nodes are at least two fifths full. */
static uint64_t tree_nodes(const struct store *store, uint64_t item_bytes)
{
	return 5 * item_bytes / (store_node_bytes(store) - NODE_HEADER_BYTES) + TREE_LEVELS_MAX + store->tree.bad_nodes;
}

static uint64_t nodes_needed(const struct store *store, uint64_t item_bytes, enum admission admission)
{
	uint64_t nodes =
		tree_nodes(store, item_bytes + store->budget.unwritten_blocks * rules[admission].unwritten_bytes);
	return nodes + MAX(12, nodes / 32) * rules[admission].reserve_quarters / 4;
}

static uint64_t committed_bytes(const struct store *store)
{
	return store->state.tree_bytes + store->frozen.put_bytes + store->active.put_bytes;
}

static uint64_t margin_nodes(const struct store *store)
{
	return tree_nodes(store, store->state.tree_bytes) / 4 + 12;
}

uint64_t budget_nodes_wanted(const struct store *store, uint64_t more_bytes)
{
	return nodes_needed(store, committed_bytes(store) + store->budget.credited_bytes + more_bytes, ADMIT_GROWTH) +
	       margin_nodes(store);
}

bool budget_allows(const struct store *store, uint64_t bytes, enum admission admission)
{
	/* Deletions ignore the credits. Otherwise a file's unused credit could keep that file from being deleted. */
	uint64_t credited = admission == ADMIT_DELETION ? 0 : store->budget.credited_bytes;
	return nodes_needed(store, committed_bytes(store) + credited + bytes, admission) <= store->node_limit;
}

bool budget_has_room(const struct store *store)
{
	return !checkpoint_overdue(store) && budget_allows(store, 0, ADMIT_GROWTH);
}

int budget_admit(struct store *store, uint64_t bytes, enum admission admission)
{
	int result = store_pace(store);
	if (result || budget_allows(store, bytes, admission))
		return result;
	store->budget.shortfall_bytes = MAX(store->budget.shortfall_bytes, MAX(bytes, 1));
	return -ENOSPC;
}

bool budget_is_short(const struct store *store)
{
	return store->budget.shortfall_bytes;
}

uint64_t budget_take_shortfall(struct store *store)
{
	uint64_t needed = nodes_needed(store, store->state.tree_bytes + store->budget.shortfall_bytes, ADMIT_GROWTH);
	store->budget.shortfall_bytes = 0;
	return needed + margin_nodes(store) / 2 > store->node_limit ? needed + margin_nodes(store) - store->node_limit
								    : 0;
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
