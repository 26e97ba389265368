#include "write/recover.h"

#include "cache/verify.h"
#include "meta/remap.h"
#include "meta/sums.h"
#include "pool/failure.h"
#include "write/intents.h"
#include "write/writeback.h"

/* The blocks of this many intents are read at once, so that the scheduler can sort the reads. */
enum { OPEN_INTENTS_MAX = 4096, OPEN_BLOCKS_MAX = BLOCKS_IN(8 * MIB) };

/*
 * In an intent that has to stay, in place of the checksum of a block that is recovered. The format has no way to say
 * none. DECIDED: some copy has yet to be made equal. FINISHED: whatever is wrong with the block later is no tear.
 */
enum { DECIDED = 1, FINISHED };

/* Blocks under an intent that lie in one extent of each copy. */
struct part {
	struct verification range;
	uint8_t *stale;	    /* for each block, the copies that differ from the winning one, or could not be read */
	unsigned unwritten; /* the copies that could not be brought up to date */
};

struct open_intent {
	struct link link;
	struct key key;
	struct intent_record record;
	struct inode *inode; /* NULL if it is gone */
	struct bytes parts;
	int error;
	bool undecided; /* a block could not be read from any copy */
	bool differs;	/* some copy is stale, and has to be rewritten */
};

/* Intents that are recovered together. None of their files has a batch, or can get one meanwhile. */
struct recovery {
	struct writer *writer;
	struct inode *locked; /* the only file, whose `mapping` the caller holds; NULL while mounting */
	struct list intents;
	uint64_t blocks;
};

static void lock_mapping(const struct recovery *recovery, struct inode *inode)
{
	if (!recovery->locked)
		mutex_lock(recovery->writer->runtime, &inode->mapping);
}

static void unlock_mapping(const struct recovery *recovery, struct inode *inode)
{
	if (!recovery->locked)
		mutex_unlock(recovery->writer->runtime, &inode->mapping);
}

static int begin_reading(struct writer *writer, struct open_intent *intent)
{
	struct part part;
	for (uint64_t next = intent->key.low, end = next + intent->record.count; next < end;
	     next = part.range.copies.end) {
		part = (struct part){.range = {writer->cache, intent->inode, QUEUE_LONG, STREAM_METADATA}};
		int result = verify_begin(&part.range, next, end);
		if (result)
			return result;
		if (!part.range.blocks)
			continue;
		part.stale = allocate(verify_count(&part.range));
		verify_start(&part.range, ALL_MAPS, EFFORT_FULL);
		bytes_append(&intent->parts, &part, sizeof part);
	}
	return 0;
}

/*
 * The copies that match an intent, and not the stored checksum. An intent that an earlier recovery had to keep may
 * overlap a later one, so all intents that cover the block are tried.
 */
static unsigned newer_copies(struct writer *writer, struct open_intent *intent, uint64_t logical,
			     const struct block_verdict *block)
{
	unsigned unexplained = block->read & ~verdict_matching(block, block->sum);
	unsigned newer = unexplained & verdict_matching(block, intent->record.sums[logical - intent->key.low]);
	int result = newer ? 0 : verify_match_intents(writer->store, intent->inode->number, logical, block, &newer);
	intent->error = result ? result : intent->error;
	return newer;
}

/* The copies on members that lost writes. What matches no checksum there may be another file's data, not a tear. */
static unsigned outdated_copies(const struct writer *writer, const struct copies *copies)
{
	unsigned maps = 0;
	EACH_COPY (copy, copies->maps) {
		const struct member *member = &writer->store->pool->members[copy_device(copies, copy)];
		maps |= member->distrusted || member->record.flags & MEMBER_OUTDATED ? 1U << copy : 0;
	}
	return maps;
}

/*
 * Gives the block the checksum of the winning copy, and returns whether it was torn. The newer contents win, since an
 * fsync may have acknowledged them. No disk is blamed for holding the older ones: its flush may not have completed.
 */
static bool judge_block(struct writer *writer, struct open_intent *intent, struct part *part, uint32_t index)
{
	struct block_verdict *block = &part->range.blocks[index];
	uint64_t logical = part->range.copies.first + index;
	uint32_t *intended = &intent->record.sums[logical - intent->key.low];
	if (*intended == FINISHED && !verdict_matching(block, FINISHED))
		return false;
	if (!block->read) {
		intent->undecided = true;
		return false;
	}
	unsigned good = newer_copies(writer, intent, logical, block);
	good = good ? good : verdict_matching(block, block->sum);
	unsigned credible = good ? good : block->read & ~outdated_copies(writer, &part->range.copies);
	if (!credible) {
		intent->undecided |= block->read != part->range.copies.maps;
		return false;
	}
	bool torn = !good && block->sum && !verify_is_changing(&part->range, logical);
	uint32_t sum = block->seen[__builtin_ctz(credible)];
	part->stale[index] = (uint8_t)(part->range.copies.maps & ~verdict_matching(block, sum));
	intent->differs |= part->stale[index] && runtime_keeps(writer->runtime, SAFEGUARD_EQUAL_COPIES);
	block->sum = good || part->stale[index] ? sum : 0;
	/* If the intent has to stay, it must not outrank what is written to this block later. */
	*intended = part->stale[index] ? DECIDED : FINISHED;
	return torn;
}

/*
 * Returns whether any block was torn. The checksums are read again, since recovering an earlier intent may have changed
 * them.
 */
static bool judge(struct writer *writer, struct open_intent *intent, struct txn *txn)
{
	uint64_t number = intent->inode->number, first = intent->key.low;
	uint32_t sums[INTENT_BLOCKS];
	bool torn = false;
	intent->error = sums_read(writer->meta, number, first, intent->record.count, sums);
	ARRAY_EACH (struct part, part, &intent->parts) {
		for (uint32_t index = 0; !intent->error && index < verify_count(&part->range); index++) {
			uint32_t *sum = &sums[part->range.copies.first + index - first];
			part->range.blocks[index].sum = *sum;
			torn |= judge_block(writer, intent, part, index);
			*sum = part->range.blocks[index].sum;
		}
	}
	if (!intent->error)
		intent->error = sums_write(writer->meta, txn, number, first, intent->record.count, sums);
	return torn && !intent->error;
}

static void rewrite_stale(struct writer *writer, struct part *part)
{
	const struct verification *range = &part->range;
	EACH_COPY (copy, range->copies.maps) {
		struct transfers writes = {.runtime = writer->runtime, .class = QUEUE_LONG, .stream = STREAM_METADATA};
		for (uint32_t index = 0; index < verify_count(range); index++) {
			uint64_t address = extent_address(&range->copies.extents[copy], index);
			if (part->stale[index] >> copy & 1)
				transfers_add(&writes, pool_queue(writer->store->pool, address_device(address)),
					      DISK_WRITE, address_block(address), 1,
					      range->bytes[__builtin_ctz(verdict_good(&range->blocks[index]))] +
						      index * BLOCK_BYTES);
		}
		part->unwritten |= transfers_wait(&writes) ? 1U << copy : 0;
	}
}

/* Cached pages may have been read with the old checksum, or from a stale copy. */
static void drop_clean_pages(struct writer *writer, const struct open_intent *intent)
{
	struct file *file = file_get(writer->cache, intent->inode);
	EACH_PAGE (page, file, intent->key.low, intent->key.low + intent->record.count)
		if (!(page->flags & PAGE_NOT_ON_DISK))
			page_detach(writer->cache, page);
	file_put(writer->cache, file);
}

static void recover_intent(const struct recovery *recovery, struct open_intent *intent)
{
	struct writer *writer = recovery->writer;
	struct txn txn = {0};
	lock_mapping(recovery, intent->inode);
	bool torn = judge(writer, intent, &txn);
	if (!intent->undecided && !intent->differs)
		txn_delete(&txn, intent->key);
	else
		TXN_PUT(&txn, intent->key, intent, &intent->record);
	if (!intent->error) {
		store_commit_lazily(writer->store, &txn);
		drop_clean_pages(writer, intent);
	}
	txn_abandon(&txn);
	bool keeps_sums = intent->differs;
	intent->differs &= !intent->error && !store_refusal(writer->store);
	ARRAY_EACH (struct part, part, &intent->parts)
		if (intent->differs)
			rewrite_stale(writer, part);
	writer->intents_stayed |= keeps_sums && !intent->differs;
	unlock_mapping(recovery, intent->inode);
	if (torn && writer->cache->report_damage)
		writer->cache->report_damage(writer->cache, intent->inode, intent->key.low * BLOCK_BYTES,
					     intent->record.count * BLOCK_BYTES,
					     keeps_sums ? "a crash tore an overwrite"
							: "a crash tore an overwrite, which now has no checksum,");
}

/* Returns whether what was rewritten is durable on all disks that still work. */
static bool flush_rewritten(struct writer *writer)
{
	struct pool *pool = writer->store->pool;
	struct transfers flushes = {.runtime = writer->runtime, .class = QUEUE_LONG};
	for (unsigned device = 0; device < pool->device_count; device++)
		if (pool_member_works(pool, device) && runtime_keeps(writer->runtime, SAFEGUARD_EQUAL_FLUSH))
			transfers_add_flush(&flushes, pool_queue(pool, device), pool_queue(pool, device)->written);
	return !pool_wait(pool, &flushes, WRITE_ESSENTIAL, "cannot flush recovered data");
}

/*
 * The stale copies that could not be rewritten. If they include all durable copies, none is unmapped, and the intent
 * stays until their disks are back: a cached copy must not become the only one.
 */
static unsigned maps_to_unmap(struct open_intent *intent, const struct part *part, uint32_t index)
{
	unsigned stale = part->stale[index] & part->unwritten;
	if (!stale || copies_durable(&part->range.copies) & ~stale)
		return stale;
	intent->undecided = true;
	return 0;
}

static int unmap_stale(struct writer *writer, struct open_intent *intent, struct part *part)
{
	const struct copies *copies = &part->range.copies;
	uint32_t count = verify_count(&part->range);
	int result = 0;
	part->unwritten |= ~copies_online(copies, writer->store->pool);
	for (uint32_t first = 0, end; !result && first < count; first = end) {
		unsigned maps = maps_to_unmap(intent, part, first);
		for (end = first + 1; end < count && maps_to_unmap(intent, part, end) == maps;)
			end++;
		struct remap remap = {intent->inode, copies->first + first, copies->first + end, maps,
				      .same_data = true};
		if (maps && !(result = budget_admit(writer->store, COST_SPLIT, ADMIT_DELETION)))
			result = remap_commit(writer->meta, &remap);
	}
	return result;
}

static void finish_differing(const struct recovery *recovery, struct open_intent *intent)
{
	struct writer *writer = recovery->writer;
	lock_mapping(recovery, intent->inode);
	ARRAY_EACH (struct part, part, &intent->parts)
		intent->error = intent->error ? intent->error : unmap_stale(writer, intent, part);
	if (!intent->error && !intent->undecided && !store_refusal(writer->store)) {
		struct txn txn = {0};
		txn_delete(&txn, intent->key);
		store_commit(writer->store, &txn);
	}
	unlock_mapping(recovery, intent->inode);
}

static void recover_opened(struct recovery *recovery)
{
	struct writer *writer = recovery->writer;
	bool rewritten = false;
	LIST_EACH (struct open_intent, intent, &recovery->intents, link) {
		ARRAY_EACH (struct part, part, &intent->parts)
			verify_wait(&part->range);
		/* Each may change another leaf. A store that refuses changes still shows them to readers. */
		(void)!store_pace(writer->store);
		if (!intent->error)
			recover_intent(recovery, intent);
		rewritten |= intent->differs;
	}
	bool flushed = rewritten && flush_rewritten(writer);
	for (struct open_intent *intent; (intent = HOLDER(list_pop(&recovery->intents), struct open_intent, link));) {
		if (intent->differs && flushed)
			finish_differing(recovery, intent);
		writer->intents_stayed |= intent->undecided || intent->error;
		ARRAY_EACH (struct part, part, &intent->parts) {
			verify_end(&part->range);
			free(part->stale);
		}
		bytes_free(&intent->parts);
		inode_put(writer->meta, intent->inode);
		free(intent);
	}
	recovery->blocks = 0;
}

static void open_intent(struct recovery *recovery, const struct item *item)
{
	struct writer *writer = recovery->writer;
	struct inode *inode = NULL;
	int result = inode_get(writer->meta, key_id(item->key), &inode);
	if (result == -ESTALE) {
		struct txn txn = {0};
		txn_delete(&txn, item->key);
		store_commit_lazily(writer->store, &txn);
		return;
	}
	struct open_intent *intent = allocate(sizeof *intent);
	*intent = (struct open_intent){.key = item->key, .inode = inode};
	list_append(&recovery->intents, &intent->link);
	if (!result && (key_type(item->key) != ITEM_INTENT || intent_decode(&intent->record, item)))
		result = store_damaged(writer->store, item->key);
	intent->error = result ? result : begin_reading(writer, intent);
	recovery->blocks += intent->record.count;
}

static void recover_between(struct recovery *recovery, struct key first, struct key last)
{
	struct item item;
	for (; !key_before(last, first) && !store_next(recovery->writer->store, first, last, &item);
	     first = key_after(item.key)) {
		open_intent(recovery, &item);
		if (recovery->intents.count == OPEN_INTENTS_MAX || recovery->blocks >= OPEN_BLOCKS_MAX)
			recover_opened(recovery);
	}
	recover_opened(recovery);
}

void intents_recover_at_mount(struct writer *writer)
{
	recover_between(&(struct recovery){writer}, item_key(ITEM_INTENT, 0, 0),
			item_key(ITEM_INTENT, ID_MAX, UINT64_MAX));
}

void intents_recover(struct writer *writer)
{
	struct item item;
	for (uint64_t number = 0; number <= ID_MAX && !store_next(writer->store, item_key(ITEM_INTENT, number, 0),
								  item_key(ITEM_INTENT, ID_MAX, UINT64_MAX), &item);
	     number = key_id(item.key) + 1) {
		struct inode *inode;
		if (inode_get(writer->meta, key_id(item.key), &inode))
			continue;
		struct file *file = writer_lock_file(writer, inode);
		/* Once the file has no batches, an intent that is still there was left by a crash. */
		if (!writeback_quiesce(writer, file)) {
			recover_between(&(struct recovery){writer, inode}, item_key(ITEM_INTENT, inode->number, 0),
					item_key(ITEM_INTENT, inode->number, UINT64_MAX));
			mutex_unlock(writer->runtime, &inode->mapping);
		}
		writer_unlock_file(writer, file, 0);
		inode_put(writer->meta, inode);
	}
}

/*
 * Gives each block that is not finished an intent of its own, which only an overwrite of that block replaces. An intent
 * that already starts at the block is the later one, and stays.
 */
static void split_intent(struct writer *writer, struct inode *inode, struct key key)
{
	struct intent_record intent;
	struct item item;
	struct txn txn = {0};
	if (store_get(writer->store, key, &item) || intent_decode(&intent, &item) ||
	    budget_admit(writer->store, INTENT_BLOCKS * item_bytes(SUM_BYTES), ADMIT_DELETION))
		return;
	for (uint32_t index = 0; index < intent.count; index++)
		if (!index || (intent.sums[index] != FINISHED &&
			       store_get(writer->store, (struct key){key.high, key.low + index}, &item) == -ENOENT))
			intents_put(&txn, inode->number, key.low + index, 1, &intent.sums[index]);
	store_commit(writer->store, &txn);
}

void intents_recover_range(struct writer *writer, struct file *file, uint64_t first, uint64_t end)
{
	uint64_t number = file->inode->number;
	struct bytes leftovers = {0};
	struct item item;
	for (; writer->intents_stayed && first < end &&
	       !store_next(writer->store, item_key(ITEM_INTENT, number, first), item_key(ITEM_INTENT, number, end - 1),
			   &item);
	     first = item.key.low + 1)
		if (!(page_flags(file, item.key.low) & PAGE_BUSY))
			bytes_append(&leftovers, &item.key, sizeof item.key);
	if (leftovers.length && !writeback_quiesce(writer, file)) {
		ARRAY_EACH (struct key, key, &leftovers)
			recover_between(&(struct recovery){writer, file->inode}, *key, *key);
		ARRAY_EACH (struct key, key, &leftovers)
			split_intent(writer, file->inode, *key);
		mutex_unlock(writer->runtime, &file->inode->mapping);
	}
	bytes_free(&leftovers);
}
