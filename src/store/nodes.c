/*
 * Reading tree nodes. A node is first read from one copy, and checked when it is used. Only if that copy is bad are all
 * the others tried.
 */
#include "pool/blame.h"
#include "pool/failure.h"
#include "sched/hindrance.h"
#include "store/store.h"

/* Siblings this near on the disk cost less to prefetch than to seek back for. */
enum { NEAR_NODES = 8, FEW_NODES = 2, SEQUENTIAL_NODES = 32 };

struct node_read {
	struct request request;
	struct store *store;
	struct queue *queue;
	struct node *node; /* NULL once the node has been asked of another disk; the buffer is then the read's own */
};

unsigned tree_copy_count(const struct store *store)
{
	return store->pool->mirror_count + store->state.duplicated;
}

unsigned tree_copy_device(const struct store *store, unsigned copy)
{
	return pool_mirror_device(store->pool, store->state.duplicated ? 0 : copy);
}

struct queue *tree_copy_queue(const struct store *store, unsigned copy)
{
	return copy < tree_copy_count(store) ? pool_queue(store->pool, tree_copy_device(store, copy)) : NULL;
}

uint64_t tree_node_block(const struct store *store, uint32_t number, unsigned copy)
{
	for (uint32_t index = 0; index < store->state.zone_count; index++) {
		const struct zone *zone = &store->state.zones[index];
		if (number < zone->nodes)
			return zone->block[copy] + (uint64_t)number * store_node_blocks(store);
		number -= zone->nodes;
	}
	return 0;
}

uint64_t runs_node_block(const struct store *store, const struct bytes *runs, uint32_t number)
{
	ARRAY_EACH (struct node_run, run, runs) {
		if (number < run->nodes)
			return run->block + (uint64_t)number * store_node_blocks(store);
		number -= run->nodes;
	}
	return 0;
}

uint64_t tree_node_source(const struct store *store, uint32_t number, unsigned source)
{
	bool former = source >= MIRRORS_MAX;
	if (!former && source >= tree_copy_count(store))
		return 0;
	unsigned device = former ? source - MIRRORS_MAX : tree_copy_device(store, source);
	uint64_t block = former ? runs_node_block(store, &store->tree.former[device], number)
				: tree_node_block(store, number, source);
	return block && pool_member_works(store->pool, device) ? address_of(device, block) : 0;
}

bool node_is_cached(struct store *store, struct node_pointer pointer)
{
	struct node *node = node_find(store, pointer);
	return node && (node->state == NODE_READY || (node->state == NODE_BAD && store->tree.skips_damage));
}

static void read_done(struct request *request)
{
	struct node_read *read = CONTAINER_OF(request, struct node_read, request);
	struct store *store = read->store;
	if (!read->node) {
		free(request->buffer);
		free(read);
		return;
	}
	if (request->result)
		memset(read->node->bytes, 0, NODE_HEADER_BYTES);
	read->node->state = NODE_UNCHECKED;
	read->node->read = NULL;
	node_put(store, read->node);
	waitq_wake(store->runtime, &store->tree.loaded);
	free(read);
}

/* The first copy among those with the least hindrance and delay. Reading only one lets the other mirrors sleep. */
static unsigned copy_to_read(const struct store *store)
{
	const struct queue *best = NULL;
	unsigned chosen = 0;
	for (unsigned copy = 0; copy < tree_copy_count(store); copy++) {
		const struct queue *queue = tree_copy_queue(store, copy);
		if (!queue)
			continue;
		int worse = best ? (int)queue_hindrance(queue) - (int)queue_hindrance(best) : -1;
		if (worse < 0 || (!worse && queue_excess(queue) < queue_excess(best))) {
			best = queue;
			chosen = copy;
		}
	}
	return chosen;
}

struct queue *tree_read_queue(const struct store *store)
{
	return tree_copy_queue(store, copy_to_read(store));
}

bool tree_is_read_from_ssd(const struct store *store)
{
	return pool_is_ssd(store->pool, tree_copy_device(store, copy_to_read(store)));
}

static void submit_read(struct store *store, struct node *node, struct node_pointer pointer, enum queue_class class)
{
	unsigned copy = copy_to_read(store);
	struct node_read *read = node->read = allocate(sizeof *read);
	*read = (struct node_read){
		.request = {.op = DISK_READ,
			    .class = class,
			    .stream = STREAM_METADATA,
			    .block = tree_node_block(store, pointer.number, copy),
			    .blocks = store_node_blocks(store),
			    .buffer = node->bytes,
			    .done = read_done},
		.store = store,
		.queue = tree_copy_queue(store, copy),
		.node = node,
	};
	store->stats.node_reads++;
	queue_submit(read->queue, &read->request);
}

static struct node *begin_read(struct store *store, struct node_pointer pointer, enum queue_class class)
{
	struct node *node = node_add(store, pointer, allocate_aligned(store_node_bytes(store)));
	submit_read(store, node, pointer, class);
	return node;
}

/* Somebody waits for this read. If another mirror has become the better choice, the node is asked of that one. */
static void hurry_read(struct store *store, struct node *node, struct node_pointer pointer)
{
	struct node_read *read = node->read;
	if (queue_hindrance(tree_copy_queue(store, copy_to_read(store))) >= queue_hindrance(read->queue)) {
		queue_promote(read->queue, &read->request, QUEUE_SHORT);
		return;
	}
	read->node = NULL;
	if (queue_cancel(read->queue, &read->request))
		read_done(&read->request);
	node->bytes = allocate_aligned(store_node_bytes(store));
	submit_read(store, node, pointer, QUEUE_SHORT);
}

void node_prefetch(struct store *store, struct node_pointer pointer, enum queue_class class)
{
	if (!node_find(store, pointer))
		begin_read(store, pointer, class);
}

/* How many siblings on either side are worth the time that their transfer takes. */
static unsigned reach_around(const struct store *store, const struct node *parent, unsigned index)
{
	enum item_type type = key_type(node_item(parent->bytes, MIN(index + 1U, parent->header.count - 1U)).key);
	/* A file's checksums are needed all over it, so their leaves pay if they can all stay. Summaries can. */
	if (type == ITEM_SUMS)
		return node_cache_holds_tree(store) ? NEAR_NODES : 0;
	return type == ITEM_SUMMARY || parent->header.count <= 4 * SEQUENTIAL_NODES ? NEAR_NODES : FEW_NODES;
}

void node_prefetch_around(struct store *store, const struct node *parent, unsigned index)
{
	struct node_pointer wanted = node_child(parent->bytes, index);
	if (node_find(store, wanted))
		return;
	const struct node *previous = index ? node_find(store, node_child(parent->bytes, index - 1)) : NULL;
	bool sequential = previous && previous->state == NODE_READY;
	unsigned reach = reach_around(store, parent, index);
	unsigned end = MIN(parent->header.count, index + 1 + (sequential ? SEQUENTIAL_NODES : reach));
	for (unsigned sibling = index - MIN(index, reach); sibling < end; sibling++) {
		struct node_pointer pointer = node_child(parent->bytes, sibling);
		bool adjacent =
			llabs((int64_t)pointer.number - wanted.number) <= (sequential ? SEQUENTIAL_NODES : reach);
		if (adjacent || (sequential && sibling > index))
			node_prefetch(store, pointer, adjacent ? QUEUE_SHORT : QUEUE_LONG);
	}
}

bool node_is_intact(const struct store *store, const void *bytes, struct node_header *header)
{
	store->runtime->unlock(store->runtime);
	bool intact = !node_decode(header, bytes, store_node_bytes(store));
	store->runtime->lock(store->runtime);
	return intact;
}

static bool node_sound(struct store *store, struct node *node, struct node_pointer pointer)
{
	struct node_header header;
	bool sound = node_is_intact(store, node->bytes, &header) && header.checksum == pointer.checksum &&
		     header.number == pointer.number;
	if (sound)
		node->header = header;
	return sound;
}

bool node_heal(struct store *store, uint32_t number, unsigned copy, void *bytes)
{
	struct transfers write = {.runtime = store->runtime, .class = QUEUE_SHORT};
	unsigned device = tree_copy_device(store, copy);
	uint64_t block = tree_node_block(store, number, copy);
	transfers_add_durable(&write, tree_copy_queue(store, copy), block, store_node_blocks(store), bytes);
	if (transfers_wait(&write) &&
	    pool_blame_blocks(store->pool, device, block, store_node_blocks(store), "a tree node")) {
		store->tree.misplaced = true;
		waitq_wake(store->runtime, &store->work);
		if (store->damaged) /* then the merge moves no nodes */
			return false;
	} else if (pool_wait(store->pool, &write, WRITE_OPTIONAL, "cannot heal a tree node")) {
		return false;
	}
	store->stats.nodes_healed++;
	return true;
}

/*
 * Heals the copies before `good`, which were tried and found bad. A checkpoint waits for `healing`, so the node's
 * number cannot be reused during the write.
 */
static void heal_before(struct store *store, struct node *node, uint32_t number, unsigned good)
{
	store->tree.healing++;
	for (unsigned copy = 0; copy < good && !store_refusal(store); copy++)
		if (tree_node_source(store, number, copy))
			node_heal(store, number, copy, node->bytes);
	store->tree.healing--;
}

/*
 * Checks the node, and if it is bad tries each source in turn. Returns -EAGAIN if a checkpoint ended meanwhile, since
 * the pointer may then be stale, or if the mirrors changed, since the copies may have been renumbered.
 */
static int node_check(struct store *store, struct node *node, struct node_pointer pointer, uint64_t generation)
{
	if (node_sound(store, node, pointer))
		return 0;
	unsigned copies = tree_copy_count(store);
	uint64_t changes = store->pool->mirror_changes;
	for (unsigned source = 0; source < NODE_SOURCES; source++) {
		uint64_t address = tree_node_source(store, pointer.number, source);
		unsigned device = address_device(address);
		if (!address)
			continue;
		bool read = !queue_transfer(pool_queue(store->pool, device), QUEUE_SHORT, DISK_READ,
					    address_block(address), store_node_blocks(store), node->bytes);
		bool sound = read && node_sound(store, node, pointer);
		if (store->state.generation != generation || tree_copy_count(store) < copies ||
		    store->pool->mirror_changes != changes)
			return sound ? 0 : -EAGAIN;
		if (sound) {
			heal_before(store, node, pointer.number, MIN(source, copies));
			return 0;
		}
		if (source >= copies)
			continue;
		pool_count_checksum_errors(store->pool, device, read);
		store->stats.node_errors++;
		if (!store->tree.skips_damage && pool_queue(store->pool, device))
			log_line("%s: metadata node %" PRIu32 " is damaged", pool_device_name(store->pool, device),
				 pointer.number);
	}
	store->damaged = true;
	return -EIO;
}

int node_get(struct store *store, struct node_pointer pointer, unsigned level, struct node **result)
{
	uint64_t generation = store->state.generation;
	struct node *node = node_find(store, pointer);
	node = node ? node : begin_read(store, pointer, QUEUE_SHORT);
	node->pins++;
	while (node->state == NODE_LOADING || node->state == NODE_CHECKING) {
		if (node->read)
			hurry_read(store, node, pointer);
		bool has_choice = node->read && store->pool->mirror_count > 1;
		waitq_wait(store->runtime, &store->tree.loaded,
			   has_choice ? runtime_now(store->runtime) + HINDRANCE_POLL : NEVER);
	}
	int error = node->state == NODE_BAD ? -EIO : 0;
	if (node->state == NODE_UNCHECKED) {
		node->state = NODE_CHECKING;
		error = node_check(store, node, pointer, generation);
		node->state = error == -EAGAIN ? NODE_UNCHECKED : error ? NODE_BAD : NODE_READY;
		waitq_wake(store->runtime, &store->tree.loaded);
	}
	if (!error && node->header.level != level) {
		store->damaged = true;
		error = -EUCLEAN;
	}
	if (error) {
		node_put(store, node);
		return error;
	}
	node_note_use(store, node);
	*result = node;
	return 0;
}
