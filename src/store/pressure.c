#include "store/pressure.h"

#include "pool/absence.h"
#include "store/occupancy.h"

/*
 * Pressure is in percent of the point at which a checkpoint is due. While a mirror's disk is spun down, checkpoints are
 * put off, and optional changes are refused first so that they do not force one.
 */
enum { PRESSURE_DUE = 100, PRESSURE_REFUSES_ASLEEP = 130, PRESSURE_DUE_ASLEEP = 150, PRESSURE_OVERDUE = 175 };

/* After a crash the log may hold two memtables that were both overdue. Merging them then takes 3.5 times this. */
static const nanos merge_time_due = 7 * SECOND;

static uint64_t memory_pressure(const struct store *store)
{
	uint64_t memory = store->active.memory_bytes + store->log.pending.length -
			  memtable_borrowed_bytes(&store->active, store->settings.table_bytes);
	return 100 * memory / store->settings.table_bytes;
}

/* A checkpoint is due when the log is half full. */
static uint64_t pressure_of_logging(const struct store *store, uint64_t blocks)
{
	return 200 * blocks / store->pool->label.log_blocks;
}

static uint64_t log_pressure(const struct store *store)
{
	return pressure_of_logging(store, store->log.used_blocks + BLOCKS_IN(store->log.pending.length));
}

/*
 * Most of what the running merge has left to do counts too. Writers that outrun the merge are so held to its pace, and
 * need not wait for its end.
 */
static uint64_t time_pressure(const struct store *store)
{
	nanos time = footprint_time(store, store->active.footprint);
	uint64_t nodes = MIN(store->frozen.footprint.nodes, store->tree.survey.nodes);
	if (store->tree.merged < nodes)
		time += footprint_time(store, store->frozen.footprint) * 3 / 4 / (nanos)nodes *
			(nanos)(nodes - store->tree.merged);
	return (uint64_t)(PRESSURE_DUE * time / merge_time_due);
}

/*
 * A leaf that changes may split or take in a neighbour, so it needs two new nodes. Writers wait when that comes to half
 * of the free nodes. The other half is for the transactions that are past their wait, and for `touches`.
 */
static uint64_t space_pressure(const struct store *store)
{
	if (tree_fits_twice(store))
		return 0;
	uint64_t nodes = 2 * (store->active.footprint.nodes + store->frozen.footprint.nodes) +
			 nodes_when_loose(store, unmerged_bytes(store));
	return PRESSURE_OVERDUE * nodes / (tree_free_nodes(store) / 2 + 1);
}

static uint64_t pressure(const struct store *store)
{
	uint64_t held = MAX(memory_pressure(store), log_pressure(store));
	uint64_t time = time_pressure(store), space = space_pressure(store);
	return MAX(held, MAX(time, space));
}

bool store_would_wake(const struct store *store)
{
	return pressure(store) >= PRESSURE_REFUSES_ASLEEP && pool_a_mirror_sleeps(store->pool);
}

/*
 * Much inline data has just reached its own blocks, and the log may not last through another such round. A quick merge
 * is then better made now than later, when it would have to write the next round's data into the tree.
 */
static bool is_between_rounds(const struct store *store)
{
	const struct memtable *table = &store->active;
	uint64_t round = pressure_of_logging(store, BLOCKS_IN(table->inline_peak));
	return table->inline_peak >= store->settings.table_bytes && table->inline_bytes < table->inline_peak / 64 &&
	       log_pressure(store) + round * 3 / 2 >= PRESSURE_DUE && time_pressure(store) < PRESSURE_DUE / 16;
}

static bool is_full(const struct store *store)
{
	uint64_t now = pressure(store);
	return now >= PRESSURE_DUE_ASLEEP ||
	       ((now >= PRESSURE_DUE || is_between_rounds(store)) && !pool_a_mirror_sleeps(store->pool));
}

bool repacking_due(const struct store *store)
{
	return tree_free_nodes(store) < store->settings.headroom_nodes / 4 * 3 && !tree_fits_twice(store) &&
	       store->tree.survey.nodes > nodes_when_packed(store, store->state.tree_bytes) + TREE_LEVELS_MAX &&
	       store->budget.repacking_laps <= 1;
}

bool repacking_overdue(const struct store *store)
{
	return tree_free_nodes(store) < store->settings.headroom_nodes / 2 && repacking_due(store);
}

bool touches_suffice(const struct store *store)
{
	struct footprint footprint = store->tree.touches.footprint;
	return footprint_time(store, footprint) >= merge_time_due ||
	       (!tree_fits_twice(store) && footprint.nodes >= tree_free_nodes(store) / 8);
}

bool checkpoint_due(const struct store *store)
{
	return store->writable && !store->failure &&
	       (is_full(store) || store->tree.misplaced || repacking_due(store) ||
		pool_has_unrecorded_changes(store->pool));
}

bool checkpoint_overdue(const struct store *store)
{
	return pressure(store) >= PRESSURE_OVERDUE || repacking_overdue(store);
}
