#include "store/node_copies.h"

#include "pool/failure.h"
#include "pool/labels.h"

struct node_copies *node_batch_create(const struct store *store)
{
	struct node_copies *batch = allocate(NODE_BATCH * sizeof *batch);
	uint8_t *buffer = allocate_aligned((size_t)NODE_BATCH * MIRRORS_MAX * store_node_bytes(store));
	for (size_t index = 0; index < (size_t)NODE_BATCH * MIRRORS_MAX; index++)
		batch[index % NODE_BATCH].each[index / NODE_BATCH].bytes = buffer + index * store_node_bytes(store);
	return batch;
}

void node_batch_free(struct node_copies *batch)
{
	free(batch->each[0].bytes);
	free(batch);
}

static void start_reading(struct store *store, struct node_copy *copy, uint64_t address, enum queue_class class,
			  uint64_t stream)
{
	*copy = (struct node_copy){address, copy->bytes, {.runtime = store->runtime, .class = class, .stream = stream}};
	if (address)
		transfers_add(&copy->read, pool_queue(store->pool, address_device(address)), DISK_READ,
			      address_block(address), store_node_blocks(store), copy->bytes);
}

static void finish_reading(struct store *store, struct node_copy *copy, uint32_t number)
{
	copy->intact = copy->address && !transfers_wait(&copy->read) &&
		       node_is_intact(store, copy->bytes, &copy->header) && copy->header.number == number &&
		       !memcmp(copy->header.volume, store->pool->label.volume, UUID_BYTES);
}

void node_batch_read(struct store *store, struct node_copies *batch, size_t count, enum queue_class class,
		     uint64_t stream)
{
	for (struct node_copies *node = batch; node < batch + count; node++)
		for (unsigned copy = 0; copy < MIRRORS_MAX; copy++)
			start_reading(store, &node->each[copy], tree_node_source(store, node->number, copy), class,
				      stream);
	for (struct node_copies *node = batch; node < batch + count; node++)
		for (unsigned copy = 0; copy < MIRRORS_MAX; copy++)
			finish_reading(store, &node->each[copy], node->number);
}

static enum freshness freshness_of(struct store *store, const struct node_copies *copies, const struct node_copy *copy,
				   const struct node_pointer *pointer)
{
	if (!copy->intact)
		return NODE_STALE;
	if (pointer)
		return copy->header.checksum == pointer->checksum ? NODE_CURRENT : NODE_STALE;
	return copies->parentless ? NODE_PARENT_LOST : tree_node_freshness(store, &copy->header, copy->bytes);
}

/* Returns whether any is bad. */
static bool mark_bad(struct store *store, struct node_copies *copies, const struct node_pointer *pointer,
		     const struct node_copy **good)
{
	bool any = false;
	*good = NULL;
	for (struct node_copy *copy = copies->each; copy < copies->each + MIRRORS_MAX; copy++) {
		if (freshness_of(store, copies, copy, pointer) == NODE_STALE)
			any |= copy->bad = copy->address != 0;
		else if (!*good || copy->header.generation > (*good)->header.generation)
			*good = copy;
	}
	return any;
}

static bool disks_answer(struct store *store)
{
	for (unsigned source = 0; source < NODE_SOURCES; source++) {
		uint64_t address = tree_node_source(store, 0, source);
		struct queue *queue = pool_queue(store->pool, address_device(address));
		struct label label;
		if (address && label_read(queue, 0, &label) == -EIO &&
		    label_read(queue, queue->disk->blocks - 1, &label) == -EIO)
			return false;
	}
	return true;
}

const struct node_copy *node_copies_verify(struct store *store, struct node_copies *copies,
					   const struct node_pointer *pointer)
{
	const struct node_copy *good;
	bool suspect = mark_bad(store, copies, pointer, &good), answered = !good && disks_answer(store);
	if (suspect || !good) {
		node_batch_read(store, copies, 1, QUEUE_SHORT, STREAM_METADATA);
		mark_bad(store, copies, pointer, &good);
	}
	/* Many nodes of a former mirror are out of date, so one of them counts only if its parent vouches for it. */
	for (unsigned source = MIRRORS_MAX; source < NODE_SOURCES && !good; source++) {
		struct node_copy *copy = &copies->salvaged;
		copy->bytes = copies->each[0].bytes;
		start_reading(store, copy, tree_node_source(store, copies->number, source), QUEUE_SHORT,
			      STREAM_METADATA);
		finish_reading(store, copy, copies->number);
		good = freshness_of(store, copies, copy, pointer) == NODE_CURRENT ? copy : NULL;
	}
	copies->out_of_reach = !good && !(answered && disks_answer(store));
	return good;
}

const struct node_copy *node_copies_repair(struct store *store, struct node_copies *copies)
{
	const struct node_copy *good = node_copies_verify(store, copies, NULL);
	for (unsigned index = 0; index < MIRRORS_MAX; index++) {
		struct node_copy *copy = &copies->each[index];
		unsigned device = address_device(copy->address);
		copy->bad &= pool_member_works(store->pool, device);
		if (!copy->bad)
			continue;
		store->stats.node_errors++;
		pool_count_checksum_errors(store->pool, device, !copy->read.result);
		copy->healed = good && !store_refusal(store) && node_heal(store, copies->number, index, good->bytes);
		store_log_damage(store, "node", copy->address, copy->healed);
	}
	return good;
}
