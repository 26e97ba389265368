#include "meta/sums.h"

/* Fine checksums and summaries are both sparse arrays of numbers, cut into items of SUMS_BLOCKS. */
struct array {
	struct store *store;
	enum item_type type;
	uint64_t inode;
};

static struct key key_at(struct array array, uint64_t index)
{
	return item_key(array.type, array.inode, index / SUMS_BLOCKS);
}

static int load_item(struct array array, uint64_t index, struct sums_record *record)
{
	struct item item;
	int result = store_get(array.store, key_at(array, index), &item);
	if (result == -ENOENT) {
		memset(record, 0, sizeof *record);
		return 0;
	}
	return !result && sums_decode(record, &item) ? store_damaged(array.store, item.key) : result;
}

static int array_read(struct array array, uint64_t first, uint64_t count, uint32_t *values)
{
	for (uint64_t done = 0, step; done < count; done += step) {
		uint64_t index = first + done;
		struct sums_record record;
		step = MIN(count - done, SUMS_BLOCKS - index % SUMS_BLOCKS);
		int result = load_item(array, index, &record);
		if (result)
			return result;
		memcpy(values + done, record.sums + index % SUMS_BLOCKS, step * sizeof *values);
	}
	return 0;
}

/* Items that are replaced whole are not read. */
static int array_write(struct array array, struct txn *txn, uint64_t first, uint64_t count, const uint32_t *values)
{
	static const uint32_t none[SUMS_BLOCKS];
	for (uint64_t done = 0, step; done < count; done += step) {
		uint64_t index = first + done;
		struct sums_record record;
		step = MIN(count - done, SUMS_BLOCKS - index % SUMS_BLOCKS);
		const uint32_t *wanted = values ? values + done : none;
		uint32_t *part = record.sums + index % SUMS_BLOCKS;
		int result = step < SUMS_BLOCKS ? load_item(array, index, &record) : 0;
		if (result)
			return result;
		if (step < SUMS_BLOCKS && !memcmp(part, wanted, step * sizeof *part))
			continue;
		memcpy(part, wanted, step * sizeof *part);
		if (memcmp(record.sums, none, sizeof none) != 0)
			TXN_PUT(txn, key_at(array, index), sums, &record);
		else
			txn_delete(txn, key_at(array, index));
	}
	return 0;
}

static struct array fine_of(const struct meta *meta, uint64_t inode)
{
	return (struct array){meta->store, ITEM_SUMS, inode};
}

static struct array summaries_of(const struct meta *meta, uint64_t inode)
{
	return (struct array){meta->store, ITEM_SUMMARY, inode};
}

int sums_read(struct meta *meta, uint64_t inode, uint64_t first, uint64_t count, uint32_t *sums)
{
	return array_read(fine_of(meta, inode), first, count, sums);
}

int summaries_read(struct meta *meta, uint64_t inode, uint64_t first_chunk, uint64_t count, uint32_t *sums)
{
	return array_read(summaries_of(meta, inode), first_chunk, count, sums);
}

bool sums_are_cached(struct meta *meta, uint64_t inode, uint64_t block)
{
	return store_is_cached(meta->store, key_at(fine_of(meta, inode), block), false);
}

/* The summary that the chunk has once the `count` blocks from `first` on have `sums`. */
static int summarize_chunk(struct array fine, uint64_t chunk, uint64_t first, uint64_t count, const uint32_t *sums,
			   uint32_t *summary)
{
	uint32_t all[SUMMARY_BLOCKS];
	uint64_t start = chunk * SUMMARY_BLOCKS, from = MAX(start, first),
		 to = MIN(start + SUMMARY_BLOCKS, first + count);
	int result = to - from < SUMMARY_BLOCKS ? array_read(fine, start, SUMMARY_BLOCKS, all) : 0;
	if (result)
		return result;
	memcpy(all + (from - start), sums + (from - first), (to - from) * sizeof *sums);
	*summary = summary_of(all);
	return 0;
}

int sums_write(struct meta *meta, struct txn *txn, uint64_t inode, uint64_t first, uint64_t count, const uint32_t *sums)
{
	size_t before = txn->changes.length;
	int result = array_write(fine_of(meta, inode), txn, first, count, sums);
	if (result || txn->changes.length == before)
		return result;
	uint64_t first_chunk = first / SUMMARY_BLOCKS, chunks = divide_up(first + count, SUMMARY_BLOCKS) - first_chunk;
	uint32_t *summaries = sums ? allocate(chunks * sizeof *summaries) : NULL;
	for (uint64_t at = 0; sums && !result && at < chunks; at++)
		result = summarize_chunk(fine_of(meta, inode), first_chunk + at, first, count, sums, &summaries[at]);
	result = result ? result : array_write(summaries_of(meta, inode), txn, first_chunk, chunks, summaries);
	free(summaries);
	return result;
}

/* The items that sums_write reads: those at the ends of the range that it leaves a part of. Returns how many. */
static unsigned keys_to_read(struct meta *meta, uint64_t inode, uint64_t first, uint64_t count, struct key keys[4])
{
	uint64_t ends[] = {first, first + count, first / SUMMARY_BLOCKS, divide_up(first + count, SUMMARY_BLOCKS)};
	unsigned found = 0;
	for (unsigned end = 0; end < COUNT_OF(ends); end++)
		if (ends[end] % SUMS_BLOCKS)
			keys[found++] = key_at((end < 2 ? fine_of : summaries_of)(meta, inode), ends[end]);
	return found;
}

bool sums_prefetch(struct meta *meta, uint64_t inode, uint64_t first, uint64_t count)
{
	struct key keys[4];
	bool cached = true;
	for (unsigned left = keys_to_read(meta, inode, first, count, keys); left--;)
		cached &= store_is_cached(meta->store, keys[left], true);
	return cached;
}

void sums_await(struct meta *meta, uint64_t inode, uint64_t first, uint64_t count)
{
	struct key keys[4];
	struct item item;
	for (unsigned left = keys_to_read(meta, inode, first, count, keys); left--;)
		(void)!store_get(meta->store, keys[left], &item); /* sums_write meets any error again */
}

int sums_summarize(struct meta *meta, struct txn *txn, uint64_t inode, uint64_t block)
{
	enum { ITEM_CHUNKS = SUMS_BLOCKS / SUMMARY_BLOCKS };
	uint64_t first_chunk = round_down(block / SUMMARY_BLOCKS, SUMS_BLOCKS);
	struct sums_record wanted = {0}, stored, fine;
	struct key first = key_at(fine_of(meta, inode), first_chunk * SUMMARY_BLOCKS), last = first;
	last.low += SUMS_BLOCKS / ITEM_CHUNKS - 1;
	struct item item;
	int result;
	for (struct key next = first; !(result = store_next(meta->store, next, last, &item));
	     next = key_after(item.key)) {
		if (sums_decode(&fine, &item))
			return store_damaged(meta->store, item.key);
		for (size_t at = 0; at < ITEM_CHUNKS; at++)
			wanted.sums[(item.key.low - first.low) * ITEM_CHUNKS + at] =
				summary_of(fine.sums + at * SUMMARY_BLOCKS);
	}
	result = result == -ENOENT ? load_item(summaries_of(meta, inode), first_chunk, &stored) : result;
	if (result || !memcmp(&wanted, &stored, sizeof stored))
		return result;
	return array_write(summaries_of(meta, inode), txn, first_chunk, SUMS_BLOCKS, wanted.sums);
}
