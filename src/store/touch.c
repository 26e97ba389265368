#include "store/touch.h"

#include "store/lookahead.h"
#include "store/pressure.h"

struct touch_walk {
	struct store *store;
	uint32_t from;
	struct key cursor; /* the keys before this are done */
	unsigned visits;   /* of inner nodes */
};

/* The node has the keys from `first` to before `end`. Returns false when enough is touched for one checkpoint. */
static bool visit(struct touch_walk *walk, struct node_pointer pointer, unsigned level, struct key first,
		  struct key end)
{
	struct store *store = walk->store;
	struct node *node;
	bool goes_on = true, wanted = pointer.number >= walk->from && !key_before(first, walk->cursor);
	if (wanted)
		footprint_put(store, &store->tree.touches, (struct item_view){.key = first});
	if (level && !node_get(store, pointer, level, &node)) {
		runtime_count_work(store->runtime, 1 + node->header.count / 16U);
		runtime_may_sleep(store->runtime);
		for (unsigned index = node_child_with(node->bytes, walk->cursor); index < node->header.count && goes_on;
		     index++)
			goes_on = visit(walk, node_child(node->bytes, index), level - 1,
					node_item(node->bytes, index).key, node_child_end(node->bytes, index, end));
		node_put(store, node);
		return goes_on && ++walk->visits < LOOKAHEAD_NODES;
	}
	walk->cursor = end;
	return !wanted || !touches_suffice(store);
}

void touch_nodes(struct store *store, uint32_t from, struct key *cursor)
{
	ASSERT_HELD(store->runtime, &store->checkpointing);
	struct touch_walk walk = {store, from, *cursor};
	bool done =
		!store->state.levels || visit(&walk, store->state.root, store->state.levels - 1U, KEY_FIRST, KEY_LAST);
	*cursor = done ? KEY_LAST : walk.cursor;
}

void touch_for_repacking(struct store *store)
{
	struct budget *budget = &store->budget;
	if (!repacking_due(store))
		return;
	if (key_equal(budget->repacked, KEY_LAST)) {
		budget->repacked = KEY_FIRST;
		budget->repacking_laps++;
	}
	touch_nodes(store, 0, &budget->repacked);
}
