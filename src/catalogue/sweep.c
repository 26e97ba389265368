/*
 * Copying the tree's leaves to a catalogue. Nodes never change, so a checksum tells what the catalogue has already: a
 * whole index if the tree still has the *branch*, the node of level 1, that it was made from; or else single leaves.
 *
 * Without `checkpointing` the tree may be replaced at any sleep. The index in the making then ends where it is, and the
 * sweep goes on from that key in the new tree. The next sweep finds all those leaves in place.
 */
#include "catalogue/catalogue.h"

enum { READAHEAD_LEAVES = 64 };

struct sweep {
	struct catalogue *catalogue;
	struct store *store;
	struct key next;      /* the leaves before this key are done */
	uint64_t generation;  /* of the tree that the current branch is from */
	struct bytes indexes; /* the new list */
	bool *kept;	      /* for each old index: it is in the new list */
	bool has_gaps;	      /* among the old indexes */
	struct doubts doubts;
	uint64_t copied;
};

struct leaf {
	struct key first, end;
	struct node_pointer pointer; /* in the tree */
	bool known;		     /* the old list has it, */
	uint32_t cell;		     /* in this cell, or as a gap */
	bool copies;		     /* it is to be copied */
};

struct branch {
	struct node_pointer pointer;
	struct key first, end;
	struct bytes leaves;
};

static bool tree_was_replaced(const struct sweep *sweep)
{
	return sweep->store->state.generation != sweep->generation;
}

/* node_get, or -EAGAIN if the pointer may be stale. */
static int get_node(struct sweep *sweep, struct node_pointer pointer, unsigned level, struct node **node)
{
	return tree_was_replaced(sweep) ? -EAGAIN : node_get(sweep->store, pointer, level, node);
}

/* Finds the branch for the next key, without reading it. A root that is a leaf stands for its own branch. */
static int find_branch(struct sweep *sweep, struct branch *branch)
{
	const struct checkpoint *tree = &sweep->store->state;
	sweep->generation = tree->generation;
	*branch = (struct branch){tree->root, KEY_FIRST, KEY_LAST};
	for (unsigned level = tree->levels; level-- > 2;) {
		struct node *node;
		int result = get_node(sweep, branch->pointer, level, &node);
		if (result)
			return result;
		unsigned child = node_child_with(node->bytes, sweep->next);
		branch->pointer = node_child(node->bytes, child);
		branch->first = node_item(node->bytes, child).key;
		branch->end = node_child_end(node->bytes, child, branch->end);
		node_put(sweep->store, node);
	}
	return tree_was_replaced(sweep) ? -EAGAIN : 0;
}

/* Lists the branch's leaves from the next key on. Returns how many it has in all. */
static int list_leaves(struct sweep *sweep, struct branch *branch)
{
	bool is_leaf = sweep->store->state.levels == 1;
	struct node *node;
	int result = get_node(sweep, branch->pointer, !is_leaf, &node);
	if (result)
		return result;
	unsigned count = is_leaf ? 1 : node->header.count;
	for (unsigned child = node_search(node->bytes, sweep->next); child < count; child++) {
		struct leaf leaf = {node_item(node->bytes, child).key,
				    child + 1 < count ? node_item(node->bytes, child + 1).key : branch->end,
				    is_leaf ? branch->pointer : node_child(node->bytes, child)};
		bytes_append(&branch->leaves, &leaf, sizeof leaf);
	}
	node_put(sweep->store, node);
	return (int)count;
}

static const struct index_entry *old_index(const struct sweep *sweep, struct key key)
{
	const struct bytes *indexes = &sweep->catalogue->indexes;
	return indexes->length ? ARRAY_AT(struct index_entry, indexes, index_search(indexes, key)) : NULL;
}

/* The leaf of the old list that the key belongs in; all zero if there is none, or its index cannot be read. */
static struct node_pointer old_leaf(const struct sweep *sweep, struct key key)
{
	struct index_entry *entry = (struct index_entry *)old_index(sweep, key);
	struct node *index;
	if (!entry || !entry->pointer.number)
		return (struct node_pointer){0};
	if (catalogue_node_get(sweep->store, sweep->catalogue->device, entry->pointer, 1, &index)) {
		entry->source = entry->pointer.number = 0;
		return (struct node_pointer){0};
	}
	struct node_pointer pointer = node_child(index->bytes, node_child_with(index->bytes, key));
	node_put(sweep->store, index);
	return pointer;
}

static void judge(struct sweep *sweep, struct leaf *leaf)
{
	struct node_pointer old = old_leaf(sweep, leaf->first);
	const uint8_t *use = old.number ? cell_use(sweep->catalogue, old.number) : NULL;
	leaf->known =
		old.checksum == leaf->pointer.checksum && (!old.number || (use && !(*use & (CELL_DAMAGED | CELL_BAD))));
	leaf->cell = leaf->known ? old.number : 0;
	if (!leaf->known || (!leaf->cell && doubts_overlap(&sweep->doubts, leaf->first, leaf->end)))
		leaf->copies = leaf_is_needed(sweep->store, sweep->catalogue->device, leaf->first, leaf->end);
	runtime_count_work(sweep->store->runtime, 1);
}

static bool maps_own_blocks(const struct sweep *sweep, struct item_view item)
{
	return item.value && key_type(item.key) == ITEM_RMAP &&
	       address_device(item.key.low) == sweep->catalogue->device;
}

static bool old_leaves_have(const struct sweep *sweep, struct item_view item)
{
	struct node_pointer pointer = old_leaf(sweep, item.key);
	struct node *leaf;
	if (!pointer.number || catalogue_node_get(sweep->store, sweep->catalogue->device, pointer, 0, &leaf))
		return false;
	struct item_view old = node_item(leaf->bytes, node_child_with(leaf->bytes, item.key));
	bool same =
		key_equal(old.key, item.key) && old.length == item.length && !memcmp(old.value, item.value, old.length);
	node_put(sweep->store, leaf);
	return same;
}

/* The reverse map comes before the checksums, so its new items can raise their doubts in the same sweep. */
static void raise_doubts(struct sweep *sweep, const struct node *leaf)
{
	const struct key own = item_key(ITEM_RMAP, 0, address_of(sweep->catalogue->device, 0));
	for (unsigned at = node_search(leaf->bytes, own);
	     sweep->has_gaps && at < leaf->header.count && maps_own_blocks(sweep, node_item(leaf->bytes, at)); at++) {
		runtime_count_work(sweep->store->runtime, 1);
		if (!old_leaves_have(sweep, node_item(leaf->bytes, at)))
			doubts_add(&sweep->doubts, node_item(leaf->bytes, at));
	}
}

static int copy_leaf(struct sweep *sweep, struct leaf *leaf)
{
	struct node *node;
	int result = get_node(sweep, leaf->pointer, 0, &node);
	if (result)
		return result;
	raise_doubts(sweep, node);
	result = cell_take(sweep->catalogue, &leaf->cell);
	result = result ? result : cell_write(sweep->catalogue, leaf->cell, node->bytes);
	node_put(sweep->store, node);
	sweep->copied++;
	return result;
}

/* Leaves are judged ahead, so that those to be copied are read in one sweep. Checksums wait for the doubts. */
static struct leaf *judge_ahead(struct sweep *sweep, struct leaf *leaf, const struct leaf *end)
{
	bool before_sums = key_type(leaf->first) < ITEM_SUMS;
	for (unsigned reads = 0;
	     leaf < end && reads < READAHEAD_LEAVES && before_sums == (key_type(leaf->first) < ITEM_SUMS); leaf++) {
		runtime_may_sleep(sweep->store->runtime);
		judge(sweep, leaf);
		if (leaf->copies && !tree_was_replaced(sweep))
			node_prefetch(sweep->store, leaf->pointer, QUEUE_LONG);
		reads += leaf->copies;
	}
	return leaf;
}

/* Drops from the branch the leaves that it did not get to before the tree was replaced. */
static int copy_leaves(struct sweep *sweep, struct branch *branch)
{
	struct leaf *first = ARRAY_AT(struct leaf, &branch->leaves, 0), *judged = first;
	const struct leaf *end = first + ARRAY_COUNT(struct leaf, &branch->leaves);
	for (struct leaf *leaf = first; leaf < end; leaf++) {
		judged = leaf == judged ? judge_ahead(sweep, leaf, end) : judged;
		int result = task_is_cancelled(sweep->store->runtime) ? -ECANCELED : 0;
		result = result || !leaf->copies ? result : copy_leaf(sweep, leaf);
		if (result == -EAGAIN) {
			branch->end = leaf->first;
			branch->leaves.length = (size_t)(leaf - first) * sizeof *leaf;
			return 0;
		}
		if (result)
			return result;
		cell_mark(sweep->catalogue, leaf->cell, CELL_TAKEN, 0);
	}
	return 0;
}

static int write_index(struct sweep *sweep, const struct branch *branch, uint64_t source)
{
	struct store *store = sweep->store;
	size_t count = ARRAY_COUNT(struct leaf, &branch->leaves);
	const struct leaf *leaves = ARRAY_AT(struct leaf, &branch->leaves, 0);
	struct index_entry entry = {leaves[0].first, source};
	int result = cell_take(sweep->catalogue, &entry.pointer.number);
	if (result)
		return result;
	struct item_view *items = allocate(count * sizeof *items);
	uint8_t(*values)[NODE_POINTER_BYTES] = allocate(count * sizeof *values);
	for (size_t at = 0; at < count; at++) {
		node_pointer_encode((struct node_pointer){leaves[at].cell, leaves[at].pointer.checksum}, values[at]);
		items[at] = (struct item_view){leaves[at].first, NODE_POINTER_BYTES, values[at]};
		entry.gaps = (uint16_t)(entry.gaps + !leaves[at].cell);
	}
	struct node_header header = {
		.generation = sweep->generation, .number = entry.pointer.number, .level = 1, .count = (uint16_t)count};
	uint8_t *bytes = allocate_aligned(store_node_bytes(store));
	memcpy(header.volume, store->pool->label.volume, UUID_BYTES);
	node_encode(&header, items, bytes, store_node_bytes(store));
	free(values);
	free(items);
	entry.pointer.checksum = header.checksum;
	bytes_append(&sweep->indexes, &entry, sizeof entry);
	struct node *node = catalogue_node_adopt(store, &header, bytes);
	result = cell_write(sweep->catalogue, entry.pointer.number, node->bytes);
	node_put(store, node);
	return result;
}

static void keep_index(struct sweep *sweep, const struct index_entry *entry)
{
	sweep->kept[entry - ARRAY_AT(struct index_entry, &sweep->catalogue->indexes, 0)] = true;
	bytes_append(&sweep->indexes, entry, sizeof *entry);
}

static bool is_made_from(const struct sweep *sweep, const struct index_entry *old, const struct branch *branch)
{
	return old && old->source == branch->pointer.checksum && !key_before(old->first, sweep->next);
}

static int remake_index(struct sweep *sweep, struct branch *branch, const struct index_entry *old)
{
	uint64_t copied = sweep->copied;
	int count = list_leaves(sweep, branch);
	int result = count < 0 ? count : branch->leaves.length ? copy_leaves(sweep, branch) : 0;
	if (result || !branch->leaves.length)
		return result;
	bool whole = ARRAY_COUNT(struct leaf, &branch->leaves) == (size_t)count;
	if (!whole || sweep->copied != copied || !is_made_from(sweep, old, branch))
		return write_index(sweep, branch, whole ? branch->pointer.checksum : 0);
	keep_index(sweep, old);
	return 0;
}

static int sweep_branch(struct sweep *sweep)
{
	struct branch branch;
	int result = find_branch(sweep, &branch);
	if (result)
		return result;
	const struct index_entry *old = old_index(sweep, branch.first);
	if (is_made_from(sweep, old, &branch) && !(old->gaps && doubts_overlap(&sweep->doubts, old->first, branch.end)))
		keep_index(sweep, old);
	else
		result = remake_index(sweep, &branch, old);
	bytes_free(&branch.leaves);
	if (!result)
		sweep->next = branch.end;
	return result;
}

/* The cells under an index that cannot be read stay in use until the catalogue is next loaded. */
static void replace_draft(struct sweep *sweep)
{
	struct catalogue *catalogue = sweep->catalogue;
	for (size_t at = 0; at < ARRAY_COUNT(struct index_entry, &catalogue->indexes); at++) {
		struct node_pointer pointer = ARRAY_AT(struct index_entry, &catalogue->indexes, at)->pointer;
		struct node *index;
		if (sweep->kept[at] || !pointer.number ||
		    catalogue_node_get(sweep->store, catalogue->device, pointer, 1, &index))
			continue;
		for (unsigned child = 0; child < index->header.count; child++)
			cell_mark(catalogue, node_child(index->bytes, child).number, 0, CELL_DRAFTED | CELL_DAMAGED);
		cell_mark(catalogue, pointer.number, 0, CELL_DRAFTED);
		runtime_count_work(sweep->store->runtime, index->header.count / 16U);
		node_put(sweep->store, index);
		runtime_may_sleep(sweep->store->runtime);
	}
	cells_relabel(catalogue, CELL_TAKEN, CELL_DRAFTED, CELL_TAKEN);
	bytes_free(&catalogue->indexes);
	catalogue->indexes = sweep->indexes;
	sweep->indexes = (struct bytes){0};
}

int catalogue_sweep(struct catalogue *catalogue, const struct bytes *changes, uint64_t *copied)
{
	struct store *store = catalogue->store;
	struct sweep sweep = {catalogue, store};
	sweep.kept = allocate(ARRAY_COUNT(struct index_entry, &catalogue->indexes) + 1);
	ARRAY_EACH (struct index_entry, entry, &catalogue->indexes)
		sweep.has_gaps |= entry->gaps;
	const uint8_t *at = changes->data;
	for (struct item_view change;
	     sweep.has_gaps && at && change_next(&at, changes->data + changes->length, &change);) {
		if (maps_own_blocks(&sweep, change))
			doubts_add(&sweep.doubts, change);
		runtime_count_work(store->runtime, 1);
		runtime_may_sleep(store->runtime);
	}
	int result = 0;
	while ((!result || result == -EAGAIN) && store->state.levels && !key_equal(sweep.next, KEY_LAST)) {
		runtime_count_work(store->runtime, 1);
		runtime_may_sleep(store->runtime);
		result = store->state.levels ? sweep_branch(&sweep) : 0;
	}
	if (!result)
		replace_draft(&sweep);
	*copied = sweep.copied;
	bytes_free(&sweep.indexes);
	bytes_free(&sweep.doubts.ranges);
	free(sweep.kept);
	return result;
}
