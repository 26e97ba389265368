/*
 * Makes a tree out of loose leaves, wherever they were found. The leaves stay where they are, under new inner nodes
 * that exist only in the node cache until the repair is written. So a salvage needs a thousandth of the tree's size in
 * memory, and no more than that on the disk.
 *
 * Only a leaf whose keys overlap another's is dissolved: its items become repairs.
 */
#include "base/bitmap.h"
#include "check/checker.h"
#include "store/node_copies.h"

struct leaf {
	struct key_range range;
	struct node_pointer pointer;
	uint32_t bytes; /* of its items */
	bool only_lost; /* it counts only for keys that destroyed nodes covered */
	bool tangled;	/* it cannot be used whole */
};

void salvage_offer(struct checker *checker, const struct node_header *header, const void *node, bool only_lost)
{
	struct leaf leaf = {.pointer = {header->number, header->checksum}, .only_lost = only_lost};
	for (unsigned index = 0; index < header->count; index++) {
		struct item_view item = node_item(node, index);
		if (only_lost && !node_was_lost(checker, item.key)) {
			leaf.tangled = true;
			continue;
		}
		leaf.range = (struct key_range){leaf.bytes ? leaf.range.first : item.key, item.key};
		leaf.bytes += (uint32_t)item_bytes(item.length);
	}
	if (leaf.bytes)
		table_put(&checker->leaves, (struct key){!only_lost, header->number}, &leaf, sizeof(leaf));
}

/* The new inner nodes. Each level has one node in the making. */
struct index {
	struct checker *checker;
	struct bytes children[TREE_LEVELS_MAX]; /* pointers to nodes of that level, as changes */
};

static size_t child_count(const struct index *index, unsigned level)
{
	return index->children[level].length / item_bytes(NODE_POINTER_BYTES);
}

static void add_child(struct index *index, unsigned level, struct key first, struct node_pointer pointer);

static void make_parent(struct index *index, unsigned level)
{
	struct store *store = &index->checker->store;
	struct bytes *children = &index->children[level], *made = &index->checker->inner_nodes;
	struct node_header header = {.number = UINT32_MAX - (uint32_t)ARRAY_COUNT(struct node *, made),
				     .level = (uint16_t)(level + 1)};
	struct item_view *items = allocate((child_count(index, level) + 1) * sizeof(*items));
	for (const uint8_t *at = children->data;
	     change_next(&at, children->data + children->length, &items[header.count]);)
		header.count++;
	uint8_t *bytes = allocate_aligned(store_node_bytes(store));
	node_encode(&header, items, bytes, store_node_bytes(store));
	/* The node stays pinned, so the cache grows by as much. Else lookups would be left without room. */
	uint64_t *cache_bytes = &store->settings.node_cache_bytes;
	*cache_bytes = MAX(*cache_bytes, (uint64_t)NODE_BATCH * store_node_bytes(store)) + store_node_bytes(store);
	struct node *node = node_adopt(store, &header, bytes);
	bytes_append(made, &node, sizeof(struct node *));
	children->length = 0;
	add_child(index, level + 1, items[0].key, (struct node_pointer){header.number, header.checksum});
	free(items);
}

static void add_child(struct index *index, unsigned level, struct key first, struct node_pointer pointer)
{
	uint8_t value[NODE_POINTER_BYTES];
	if (index->children[level].length + item_bytes(sizeof(value)) > store_node_room(&index->checker->store))
		make_parent(index, level);
	node_pointer_encode(pointer, value);
	change_append(&index->children[level], (struct item_view){first, sizeof(value), value});
}

static void finish_index(struct index *index, struct tree_repairs *tree)
{
	unsigned level = 0;
	for (; child_count(index, level) > 1 || child_count(index, level + 1); level++)
		make_parent(index, level);
	if (child_count(index, level)) {
		tree->root = node_pointer_decode(index->children[level].data + ITEM_OVERHEAD);
		tree->levels = (uint8_t)(level + 1);
	}
	for (level = 0; level < TREE_LEVELS_MAX; level++)
		bytes_free(&index->children[level]);
}

/* Leaves with one first key become one tangled record, which covers them all. */
static void sort_leaves(struct checker *checker, struct table *sorted)
{
	struct leaf leaf, twin;
	TABLE_EACH (&checker->leaves, at, &leaf) {
		bitmap_fill(checker->store.state.nodes_used, leaf.pointer.number, leaf.pointer.number + 1, true);
		if (table_get(sorted, leaf.range.first, &twin, sizeof(twin))) {
			leaf.tangled = true;
			leaf.range.last = key_max(leaf.range.last, twin.range.last);
		}
		table_put(sorted, leaf.range.first, &leaf, sizeof(leaf));
	}
}

static void adopt_leaves(struct checker *checker, struct table *sorted, struct tree_repairs *tree)
{
	struct index index = {checker};
	struct key untouched = KEY_FIRST; /* no earlier leaf reaches this key */
	struct leaf leaf;
	TABLE_EACH (sorted, at, &leaf) {
		struct key next;
		if (!leaf.tangled && !key_before(at, untouched) &&
		    !table_next(sorted, (struct key_range){key_after(at), leaf.range.last}, &next, NULL, 0)) {
			add_child(&index, 0, at, leaf.pointer);
			bitmap_fill(tree->leaves, leaf.pointer.number, leaf.pointer.number + 1, true);
			tree->tree_bytes += leaf.bytes;
		}
		untouched = key_max(untouched, key_after(leaf.range.last));
	}
	finish_index(&index, tree);
}

/* The log's change of a key counts before any leaf's item, and then the leaf that is dissolved first. */
static void dissolve(struct checker *checker, const struct leaf *leaf)
{
	struct store *store = &checker->store;
	struct node *node;
	checker->error = node_get(store, leaf->pointer, 0, &node);
	if (checker->error)
		return;
	for (unsigned index = 0; index < node->header.count; index++) {
		struct item_view item = node_item(node->bytes, index);
		if ((!leaf->only_lost || node_was_lost(checker, item.key)) &&
		    !map_find(&store->active.changes, item.key) && !table_has(&checker->repairs, item.key))
			item_rescue(checker, item);
	}
	node_put(store, node);
}

void salvage_tree(struct checker *checker)
{
	struct checkpoint *state = &checker->store.state;
	struct tree_repairs *tree = &checker->tree;
	struct table sorted;
	tree->leaves = allocate(bitmap_bytes(checkpoint_node_count(state)));
	table_open(&sorted, &checker->spill);
	sort_leaves(checker, &sorted);
	adopt_leaves(checker, &sorted, tree);
	table_close(&sorted);

	struct leaf leaf;
	TABLE_EACH (&checker->leaves, at, &leaf)
		if (!checker->error && !bitmap_test(tree->leaves, leaf.pointer.number))
			dissolve(checker, &leaf);
	/* The merge judges by the size of the tree whether all repairs fit in one checkpoint. */
	state->tree_bytes = MAX(state->tree_bytes, tree->tree_bytes);
	checker->recorded_root = state->root;
	checker->recorded_levels = state->levels;
	salvage_show(checker, true);
}

void salvage_show(struct checker *checker, bool salvaged)
{
	if (!checker->tree.leaves)
		return;
	checker->store.state.root = salvaged ? checker->tree.root : checker->recorded_root;
	checker->store.state.levels = salvaged ? checker->tree.levels : checker->recorded_levels;
}

void salvage_free(struct checker *checker)
{
	ARRAY_EACH (struct node *, node, &checker->inner_nodes)
		node_put(&checker->store, *node);
	bytes_free(&checker->inner_nodes);
	free(checker->tree.leaves);
}
