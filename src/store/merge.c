/*
 * Merges the frozen memtable into the copy-on-write tree. The items of neighbouring nodes that change are collected,
 * with the changes applied, in one list: a run. The run is then packed evenly into new nodes. A run too small to fill
 * half a node takes in a neighbour, so nodes stay at least two fifths full, which budget.c relies on.
 */
#include "base/bitmap.h"
#include "store/lookahead.h"
#include "store/node_bitmap.h"
#include "store/occupancy.h"
#include "store/repairs.h"

enum { RUN_NODES_MAX = 16, PROGRESS_NODES = 16 };

struct merge {
	struct store *store;
	struct checkpoint *next;
	const struct memtable *table;
	const struct change *change; /* the next to apply */
	const struct change *touch;  /* the next whose leaf is not collected yet */
	bool visits_all;	     /* every inner node is rewritten, and every leaf on a bad block */
	struct lookahead window;
	struct node_writer writer;
};

/* Writes a node, and appends its parent's item to `parent`. */
static int write_node(struct merge *merge, const struct item_view *items, unsigned count, unsigned level,
		      struct bytes *parent)
{
	struct node_pointer pointer;
	bool inline_data = !level && key_type(items[0].key) == ITEM_INLINE;
	int result = level < TREE_LEVELS_MAX ? node_writer_take(&merge->writer, inline_data, &pointer) : -ENOSPC;
	result = result ? result : node_writer_write(&merge->writer, items, count, level, &pointer);
	if (result)
		return result;
	uint8_t value[NODE_POINTER_BYTES];
	node_pointer_encode(pointer, value);
	change_append(parent, (struct item_view){items[0].key, sizeof value, value});
	return 0;
}

/* Packs the items of `run` into new nodes of that level, and empties `run`. */
static int pack(struct merge *merge, struct bytes *run, unsigned level, struct bytes *parent)
{
	uint64_t room = store_node_room(merge->store);
	struct item_view *items = reallocate(NULL, (room / ITEM_OVERHEAD + 1) * sizeof *items);
	const uint8_t *at = run->data;
	int result = 0;
	merge->next->tree_bytes += level ? 0 : run->length;
	for (size_t left = run->length; left && !result;) {
		size_t share = left <= room ? left : divide_up(left, divide_up(left, room - room / 16));
		const uint8_t *start = at;
		unsigned count = 0;
		for (const uint8_t *after = at;
		     (size_t)(at - start) < share && change_next(&after, start + left, &items[count]) &&
		     (size_t)(after - start) <= room;
		     at = after)
			count++;
		left -= (size_t)(at - start);
		result = write_node(merge, items, count, level, parent);
	}
	free(items);
	run->length = 0;
	return result;
}

static bool changes_before(const struct merge *merge, struct key end)
{
	return merge->change && key_before(merge->change->node.key, end);
}

static bool touches_before(const struct merge *merge, struct key end)
{
	return merge->touch && key_before(merge->touch->node.key, end);
}

/* Reads ahead, if the next change or touch lies before `end`. Touches are optional, and must not meet a damaged node.
 */
static void look_ahead(struct merge *merge, struct key end)
{
	const struct change *next = change_earlier(merge->change, merge->touch);
	if (next && key_before(next->node.key, end) && !key_before(next->node.key, merge->window.end) &&
	    lookahead_advance(&merge->window, merge->store, merge->next, merge->table, next->node.key))
		merge->touch = NULL;
}

static void collect_change(struct merge *merge, struct bytes *run)
{
	const struct change *change = merge->change;
	if (!change->deleted)
		change_append(run, change_view(change));
	merge->change = memtable_ceiling(merge->table, key_after(change->node.key));
}

/*
 * Appends the leaf's items to `run`, with the changes before `end` applied. `leaf` may be NULL. The memtable is frozen
 * and the node is pinned, so the lock is not needed.
 */
static void collect_leaf(struct merge *merge, const struct node *leaf, struct key end, struct bytes *run)
{
	uint64_t old_bytes = 0;
	merge->store->runtime->unlock(merge->store->runtime);
	for (unsigned index = 0; leaf && index < leaf->header.count; index++) {
		struct item_view item = node_item(leaf->bytes, index);
		old_bytes += item_bytes(item.length);
		while (changes_before(merge, item.key))
			collect_change(merge, run);
		if (!merge->change || !key_equal(merge->change->node.key, item.key))
			change_append(run, item);
	}
	while (changes_before(merge, end))
		collect_change(merge, run);
	merge->store->runtime->lock(merge->store->runtime);
	if (touches_before(merge, end))
		merge->touch = memtable_ceiling(&merge->store->tree.touches, end);
	merge->next->tree_bytes -= MIN(old_bytes, merge->next->tree_bytes);
}

static int collect_node(struct merge *merge, struct item_view entry, unsigned level, struct key end, struct bytes *run);

/* Reopens the last finished node, and puts its items in front of a run that is too small. */
static int reopen_last_node(struct merge *merge, unsigned level, struct bytes *parent, struct bytes *run)
{
	size_t entry_bytes = item_bytes(NODE_POINTER_BYTES);
	const uint8_t *at = parent->data + parent->length - entry_bytes;
	struct item_view entry;
	ASSERT(change_next(&at, at + entry_bytes, &entry));
	struct bytes joined = {0};
	bool visits_all = merge->visits_all;
	/* The children of that node are finished too, and must not be rewritten again. */
	merge->visits_all = false;
	int result = collect_node(merge, entry, level, KEY_FIRST, &joined);
	merge->visits_all = visits_all;
	parent->length -= entry_bytes;
	bytes_append(&joined, run->data, run->length);
	bytes_free(run);
	*run = joined;
	return result;
}

static int collect_children(struct merge *merge, const struct node *node, struct key end, struct bytes *parent)
{
	unsigned level = node->header.level - 1U;
	uint64_t half = store_node_room(merge->store) / 2;
	struct bytes run = {0};
	int result = 0;
	for (unsigned index = 0; index < node->header.count && !result; index++) {
		struct item_view child = node_item(node->bytes, index);
		struct key child_end = node_child_end(node->bytes, index, end);
		uint32_t number = node_child(node->bytes, index).number;
		bool rewrite = merge->visits_all && (level || node_writer_avoids(&merge->writer, number));
		look_ahead(merge, child_end);
		bool changes = rewrite || changes_before(merge, child_end) || touches_before(merge, child_end) ||
			       (run.length && run.length < half);
		if (!changes || run.length > 2 * half * RUN_NODES_MAX)
			result = pack(merge, &run, level, parent);
		if (changes && !result) {
			node_prefetch_around(merge->store, node, index);
			result = collect_node(merge, child, level, child_end, &run);
		} else {
			change_append(parent, child);
		}
	}
	if (!result && run.length && run.length < half && parent->length)
		result = reopen_last_node(merge, level, parent, &run);
	result = result ? result : pack(merge, &run, level, parent);
	bytes_free(&run);
	return result;
}

/*
 * Whether the node's keys lie in the range that its parent gives it. Merging one whose keys do not would spread the
 * damage.
 */
static bool keys_in_range(const struct node *node, struct key first, struct key end)
{
	bool unbounded = key_equal(end, KEY_FIRST);
	return (key_equal(first, KEY_LAST) || key_equal(first, node_item(node->bytes, 0).key)) &&
	       (unbounded || key_before(node_item(node->bytes, node->header.count - 1U).key, end));
}

/* Appends the node's items to `run`, with the changes before `end` applied, and frees the node in the next tree. */
static int collect_node(struct merge *merge, struct item_view entry, unsigned level, struct key end, struct bytes *run)
{
	struct store *store = merge->store;
	struct node_pointer pointer = node_pointer_decode(entry.value);
	struct node *node;
	int result = node_get(store, pointer, level, &node);
	if (!result && !keys_in_range(node, entry.key, end)) {
		node_put(store, node);
		result = -EUCLEAN;
	}
	if (result)
		return result;
	if (level)
		result = collect_children(merge, node, end, run);
	else
		collect_leaf(merge, node, end, run);
	node_put(store, node);
	node_writer_drop(&merge->writer, pointer);
	if (++store->tree.merged % PROGRESS_NODES == 0)
		waitq_wake(store->runtime, &store->progress);
	return result;
}

static int merge_root(struct merge *merge)
{
	struct checkpoint *next = merge->next;
	unsigned level = next->levels ? next->levels - 1U : 0;
	uint8_t root[NODE_POINTER_BYTES];
	node_pointer_encode(next->root, root);
	struct bytes run = {0};
	int result = 0;
	if (next->levels)
		result = collect_node(merge, (struct item_view){KEY_LAST, sizeof root, root}, level, KEY_LAST, &run);
	else
		collect_leaf(merge, NULL, KEY_LAST, &run);
	while (!result && run.length && (!level || run.length > item_bytes(NODE_POINTER_BYTES))) {
		struct bytes above = {0};
		result = pack(merge, &run, level++, &above);
		bytes_free(&run);
		run = above;
	}
	next->levels = run.length ? (uint8_t)level : 0;
	next->root = run.length && !result ? node_pointer_decode(run.data + ITEM_OVERHEAD) : (struct node_pointer){0};
	bytes_free(&run);
	return result;
}

static int merge_table(struct merge *merge, const struct memtable *table)
{
	merge->table = table;
	merge->change = memtable_ceiling(table, KEY_FIRST);
	if (!merge->change && !merge->touch && !merge->visits_all)
		return 0;
	int result = merge_root(merge);
	lookahead_release(&merge->window, merge->store);
	return node_writer_finish(&merge->writer, result);
}

/*
 * Moves `*rest` behind the repairs that were merged. That is all of them, unless a large tree runs short of free nodes.
 * A change needs at most four: its leaf and the parent may both split.
 */
static int merge_repairs(struct merge *merge, struct tree_repairs *repairs, struct key *rest)
{
	merge->visits_all = false;
	bool roomy = repairs->whole || tree_fits_twice(merge->store);
	for (uint64_t least = node_writer_restart(&merge->writer) / 2, left = 2 * least; roomy || left >= least;
	     left = node_writer_restart(&merge->writer)) {
		struct memtable batch = {0};
		int result = repairs->fill(repairs, *rest, roomy ? UINT64_MAX : 1 + least / 8, &batch);
		*rest = KEY_LAST;
		result = result ? result : merge_table(merge, &batch);
		MAP_EACH (const struct change, change, &batch.changes, node)
			*rest = key_after(change->node.key);
		memtable_clear(&batch);
		if (result || key_equal(*rest, KEY_LAST))
			return result;
	}
	return 0;
}

static int try_merge(struct merge *merge, const struct memtable *changes)
{
	struct checkpoint *next = merge->next;
	struct tree_repairs *repairs = changes->repairs;
	struct key rest = repairs ? repairs->rest : KEY_LAST;
	if (repairs && repairs->leaves && key_equal(rest, KEY_FIRST)) {
		memcpy(next->nodes_used, repairs->leaves, bitmap_bytes(checkpoint_node_count(next)));
		next->root = repairs->root;
		next->levels = repairs->levels;
		next->tree_bytes = repairs->tree_bytes;
		merge->visits_all = true;
	}
	int result = merge_table(merge, changes);
	result = result || !repairs ? result : merge_repairs(merge, repairs, &rest);
	result = result ? result : node_writer_finish(&merge->writer, node_bitmap_write(&merge->writer));
	if (!result && repairs)
		repairs->rest = rest;
	return result;
}

static void start_over(struct store *store, struct checkpoint *next)
{
	const struct checkpoint *state = &store->state;
	memcpy(next->nodes_used, state->nodes_used, bitmap_bytes(checkpoint_node_count(state)));
	next->root = state->root;
	next->levels = state->levels;
	next->tree_bytes = state->tree_bytes;
	next->bitmap_nodes.length = 0;
	bytes_append(&next->bitmap_nodes, state->bitmap_nodes.data, state->bitmap_nodes.length);
	tree_drop_cache(store); /* some of the new nodes will be made again */
}

int tree_merge(struct store *store, const struct memtable *changes, struct checkpoint *next, struct bytes *replaced)
{
	for (unsigned attempt = 0;; attempt++) {
		struct merge merge = {store, next, .touch = memtable_ceiling(&store->tree.touches, KEY_FIRST)};
		/*
		 * Moving nodes off bad blocks means visiting every inner node, and on a damaged volume a destroyed one
		 * would stop all writing.
		 */
		merge.visits_all = node_writer_start(&merge.writer, store, next, attempt) && !store->damaged;
		int result = try_merge(&merge, changes);
		*replaced = node_writer_end(&merge.writer);
		if (result != -EAGAIN)
			return result;
		bytes_free(replaced);
		start_over(store, next);
	}
}
