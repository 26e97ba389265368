#include "store/footprint.h"

#include "store/lookahead.h"
#include "store/store.h"

enum { SPAN_NODES = 64 };
enum { NEAR_SIBLINGS = 4 }; /* passing over so many nodes takes much less than a seek */

void tree_survey(struct store *store)
{
	struct tree_survey survey = {0};
	for (uint64_t word = 0, end = divide_up(checkpoint_node_count(&store->state), SPAN_NODES); word < end; word++) {
		survey.nodes += (uint64_t)__builtin_popcountll(store->state.nodes_used[word]);
		survey.spans += store->state.nodes_used[word] != 0;
	}
	for (unsigned copy = 0; copy < tree_copy_count(store); copy++) {
		const struct queue *queue = tree_copy_queue(store, copy);
		if (!queue)
			continue;
		/* In disk order the seeks are short, and mostly the platter's turn is left. */
		survey.seek = MAX(survey.seek, model_typical_access(&queue->sched.model) / 2);
		survey.node = MAX(survey.node, model_transfer(&queue->sched.model, tree_node_block(store, 0, copy),
							      store_node_blocks(store)));
	}
	store->tree.survey = survey;
}

/* The first key that belongs in the parent's child `index`, which may be one past the last. */
static struct key child_bound(const struct tree_place *place, unsigned index)
{
	return index ? node_child_end(place->parent->bytes, index - 1, place->parent_end) : place->parent_first;
}

struct tree_place tree_locate(struct store *store, const struct checkpoint *tree, struct key key)
{
	struct tree_place place = {tree->root, tree->levels - 1U, KEY_FIRST, KEY_LAST};
	while (place.level) {
		const struct node *node = node_find(store, place.pointer);
		if (!node || node->state != NODE_READY || node->header.level != place.level)
			break;
		place = (struct tree_place){.level = place.level - 1,
					    .parent = node,
					    .index = node_child_with(node->bytes, key),
					    .parent_first = place.first,
					    .parent_end = place.end};
		place.pointer = node_child(node->bytes, place.index);
		place.first = child_bound(&place, place.index);
		place.end = child_bound(&place, place.index + 1);
	}
	return place;
}

static bool has_change(const struct memtable *table, struct key first, struct key end)
{
	const struct change *change = memtable_ceiling(table, first);
	return change && key_before(change->node.key, end);
}

/* Whether one of the siblings from `low` to `high` has a change, and they lie together on the disk. */
static bool is_on_the_way(const struct memtable *table, const struct tree_place *place, unsigned low, unsigned high)
{
	return llabs((int64_t)node_child(place->parent->bytes, high).number -
		     node_child(place->parent->bytes, low).number) <= INT64_C(2) * NEAR_SIBLINGS &&
	       has_change(table, child_bound(place, low), child_bound(place, high + 1));
}

/* Counts the nodes that a change of this key is the first to touch. */
static void count_key(struct store *store, struct memtable *table, struct key key)
{
	struct tree_place place = tree_locate(store, &store->state, key);
	unsigned nodes = !has_change(table, place.first, place.end), near = 0;
	if (place.level) {
		/* Nothing is known of the nodes below, so each key may have its own. */
		nodes += map_find(&table->changes, key) ? 0 : place.level;
	} else if (nodes && place.parent) {
		unsigned index = place.index, last = place.parent->header.count - 1U;
		nodes += !has_change(table, place.parent_first, place.parent_end);
		near = is_on_the_way(table, &place, index - MIN(index, NEAR_SIBLINGS), index) ||
		       is_on_the_way(table, &place, index, MIN(index + NEAR_SIBLINGS, last));
	}
	table->footprint.nodes += nodes;
	table->footprint.seeks += nodes - near;
}

void footprint_put(struct store *store, struct memtable *table, struct item_view change)
{
	const struct tree_survey *survey = &store->tree.survey;
	/* Rewriting all of a small tree costs so little that counting is not worth its time. */
	if (!store->state.levels || survey->spans * SPAN_NODES <= store->settings.headroom_nodes / 16)
		table->footprint = (struct footprint){survey->nodes, survey->spans};
	else
		count_key(store, table, change.key);
	memtable_put(table, change);
}

/*
 * Each window of the lookahead is read in one sweep over the zones, and each copy is written in one. The new nodes fill
 * the gaps that earlier merges have left, so they are taken to be as scattered as the old ones.
 */
nanos footprint_time(const struct store *store, struct footprint footprint)
{
	const struct tree_survey *survey = &store->tree.survey;
	nanos nodes = (nanos)MIN(footprint.nodes, survey->nodes);
	nanos seeks = (nanos)footprint.seeks * survey->seek;
	nanos sweep = (nanos)survey->spans * MAX(SPAN_NODES * survey->node, survey->seek);
	nanos reading = MIN(seeks, (1 + nodes / LOOKAHEAD_NODES) * sweep) + nodes * survey->node;
	nanos writing = MIN(seeks, sweep) + nodes * survey->node;
	return reading + (1 + store->state.duplicated) * writing;
}
