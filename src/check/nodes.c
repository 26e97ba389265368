/*
 * The tree as a structure: every copy of every node, a level at a time and in disk order. This pass does not use the
 * store's lookups, because those stop at the first good copy and trust the order of keys.
 */
#include "base/bitmap.h"
#include "check/checker.h"
#include "store/node_copies.h"
#include "store/zones.h"

struct node_visit {
	struct node_pointer pointer;
	struct key_range range; /* the keys that its parent allows the node to have */
};

struct walk {
	struct checker *checker;
	struct store *store;
	uint32_t node_count;
	uint64_t *reached, *leaves, *unreached;
	uint64_t tree_bytes;
	bool disordered;
	unsigned level;
	struct bytes children; /* visits of the next level */
	struct node_copies *batch;
};

static const struct node_copy *good_copy(struct walk *walk, struct node_copies *node, struct node_pointer pointer)
{
	struct store *store = walk->store;
	const struct node_copy *good = node_copies_verify(store, node, &pointer);
	if (node->out_of_reach)
		walk->checker->error = -EIO;
	if (!good || good->header.level != walk->level)
		return NULL;
	for (const struct node_copy *copy = node->each; copy < node->each + MIRRORS_MAX; copy++) {
		if (!copy->bad)
			continue;
		found(walk->checker, PROBLEM_NODE_COPY, 0, "node %" PRIu32 " on %s", node->number,
		      pool_device_name(store->pool, address_device(copy->address)));
		struct patch patch = {copy->address, store_node_blocks(store), .from = good->address};
		bytes_append(&walk->checker->patches, &patch, sizeof(patch));
	}
	return good;
}

static struct key key_preceding(struct key key)
{
	return (struct key){key.high - (key.low == 0), key.low - 1};
}

static void note_disorder(struct walk *walk, uint32_t number)
{
	found(walk->checker, PROBLEM_TREE_ORDER, 0, "node %" PRIu32, number);
	walk->disordered = true;
}

static void list_children(struct walk *walk, const struct node_visit *visit, const uint8_t *node, unsigned count)
{
	for (unsigned index = 0; index < count; index++) {
		struct item_view item = node_item(node, index);
		struct node_visit child = {node_pointer_decode(item.value), {item.key, visit->range.last}};
		if (index + 1 < count)
			child.range.last = key_preceding(node_item(node, index + 1).key);
		bytes_append(&walk->children, &child, sizeof(child));
	}
}

static void examine(struct walk *walk, size_t index, const struct node_visit *visit)
{
	uint32_t number = visit->pointer.number;
	const struct node_copy *good = good_copy(walk, &walk->batch[index], visit->pointer);
	if (!good) {
		found(walk->checker, PROBLEM_NODE_LOST, 0, "node %" PRIu32 ", level %u", number, walk->level);
		bytes_append(&walk->checker->lost, &visit->range, sizeof(visit->range));
		return;
	}
	if (bitmap_test(walk->reached, number)) {
		note_disorder(walk, number);
		return;
	}
	bitmap_fill(walk->reached, number, number + 1, true);
	const uint8_t *node = good->bytes;
	unsigned count = good->header.count;
	bool is_root = walk->level + 1 == walk->store->state.levels;
	if ((!is_root && !key_equal(node_item(node, 0).key, visit->range.first)) ||
	    key_before(visit->range.last, node_item(node, count - 1).key))
		note_disorder(walk, number);
	if (walk->level) {
		list_children(walk, visit, node, count);
		return;
	}
	bitmap_fill(walk->leaves, number, number + 1, true);
	for (unsigned item = 0; item < count; item++)
		walk->tree_bytes += item_bytes(node_item(node, item).length);
}

static int compare_visits(const void *a, const void *b)
{
	return COMPARE(((const struct node_visit *)a)->pointer.number, ((const struct node_visit *)b)->pointer.number);
}

static void walk_level(struct walk *walk)
{
	struct bytes visits = walk->children;
	size_t count = ARRAY_COUNT(struct node_visit, &visits);
	walk->children = (struct bytes){0};
	ARRAY_SORT(struct node_visit, &visits, compare_visits);
	for (size_t first = 0; first < count && !walk->checker->error; first += NODE_BATCH) {
		const struct node_visit *batch = ARRAY_AT(struct node_visit, &visits, first);
		size_t length = MIN(count - first, (size_t)NODE_BATCH);
		for (size_t index = 0; index < length; index++)
			walk->batch[index].number = batch[index].pointer.number;
		node_batch_read(walk->store, walk->batch, length, QUEUE_LONG, STREAM_METADATA);
		for (size_t index = 0; index < length; index++)
			examine(walk, index, &batch[index]);
	}
	bytes_free(&visits);
}

/*
 * Copies a leaf's items into the memtable, unless the log has a newer change of the key. Returns whether it took any.
 */
static bool import_leaf(struct walk *walk, const uint8_t *node, unsigned count, bool only_lost)
{
	bool any = false;
	for (unsigned index = 0; index < count; index++) {
		struct item_view view = node_item(node, index);
		if (map_find(&walk->store->active.changes, view.key) ||
		    (only_lost && !item_was_lost(walk->checker, view.key)))
			continue;
		item_put(walk->checker, view);
		any = true;
	}
	return any;
}

/* Salvages the items of those `nodes` that are leaves. The leaves stay marked as used until the repair is durable. */
static void import_leaves(struct walk *walk, const uint64_t *nodes, bool only_lost)
{
	walk->batch->parentless = true;
	for (uint32_t number = 0; number < walk->node_count; number++) {
		if (!bitmap_test(nodes, number))
			continue;
		walk->batch->number = number;
		node_batch_read(walk->store, walk->batch, 1, QUEUE_LONG, STREAM_METADATA);
		const struct node_copy *newest = node_copies_verify(walk->store, walk->batch, NULL);
		if (walk->batch->out_of_reach)
			walk->checker->error = -EIO;
		if (newest && !newest->header.level &&
		    (!only_lost || newest->header.generation <= walk->store->state.generation) &&
		    import_leaf(walk, newest->bytes, newest->header.count, only_lost))
			bitmap_fill(walk->store->state.nodes_used, number, number + 1, true);
	}
}

static int compare_ranges(const void *a, const void *b)
{
	const struct key_range *left = a, *right = b;
	return key_before(right->first, left->first) - key_before(left->first, right->first);
}

/* Nodes that are marked as used and were not reached either lay below a destroyed one, or have leaked. */
static void reconcile_bitmap(struct walk *walk)
{
	struct checker *checker = walk->checker;
	uint64_t *used = walk->store->state.nodes_used, unmarked = 0, leaked = 0;
	for (uint32_t number = 0; number < walk->node_count; number++) {
		bool reached = bitmap_test(walk->reached, number);
		if (reached == bitmap_test(used, number))
			continue;
		bitmap_fill(used, number, number + 1, reached);
		bitmap_fill(walk->unreached, number, number + 1, !reached);
		unmarked += reached;
		leaked += !reached;
	}
	if (unmarked || (leaked && !checker->rewrite_tree))
		found(checker, PROBLEM_NODE_BITMAP, 0, "%" PRIu64 " in use and not marked, %" PRIu64 " the reverse",
		      unmarked, leaked);
}

static void conclude(struct walk *walk)
{
	struct checker *checker = walk->checker;
	struct checkpoint *state = &walk->store->state;
	checker->rewrite_tree = checker->lost.length || walk->disordered;
	reconcile_bitmap(walk);
	if (!checker->rewrite_tree && state->tree_bytes != walk->tree_bytes)
		found(checker, PROBLEM_TREE_BYTES, 0, "%" PRIu64 " bytes, should be %" PRIu64, state->tree_bytes,
		      walk->tree_bytes);
	state->tree_bytes = walk->tree_bytes;
	if (checker->lost.length) {
		ARRAY_SORT(struct key_range, &checker->lost, compare_ranges);
		walk->store->tree.skips_damage = true;
		import_leaves(walk, walk->unreached, true);
	}
	if (walk->disordered) {
		/* All items go into the memtable, and the repair's checkpoint merges them into an empty tree. */
		import_leaves(walk, walk->leaves, false);
		state->levels = 0;
		state->root = (struct node_pointer){0};
		state->tree_bytes = 0;
	}
}

void check_nodes(struct checker *checker)
{
	struct store *store = &checker->store;
	struct walk walk = {.checker = checker, .store = store, .node_count = checkpoint_node_count(&store->state)};
	walk.reached = allocate(bitmap_bytes(walk.node_count));
	walk.leaves = allocate(bitmap_bytes(walk.node_count));
	walk.batch = node_batch_create(store);
	walk.unreached = allocate(bitmap_bytes(walk.node_count));

	struct node_visit root = {store->state.root, {KEY_FIRST, KEY_LAST}};
	bytes_append(&walk.children, &root, sizeof(root));
	for (walk.level = store->state.levels; walk.level--;)
		walk_level(&walk);
	/* A tree that claims to be empty while nodes are in use has lost its root. */
	if (!store->state.levels && store_nodes_in_use(store)) {
		found(checker, PROBLEM_NODE_LOST, 0, "the root");
		bytes_append(&checker->lost, &root.range, sizeof(root.range));
	}
	conclude(&walk);

	bytes_free(&walk.children);
	node_batch_free(walk.batch);
	free(walk.unreached);
	free(walk.leaves);
	free(walk.reached);
}
