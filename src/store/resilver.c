#include "store/resilver.h"

#include "base/bitmap.h"
#include "pool/failure.h"
#include "store/zones.h"

void resilver_start(struct resilver *resilver, struct store *store, unsigned device)
{
	ASSERT(!store->tree.resilvered.length);
	*resilver = (struct resilver){
		.store = store,
		.device = device,
		.left = UINT64_MAX,
		.batch = node_batch_create(store),
		.writes = {.runtime = store->runtime, .class = QUEUE_LONG, .stream = STREAM_METADATA},
		.written = allocate_aligned((size_t)NODE_BATCH * store_node_bytes(store)),
	};
}

static uint64_t *done_bitmap(const struct store *store)
{
	return ARRAY_AT(uint64_t, &store->tree.resilvered, 0);
}

/* Also makes the bitmap as long as the zones have become. */
static uint64_t count_left(struct store *store)
{
	struct bytes *done = &store->tree.resilvered;
	size_t bytes = bitmap_bytes(store_node_count(store)), more = bytes - MIN(bytes, done->length);
	memset(bytes_extend(done, more), 0, more);
	uint64_t left = 0;
	for (size_t word = 0, words = divide_up(store_node_count(store), 64); word < words; word++)
		left += (uint64_t)__builtin_popcountll(store->state.nodes_used[word] & ~done_bitmap(store)[word]);
	return left;
}

/* Takes the next `count` nodes that are left, and starts over at the end of the zones. */
static void choose_batch(struct resilver *resilver, size_t count)
{
	const struct store *store = resilver->store;
	uint32_t nodes = store_node_count(store);
	for (size_t index = 0; index < count; resilver->next++) {
		resilver->next = resilver->next < nodes ? resilver->next : 0;
		uint64_t left = store->state.nodes_used[resilver->next / 64] & ~done_bitmap(store)[resilver->next / 64];
		if (!left)
			resilver->next |= 63;
		if (!(left >> resilver->next % 64 & 1))
			continue;
		bitmap_fill(done_bitmap(store), resilver->next, resilver->next + 1, true);
		resilver->batch[index++].number = resilver->next;
	}
}

static int finish_writes(struct resilver *resilver)
{
	return pool_wait(resilver->store->pool, &resilver->writes, WRITE_OPTIONAL,
			 "cannot take a copy of the metadata");
}

static int resilver_node(struct resilver *resilver, size_t index)
{
	struct store *store = resilver->store;
	struct node_copies *node = &resilver->batch[index];
	const struct node_copy *good = node_copies_repair(store, node);
	if (!good) {
		resilver->lost++;
		return node->out_of_reach ? -EIO : 0;
	}
	for (const struct node_copy *copy = node->each; copy < node->each + MIRRORS_MAX; copy++)
		resilver->unhealed_devices |= (uint64_t)(copy->bad && !copy->healed) << address_device(copy->address);
	if (resilver->runs.length)
		transfers_add(&resilver->writes, pool_queue(store->pool, resilver->device), DISK_WRITE,
			      runs_node_block(store, &resilver->runs, node->number), store_node_blocks(store),
			      memcpy(resilver->written + index * store_node_bytes(store), good->bytes,
				     store_node_bytes(store)));
	return 0;
}

/* One batch is read while the one before is being written. */
static int resilver_batch(struct resilver *resilver, size_t count)
{
	choose_batch(resilver, count);
	node_batch_read(resilver->store, resilver->batch, count, QUEUE_LONG, STREAM_METADATA);
	int result = finish_writes(resilver);
	for (size_t index = 0; index < count && !result; index++)
		result = resilver_node(resilver, index);
	return result;
}

int resilver_step(struct resilver *resilver)
{
	struct store *store = resilver->store;
	uint64_t left = count_left(store), goal = MIN(left, resilver->left);
	int result = store_refusal(store);
	for (goal -= MIN(goal, NODE_BATCH); left > goal && !result; left -= MIN(left, NODE_BATCH))
		result = resilver_batch(resilver, MIN(left, NODE_BATCH));
	resilver->left = left;
	if (result || left)
		return result ? result : 1;
	/* The flush comes now, because a device that fails in the next checkpoint may be the only mirror by then. */
	if (resilver->runs.length && !transfers_wait(&resilver->writes))
		transfers_add(&resilver->writes, pool_queue(store->pool, resilver->device), DISK_FLUSH, 0, 0, NULL);
	return finish_writes(resilver);
}

void resilver_end(struct resilver *resilver)
{
	(void)!transfers_wait(&resilver->writes);
	bytes_free(&resilver->store->tree.resilvered);
	bytes_free(&resilver->runs);
	node_batch_free(resilver->batch);
	free(resilver->written);
}
