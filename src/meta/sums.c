#include "meta/extents.h"

static int sums_load(struct meta *meta, struct key key, struct sums_record *record)
{
	struct item item;
	int result = store_get(meta->store, key, &item);
	if (result == -ENOENT) {
		memset(record, 0, sizeof *record);
		return 0;
	}
	return !result && sums_decode(record, &item) ? store_damaged(meta->store, key) : result;
}

int sums_read(struct meta *meta, uint64_t inode, uint64_t first, uint64_t count, uint32_t *sums)
{
	for (uint64_t done = 0, step; done < count; done += step) {
		uint64_t block = first + done;
		struct sums_record record;
		step = MIN(count - done, SUMS_BLOCKS - block % SUMS_BLOCKS);
		int result = sums_load(meta, item_key(ITEM_SUMS, inode, block / SUMS_BLOCKS), &record);
		if (result)
			return result;
		memcpy(sums + done, record.sums + block % SUMS_BLOCKS, step * sizeof *sums);
	}
	return 0;
}

int sums_write(struct meta *meta, struct txn *txn, uint64_t inode, uint64_t first, uint64_t count, const uint32_t *sums)
{
	static const uint32_t none[SUMS_BLOCKS];
	for (uint64_t done = 0, step; done < count; done += step) {
		uint64_t block = first + done;
		struct key key = item_key(ITEM_SUMS, inode, block / SUMS_BLOCKS);
		struct sums_record record;
		step = MIN(count - done, SUMS_BLOCKS - block % SUMS_BLOCKS);
		const uint32_t *wanted = sums ? sums + done : none;
		uint32_t *part = record.sums + block % SUMS_BLOCKS;
		int result = step < SUMS_BLOCKS ? sums_load(meta, key, &record) : 0;
		if (result)
			return result;
		if (step < SUMS_BLOCKS && !memcmp(part, wanted, step * sizeof *part))
			continue;
		memcpy(part, wanted, step * sizeof *part);
		if (memcmp(record.sums, none, sizeof none) != 0)
			TXN_PUT(txn, key, sums, &record);
		else
			txn_delete(txn, key);
	}
	return 0;
}
