#include "cache/verify.h"

#include "base/bitmap.h"
#include "meta/sums.h"
#include "pool/describe.h"
#include "pool/failure.h"

/* Reading one extent */

void extent_read_start(struct extent_read *read, struct pool *pool, const struct extent *extent, struct transfers how)
{
	*read = (struct extent_read){*extent, how, allocate_aligned(extent->length * BLOCK_BYTES),
				     allocate(extent->length * sizeof *read->sums)};
	read->transfers.runtime = pool->runtime;
	read->transfers.buffer = read->bytes;
	read->transfers.failed = allocate(bitmap_bytes(extent->length));
	EXTENT_EACH_RUN (extent, index, run)
		transfers_add(&read->transfers, pool_queue(pool, address_device(extent->start)), DISK_READ,
			      address_block(extent_address(extent, index)), run, read->bytes + index * BLOCK_BYTES);
}

void extent_read_finish(struct extent_read *read)
{
	struct runtime *runtime = read->transfers.runtime;
	uint32_t count = read->extent.length;
	bool all_read = !transfers_wait(&read->transfers);
	runtime->unlock(runtime);
	for (uint32_t index = 0; index < count; index++)
		if (all_read || !bitmap_test(read->transfers.failed, index))
			read->sums[index] = block_sum(read->bytes + index * BLOCK_BYTES);
	runtime->lock(runtime);
	extent_read_sums(read,
			 &(struct extent){.start = read->extent.start, .length = count, .tail = read->extent.tail});
}

/* A checksum covers zeros in place of whatever follows the extent's tail. */
const uint32_t *extent_read_sums(struct extent_read *read, const struct extent *run)
{
	uint64_t first = run->start - read->extent.start, last = first + run->length - 1;
	if (run->tail && read->sums[last]) {
		uint8_t *block = read->bytes + last * BLOCK_BYTES;
		memset(block + run->tail, 0, BLOCK_BYTES - run->tail);
		read->sums[last] = block_sum(block);
	}
	return read->sums + first;
}

void extent_read_free(struct extent_read *read)
{
	free(read->bytes);
	free(read->sums);
	free(read->transfers.failed);
	*read = (struct extent_read){0};
}

/* Looking up and reading a range */

static struct pool *pool_of(const struct verification *range)
{
	return range->cache->meta->store->pool;
}

int verify_begin(struct verification *range, uint64_t first, uint64_t end)
{
	struct meta *meta = range->cache->meta;
	uint32_t sums[VERIFY_BLOCKS_MAX];
	verify_end(range);
	int result = copies_find(meta, range->inode, first, end, &range->copies);
	if (result || !copies_written(&range->copies))
		return result;
	copies_shorten(&range->copies, MIN(range->copies.end, first + VERIFY_BLOCKS_MAX));
	if ((result = sums_read(meta, range->inode->number, first, verify_count(range), sums)))
		return result;
	range->blocks = allocate(verify_count(range) * sizeof *range->blocks);
	uint8_t distrusted = 0;
	EACH_COPY (copy, range->copies.maps)
		if (pool_of(range)->members[copy_device(&range->copies, copy)].distrusted)
			distrusted |= (uint8_t)(1U << copy);
	for (uint32_t index = 0; index < verify_count(range); index++)
		range->blocks[index] = (struct block_verdict){sums[index], .distrusted = distrusted};
	return 0;
}

void verify_end(struct verification *range)
{
	verify_wait(range);
	EACH_COPY (copy, ALL_MAPS) {
		free(range->bytes[copy]);
		range->bytes[copy] = NULL;
	}
	free(range->blocks);
	range->blocks = NULL;
}

void verify_note(struct verification *range, uint32_t index, unsigned copy, uint32_t seen, bool outage)
{
	struct block_verdict *block = &range->blocks[index];
	uint8_t bit = (uint8_t)(1U << copy);
	block->read &= (uint8_t)~bit;
	block->unreadable &= (uint8_t)~bit;
	block->outage &= (uint8_t)~bit;
	block->seen[copy] = seen;
	*(seen ? &block->read : outage ? &block->outage : &block->unreadable) |= bit;
}

/* The copies of this block that should be read now, given those that the caller asked for. */
typedef unsigned read_rule(const struct block_verdict *block, unsigned maps);

static unsigned unknown(const struct block_verdict *block, unsigned maps)
{
	return maps & ~(block->read | block->unreadable | block->outage);
}

static unsigned second_opinions(const struct block_verdict *block, unsigned maps)
{
	return block->sum && !(maps & ~verdict_good(block)) ? 0 : unknown(block, ALL_MAPS);
}

static unsigned last_resorts(const struct block_verdict *block, unsigned maps)
{
	return verdict_good(block) ? 0 : block->unreadable & ~block->retried;
}

static void start_reads(struct verification *range, read_rule *rule, unsigned maps, enum effort effort)
{
	const struct copies *copies = &range->copies;
	struct transfers how = {.class = range->class, .stream = range->stream, .effort = effort};
	EACH_COPY (copy, range->blocks ? copies_online(copies, pool_of(range)) : 0) {
		for (uint32_t first = 0, end; first < verify_count(range); first = end + 1) {
			for (end = first; end < verify_count(range) && rule(&range->blocks[end], maps) >> copy & 1;
			     end++)
				range->blocks[end].retried |= (uint8_t)((effort != EFFORT_LEAST) << copy);
			if (end == first)
				continue;
			struct extent part =
				extent_slice(&copies->extents[copy], copies->first + first, copies->first + end);
			struct extent_read *read = allocate(sizeof *read);
			extent_read_start(read, pool_of(range), &part, how);
			bytes_append(&range->reads, &read, sizeof(struct extent_read *));
		}
	}
}

void verify_start(struct verification *range, unsigned maps, enum effort effort)
{
	start_reads(range, unknown, maps, effort);
}

void verify_wait(struct verification *range)
{
	ARRAY_EACH (struct extent_read *, each, &range->reads) {
		struct extent_read *read = *each;
		unsigned copy = read->extent.copy;
		uint32_t first = (uint32_t)(read->extent.logical - range->copies.first);
		extent_read_finish(read);
		if (!range->bytes[copy])
			range->bytes[copy] = allocate_aligned(verify_count(range) * BLOCK_BYTES);
		memcpy(range->bytes[copy] + first * BLOCK_BYTES, read->bytes, read->extent.length * BLOCK_BYTES);
		for (uint32_t index = 0; index < read->extent.length; index++)
			verify_note(range, first + index, copy, read->sums[index], read->transfers.outage);
		extent_read_free(read);
		free(read);
	}
	bytes_free(&range->reads);
}

/*
 * Reads the wanted copies, then the others where needed. A failed read is retried only if no copy of the block is good.
 */
static void read_as_needed(struct verification *range, unsigned maps)
{
	start_reads(range, unknown, maps, EFFORT_LEAST);
	verify_wait(range);
	start_reads(range, second_opinions, maps, EFFORT_LEAST);
	verify_wait(range);
	/* A sole copy that failed is damage anyway, so a bad area may be skipped. With several, no guess decides. */
	bool may_skip = !range->salvages && __builtin_popcount(range->copies.maps) == 1;
	start_reads(range, last_resorts, maps, may_skip ? EFFORT_SOME : EFFORT_FULL);
	verify_wait(range);
}

/* Verdicts */

static bool any_unreadable(const struct verification *range)
{
	for (uint32_t index = 0; range->blocks && index < verify_count(range); index++)
		if (range->blocks[index].unreadable)
			return true;
	return false;
}

/*
 * Keeps the results from before `mapping` was taken that are still valid. If the block has the same address and
 * checksum as then, a failed read still counts, and so does data that matched. A mismatch may have raced with a write,
 * and is quick to read again.
 */
static void carry_over_results(struct verification *now, struct verification *before)
{
	uint32_t count = now->blocks && before->blocks ? MIN(verify_count(now), verify_count(before)) : 0;
	EACH_COPY (copy, count ? now->copies.maps & before->copies.maps : 0) {
		for (uint32_t index = 0; index < count; index++) {
			struct block_verdict *block = &now->blocks[index];
			const struct block_verdict *old = &before->blocks[index];
			bool failed = (old->unreadable | old->outage) >> copy & 1;
			bool gave = old->read >> copy & 1 && (now->unchanged || old->seen[copy] == old->sum);
			if (old->sum != block->sum || !(failed || gave) ||
			    extent_address(&now->copies.extents[copy], index) !=
				    extent_address(&before->copies.extents[copy], index))
				continue;
			verify_note(now, index, copy, old->seen[copy], old->outage >> copy & 1);
			block->retried |= old->retried & (uint8_t)(1U << copy);
		}
		now->bytes[copy] = before->bytes[copy];
		before->bytes[copy] = NULL;
	}
}

bool verify_is_changing(const struct verification *range, uint64_t logical)
{
	const struct inode *inode = range->inode;
	ASSERT_HELD(range->cache->runtime, &inode->mapping);
	struct item item;
	return (inode->file && page_flags(inode->file, logical) & PAGE_BUSY) ||
	       !store_next(range->cache->meta->store, item_key(ITEM_INLINE, inode->number, logical * BLOCK_BYTES),
			   item_key(ITEM_INLINE, inode->number, (logical + 1) * BLOCK_BYTES - 1), &item);
}

int verify_match_intents(struct store *store, uint64_t inode, uint64_t logical, const struct block_verdict *block,
			 unsigned *maps)
{
	unsigned unexplained = block->read & ~verdict_matching(block, block->sum);
	struct intent_record intent;
	struct item item;
	*maps = 0;
	for (uint64_t next = logical - MIN(logical, INTENT_BLOCKS - 1); unexplained && !*maps && next <= logical;
	     next = item.key.low + 1) {
		int result = store_next(store, item_key(ITEM_INTENT, inode, next),
					item_key(ITEM_INTENT, inode, logical), &item);
		if (result)
			return result == -ENOENT ? 0 : result;
		if (!intent_decode(&intent, &item) && logical - item.key.low < intent.count)
			*maps = unexplained & verdict_matching(block, intent.sums[logical - item.key.low]);
	}
	return 0;
}

/* A disk that returns can be read before the overwrites that a crash left on it are recovered. */
static bool awaits_recovery(const struct verification *range, uint32_t index)
{
	unsigned maps = 0;
	return !verdict_good(&range->blocks[index]) &&
	       !verify_match_intents(range->cache->meta->store, range->inode->number, range->copies.first + index,
				     &range->blocks[index], &maps) &&
	       maps;
}

int verify_confirm(struct verification *range, unsigned maps)
{
	if (any_unreadable(range))
		read_as_needed(range, maps);
	struct verification before = *range;
	*range = (struct verification){before.cache,  before.inode,    MIN(before.class, QUEUE_LONG),
				       before.stream, before.salvages, before.unchanged};
	mutex_lock(range->cache->runtime, &range->inode->mapping);
	int result = verify_begin(range, before.copies.first, before.copies.end);
	carry_over_results(range, &before);
	verify_end(&before);
	read_as_needed(range, maps);
	range->class = before.class;
	for (uint32_t index = 0; range->blocks && index < verify_count(range); index++) {
		struct block_verdict *block = &range->blocks[index];
		block->changing =
			(!block->sum || verdict_bad(block)) &&
			(verify_is_changing(range, range->copies.first + index) || awaits_recovery(range, index));
	}
	return result;
}

bool verify_next_repairable(const struct verification *range, unsigned copy, uint32_t *first, uint32_t *end)
{
	uint32_t count = range->blocks ? verify_count(range) : 0;
	for (*first = *end; *end < count; ++*end) {
		if (verdict_good(&range->blocks[*end]) && verdict_bad(&range->blocks[*end]) >> copy & 1)
			continue;
		if (*first < *end)
			break;
		*first = *end + 1;
	}
	return *first < *end;
}

/* Counting and logging */

static void count_errors(const struct verification *range, unsigned copy)
{
	struct cache *cache = range->cache;
	unsigned device = copy_device(&range->copies, copy);
	for (const struct block_verdict *block = range->blocks; block < range->blocks + verify_count(range); block++) {
		bool mismatch = (verdict_bad(block) & block->read) >> copy & 1;
		cache->stats.checksum_errors += mismatch;
		cache->stats.read_errors += ((verdict_bad(block) & block->unreadable) | block->outage) >> copy & 1;
		pool_count_checksum_errors(pool_of(range), device, mismatch);
	}
	for (uint32_t first, end = 0; verify_next_repairable(range, copy, &first, &end);)
		log_line("inode %" PRIu64 ": %" PRIu64 " bytes at offset %" PRIu64
			 " failed on %s, and came from another copy",
			 range->inode->number, (end - first) * BLOCK_BYTES, (range->copies.first + first) * BLOCK_BYTES,
			 pool_describe(pool_of(range), device).text);
}

enum loss { NO_LOSS, LOSS_OUT_OF_REACH, LOSS_MISMATCH, LOSS_READ_ERROR };

/* Nothing is known to be lost while a disk that may return has a copy. */
static enum loss loss_of(const struct block_verdict *block, unsigned maps, unsigned absent)
{
	unsigned bad = verdict_bad(block) & maps;
	if (verdict_good(block) || !(bad | (block->outage & maps)))
		return NO_LOSS;
	return block->outage | absent ? LOSS_OUT_OF_REACH : bad & block->read ? LOSS_MISMATCH : LOSS_READ_ERROR;
}

void verify_report(const struct verification *range, unsigned maps)
{
	struct cache *cache = range->cache;
	const struct copies *copies = &range->copies;
	uint32_t count = range->blocks ? verify_count(range) : 0;
	unsigned absent = copies_absent(copies, pool_of(range));
	EACH_COPY (copy, count ? copies->maps & maps : 0)
		count_errors(range, copy);
	for (uint32_t first = 0, end; first < count; first = end) {
		enum loss loss = loss_of(&range->blocks[first], maps, absent);
		for (end = first + 1; end < count && loss_of(&range->blocks[end], maps, absent) == loss;)
			end++;
		uint64_t offset = (copies->first + first) * BLOCK_BYTES, bytes = (end - first) * BLOCK_BYTES;
		if (loss == LOSS_OUT_OF_REACH) {
			uint64_t devices = copies_devices(copies, range->blocks[first].outage | absent);
			log_line("inode %" PRIu64 ": %" PRIu64 " bytes at offset %" PRIu64 " cannot be read without %s",
				 range->inode->number, bytes, offset,
				 pool_describe(pool_of(range), (unsigned)__builtin_ctzll(devices)).text);
		} else if (loss && cache->report_damage) {
			cache->report_damage(cache, range->inode, offset, bytes,
					     loss == LOSS_MISMATCH ? "checksum mismatch" : "read error");
		}
	}
}
