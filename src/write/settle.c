#include "write/settle.h"

#include "meta/remap.h"
#include "pool/failure.h"
#include "write/writeback.h"

/* So many intents are read at once, for the scheduler to sort. */
enum { ROUND_INTENTS_MAX = 4096, ROUND_BLOCKS_MAX = BLOCKS_IN(16 * MIB) };

/* One copy of an intent's blocks. */
struct version {
	struct transfers transfers;
	bool all_read, rewritten;
	uint8_t *bytes; /* NULL if the map has none of them */
};

struct open_block {
	uint64_t addresses[COPY_MAPS];
	uint16_t valid_bytes;
	uint8_t maps;	   /* that have it in a written extent */
	uint8_t chosen;	   /* the copy that counts */
	uint8_t differing; /* the maps that hold something else, or may */
};

/* An intent whose blocks are being read. */
struct open_intent {
	struct link link;
	struct key key;
	struct intent_record record;
	struct inode *inode;  /* NULL if it is gone */
	uint64_t transaction; /* the inode's, when the reading began */
	int error;	      /* -EBUSY: the file was written meanwhile */
	bool alone;	      /* the caller holds `mapping`, and the file has no batches */
	bool undecided;	      /* a block could not be read from any copy */
	bool differs;
	struct version versions[COPY_MAPS];
	struct open_block *blocks;
};

static uint8_t *bytes_of(const struct open_intent *intent, unsigned copy, uint64_t index)
{
	return intent->versions[copy].bytes + index * BLOCK_BYTES;
}

static void read_extent(struct writer *writer, struct open_intent *intent, const struct extent *extent)
{
	struct version *version = &intent->versions[extent->copy];
	uint64_t at = extent->logical - intent->key.low, length = intent->record.count * BLOCK_BYTES;
	/* A block that cannot be read must match no checksum, neither by what the memory held nor as zeros. */
	if (!version->bytes)
		version->bytes = memset(allocate_aligned(length), 0xdb, length);
	for (uint32_t index = 0; index < extent->length; index++) {
		struct open_block *block = &intent->blocks[at + index];
		block->addresses[extent->copy] = extent_address(extent, index);
		block->valid_bytes = extent->tail && index == extent->length - 1 ? extent->tail : BLOCK_BYTES;
		block->maps |= (uint8_t)(1U << extent->copy);
	}
	EXTENT_EACH_RUN (extent, index, run)
		transfers_add(&version->transfers, pool_queue(writer->store->pool, address_device(extent->start)),
			      DISK_READ, address_block(extent_address(extent, index)), run,
			      bytes_of(intent, extent->copy, at + index));
}

/* On a mounted volume the intent may be a batch's own, or its blocks may be overwritten while they are read. */
static bool is_in_use(const struct open_intent *intent)
{
	const struct inode *inode = intent->inode;
	return !intent->alone && (inode->transaction != intent->transaction || (inode->file && inode->file->busy));
}

static void enter_mapping(struct writer *writer, const struct open_intent *intent)
{
	if (intent->inode && !intent->alone)
		gate_enter(writer->runtime, &intent->inode->mapping);
}

static void leave_mapping(struct writer *writer, const struct open_intent *intent)
{
	if (intent->inode && !intent->alone)
		gate_leave(writer->runtime, &intent->inode->mapping);
}

static int begin_reading(struct writer *writer, struct open_intent *intent)
{
	uint64_t end = intent->key.low + intent->record.count;
	struct copies copies;
	intent->blocks = allocate(intent->record.count * sizeof *intent->blocks);
	intent->transaction = intent->inode->transaction;
	/* An overwrite that has begun may be published without a change to `transaction`. */
	if (is_in_use(intent))
		return -EBUSY;
	for (uint64_t next = intent->key.low; next < end; next = copies.end) {
		int result = copies_find(writer->meta, intent->inode, next, end, &copies);
		if (result)
			return result;
		EACH_COPY (copy, copies_written(&copies) ? copies.maps : 0)
			read_extent(writer, intent, &copies.extents[copy]);
	}
	return 0;
}

static bool has_inline_items(struct writer *writer, uint64_t inode, uint64_t index)
{
	struct item item;
	return !store_next(writer->store, item_key(ITEM_INLINE, inode, index * BLOCK_BYTES),
			   item_key(ITEM_INLINE, inode, (index + 1) * BLOCK_BYTES - 1), &item);
}

static unsigned maps_with_sum(const uint32_t seen[COPY_MAPS], unsigned maps, uint32_t sum)
{
	EACH_COPY (copy, maps)
		maps &= seen[copy] == sum ? ALL_MAPS : ~(1U << copy);
	return maps;
}

/* An intent that had to stay may overlap a later one, and the block may hold what either says. */
static unsigned maps_with_any_intent(struct writer *writer, struct open_intent *intent, uint32_t index,
				     const uint32_t seen[COPY_MAPS])
{
	uint64_t number = intent->inode->number, logical = intent->key.low + index;
	unsigned maps = intent->blocks[index].maps, good = maps_with_sum(seen, maps, intent->record.sums[index]);
	struct intent_record other;
	struct item item;
	for (uint64_t next = logical - MIN(logical, INTENT_BLOCKS - 1); maps && !good && next <= logical;
	     next = item.key.low + 1) {
		int result = store_next(writer->store, item_key(ITEM_INTENT, number, next),
					item_key(ITEM_INTENT, number, logical), &item);
		if (result) {
			intent->error = result == -ENOENT ? 0 : result;
			break;
		}
		if (!intent_decode(&other, &item) && logical - item.key.low < other.count)
			good = maps_with_sum(seen, maps, other.sums[logical - item.key.low]);
	}
	return good;
}

/*
 * Turns the old checksum into the one that is true now, and says whether the block was torn. While any copy has the old
 * contents no sync has vouched for the new, and choosing the old leaves both checksums as they are for the next crash.
 */
static bool judge_block(struct writer *writer, struct open_intent *intent, uint32_t index, uint32_t *sum)
{
	struct open_block *block = &intent->blocks[index];
	uint32_t seen[COPY_MAPS] = {0};
	unsigned read = 0;
	EACH_COPY (copy, block->maps) {
		memset(bytes_of(intent, copy, index) + block->valid_bytes, 0, BLOCK_BYTES - block->valid_bytes);
		seen[copy] = block_sum(bytes_of(intent, copy, index));
		read |= intent->versions[copy].all_read ? 1U << copy : 0;
	}
	unsigned good = maps_with_sum(seen, block->maps, *sum);
	good = good ? good : maps_with_any_intent(writer, intent, index, seen);
	if (!good && !read) {
		intent->undecided |= block->maps != 0;
		return false;
	}
	bool torn = !good && *sum;
	block->chosen = (uint8_t)__builtin_ctz(good ? good : read);
	block->differing = (uint8_t)(block->maps & ~maps_with_sum(seen, block->maps, seen[block->chosen]));
	intent->differs |= block->differing != 0;
	*sum = good || block->differing ? seen[block->chosen] : 0;
	return torn;
}

static bool makes_equal(const struct writer *writer, const struct open_intent *intent)
{
	return intent->differs && !store_refusal(writer->store);
}

static void write_differing(struct writer *writer, struct open_intent *intent)
{
	EACH_COPY (copy, ALL_MAPS) {
		struct transfers writes = {.runtime = writer->runtime, .class = QUEUE_LONG, .stream = STREAM_METADATA};
		for (uint32_t index = 0; index < intent->record.count; index++) {
			const struct open_block *block = &intent->blocks[index];
			uint64_t address = block->addresses[copy];
			if (block->differing >> copy & 1)
				transfers_add(&writes, pool_queue(writer->store->pool, address_device(address)),
					      DISK_WRITE, address_block(address), 1,
					      bytes_of(intent, block->chosen, index));
		}
		intent->versions[copy].rewritten = !transfers_wait(&writes);
	}
}

/* Returns -ENOENT if it was published or settled meanwhile, or -EBUSY. */
static int check_still_open(struct writer *writer, const struct open_intent *intent)
{
	struct item item;
	int result = store_get(writer->store, intent->key, &item);
	return result ? result : is_in_use(intent) ? -EBUSY : 0;
}

/* With `mapping` held. Returns how many blocks were torn. */
static uint32_t judge(struct writer *writer, struct open_intent *intent, struct txn *txn)
{
	uint64_t number = intent->inode->number, first = intent->key.low;
	uint32_t sums[INTENT_BLOCKS], torn = 0, count = intent->record.count;
	intent->error = check_still_open(writer, intent);
	intent->error = intent->error ? intent->error : sums_read(writer->meta, number, first, count, sums);
	for (uint32_t index = 0; !intent->error && index < count; index++)
		torn += judge_block(writer, intent, index, &sums[index]) &&
			!has_inline_items(writer, number, first + index);
	intent->differs &= runtime_keeps(writer->runtime, SAFEGUARD_EQUAL_COPIES);
	intent->error = intent->error ? intent->error : sums_write(writer->meta, txn, number, first, count, sums);
	return intent->error ? 0 : torn;
}

/* What was fetched before may carry the other checksum, or come from a copy that does not count. */
static void drop_clean_pages(struct writer *writer, const struct open_intent *intent)
{
	struct file *file = file_get(writer->cache, intent->inode);
	for (uint32_t index = 0; index < intent->record.count; index++) {
		struct page *page = page_find(file, intent->key.low + index);
		if (page && !(page->flags & (PAGE_DIRTY | PAGE_BUSY)))
			page_detach(writer->cache, page);
	}
	file_put(writer->cache, file);
}

static void settle(struct writer *writer, struct open_intent *intent)
{
	struct inode *inode = intent->inode;
	struct txn txn = {0};
	enter_mapping(writer, intent);
	uint32_t torn = inode ? judge(writer, intent, &txn) : 0;
	if (!intent->undecided && !intent->differs)
		txn_delete(&txn, intent->key);
	if (!intent->error)
		store_commit_lazily(writer->store, &txn);
	txn_abandon(&txn);
	if (inode && !intent->error)
		drop_clean_pages(writer, intent);
	intent->differs = !intent->error && makes_equal(writer, intent);
	if (intent->differs)
		write_differing(writer, intent);
	leave_mapping(writer, intent);
	if (torn && writer->cache->report_damage)
		writer->cache->report_damage(writer->cache, inode, intent->key.low * BLOCK_BYTES,
					     intent->record.count * BLOCK_BYTES,
					     intent->differs ? "a crash tore an overwrite"
							     : "a crash tore an overwrite, which now has no checksum,");
}

/* Returns the devices, a bit for each, on which what was rewritten is not durable. */
static uint64_t flush_rewritten(struct writer *writer)
{
	struct pool *pool = writer->store->pool;
	struct transfers flushes = {.runtime = writer->runtime, .class = QUEUE_LONG};
	for (unsigned device = 0; device < pool_device_count(pool); device++)
		if (pool_member_works(pool, device) && runtime_keeps(writer->runtime, SAFEGUARD_EQUAL_FLUSH))
			transfers_add_flush(&flushes, pool_queue(pool, device), pool_queue(pool, device)->written);
	uint64_t failed = pool_wait(pool, &flushes, WRITE_ESSENTIAL, "cannot flush recovered data") ? UINT64_MAX : 0;
	for (unsigned device = 0; device < pool_device_count(pool); device++)
		failed |= pool_member_works(pool, device) ? 0 : UINT64_C(1) << device;
	return failed;
}

static unsigned stale_maps(const struct open_intent *intent, uint32_t index, uint64_t failed_devices)
{
	const struct open_block *block = &intent->blocks[index];
	unsigned maps = 0;
	EACH_COPY (copy, block->differing)
		if (!intent->versions[copy].rewritten || failed_devices >> address_device(block->addresses[copy]) & 1)
			maps |= 1U << copy;
	return maps;
}

/* A spare never becomes the last copy. The others keep their blocks, and the intent stays until they are back. */
static unsigned maps_to_unmap(struct open_intent *intent, uint32_t index, uint64_t failed_devices)
{
	unsigned stale = stale_maps(intent, index, failed_devices);
	if (!stale || intent->blocks[index].maps & ~stale & ~SPARE_MAP)
		return stale;
	intent->undecided = true;
	return 0;
}

static int unmap_stale(struct writer *writer, struct open_intent *intent, uint64_t failed_devices)
{
	int result = 0;
	for (uint32_t first = 0, end; !result && first < intent->record.count; first = end) {
		unsigned maps = maps_to_unmap(intent, first, failed_devices);
		for (end = first + 1; end < intent->record.count && maps_to_unmap(intent, end, failed_devices) == maps;)
			end++;
		struct remap remap = {.inode = intent->inode,
				      .first = intent->key.low + first,
				      .end = intent->key.low + end,
				      .maps = maps,
				      .same_data = true};
		result = maps ? budget_admit(writer->store, COST_SPLIT, ADMIT_DELETION) : 0;
		result = result || !maps ? result : remap_commit(writer->meta, &remap, &(struct txn){0});
	}
	return result;
}

/* What this commits is no sign to the file's other intents that it is in use. */
static void finish_differing(struct writer *writer, struct open_intent *intent, const struct list *round,
			     uint64_t failed_devices)
{
	struct inode *inode = intent->inode;
	uint64_t before = intent->transaction;
	enter_mapping(writer, intent);
	bool in_use = is_in_use(intent);
	intent->error = in_use ? -EBUSY : unmap_stale(writer, intent, failed_devices);
	if (!intent->error && !intent->undecided && !store_refusal(writer->store)) {
		struct txn txn = {0};
		txn_delete(&txn, intent->key);
		store_commit(writer->store, &txn);
	}
	if (!in_use && inode->transaction != before)
		LIST_EACH (struct open_intent, other, round, link)
			if (other->inode == inode && other->transaction == before)
				other->transaction = inode->transaction;
	leave_mapping(writer, intent);
}

/* Adds the keys of those whose files were in use to `passed_over`, which may be NULL for one that is alone. */
static void finish_round(struct writer *writer, struct list *round, struct bytes *passed_over)
{
	bool rewritten = false;
	LIST_EACH (struct open_intent, intent, round, link) {
		/* After a read error, those of the copy's blocks that match are good all the same. */
		EACH_COPY (copy, ALL_MAPS)
			intent->versions[copy].all_read = !transfers_wait(&intent->versions[copy].transfers);
		if (!intent->error)
			settle(writer, intent);
		rewritten |= intent->differs;
	}
	uint64_t failed_devices = rewritten ? flush_rewritten(writer) : 0;
	for (struct open_intent *intent; (intent = HOLDER(list_pop(round), struct open_intent, link));) {
		if (intent->differs)
			finish_differing(writer, intent, round, failed_devices);
		if (intent->error == -EBUSY && passed_over)
			bytes_append(passed_over, &intent->key, sizeof intent->key);
		else if (intent->undecided || (intent->error && intent->error != -ENOENT))
			writer->intents_stayed = true;
		inode_put(writer->meta, intent->inode);
		EACH_COPY (copy, ALL_MAPS)
			free(intent->versions[copy].bytes);
		free(intent->blocks);
		free(intent);
	}
}

static void open_intent(struct writer *writer, const struct item *item, bool alone, struct list *round)
{
	struct open_intent *intent = allocate(sizeof *intent);
	intent->key = item->key;
	intent->alone = alone;
	EACH_COPY (copy, ALL_MAPS)
		intent->versions[copy].transfers =
			(struct transfers){.runtime = writer->runtime, .class = QUEUE_LONG, .stream = STREAM_METADATA};
	list_append(round, &intent->link);
	if (key_type(item->key) != ITEM_INTENT || intent_decode(&intent->record, item)) {
		intent->error = store_damaged(writer->store, item->key);
		return;
	}
	int result = inode_get(writer->meta, key_id(item->key), &intent->inode);
	intent->error = result == -ESTALE ? 0 : result ? result : begin_reading(writer, intent);
}

/* With `changing` held. Once the file has no batches, an intent that is still there was left by a crash. */
static void settle_alone(struct writer *writer, struct inode *inode, struct key key)
{
	struct file *file = writer_file_get(writer, inode);
	struct list round = {0};
	struct item item;
	if (!writeback_quiesce(writer, file)) {
		if (!store_get(writer->store, key, &item))
			open_intent(writer, &item, true, &round);
		finish_round(writer, &round, NULL);
		gate_leave(writer->runtime, &inode->mapping);
	}
	file_put(writer->cache, file);
}

static void settle_passed_over(struct writer *writer, struct key key)
{
	struct inode *inode;
	struct item item;
	if (store_get(writer->store, key, &item) || inode_get(writer->meta, key_id(key), &inode))
		return;
	gate_enter(writer->runtime, &inode->changing);
	settle_alone(writer, inode, key);
	gate_leave(writer->runtime, &inode->changing);
	inode_put(writer->meta, inode);
}

void intents_settle(struct writer *writer)
{
	struct item item = {.key = item_key(ITEM_INTENT, 0, 0)};
	struct list round = {0};
	struct bytes passed_over = {0};
	uint64_t blocks = 0;
	/* Spares come and go without a change to their inode's `transaction`. */
	gate_enter(writer->runtime, &writer->spares.changing);
	while (!store_next(writer->store, key_after(item.key), item_key(ITEM_INTENT, ID_MAX, UINT64_MAX), &item)) {
		open_intent(writer, &item, false, &round);
		blocks += item.length / SUM_BYTES;
		if (round.count == ROUND_INTENTS_MAX || blocks >= ROUND_BLOCKS_MAX) {
			finish_round(writer, &round, &passed_over);
			blocks = 0;
		}
	}
	finish_round(writer, &round, &passed_over);
	gate_leave(writer->runtime, &writer->spares.changing);
	ARRAY_EACH (struct key, key, &passed_over)
		settle_passed_over(writer, *key);
	bytes_free(&passed_over);
}

void intents_settle_range(struct writer *writer, struct file *file, uint64_t first, uint64_t end)
{
	uint64_t number = file->inode->number;
	struct item item;
	for (; writer->intents_stayed && first < end &&
	       !store_next(writer->store, item_key(ITEM_INTENT, number, first), item_key(ITEM_INTENT, number, end - 1),
			   &item);
	     first = item.key.low + 1) {
		const struct page *page = page_find(file, item.key.low);
		if (!page || !(page->flags & PAGE_BUSY))
			settle_alone(writer, file->inode, item.key);
	}
}
