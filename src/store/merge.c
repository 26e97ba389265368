/*
 * Merges the frozen memtable into the copy-on-write tree. The items of neighbouring nodes that change are collected,
 * with the changes applied, in one list: a run. The run is then packed evenly into new nodes. A run too small to fill
 * half a node takes in a neighbour, so nodes stay at least two fifths full, which budget.c relies on.
 */
#include "base/bitmap.h"
#include "pool/bad.h"
#include "pool/blame.h"
#include "pool/failure.h"
#include "store/repairs.h"
#include "store/store.h"

enum { RUN_NODES_MAX = 16, ATTEMPTS_MAX = 16 };
static const uint64_t unwritten_bytes_max = 4 * MIB;

struct merge {
	struct store *store;
	const struct memtable *table;
	const struct change *change; /* the next to apply */
	uint32_t rewrite_from;
	uint32_t cursors[2]; /* where to look for a free number: for most nodes, and for leaves of inline data */
	struct checkpoint *next;
	struct transfers writes;
	struct bytes unwritten; /* new nodes, pinned until their writes have completed */
	struct bytes replaced;	/* of struct node_pointer: the old nodes that the new tree does not have */
	uint64_t *bad;		/* a bit for each node with a copy on a bad block; NULL if there is none */
	unsigned attempt;
	bool again; /* a new node met a bad block, so the merge must start over */
};

static uint64_t payload_bytes(const struct merge *merge)
{
	return store_node_bytes(merge->store) - NODE_HEADER_BYTES;
}

/* Going around a large bad area would use up the zones, and take as long as it is large. */
static bool too_much_is_bad(const struct merge *merge)
{
	return merge->attempt >= ATTEMPTS_MAX || merge->store->tree.bad_nodes > merge->store->node_limit / 8;
}

/*
 * After a failed write: repeats the writes to that member one by one, to find the bad blocks. Returns false if the
 * whole member is failing.
 */
static bool find_bad_places(struct merge *merge, unsigned device)
{
	struct store *store = merge->store;
	uint32_t blocks = store_node_blocks(store);
	for (unsigned copy = 0; copy < tree_copy_count(store); copy++) {
		ARRAY_EACH (struct node *, unwritten, &merge->unwritten) {
			if (copy >= tree_copy_count(store) || tree_copy_device(store, copy) != device)
				break;
			struct node *node = *unwritten;
			uint64_t block = tree_node_block(store, node->header.number, copy);
			if (!queue_transfer(tree_copy_queue(store, copy), QUEUE_SHORT, DISK_WRITE, block, blocks,
					    node->bytes))
				continue;
			if (!pool_blame_blocks(store->pool, device, block, blocks, "a tree node"))
				return false;
			merge->again = true;
			store->tree.bad_nodes++;
			if (!too_much_is_bad(merge))
				continue;
			if (!store->state.duplicated || !copy)
				return false;
			log_line("%s: too many bad blocks under the second copy of the tree; the volume goes on "
				 "without it",
				 pool_device_name(store->pool, device));
			store->state.duplicated = merge->next->duplicated = false;
		}
	}
	return true;
}

/* Returns -EAGAIN if some nodes met bad blocks. Their parents name them by number, so the merge has to start over. */
static int finish_writes(struct merge *merge)
{
	struct transfers *writes = &merge->writes;
	if (transfers_wait(writes) && writes->failed_devices) {
		for (unsigned device = 0; device < DEVICES_MAX; device++)
			if (writes->failed_devices >> device & 1 && find_bad_places(merge, device))
				writes->failed_devices &= ~(UINT64_C(1) << device);
		writes->result = writes->failed_devices ? writes->result : 0;
	}
	int result = pool_wait(merge->store->pool, writes, WRITE_ESSENTIAL, "cannot write a tree node");
	writes->result = 0;
	writes->failed_devices = 0;
	ARRAY_EACH (struct node *, node, &merge->unwritten)
		node_put(merge->store, *node);
	merge->unwritten.length = 0;
	return result ? result : merge->again ? -EAGAIN : 0;
}

static bool is_bad(const struct merge *merge, uint32_t number)
{
	return merge->bad && number < checkpoint_node_count(merge->next) && bitmap_test(merge->bad, number);
}

static uint32_t next_free(const struct merge *merge, uint32_t *cursor)
{
	const struct store *store = merge->store;
	while (*cursor < store->node_limit) {
		uint32_t number = (uint32_t)bitmap_find(store->state.nodes_used, *cursor, store->node_limit, false);
		*cursor = number + 1;
		if (number < store->node_limit && !is_bad(merge, number) &&
		    !bitmap_test(merge->next->nodes_used, number))
			return number;
	}
	return store->node_limit;
}

/*
 * Leaves of inline data are bulky and short-lived. They get numbers of their own, or they would leave gaps between the
 * other nodes.
 */
static uint32_t take_number(struct merge *merge, bool inline_data)
{
	const struct store *store = merge->store;
	merge->cursors[1] = MAX(merge->cursors[1], store->state.zones[0].nodes / 2);
	uint32_t number = next_free(merge, &merge->cursors[inline_data]);
	return number < store->node_limit ? number : next_free(merge, &merge->cursors[0]);
}

/* Writes a node, and appends its parent's item to `parent`. */
static int write_node(struct merge *merge, const struct item_view *items, unsigned count, unsigned level,
		      struct bytes *parent)
{
	struct store *store = merge->store;
	uint32_t number = take_number(merge, !level && key_type(items[0].key) == ITEM_INLINE);
	if (number >= store->node_limit || level >= TREE_LEVELS_MAX)
		return -ENOSPC;
	bitmap_fill(merge->next->nodes_used, number, number + 1, true);

	struct node_header header = {.generation = merge->next->generation,
				     .number = number,
				     .level = (uint16_t)level,
				     .count = (uint16_t)count};
	memcpy(header.volume, store->pool->label.volume, UUID_BYTES);
	store->runtime->unlock(store->runtime);
	uint8_t *bytes = allocate_aligned(store_node_bytes(store));
	node_encode(&header, items, bytes, store_node_bytes(store));
	store->runtime->lock(store->runtime);

	struct node *node = node_adopt(store, &header, bytes);
	bytes_append(&merge->unwritten, &node, sizeof(struct node *));
	for (unsigned copy = 0; copy < tree_copy_count(store); copy++)
		transfers_add(&merge->writes, tree_copy_queue(store, copy), DISK_WRITE,
			      tree_node_block(store, number, copy), store_node_blocks(store), bytes);
	store->stats.node_writes++;

	uint8_t pointer[NODE_POINTER_BYTES];
	node_pointer_encode((struct node_pointer){number, header.checksum}, pointer);
	change_append(parent, (struct item_view){items[0].key, sizeof pointer, pointer});
	bool many = ARRAY_COUNT(struct node *, &merge->unwritten) * store_node_bytes(store) >= unwritten_bytes_max;
	return many ? finish_writes(merge) : 0;
}

/* Packs the items of `run` into new nodes of that level, and empties `run`. */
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

static void collect_change(struct merge *merge, struct bytes *run)
{
	const struct change *change = merge->change;
	if (!change->deleted)
		change_append(run, (struct item_view){change->node.key, change->length, change->value});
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
	/* When the whole tree is rewritten, its size is counted from zero, so old leaves are not subtracted. */
	if (leaf && (merge->rewrite_from || leaf->header.generation == merge->next->generation))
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
	uint32_t rewrite_from = merge->rewrite_from;
	/* The children of that node are finished too, and must not be rewritten again. */
	merge->rewrite_from = level ? NO_REWRITE : rewrite_from;
	int result = collect_node(merge, entry, level, KEY_FIRST, &joined);
	merge->rewrite_from = rewrite_from;
	parent->length -= entry_bytes;
	bytes_append(&joined, run->data, run->length);
	bytes_free(run);
	*run = joined;
	return result;
}

static int collect_children(struct merge *merge, const struct node *node, struct key end, struct bytes *parent)
{
	unsigned level = node->header.level - 1U;
	uint64_t half = payload_bytes(merge) / 2;
	struct bytes run = {0};
	int result = 0;
	for (unsigned index = 0; index < node->header.count && !result; index++) {
		struct item_view child = node_item(node->bytes, index);
		struct key child_end = index + 1 < node->header.count ? node_item(node->bytes, index + 1).key : end;
		uint32_t number = node_pointer_decode(child.value).number;
		bool rewrite = merge->rewrite_from != NO_REWRITE &&
			       (level || number >= merge->rewrite_from || is_bad(merge, number));
		bool changes = rewrite || changes_before(merge, child_end) || (run.length && run.length < half);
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
	if (pointer.number < checkpoint_node_count(merge->next))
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

static void mark_bad_nodes(struct merge *merge, const struct zone *zone, uint32_t first_number, unsigned copy)
{
	const struct store *store = merge->store;
	uint32_t each = store_node_blocks(store);
	uint64_t start = address_of(tree_copy_device(store, copy), zone->block[copy]);
	uint64_t end = start + (uint64_t)zone->nodes * each;
	for (const struct bad_range *range = pool_next_bad(store->pool, start); range && range->start < end;
	     range = pool_next_bad(store->pool, range->start + range->length)) {
		merge->bad = merge->bad ? merge->bad : allocate(bitmap_bytes(checkpoint_node_count(merge->next)));
		bitmap_fill(merge->bad, first_number + (MAX(range->start, start) - start) / each,
			    first_number + divide_up(MIN(range->start + range->length, end) - start, each), true);
	}
}

/* Finds the node numbers that have a copy on a bad block, and returns whether any of them is in use. */
static bool find_bad_nodes(struct merge *merge)
{
	struct store *store = merge->store;
	const struct checkpoint *state = &store->state;
	uint32_t nodes = 0;
	for (const struct zone *zone = state->zones; zone < state->zones + state->zone_count; nodes += zone++->nodes)
		for (unsigned copy = 0; copy < tree_copy_count(store); copy++)
			mark_bad_nodes(merge, zone, nodes, copy);
	bool used = false;
	store->tree.bad_nodes = 0;
	store->tree.misplaced = false;
	for (uint64_t word = 0; merge->bad && word < divide_up(nodes, 64); word++) {
		store->tree.bad_nodes += (uint32_t)__builtin_popcountll(merge->bad[word]);
		used |= (merge->bad[word] & state->nodes_used[word]) != 0;
	}
	return used;
}

static int merge_table(struct merge *merge, const struct memtable *table)
{
	merge->table = table;
	merge->change = memtable_ceiling(table, KEY_FIRST);
	if (!merge->change && merge->rewrite_from == NO_REWRITE)
		return 0;
	int result = merge_root(merge);
	int written = finish_writes(merge);
	return result && result != -EAGAIN ? result : written ? written : result;
}

static int merge_repairs(struct merge *merge, struct tree_repairs *repairs)
{
	merge->rewrite_from = NO_REWRITE;
	for (struct key first = KEY_FIRST;;) {
		/* A node that one batch has written and the next has replaced is free again at once. */
		ARRAY_EACH (struct node_pointer, pointer, &merge->replaced)
			node_forget(merge->store, *pointer);
		merge->replaced.length = 0;
		memset(merge->cursors, 0, sizeof merge->cursors);

		struct memtable batch = {0};
		int result = repairs->fill(repairs, first, &batch);
		bool last = !batch.changes.count;
		result = result ? result : merge_table(merge, &batch);
		MAP_EACH (const struct change, change, &batch.changes, node)
			first = key_after(change->node.key);
		memtable_clear(&batch);
		if (result || last)
			return result;
	}
}

static int try_merge(struct merge *merge, const struct memtable *changes)
{
	struct checkpoint *next = merge->next;
	struct tree_repairs *repairs = changes->repairs;
	if (repairs && repairs->leaves) {
		memcpy(next->nodes_used, repairs->leaves, bitmap_bytes(checkpoint_node_count(next)));
		next->root = repairs->root;
		next->levels = repairs->levels;
		next->tree_bytes = repairs->tree_bytes;
		merge->rewrite_from = NO_REWRITE - 1; /* every inner node, and no leaf */
	}
	/*
	 * Moving those nodes means visiting every inner node, and on a damaged volume a destroyed one would stop all
	 * writing.
	 */
	if (find_bad_nodes(merge) && !merge->store->damaged)
		merge->rewrite_from = MIN(merge->rewrite_from, NO_REWRITE - 1);
	if (!merge->rewrite_from) {
		bitmap_fill(next->nodes_used, 0, checkpoint_node_count(next), false);
		next->tree_bytes = 0;
	}
	int result = merge_table(merge, changes);
	return result || !repairs ? result : merge_repairs(merge, repairs);
}

static void start_over(struct store *store, struct checkpoint *next)
{
	const struct checkpoint *state = &store->state;
	memcpy(next->nodes_used, state->nodes_used, bitmap_bytes(checkpoint_node_count(state)));
	next->root = state->root;
	next->levels = state->levels;
	next->tree_bytes = state->tree_bytes;
	tree_drop_cache(store); /* some of the new nodes will be made again */
}

int tree_merge(struct store *store, const struct memtable *changes, uint32_t rewrite_from, struct checkpoint *next,
	       struct bytes *replaced)
{
	for (unsigned attempt = 0;; attempt++) {
		struct merge merge = {
			.store = store,
			.rewrite_from = rewrite_from,
			.next = next,
			.writes = {.runtime = store->runtime, .class = QUEUE_LONG, .stream = STREAM_METADATA},
			.attempt = attempt,
		};
		int result = try_merge(&merge, changes);
		bytes_free(&merge.unwritten);
		free(merge.bad);
		*replaced = merge.replaced;
		if (result != -EAGAIN)
			return result;
		bytes_free(replaced);
		start_over(store, next);
	}
}
