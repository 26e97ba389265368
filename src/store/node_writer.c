#include "store/node_writer.h"

#include "base/bitmap.h"
#include "pool/bad.h"
#include "pool/blame.h"
#include "pool/failure.h"

enum { ATTEMPTS_MAX = 16 };
static const uint64_t unwritten_bytes_max = 4 * MIB;

/* Going around a large bad area would use up the zones, and take as long as it is large. */
static bool too_much_is_bad(const struct node_writer *writer)
{
	return writer->attempt >= ATTEMPTS_MAX || writer->store->tree.bad_nodes > writer->store->node_limit / 8;
}

/*
 * After a failed write: repeats the writes to that member one by one, to find the bad blocks. Returns false if the
 * whole member is failing.
 */
static bool find_bad_places(struct node_writer *writer, unsigned device)
{
	struct store *store = writer->store;
	uint32_t blocks = store_node_blocks(store);
	for (unsigned copy = 0; copy < tree_copy_count(store); copy++) {
		ARRAY_EACH (struct node *, unwritten, &writer->unwritten) {
			if (copy >= tree_copy_count(store) || tree_copy_device(store, copy) != device)
				break;
			struct node *node = *unwritten;
			uint64_t block = tree_node_block(store, node->header.number, copy);
			if (!queue_transfer(tree_copy_queue(store, copy), QUEUE_SHORT, DISK_WRITE, block, blocks,
					    node->bytes))
				continue;
			if (!pool_blame_blocks(store->pool, device, block, blocks, "a tree node"))
				return false;
			writer->again = true;
			store->tree.bad_nodes++;
			if (!too_much_is_bad(writer))
				continue;
			if (!store->state.duplicated || !copy)
				return false;
			log_line("%s: too many bad blocks under the second copy of the tree; the volume goes on "
				 "without it",
				 pool_device_name(store->pool, device));
			store->state.duplicated = writer->next->duplicated = false;
		}
	}
	return true;
}

static int finish_writes(struct node_writer *writer)
{
	struct transfers *writes = &writer->writes;
	if (transfers_wait(writes) && writes->failed_devices) {
		for (unsigned device = 0; device < DEVICES_MAX; device++)
			if (writes->failed_devices >> device & 1 && find_bad_places(writer, device))
				writes->failed_devices &= ~(UINT64_C(1) << device);
		writes->result = writes->failed_devices ? writes->result : 0;
	}
	int result = pool_wait(writer->store->pool, writes, WRITE_ESSENTIAL, "cannot write a tree node");
	writes->result = 0;
	writes->failed_devices = 0;
	ARRAY_EACH (struct node *, node, &writer->unwritten)
		node_put(writer->store, *node);
	writer->unwritten.length = 0;
	return result ? result : writer->again ? -EAGAIN : 0;
}

int node_writer_finish(struct node_writer *writer, int result)
{
	int written = finish_writes(writer);
	return result && result != -EAGAIN ? result : written ? written : result;
}

bool node_writer_avoids(const struct node_writer *writer, uint32_t number)
{
	return writer->bad && number < checkpoint_node_count(writer->next) && bitmap_test(writer->bad, number);
}

static uint32_t next_free(const struct node_writer *writer, uint32_t *cursor)
{
	const struct store *store = writer->store;
	while (*cursor < store->node_limit) {
		uint32_t number = (uint32_t)bitmap_find(store->state.nodes_used, *cursor, store->node_limit, false);
		*cursor = number + 1;
		if (number < store->node_limit && !node_writer_avoids(writer, number) &&
		    !bitmap_test(writer->next->nodes_used, number))
			return number;
	}
	return store->node_limit;
}

/*
 * Leaves of inline data are bulky and short-lived. They get numbers of their own, or they would leave gaps between the
 * other nodes.
 */
int node_writer_take(struct node_writer *writer, bool inline_data, struct node_pointer *pointer)
{
	const struct store *store = writer->store;
	writer->cursors[1] = MAX(writer->cursors[1], store->state.zones[0].nodes / 2);
	uint32_t number = next_free(writer, &writer->cursors[inline_data]);
	number = number < store->node_limit ? number : next_free(writer, &writer->cursors[0]);
	if (number >= store->node_limit)
		return -ENOSPC;
	bitmap_fill(writer->next->nodes_used, number, number + 1, true);
	*pointer = (struct node_pointer){number};
	return 0;
}

void node_writer_drop(struct node_writer *writer, struct node_pointer pointer)
{
	if (pointer.number < checkpoint_node_count(writer->next))
		bitmap_fill(writer->next->nodes_used, pointer.number, pointer.number + 1, false);
	bytes_append(&writer->replaced, &pointer, sizeof pointer);
}

int node_writer_write(struct node_writer *writer, const struct item_view *items, unsigned count, unsigned level,
		      struct node_pointer *pointer)
{
	struct store *store = writer->store;
	uint32_t number = pointer->number;
	struct node_header header = {.generation = writer->next->generation,
				     .number = number,
				     .level = (uint16_t)level,
				     .count = (uint16_t)count};
	memcpy(header.volume, store->pool->label.volume, UUID_BYTES);
	store->runtime->unlock(store->runtime);
	uint8_t *bytes = allocate_aligned(store_node_bytes(store));
	node_encode(&header, items, bytes, store_node_bytes(store));
	store->runtime->lock(store->runtime);

	struct node *node = node_adopt(store, &header, bytes);
	bytes_append(&writer->unwritten, &node, sizeof(struct node *));
	for (unsigned copy = 0; copy < tree_copy_count(store); copy++)
		transfers_add(&writer->writes, tree_copy_queue(store, copy), DISK_WRITE,
			      tree_node_block(store, number, copy), store_node_blocks(store), bytes);
	store->stats.node_writes++;

	pointer->checksum = header.checksum;
	bool many = ARRAY_COUNT(struct node *, &writer->unwritten) * store_node_bytes(store) >= unwritten_bytes_max;
	return many ? finish_writes(writer) : 0;
}

static void mark_bad_nodes(struct node_writer *writer, const struct zone *zone, uint32_t first_number, unsigned copy)
{
	const struct store *store = writer->store;
	uint32_t each = store_node_blocks(store);
	uint64_t start = address_of(tree_copy_device(store, copy), zone->block[copy]);
	uint64_t end = start + (uint64_t)zone->nodes * each;
	for (const struct bad_range *range = pool_next_bad(store->pool, start); range && range->start < end;
	     range = pool_next_bad(store->pool, range->start + range->length)) {
		writer->bad = writer->bad ? writer->bad : allocate(bitmap_bytes(checkpoint_node_count(writer->next)));
		bitmap_fill(writer->bad, first_number + (MAX(range->start, start) - start) / each,
			    first_number + divide_up(MIN(range->start + range->length, end) - start, each), true);
	}
}

/* Finds the node numbers that have a copy on a bad block, and returns whether any of them is in use. */
static bool find_bad_nodes(struct node_writer *writer)
{
	struct store *store = writer->store;
	const struct checkpoint *state = &store->state;
	uint32_t nodes = 0;
	for (const struct zone *zone = state->zones; zone < state->zones + state->zone_count; nodes += zone++->nodes)
		for (unsigned copy = 0; copy < tree_copy_count(store); copy++)
			mark_bad_nodes(writer, zone, nodes, copy);
	bool used = false;
	store->tree.bad_nodes = 0;
	store->tree.misplaced = false;
	for (uint64_t word = 0; writer->bad && word < divide_up(nodes, 64); word++) {
		store->tree.bad_nodes += (uint32_t)__builtin_popcountll(writer->bad[word]);
		used |= (writer->bad[word] & state->nodes_used[word]) != 0;
	}
	return used;
}

bool node_writer_start(struct node_writer *writer, struct store *store, struct checkpoint *next, unsigned attempt)
{
	*writer = (struct node_writer){
		.store = store,
		.next = next,
		.writes = {.runtime = store->runtime, .class = QUEUE_LONG, .stream = STREAM_METADATA},
		.attempt = attempt,
	};
	return find_bad_nodes(writer);
}

uint64_t node_writer_restart(struct node_writer *writer)
{
	struct store *store = writer->store;
	ARRAY_EACH (struct node_pointer, pointer, &writer->replaced)
		node_forget(store, *pointer);
	writer->replaced.length = 0;
	memset(writer->cursors, 0, sizeof writer->cursors);
	uint64_t taken = store->tree.bad_nodes;
	for (uint64_t word = 0; word < divide_up(store->node_limit, 64); word++)
		taken += (uint64_t)__builtin_popcountll(store->state.nodes_used[word] | writer->next->nodes_used[word]);
	return store->node_limit - MIN(store->node_limit, taken);
}

struct bytes node_writer_end(struct node_writer *writer)
{
	bytes_free(&writer->unwritten);
	free(writer->bad);
	return writer->replaced;
}
