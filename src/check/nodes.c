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
	uint64_t *reached, *unreached;
	uint64_t tree_bytes;
	bool disordered;
	unsigned level;
	struct table visits[TREE_LEVELS_MAX]; /* for each level, by node number */
	uint64_t rmap_leaves;
	struct node_copies *batch;
};

static void patch_copy(struct walk *walk, const struct node_copy *copy, const struct node_copy *good)
{
	struct patch patch = {copy->address, store_node_blocks(walk->store), .from = good->address};
	bytes_append(&walk->checker->patches, &patch, sizeof(patch));
}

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
		patch_copy(walk, copy, good);
	}
	return good;
}

static void note_disorder(struct walk *walk, uint32_t number)
{
	found(walk->checker, PROBLEM_TREE_ORDER, 0, "node %" PRIu32, number);
	walk->disordered = true;
}

static void plan_visit(struct walk *walk, unsigned level, const struct node_visit *visit)
{
	struct table *visits = &walk->visits[level];
	table_put(visits, (struct key){visit->pointer.number, visits->changes}, visit, sizeof(*visit));
	walk->rmap_leaves +=
		!level && key_type(visit->range.first) == ITEM_RMAP && key_type(visit->range.last) == ITEM_RMAP;
}

static void list_children(struct walk *walk, const struct node_visit *visit, const uint8_t *node, unsigned count)
{
	for (unsigned index = 0; index < count; index++) {
		struct key last = key_preceding(node_child_end(node, index, key_after(visit->range.last)));
		plan_visit(walk, walk->level - 1,
			   &(struct node_visit){node_child(node, index), {node_item(node, index).key, last}});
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
	salvage_offer(walk->checker, &good->header, node, false);
	for (unsigned item = 0; item < count; item++)
		walk->tree_bytes += item_bytes(node_item(node, item).length);
}

static void walk_level(struct walk *walk)
{
	struct node_visit batch[NODE_BATCH];
	struct key_range rest = ALL_KEYS;
	for (size_t length = NODE_BATCH; length == NODE_BATCH && !checker_failed(walk->checker);) {
		struct key key;
		for (length = 0; length < NODE_BATCH &&
				 table_next(&walk->visits[walk->level], rest, &key, &batch[length], sizeof(*batch));
		     length++, rest.first = key_after(key))
			walk->batch[length].number = batch[length].pointer.number;
		node_batch_read(walk->store, walk->batch, length, QUEUE_LONG, STREAM_METADATA);
		for (size_t index = 0; index < length; index++)
			examine(walk, index, &batch[index]);
	}
}

/*
 * The largest table will hold all extents. The inner nodes tell roughly how many there are, so a lack of room for it
 * shows before any leaf is read. Leaves are at least two fifths full.
 */
static void expect_extents(struct walk *walk)
{
	uint64_t each = store_node_room(walk->store) * 2 / 5 / item_bytes(RMAP_VALUE_BYTES);
	table_expect(&walk->checker->spill, walk->rmap_leaves * each, sizeof(struct rmap_record));
}

/* No parent vouches for the node, so its newest copy counts. If it is a leaf, the other copies are made equal. */
static void examine_unreached(struct walk *walk, struct node_copies *node)
{
	node->parentless = true;
	const struct node_copy *newest = node_copies_verify(walk->store, node, NULL);
	if (node->out_of_reach)
		walk->checker->error = -EIO;
	if (!newest || newest->header.level || newest->header.generation > walk->store->state.generation)
		return;
	salvage_offer(walk->checker, &newest->header, newest->bytes, true);
	for (const struct node_copy *copy = node->each; copy < node->each + MIRRORS_MAX; copy++)
		if (copy->address && (!copy->intact || copy->header.checksum != newest->header.checksum))
			patch_copy(walk, copy, newest);
}

static void walk_unreached(struct walk *walk)
{
	for (uint32_t number = 0; number < walk->node_count && !checker_failed(walk->checker);) {
		size_t length = 0;
		for (; length < NODE_BATCH && number < walk->node_count; number++)
			if (bitmap_test(walk->unreached, number))
				walk->batch[length++].number = number;
		node_batch_read(walk->store, walk->batch, length, QUEUE_LONG, STREAM_METADATA);
		for (size_t index = 0; index < length; index++)
			examine_unreached(walk, &walk->batch[index]);
	}
}

/* One that is lost has left all its bits set, and the repair's checkpoint writes it anew. */
static void check_bitmap_nodes(struct walk *walk)
{
	walk->level = BITMAP_LEVEL;
	ARRAY_EACH (struct bitmap_node, node, &walk->store->state.bitmap_nodes) {
		uint32_t number = walk->batch->number = node->pointer.number;
		node_batch_read(walk->store, walk->batch, 1, QUEUE_LONG, STREAM_METADATA);
		if (!good_copy(walk, walk->batch, node->pointer))
			found(walk->checker, PROBLEM_NODE_BITMAP, 0, "its node %" PRIu32 " is destroyed", number);
		bitmap_fill(walk->reached, number, number + 1, true);
	}
}

/* Nodes that are marked as used and were not reached either lay below a destroyed one, or have leaked. */
static void reconcile_bitmap(struct walk *walk, bool broken)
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
	if (unmarked || (leaked && !broken))
		found(checker, PROBLEM_NODE_BITMAP, 0, "%" PRIu64 " in use and not marked, %" PRIu64 " the reverse",
		      unmarked, leaked);
}

static void conclude(struct walk *walk)
{
	struct checker *checker = walk->checker;
	struct checkpoint *state = &walk->store->state;
	bool broken = checker->lost.length || walk->disordered;
	reconcile_bitmap(walk, broken);
	if (!broken && state->tree_bytes != walk->tree_bytes)
		found(checker, PROBLEM_TREE_BYTES, 0, "%" PRIu64 " bytes, should be %" PRIu64, state->tree_bytes,
		      walk->tree_bytes);
	state->tree_bytes = walk->tree_bytes;
	if (checker->lost.length) {
		ARRAY_SORT(struct key_range, &checker->lost, key_compare);
		walk_unreached(walk);
	}
	if (broken && !checker_failed(checker))
		salvage_tree(checker);
}

void check_nodes(struct checker *checker)
{
	struct store *store = &checker->store;
	struct walk walk = {.checker = checker, .store = store, .node_count = checkpoint_node_count(&store->state)};
	walk.reached = allocate(bitmap_bytes(walk.node_count));
	walk.batch = node_batch_create(store);
	walk.unreached = allocate(bitmap_bytes(walk.node_count));

	table_open(&checker->leaves, &checker->spill);
	struct node_visit root = {store->state.root, ALL_KEYS};
	for (unsigned level = 0; level < store->state.levels; level++)
		table_open(&walk.visits[level], &checker->spill);
	if (store->state.levels)
		plan_visit(&walk, store->state.levels - 1U, &root);
	for (walk.level = store->state.levels; walk.level--;) {
		if (!walk.level)
			expect_extents(&walk);
		walk_level(&walk);
		table_close(&walk.visits[walk.level]);
	}
	check_bitmap_nodes(&walk);
	/* A tree that claims to be empty while nodes are in use has lost its root. */
	if (!store->state.levels && store_nodes_in_use(store)) {
		found(checker, PROBLEM_NODE_LOST, 0, "the root");
		bytes_append(&checker->lost, &root.range, sizeof(root.range));
	}
	conclude(&walk);

	table_close(&checker->leaves);
	node_batch_free(walk.batch);
	free(walk.unreached);
	free(walk.reached);
}
