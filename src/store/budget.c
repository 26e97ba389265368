#include "store/budget.h"

#include "store/occupancy.h"
#include "store/pressure.h"

uint64_t cost_of_xattr(size_t value_length)
{
	return item_bytes(XATTR_VALUE_MAX) + divide_up(value_length, VALUE_MAX) * ITEM_OVERHEAD + value_length;
}

static uint64_t cost_of_splits(uint64_t unwritten_blocks)
{
	return divide_up(unwritten_blocks * 2 * COST_EXTENT, UNWRITTEN_BLOCKS_MIN);
}

/*
 * The splits count twice, because the promise is per block left, and a split does not reduce their number. Short files
 * have more items for their checksums, which the first blocks pay for.
 */
static uint64_t cost_of_filling(uint64_t blocks)
{
	uint64_t sums = divide_up(blocks * item_bytes(SUMS_VALUE_MAX), SUMS_BLOCKS);
	return sums + divide_up(sums, SUMMARY_BLOCKS) + 2 * cost_of_splits(blocks) +
	       6 * MIN(blocks, 16 * REGION_BLOCKS);
}

uint64_t cost_of_unwritten(const struct store *store, uint64_t blocks)
{
	uint64_t before = store->budget.unwritten_blocks;
	return cost_of_filling(before + blocks) - cost_of_filling(before);
}

uint64_t cost_of_preallocation(const struct store *store, uint64_t blocks, unsigned copies)
{
	return cost_of_unwritten(store, copies * blocks) +
	       copies * (blocks / REGION_BLOCKS + 2) * 2 * (COST_EXTENT + COST_REGION);
}

static const struct {
	unsigned reserve_quarters;		      /* of the reserve, which the request must leave untouched */
	uint64_t (*unwritten_bytes)(uint64_t blocks); /* that must stay free for the unwritten blocks; or NULL */
} rules[] = {
	[ADMIT_GROWTH] = {8, cost_of_filling},
	[ADMIT_CHANGE] = {6, cost_of_filling},
	[ADMIT_OWNED] = {4, cost_of_splits},
	[ADMIT_BARE] = {2},
	[ADMIT_DELETION] = {0},
};

/* A whole lap of repacking has left too few nodes free, as it may if nodes are damaged. */
static bool repacking_is_futile(const struct store *store)
{
	return store->budget.repacking_laps > 1 && tree_free_nodes(store) < store->settings.headroom_nodes / 2;
}

/*
 * For a tree that has `more_bytes` of items added. New things pay for the nodes that the tree really has, so that the
 * zones grow rather than the leaves be repacked. What was promised before relies on repacking.
 */
static uint64_t tree_nodes(const struct store *store, uint64_t more_bytes, enum admission admission)
{
	uint64_t bytes = store->state.tree_bytes + more_bytes, large = nodes_when_packed(store, bytes);
	if (admission == ADMIT_GROWTH || (admission != ADMIT_DELETION && repacking_is_futile(store)))
		large = MAX(large, store->tree.survey.nodes + nodes_when_packed(store, more_bytes));
	large += nodes_above(store, large) + store->settings.headroom_nodes;
	return MIN(nodes_when_loose(store, 2 * bytes), large) + TREE_LEVELS_MAX + store->tree.bad_nodes;
}

static uint64_t nodes_needed(const struct store *store, uint64_t more_bytes, enum admission admission)
{
	if (rules[admission].unwritten_bytes)
		more_bytes += rules[admission].unwritten_bytes(store->budget.unwritten_blocks);
	uint64_t nodes = tree_nodes(store, more_bytes, admission);
	return nodes +
	       MAX(12, MIN(nodes / 32, store->settings.headroom_nodes / 16)) * rules[admission].reserve_quarters / 4;
}

static uint64_t margin_nodes(const struct store *store, uint64_t needed)
{
	uint64_t nodes = tree_nodes(store, unmerged_bytes(store), ADMIT_GROWTH);
	return MAX(MIN(nodes / 4, MAX(nodes, store->settings.headroom_nodes) / 16), needed / 64) + 12;
}

uint64_t budget_nodes_wanted(const struct store *store, uint64_t more_bytes)
{
	uint64_t unmerged = unmerged_bytes(store);
	uint64_t needed = nodes_needed(store, unmerged + store->budget.credited_bytes + more_bytes, ADMIT_GROWTH);
	/* A large tree pays for its real nodes, and the merge may make more of them than the bytes suggest. */
	if (needed > store->settings.headroom_nodes)
		needed += store->active.footprint.nodes + store->frozen.footprint.nodes +
			  nodes_when_loose(store, unmerged);
	return needed + margin_nodes(store, needed);
}

uint64_t budget_nodes_least(const struct store *store, uint64_t more_bytes)
{
	return nodes_needed(store, more_bytes, ADMIT_OWNED);
}

bool budget_allows(const struct store *store, uint64_t bytes, enum admission admission)
{
	/* Deletions ignore the credits. Otherwise a file's unused credit could keep that file from being deleted. */
	uint64_t credited = admission == ADMIT_DELETION ? 0 : store->budget.credited_bytes;
	return nodes_needed(store, unmerged_bytes(store) + credited + bytes, admission) <= store->node_limit;
}

bool budget_has_room(const struct store *store)
{
	return !checkpoint_overdue(store) && budget_allows(store, 0, ADMIT_GROWTH);
}

int budget_admit(struct store *store, uint64_t bytes, enum admission admission)
{
	int result = store_pace(store);
	/* New changes may loosen what a lap has packed. They wait while nodes are short, so then the laps count. */
	if (tree_free_nodes(store) >= store->settings.headroom_nodes / 2)
		store->budget.repacking_laps = 0;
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
	uint64_t bytes = store->budget.shortfall_bytes;
	store->budget.shortfall_bytes = 0;
	return bytes;
}

uint64_t budget_nodes_lacking(const struct store *store, uint64_t bytes)
{
	uint64_t needed = nodes_needed(store, bytes, ADMIT_GROWTH), margin = margin_nodes(store, needed);
	return needed + margin / 2 > store->node_limit ? needed + margin - store->node_limit : 0;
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
