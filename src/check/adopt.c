/*
 * Adoption: with every mirror lost, fsck makes a volume of the disks that are left. The passes have run on the newest
 * catalogue (store/view.h), with the absent members struck out, so their data counts as lost. All that remains is then
 * written as a new tree, in free space or on a blank disk, and one checkpoint makes its disk the mirror. Until then the
 * catalogues stay whole, so an adoption that is cut short can be run again.
 */
#include "base/bitmap.h"
#include "base/text.h"
#include "check/checker.h"
#include "pool/bad.h"
#include "pool/labels.h"
#include "pool/members.h"
#include "pool/slots.h"
#include "sched/calibrate.h"
#include "store/members.h"
#include "store/view.h"
#include "store/zones.h"

/* The lost mirrors may have counted on beyond every stamp. They must never pass for the newer, if they turn up. */
#define GENERATION_LEAP (UINT64_C(1) << 24)

enum { NEW_ZONES_MAX = ZONES_MAX / 4 };
static const size_t batch_bytes = 4 * MIB;

/* A cached copy is not worth the doubt whether its blocks were reused. */
static void drop_if_cached(struct checker *checker, const struct item *item)
{
	struct rmap_record rmap;
	if (rmap_decode(&rmap, item) || !extent_is_cached(&rmap.extent))
		return;
	item_remove(checker, extent_key(rmap.inode, &rmap.extent));
	item_remove(checker, item->key);
}

static void strike_out_absent(struct checker *checker)
{
	struct store *store = &checker->store;
	struct pool *pool = store->pool;
	unsigned absent = 0;
	pool->mirror_count = 0;
	for (unsigned device = 0; device < pool->device_count; device++) {
		absent += pool_member_is_absent(pool, device);
		if (!pool_queue(pool, device))
			pool_remove_member(pool, device);
		pool->members[device].record.flags &= (uint8_t)~MEMBER_LEFT_OUT;
	}
	pool_save(pool, &store->state);
	char when[32] = "";
	struct tm parts;
	if (localtime_r(&(time_t){(time_t)store->view->snapshots[0]->anchor.seconds}, &parts))
		(void)strftime(when, sizeof when, "%F %T", &parts);
	found(checker, PROBLEM_MIRRORS_LOST, 0, "absent disks: %u; the newest catalogue, on %s, is from %s", absent,
	      pool_device_name(pool, store->view->snapshots[0]->device), when);
}

void adoption_begin(struct checker *checker)
{
	struct store *store = &checker->store;
	store->tree.skips_damage = true;
	strike_out_absent(checker);
	/* This reads every node, so afterwards the view knows which are lost. */
	ITEM_EACH (checker, item, ALL_KEYS)
		if (key_type(item.key) == ITEM_RMAP)
			drop_if_cached(checker, &item);
	bytes_append(&checker->lost, store->view->lost.data, store->view->lost.length);
	ARRAY_SORT(struct key_range, &checker->lost, key_compare);
	if (checker->lost.length)
		found(checker, PROBLEM_NODE_LOST, 0, "%zu of the catalogue",
		      ARRAY_COUNT(struct key_range, &checker->lost));
}

/* The cells of the device's catalogue, in order. */
static struct bytes list_cells(struct store *store, unsigned device)
{
	struct bytes cells = {0};
	for (unsigned age = 0; age < store->view->count; age++) {
		const struct snapshot *snapshot = store->view->snapshots[age];
		if (snapshot->device != device)
			continue;
		bytes_append(&cells, snapshot->head_cells.data, snapshot->head_cells.length);
		ARRAY_EACH (struct index_entry, entry, &snapshot->head.indexes) {
			struct node *index;
			bytes_append(&cells, &entry->pointer.number, sizeof(uint32_t));
			if (catalogue_node_get(store, device, entry->pointer, 1, &index))
				continue;
			for (unsigned child = 0; child < index->header.count; child++)
				bytes_append(&cells, &(uint32_t){node_child(index->bytes, child).number},
					     sizeof(uint32_t));
			node_put(store, index);
		}
	}
	if (cells.length)
		sort_numbers(ARRAY_AT(uint32_t, &cells, 0), ARRAY_COUNT(uint32_t, &cells));
	return cells;
}

/* A search for room for the new tree on one device. */
struct room {
	struct checker *checker;
	unsigned device;
	uint64_t wanted, nodes;
	struct bytes zones;
	struct bytes cells;
	size_t next_cell;
	uint64_t taken[REGION_BLOCKS / 64];
};

/* What is retained is not free here: the device's own catalogue may be older than the one that is adopted. */
static void list_taken(struct room *room, uint64_t start)
{
	struct checker *checker = room->checker;
	uint32_t blocks = store_node_blocks(&checker->store);
	region_list_taken(checker, start, room->taken);
	struct retained_record retained;
	struct item item;
	for (uint64_t next = start;
	     !store_seek(&checker->store, ITEM_RETAINED, 0, next, &item) && item.key.low < start + REGION_BLOCKS;
	     next = item.key.low + 1)
		if (!retained_decode(&retained, &item))
			region_claim(room->taken, &retained.extent);
	for (; room->next_cell < ARRAY_COUNT(uint32_t, &room->cells); room->next_cell++) {
		uint64_t address =
			address_of(room->device, (uint64_t)*ARRAY_AT(uint32_t, &room->cells, room->next_cell) * blocks);
		region_take(room->taken, start, address, blocks);
		if (address + blocks > start + REGION_BLOCKS)
			break;
	}
	for (const struct bad_range *bad = pool_next_bad(checker->store.pool, start);
	     bad && bad->start < start + REGION_BLOCKS;
	     bad = pool_next_bad(checker->store.pool, bad->start + bad->length))
		region_take(room->taken, start, bad->start, bad->length);
}

static void find_room(struct room *room)
{
	struct store *store = &room->checker->store;
	uint64_t blocks = store_node_blocks(store), least = divide_up(room->wanted, NEW_ZONES_MAX);
	room->cells = list_cells(store, room->device);
	for (uint64_t base = 0; base < pool_device_blocks(store->pool, room->device) && room->nodes < room->wanted;
	     base += REGION_BLOCKS) {
		list_taken(room, address_of(room->device, base));
		for (uint64_t first, end = 0;
		     room->nodes < room->wanted &&
		     (first = bitmap_find(room->taken, end, REGION_BLOCKS, false)) < REGION_BLOCKS;) {
			end = bitmap_find(room->taken, first, REGION_BLOCKS, true);
			if ((end - first) / blocks < least)
				continue;
			struct zone zone = {(uint32_t)MIN((end - first) / blocks, room->wanted - room->nodes),
					    {base + first}};
			bytes_append(&room->zones, &zone, sizeof zone);
			room->nodes += zone.nodes;
		}
	}
	bytes_free(&room->cells);
}

/* Of these devices, makes the first that has all the room wanted the mirror, or else the one with most. */
static int place_tree(struct checker *checker, uint64_t devices, uint64_t tree_bytes, struct error *error)
{
	struct store *store = &checker->store;
	struct room *best = allocate(sizeof *best), *room = allocate(sizeof *room);
	uint64_t wanted = budget_nodes_wanted(store, tree_bytes), least = budget_nodes_least(store, tree_bytes);
	for (unsigned device = 0; device < store->pool->device_count && best->nodes < wanted; device++) {
		if (!pool_member_works(store->pool, device) || !(devices >> device & 1))
			continue;
		*room = (struct room){checker, device, wanted};
		find_room(room);
		if (room->nodes > best->nodes) {
			struct room *worse = best;
			best = room;
			room = worse;
		}
		bytes_free(&room->zones);
	}
	int result = best->nodes >= least ? 0 : -ENOSPC;
	if (!result) {
		struct checkpoint *state = &store->state;
		free(state->zones);
		free(state->nodes_used);
		state->zones = ARRAY_AT(struct zone, &best->zones, 0);
		state->zone_count = (uint32_t)ARRAY_COUNT(struct zone, &best->zones);
		state->nodes_used = allocate(bitmap_bytes(best->nodes));
		state->duplicated = false;
		state->log = (struct log_position){0};
		store->node_limit = (uint32_t)best->nodes;
		pool_set_mirror(store->pool, 0, best->device);
		pool_save(store->pool, state);
		tree_survey(store);
	} else {
		bytes_free(&best->zones);
		error_set(error, result,
			  "no disk has %s free for new metadata, so nothing was changed; give a blank disk for it with "
			  "--add DISK, or mount with -o ro,degraded and copy the files off",
			  size_rounded(least * store_node_bytes(store)).text);
	}
	free(best);
	free(room);
	return result;
}

/* Once nodes are written, the old mirrors may map blocks that hold other bytes. So the disks are fenced off first. */
static int fence(struct store *store)
{
	struct pool *pool = store->pool;
	uint64_t generation = store->state.generation;
	EACH_DEVICE (device, pool_select(pool, pool_member_works)) {
		unsigned valid;
		struct stamp stamp = stamps_read(pool_queue(pool, device), pool_device_label(pool, device), &valid);
		generation = MAX(generation, stamp.generation);
	}
	store->state.generation = generation + GENERATION_LEAP;
	return pool_stamp_all(pool, store->state.generation);
}

static int fill_batch(struct tree_repairs *tree, struct key first, uint64_t most, struct memtable *batch)
{
	struct checker *checker = CONTAINER_OF(tree, struct checker, tree);
	ITEM_EACH (checker, item, ((struct key_range){first, KEY_LAST})) {
		memtable_put(batch, (struct item_view){item.key, item.length, item.value});
		if (!--most || batch->put_bytes >= MIN(batch_bytes, checker->spill.table_bytes / 16))
			break;
	}
	return checker->error ? checker->error : checker->spill.error;
}

static unsigned free_number(const struct pool *pool)
{
	unsigned device = 0;
	while (device < DEVICES_MAX && pool_device_state(pool, device) != MEMBER_UNUSED)
		device++;
	return device;
}

static int check_blank(const struct store *store, const struct disk *disk, uint64_t tree_bytes, struct error *error)
{
	uint64_t least = MAX(BLOCKS_IN(DEVICE_BYTES_MIN),
			     2 * (label_first_free_block(&store->pool->label) +
				  budget_nodes_least(store, tree_bytes) * store_node_blocks(store)));
	if (disk->blocks < least || disk->blocks > DEVICE_BLOCKS_MAX)
		return error_set(error, -EINVAL, "%s has %s, and a disk for this volume's metadata needs %s to 1 PiB",
				 disk->name, size_rounded(disk->blocks * BLOCK_BYTES).text,
				 size_rounded(least * BLOCK_BYTES).text);
	return free_number(store->pool) < DEVICES_MAX
		       ? 0
		       : error_set(error, -EMLINK, "the volume has %d devices, which is the limit", DEVICES_MAX);
}

/* No catalogue knows the new member, so until the checkpoint is written it belongs to nothing. */
static int place_tree_on_blank(struct checker *checker, struct disk *disk, uint64_t tree_bytes, struct error *error)
{
	struct store *store = &checker->store;
	struct queue *queue = queue_start(store->runtime, disk, store->pool->sched);
	struct calibration calibration = {0};
	unsigned device = free_number(store->pool);
	int result = calibrate(queue, &calibration);
	if (result)
		error_set(error, result, "cannot read %s: %s", disk->name, strerror(-result));
	else
		result = store_label_member(store, device, queue, calibration, error);
	if (result) {
		queue_stop(queue);
		return result;
	}
	pool_save(store->pool, &store->state);
	return place_tree(checker, UINT64_C(1) << device, tree_bytes, error);
}

int adoption_finish(struct checker *checker, const struct check_settings *settings, bool writes, struct error *error)
{
	struct store *store = &checker->store;
	uint64_t tree_bytes = 0;
	if (checker->unverified && !settings->unverified)
		return error_set(error, -EUCLEAN,
				 "%s has no usable catalogue, so the data named under data-unverified may now be older "
				 "data or another file's, and nothing was changed; --unverified keeps it as it is. "
				 "Without that disk it counts as lost",
				 pool_device_name(store->pool, (unsigned)__builtin_ctzll(checker->unverified)));
	/* The next mount erases the anchors before it allocates anything. */
	item_remove_all(checker, items_of(ITEM_CATALOGUE, 0));
	item_remove_all(checker, items_of(ITEM_AREA, 0));
	memtable_clear(&store->active);
	ITEM_EACH (checker, item, ALL_KEYS)
		tree_bytes += item_bytes(item.length);
	int result = settings->blank ? check_blank(store, settings->blank, tree_bytes, error)
				     : place_tree(checker, UINT64_MAX, tree_bytes, error);
	if (!result && writes && settings->blank)
		result = place_tree_on_blank(checker, settings->blank, tree_bytes, error);
	if (result || !writes)
		return result;
	checker->tree.fill = fill_batch;
	checker->tree.whole = true;
	store->active.repairs = &checker->tree;
	result = checker_failed(checker) ? -EIO : fence(store);
	result = result ? result : store_begin_writing(store);
	result = result ? result : store_end_writing(store);
	return result ? error_set(error, result, "%s: cannot write the new metadata: %s", pool_any_name(store->pool),
				  strerror(-result))
		      : 0;
}
