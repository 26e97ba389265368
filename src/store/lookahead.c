#include "store/lookahead.h"

#include "store/store.h"

static int by_number(const void *left, const void *right)
{
	const struct tree_place *a = left, *b = right;
	return COMPARE(a->pointer.number, b->pointer.number);
}

/* Lists the next nodes to read: leaves, unless inner nodes must be read first to find them. Returns the level. */
static unsigned list_places(struct lookahead *window, struct store *store, const struct checkpoint *tree,
			    const struct memtable *changes, struct key first, struct bytes *places)
{
	unsigned level = 0;
	window->end = first;
	for (unsigned count = 0; count < LOOKAHEAD_NODES; count++) {
		const struct change *next = change_earlier(memtable_ceiling(changes, window->end),
							   memtable_ceiling(&store->tree.touches, window->end));
		if (!next)
			break;
		struct tree_place place = tree_locate(store, tree, next->node.key);
		bytes_append(places, &place, sizeof place);
		level = MAX(level, place.level);
		window->end = place.end;
	}
	ARRAY_SORT(struct tree_place, places, by_number);
	return level;
}

static int read_places(struct lookahead *window, struct store *store, const struct bytes *places, unsigned level)
{
	ARRAY_EACH (struct tree_place, place, places)
		if (place->level == level)
			node_prefetch(store, place->pointer, QUEUE_LONG);
	ARRAY_EACH (struct tree_place, place, places) {
		struct node *node;
		if (place->level != level)
			continue;
		int result = node_get(store, place->pointer, level, &node);
		if (result)
			return result;
		bytes_append(&window->pinned, &node, sizeof(struct node *));
	}
	return 0;
}

int lookahead_advance(struct lookahead *window, struct store *store, const struct checkpoint *tree,
		      const struct memtable *changes, struct key first)
{
	int result = 0;
	lookahead_release(window, store);
	for (unsigned level = 1; level && !result;) {
		struct bytes places = {0};
		level = list_places(window, store, tree, changes, first, &places);
		result = read_places(window, store, &places, level);
		bytes_free(&places);
	}
	window->end = result ? KEY_LAST : window->end;
	return result;
}

void lookahead_release(struct lookahead *window, struct store *store)
{
	ARRAY_EACH (struct node *, node, &window->pinned)
		node_put(store, *node);
	bytes_free(&window->pinned);
	window->end = KEY_FIRST;
}
