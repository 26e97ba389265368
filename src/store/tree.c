/* Lookups in the tree. */
#include "store/store.h"

struct lookup {
	struct store *store;
	struct key first, last;
	struct item_view *item;
};

static int search_node(struct lookup *lookup, struct node_pointer pointer, unsigned level, const struct key *lowest);

static int search_children(struct lookup *lookup, const struct node *node)
{
	for (unsigned index = node_child_with(node->bytes, lookup->first); index < node->header.count; index++) {
		struct item_view child = node_item(node->bytes, index);
		if (key_before(lookup->last, child.key))
			break;
		struct node_pointer pointer = node_pointer_decode(child.value);
		if (!node_is_cached(lookup->store, pointer) && !this_task(lookup->store->runtime)->cache_only)
			node_prefetch_around(lookup->store, node, index);
		int result = search_node(lookup, pointer, node->header.level - 1U, &child.key);
		if (result != -ENOENT)
			return result;
	}
	return -ENOENT;
}

static int search_leaf(struct lookup *lookup, const struct node *node)
{
	unsigned index = node_search(node->bytes, lookup->first);
	if (index == node->header.count)
		return -ENOENT;
	*lookup->item = node_item(node->bytes, index);
	return key_before(lookup->last, lookup->item->key) ? -ENOENT : 0;
}

static int search_node(struct lookup *lookup, struct node_pointer pointer, unsigned level, const struct key *lowest)
{
	struct store *store = lookup->store;
	bool sleeps = !node_is_cached(store, pointer);
	if (sleeps && this_task(store->runtime)->cache_only && !node_find(store, pointer)) {
		this_task(store->runtime)->cache_missed = true;
		return -ENODATA;
	}
	struct node *node;
	int result = node_get(store, pointer, level, &node);
	if (!result) {
		if (sleeps)
			result = -EAGAIN;
		else if (lowest && !key_equal(*lowest, node_item(node->bytes, 0).key))
			result = store->tree.skips_damage ? -ENOENT : store_damaged(store, *lowest);
		else
			result = level ? search_children(lookup, node) : search_leaf(lookup, node);
		node_put(store, node);
	} else if (store->tree.skips_damage) {
		result = sleeps ? -EAGAIN : -ENOENT;
	}
	return result;
}

int tree_next(struct store *store, struct key first, struct key last, struct item_view *item)
{
	struct lookup lookup = {store, first, last, item};
	if (!store->state.levels || key_equal(first, KEY_LAST))
		return -ENOENT;
	return search_node(&lookup, store->state.root, store->state.levels - 1U, NULL);
}

bool tree_is_cached(struct store *store, struct key key, bool fetch)
{
	struct node_pointer pointer = store->state.root;
	for (unsigned level = store->state.levels; level--;) {
		const struct node *node = node_find(store, pointer);
		if (!node && fetch)
			node_prefetch(store, pointer, QUEUE_LONG);
		if (!node || node->state != NODE_READY || node->header.level != level)
			return node && !level && node->state == NODE_UNCHECKED;
		pointer = level ? node_child(node->bytes, node_child_with(node->bytes, key)) : pointer;
	}
	return true;
}

enum freshness tree_node_freshness(struct store *store, const struct node_header *header, const void *bytes)
{
	struct node_pointer pointer = store->state.root;
	struct key first = node_item(bytes, 0).key;
	ARRAY_EACH (struct bitmap_node, node, &store->state.bitmap_nodes)
		if (node->pointer.number == header->number)
			return node->pointer.checksum == header->checksum ? NODE_CURRENT : NODE_STALE;
	for (unsigned level = store->state.levels; level > header->level + 1U; level--) {
		struct node *parent;
		if (node_get(store, pointer, level - 1, &parent))
			return NODE_PARENT_LOST;
		pointer = node_child(parent->bytes, node_child_with(parent->bytes, first));
		node_put(store, parent);
	}
	return pointer.number == header->number && pointer.checksum == header->checksum ? NODE_CURRENT : NODE_STALE;
}
