#include "store/view.h"

enum { READAHEAD_LEAVES = 32 };

static void snapshot_free(struct snapshot *snapshot)
{
	head_free(&snapshot->head);
	memtable_clear(&snapshot->changes);
	bytes_free(&snapshot->head_cells);
	free(snapshot);
}

void view_add(struct view *view, struct queue *queue, const struct label *label)
{
	struct snapshot *snapshot = allocate(sizeof *snapshot);
	snapshot->device = label->device;
	memcpy(snapshot->member, label->member, UUID_BYTES);
	int result = view->count < DEVICES_MAX ? anchors_read(queue, label, &snapshot->anchor, NULL) : -ENOENT;
	if (!result) {
		view->anchored[label->device] = snapshot->anchor.time;
		result = catalogue_head_read(queue, label, &snapshot->anchor, &snapshot->head, &snapshot->head_cells);
		if (result)
			log_line("%s: its catalogue is damaged", queue->disk->name);
	}
	if (result) {
		snapshot_free(snapshot);
		return;
	}
	memtable_apply(&snapshot->changes, snapshot->head.changes.data, snapshot->head.changes.length);
	bytes_free(&snapshot->head.changes);
	unsigned at = view->count++;
	for (; at && store_time_before(view->snapshots[at - 1]->anchor.time, snapshot->anchor.time); at--)
		view->snapshots[at] = view->snapshots[at - 1];
	view->snapshots[at] = snapshot;
}

void view_drop_strangers(struct view *view, const struct pool *pool)
{
	unsigned kept = 0;
	for (unsigned at = 0; at < view->count; at++) {
		struct snapshot *snapshot = view->snapshots[at];
		if (pool_queue(pool, snapshot->device) &&
		    !memcmp(pool_device_label(pool, snapshot->device)->member, snapshot->member, UUID_BYTES)) {
			view->snapshots[kept++] = snapshot;
		} else {
			view->anchored[snapshot->device] = (struct store_time){0};
			snapshot_free(snapshot);
		}
	}
	view->count = kept;
}

void view_free(struct view *view)
{
	if (!view)
		return;
	for (unsigned at = 0; at < view->count; at++)
		snapshot_free(view->snapshots[at]);
	number_set_free(&view->bad);
	bytes_free(&view->lost);
	free(view);
}

bool view_vouches_for(const struct view *view, unsigned device)
{
	return view->anchored[device].generation &&
	       !store_time_before(view->snapshots[0]->anchor.time, view->anchored[device]);
}

/* A search for the first item in `range`, in the snapshot of that `age` and in those behind it. */
struct search {
	struct store *store;
	unsigned age;
	struct key_range range;
	struct item *item;
};

static int search_snapshot(const struct search *search);

/* `covered` are the keys that belong in the node. */
static int get_node(const struct search *search, struct node_pointer pointer, unsigned level, struct key_range covered,
		    struct node **node)
{
	struct store *store = search->store;
	struct view *view = store->view;
	unsigned device = view->snapshots[search->age]->device;
	uint64_t name = pointer.checksum + device;
	if (!number_set_holds(&view->bad, name) && !catalogue_node_get(store, device, pointer, level, node))
		return 0;
	if (!number_set_holds(&view->bad, name)) {
		log_line("%s: a node of its catalogue is damaged", pool_device_name(store->pool, device));
		if (!search->age)
			bytes_append(&view->lost, &covered, sizeof covered);
		number_set_add(&view->bad, name);
	}
	return store->tree.skips_damage ? -ENOENT : -EIO;
}

static struct key_range overlap(struct key_range one, struct key_range other)
{
	return (struct key_range){key_max(one.first, other.first), key_min(one.last, other.last)};
}

static void read_ahead(const struct search *search, const struct node *index, unsigned first)
{
	struct node_pointer leaves[READAHEAD_LEAVES];
	unsigned count = 0;
	for (unsigned child = first; child < MIN(first + READAHEAD_LEAVES, index->header.count); child++) {
		leaves[count] = node_child(index->bytes, child);
		count += leaves[count].number && !catalogue_node_is_cached(search->store, leaves[count]);
	}
	catalogue_read_nodes(search->store, search->store->view->snapshots[search->age]->device, leaves, count,
			     QUEUE_SHORT);
}

/* A key outside `covered` would be found by some searches and not by others, so none may find it. */
static int search_leaf(const struct search *search, const struct node *index, unsigned child, struct key_range covered)
{
	struct store *store = search->store;
	struct node_pointer pointer = node_child(index->bytes, child);
	if (child && !catalogue_node_is_cached(store, pointer) && !store->view->bad.map.count &&
	    catalogue_node_is_cached(store, node_child(index->bytes, child - 1)))
		read_ahead(search, index, child);
	struct node *leaf;
	int result = get_node(search, pointer, 0, covered, &leaf);
	if (result)
		return result;
	struct key_range range = overlap(covered, search->range);
	unsigned at = node_search(leaf->bytes, range.first);
	result = at < leaf->header.count && !key_before(range.last, node_item(leaf->bytes, at).key) ? 0 : -ENOENT;
	if (!result)
		item_fill(search->item, node_item(leaf->bytes, at));
	node_put(store, leaf);
	return result;
}

static int search_gap(const struct search *search, struct key_range covered)
{
	const struct key_range sums = {item_key(ITEM_SUMS, 0, 0), item_key(ITEM_SUMS, ID_MAX, UINT64_MAX)};
	struct search older = {search->store, search->age + 1, overlap(overlap(covered, sums), search->range),
			       search->item};
	return older.age == search->store->view->count || key_before(older.range.last, older.range.first)
		       ? -ENOENT
		       : search_snapshot(&older);
}

static int search_index(const struct search *search, struct node_pointer pointer, struct key_range covered)
{
	struct node *index;
	int result = get_node(search, pointer, 1, covered, &index);
	if (result)
		return result;
	result = -ENOENT;
	for (unsigned child = node_child_with(index->bytes, search->range.first);
	     result == -ENOENT && child < index->header.count; child++) {
		struct key_range part = {node_item(index->bytes, child).key, covered.last};
		if (key_before(search->range.last, part.first))
			break;
		if (child + 1 < index->header.count)
			part.last = key_preceding(node_item(index->bytes, child + 1).key);
		runtime_count_work(search->store->runtime, 1);
		runtime_may_sleep(search->store->runtime);
		result = node_child(index->bytes, child).number ? search_leaf(search, index, child, part)
								: search_gap(search, part);
	}
	node_put(search->store, index);
	return result;
}

static int search_leaves(const struct search *search)
{
	const struct bytes *indexes = &search->store->view->snapshots[search->age]->head.indexes;
	size_t count = ARRAY_COUNT(struct index_entry, indexes);
	int result = -ENOENT;
	for (size_t at = index_search(indexes, search->range.first); result == -ENOENT && at < count; at++) {
		const struct index_entry *entry = ARRAY_AT(struct index_entry, indexes, at);
		if (key_before(search->range.last, entry->first))
			break;
		result = search_index(
			search, entry->pointer,
			(struct key_range){entry->first, at + 1 < count ? key_preceding(entry[1].first) : KEY_LAST});
	}
	return result;
}

/* The changes lie over what `below` finds. They may change while that sleeps. */
static int search_through(const struct memtable *changes, int (*below)(const struct search *),
			  const struct search *search)
{
	for (struct search rest = *search;;) {
		const struct change *change = memtable_first(changes, rest.range);
		struct search before = rest;
		before.range.last = change ? change->node.key : rest.range.last;
		int result = change && key_equal(change->node.key, rest.range.first) ? -ENOENT : below(&before);
		change = memtable_first(changes, before.range);
		if ((result && result != -ENOENT) || !change ||
		    (!result && key_before(search->item->key, change->node.key)))
			return result;
		if (!change->deleted) {
			item_fill(search->item, change_view(change));
			return 0;
		}
		if (key_equal(change->node.key, rest.range.last))
			return -ENOENT;
		rest.range.first = key_after(change->node.key);
		runtime_count_work(search->store->runtime, 1);
		runtime_may_sleep(search->store->runtime);
	}
}

static int search_snapshot(const struct search *search)
{
	return search_through(&search->store->view->snapshots[search->age]->changes, search_leaves, search);
}

int view_next(struct store *store, struct key first, struct key last, struct item *item)
{
	if (key_equal(first, KEY_LAST) || key_before(last, first))
		return -ENOENT;
	return search_through(&store->active, search_snapshot, &(struct search){store, 0, {first, last}, item});
}
