/*
 * Merges a sorted table of changes into the tree. Each run of neighbouring nodes that changes is poured into one list
 * of items, which is packed evenly into new nodes. A run too small to half fill a node takes in a neighbour, so nodes
 * stay two fifths full or more: store_nodes_needed relies on that.
 */
#include "base/bitmap.h"
#include "pool/failure.h"
#include "store/store.h"

enum { RUN_NODES_MAX = 16 };
static const uint64_t unwritten_bytes_max = 4 * MIB;

struct merge {
	struct store *store;
	const struct table *table;
	const struct change *change; /* the next to apply */
	uint32_t rewrite_from, next_number;
	struct checkpoint *next;
	struct transfers writes;
	struct bytes unwritten; /* pinned nodes */
	struct bytes replaced;	/* pointers */
};

static uint64_t payload_bytes(const struct merge *merge)
{
	return store_node_bytes(merge->store) - NODE_HEADER_BYTES;
}

static int finish_writes(struct merge *merge)
{
	int result = transfers_wait(&merge->writes);
	for (size_t at = 0; at < merge->unwritten.length; at += sizeof(void *))
		node_put(merge->store, *(struct node **)(void *)(merge->unwritten.data + at));
	merge->unwritten.length = 0;
	return result;
}

/* Writes a node, and appends its parent's item to `parent`. */
static int write_node(struct merge *merge, const struct item_view *items, unsigned count, unsigned level,
		      struct bytes *parent)
{
	struct store *store = merge->store;
	uint32_t number = (uint32_t)bitmap_find(store->state.nodes_used, merge->next_number, store->node_limit, false);
	if (number >= store->node_limit || level >= TREE_LEVELS_MAX)
		return -ENOSPC;
	merge->next_number = number + 1;
	bitmap_fill(merge->next->nodes_used, number, number + 1, true);

	struct node_header header = {.generation = merge->next->generation,
				     .number = number,
				     .level = (uint16_t)level,
				     .count = (uint16_t)count};
	memcpy(header.volume, pool_uuid(store->pool), UUID_BYTES);
	store->runtime->unlock(store->runtime);
	uint8_t *bytes = allocate_aligned(store_node_bytes(store));
	node_encode(&header, items, bytes, store_node_bytes(store));
	store->runtime->lock(store->runtime);

	void *node = node_adopt(store, &header, bytes);
	bytes_append(&merge->unwritten, &node, sizeof node);
	for (unsigned mirror = 0; mirror < pool_mirror_count(store->pool); mirror++)
		transfers_add(&merge->writes, pool_mirror_queue(store->pool, mirror), DISK_WRITE,
			      tree_node_block(store, number, mirror), store_node_blocks(store), bytes);
	store->stats.node_writes++;

	uint8_t pointer[NODE_POINTER_BYTES];
	node_pointer_encode((struct node_pointer){number, header.checksum}, pointer);
	change_append(parent, (struct item_view){items[0].key, sizeof pointer, pointer});
	bool many = merge->unwritten.length / sizeof node * store_node_bytes(store) >= unwritten_bytes_max;
	return many ? finish_writes(merge) : 0;
}

/* Empties `run` into nodes of that level. */
static int pack(struct merge *merge, struct bytes *run, unsigned level, struct bytes *parent)
{
	uint64_t room = payload_bytes(merge);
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

static void pour_change(struct merge *merge, struct bytes *run)
{
	const struct change *change = merge->change;
	if (!change->deleted)
		change_append(run, (struct item_view){change->node.key, change->length, change->value});
	merge->change = table_ceiling(merge->table, key_after(change->node.key));
}

/* `leaf` may be NULL. The table is frozen and the node pinned, so the lock is not needed. */
static void pour_leaf(struct merge *merge, const struct node *leaf, struct key end, struct bytes *run)
{
	uint64_t old_bytes = 0;
	merge->store->runtime->unlock(merge->store->runtime);
	for (unsigned index = 0; leaf && index < leaf->header.count; index++) {
		struct item_view item = node_item(leaf->bytes, index);
		old_bytes += item_bytes(item.length);
		while (changes_before(merge, item.key))
			pour_change(merge, run);
		if (!merge->change || !key_equal(merge->change->node.key, item.key))
			change_append(run, item);
	}
	while (changes_before(merge, end))
		pour_change(merge, run);
	merge->store->runtime->lock(merge->store->runtime);
	/* Rewriting everything counts from nothing. */
	if (leaf && (merge->rewrite_from || leaf->header.generation == merge->next->generation))
		merge->next->tree_bytes -= MIN(old_bytes, merge->next->tree_bytes);
}

static int pour_node(struct merge *merge, struct item_view entry, unsigned level, struct key end, struct bytes *run);

/* Takes the last finished node back, to go in front of a run that is too small. */
static int take_back(struct merge *merge, unsigned level, struct bytes *parent, struct bytes *run)
{
	size_t entry_bytes = item_bytes(NODE_POINTER_BYTES);
	const uint8_t *at = parent->data + parent->length - entry_bytes;
	struct item_view entry;
	ASSERT(change_next(&at, at + entry_bytes, &entry));
	struct bytes joined = {0};
	uint32_t rewrite_from = merge->rewrite_from;
	/* Whatever lies below it is finished, too. */
	merge->rewrite_from = level ? NO_REWRITE : rewrite_from;
	int result = pour_node(merge, entry, level, KEY_FIRST, &joined);
	merge->rewrite_from = rewrite_from;
	parent->length -= entry_bytes;
	bytes_append(&joined, run->data, run->length);
	bytes_free(run);
	*run = joined;
	return result;
}

static int pour_children(struct merge *merge, const struct node *node, struct key end, struct bytes *parent)
{
	unsigned level = node->header.level - 1U;
	uint64_t half = payload_bytes(merge) / 2;
	struct bytes run = {0};
	int result = 0;
	for (unsigned index = 0; index < node->header.count && !result; index++) {
		struct item_view child = node_item(node->bytes, index);
		struct key child_end = index + 1 < node->header.count ? node_item(node->bytes, index + 1).key : end;
		bool rewrite = node_pointer_decode(child.value).number >= merge->rewrite_from ||
			       (level && merge->rewrite_from != NO_REWRITE);
		bool pour = rewrite || changes_before(merge, child_end) || (run.length && run.length < half);
		if (!pour || run.length > 2 * half * RUN_NODES_MAX)
			result = pack(merge, &run, level, parent);
		if (pour && !result) {
			node_prefetch_around(merge->store, node, index);
			result = pour_node(merge, child, level, child_end, &run);
		} else {
			change_append(parent, child);
		}
	}
	if (!result && run.length && run.length < half && parent->length)
		result = take_back(merge, level, parent, &run);
	result = result ? result : pack(merge, &run, level, parent);
	bytes_free(&run);
	return result;
}

/* Puts the changes for a node that is lost into new nodes, so that its place in the tree has the same height. */
static int pour_lost(struct merge *merge, unsigned level, struct key end, struct bytes *run)
{
	if (!level) {
		pour_leaf(merge, NULL, end, run);
		return 0;
	}
	struct bytes below = {0};
	int result = pour_lost(merge, level - 1, end, &below);
	result = result ? result : pack(merge, &below, level - 1, run);
	bytes_free(&below);
	return result;
}

/* Keys out of order would make the new tree worse than the old. */
static bool in_place(const struct node *node, struct key first, struct key end)
{
	bool unbounded = key_equal(end, KEY_FIRST);
	return (key_equal(first, KEY_LAST) || key_equal(first, node_item(node->bytes, 0).key)) &&
	       (unbounded || key_before(node_item(node->bytes, node->header.count - 1U).key, end));
}

/* Appends the node's items to `run`, with the changes before `end` applied, and frees the node in the next tree. */
static int pour_node(struct merge *merge, struct item_view entry, unsigned level, struct key end, struct bytes *run)
{
	struct store *store = merge->store;
	struct node_pointer pointer = node_pointer_decode(entry.value);
	struct node *node;
	int result = node_get(store, pointer, level, &node);
	if (!result && !in_place(node, entry.key, end)) {
		node_put(store, node);
		result = -EUCLEAN;
	}
	if (result)
		return store->tree.skips_damage ? pour_lost(merge, level, end, run) : result;
	if (level)
		result = pour_children(merge, node, end, run);
	else
		pour_leaf(merge, node, end, run);
	node_put(store, node);
	bitmap_fill(merge->next->nodes_used, pointer.number, pointer.number + 1, false);
	bytes_append(&merge->replaced, &pointer, sizeof pointer);
	return result;
}

static int merge_root(struct merge *merge)
{
	struct checkpoint *next = merge->next;
	unsigned level = next->levels ? next->levels - 1U : 0;
	uint8_t root[NODE_POINTER_BYTES];
	node_pointer_encode(next->root, root);
	struct bytes run = {0};
	int result = next->levels
			     ? pour_node(merge, (struct item_view){KEY_LAST, sizeof root, root}, level, KEY_LAST, &run)
			     : pour_lost(merge, 0, KEY_LAST, &run);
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

int tree_merge(struct store *store, const struct table *changes, uint32_t rewrite_from, struct checkpoint *next,
	       struct bytes *replaced)
{
	if (!changes->changes.count && rewrite_from == NO_REWRITE)
		return 0;
	struct merge merge = {
		.store = store,
		.table = changes,
		.change = table_ceiling(changes, KEY_FIRST),
		.rewrite_from = rewrite_from,
		.next = next,
		.writes = {.runtime = store->runtime, .class = QUEUE_LONG, .stream = STREAM_METADATA},
	};
	if (!rewrite_from) {
		bitmap_fill(next->nodes_used, 0, checkpoint_node_count(next), false);
		next->tree_bytes = 0;
	}
	int result = merge_root(&merge);
	int written = finish_writes(&merge);
	if (written)
		written = pool_wait(store->pool, &merge.writes, WRITE_ESSENTIAL, "cannot write a tree node");
	bytes_free(&merge.unwritten);
	*replaced = merge.replaced;
	return result ? result : written;
}
