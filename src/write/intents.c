#include "write/intents.h"

/* So many intents are read at once, for the scheduler to sort. */
enum { ROUND_INTENTS_MAX = 4096, ROUND_BLOCKS_MAX = BLOCKS_IN(16 * MIB) };

void intents_put(struct txn *txn, uint64_t inode, uint64_t first, uint32_t count, const uint32_t *sums)
{
	for (uint32_t done = 0; done < count; done += INTENT_BLOCKS) {
		struct intent_record intent = {.count = MIN(count - done, INTENT_BLOCKS)};
		memcpy(intent.sums, sums + done, intent.count * sizeof *sums);
		TXN_PUT(txn, item_key(ITEM_INTENT, inode, first + done), intent, &intent);
	}
}

void intents_delete(struct txn *txn, uint64_t inode, uint64_t first, uint32_t count)
{
	for (uint32_t done = 0; done < count; done += INTENT_BLOCKS)
		txn_delete(txn, item_key(ITEM_INTENT, inode, first + done));
}

/* An intent whose blocks are being read. */
struct open_intent {
	struct link link;
	struct key key;
	struct intent_record record;
	struct inode *inode;  /* NULL if it is gone */
	uint64_t transaction; /* the inode's, when the reading began */
	struct transfers reads;
	bool all_read;
	int error;
	uint8_t *bytes;
	uint16_t valid_bytes[INTENT_BLOCKS]; /* of each block; 0 if it is in no written extent */
};

static int begin_reading(struct writer *writer, struct open_intent *intent)
{
	uint64_t first = intent->key.low, end = first + intent->record.count;
	intent->bytes = allocate_aligned(intent->record.count * BLOCK_BYTES);
	/* A block that cannot be read must match no checksum, neither by what the memory held nor as zeros. */
	memset(intent->bytes, 0xdb, intent->record.count * BLOCK_BYTES);
	intent->transaction = intent->inode->transaction;
	struct extent extent;
	for (uint64_t next = first; next < end; next = extent_end(&extent)) {
		int result = extents_find(writer->meta, intent->inode->number, next, &extent);
		if (result || extent.logical >= end)
			return result == -ENOENT ? 0 : result;
		extent = extent_slice(&extent, first, end);
		if (extent.unwritten)
			continue;
		uint64_t at = extent.logical - first;
		for (uint32_t index = 0; index < extent.length; index++)
			intent->valid_bytes[at + index] =
				extent.tail && index == extent.length - 1 ? extent.tail : BLOCK_BYTES;
		EXTENT_EACH_RUN (&extent, index, run)
			transfers_add(&intent->reads, pool_queue(writer->store->pool, address_device(extent.start)),
				      DISK_READ, address_block(extent_address(&extent, index)), run,
				      intent->bytes + (at + index) * BLOCK_BYTES);
	}
	return 0;
}

static bool has_inline_items(struct writer *writer, uint64_t inode, uint64_t index)
{
	struct item item;
	return !store_next(writer->store, item_key(ITEM_INLINE, inode, index * BLOCK_BYTES),
			   item_key(ITEM_INLINE, inode, (index + 1) * BLOCK_BYTES - 1), &item);
}

/* Turns the old checksums into those that are true now. Returns how many blocks were torn. */
static uint32_t judge_blocks(struct writer *writer, struct open_intent *intent, uint32_t *sums)
{
	uint32_t torn = 0;
	for (uint32_t index = 0; index < intent->record.count; index++) {
		uint8_t *block = intent->bytes + index * BLOCK_BYTES;
		if (!intent->valid_bytes[index])
			continue;
		memset(block + intent->valid_bytes[index], 0, BLOCK_BYTES - intent->valid_bytes[index]);
		uint32_t sum = block_sum(block);
		if (sum == sums[index] || sum == intent->record.sums[index]) {
			sums[index] = sum;
		} else if (sums[index] && intent->all_read) {
			sums[index] = 0;
			torn += !has_inline_items(writer, intent->inode->number, intent->key.low + index);
		}
	}
	return torn;
}

/* On a mounted volume the intent may be a batch's own, or have been published while its blocks were read. */
static bool is_in_use(const struct open_intent *intent)
{
	const struct inode *inode = intent->inode;
	return inode->transaction != intent->transaction || (inode->file && inode->file->busy);
}

static void settle(struct writer *writer, struct open_intent *intent)
{
	struct inode *inode = intent->inode;
	struct txn txn = {0};
	uint32_t sums[INTENT_BLOCKS], torn = 0, count = intent->record.count;
	int result = 0;
	if (inode) {
		gate_enter(writer->runtime, &inode->mapping);
		bool in_use = is_in_use(intent);
		result = in_use ? -EBUSY : sums_read(writer->meta, inode->number, intent->key.low, count, sums);
		torn = result ? 0 : judge_blocks(writer, intent, sums);
		result = result ? result : sums_write(writer->meta, &txn, inode->number, intent->key.low, count, sums);
	}
	if (intent->all_read)
		txn_delete(&txn, intent->key);
	if (!result)
		store_commit_lazily(writer->store, &txn);
	txn_abandon(&txn);
	if (inode)
		gate_leave(writer->runtime, &inode->mapping);
	if (torn && writer->cache->report_damage)
		writer->cache->report_damage(writer->cache, inode, intent->key.low * BLOCK_BYTES, count * BLOCK_BYTES,
					     "a crash tore an overwrite, which now has no checksum,");
}

static void finish_round(struct writer *writer, struct list *round)
{
	for (struct open_intent *intent; (intent = HOLDER(list_pop(round), struct open_intent, link));) {
		/* After a read error the intent stays, but those of its blocks that match are settled. */
		intent->all_read = !transfers_wait(&intent->reads);
		if (!intent->error)
			settle(writer, intent);
		inode_put(writer->meta, intent->inode);
		free(intent->bytes);
		free(intent);
	}
}

static void open_intent(struct writer *writer, const struct item *item, struct list *round)
{
	struct open_intent *intent = allocate(sizeof *intent);
	intent->key = item->key;
	intent->reads = (struct transfers){.runtime = writer->runtime, .class = QUEUE_LONG, .stream = STREAM_METADATA};
	list_append(round, &intent->link);
	if (key_type(item->key) != ITEM_INTENT || intent_decode(&intent->record, item)) {
		intent->error = store_damaged(writer->store, item->key);
		return;
	}
	int result = inode_get(writer->meta, key_id(item->key), &intent->inode);
	intent->error = result == -ESTALE ? 0 : result ? result : begin_reading(writer, intent);
}

void intents_recover(struct writer *writer)
{
	struct item item = {.key = item_key(ITEM_INTENT, 0, 0)};
	struct list round = {0};
	uint64_t blocks = 0;
	while (!store_next(writer->store, key_after(item.key), item_key(ITEM_INTENT, ID_MAX, UINT64_MAX), &item)) {
		open_intent(writer, &item, &round);
		blocks += item.length / SUM_BYTES;
		if (round.count == ROUND_INTENTS_MAX || blocks >= ROUND_BLOCKS_MAX) {
			finish_round(writer, &round);
			blocks = 0;
		}
	}
	finish_round(writer, &round);
}
