/*
 * Finds data whose extents are gone, and records it as lost, so that it gives EIO and does not pass for a hole. There
 * are three signs of it: a repair drops the extent, a block has a checksum but no extent, or the inode counts more
 * blocks than its extents have.
 */
#include "check/checker.h"

/* Adds a lost range, and merges it with those that it overlaps or touches. */
static void record_lost(struct checker *checker, uint64_t inode, struct lost_record lost)
{
	const struct key_range range = items_between(ITEM_LOST, inode, MAX(lost.first, 1) - 1, UINT64_MAX);
	ITEM_EACH (checker, item, range) {
		struct lost_record other;
		RECORD_OF(lost, &other, &item);
		if (other.first > lost.end)
			break;
		lost = (struct lost_record){MIN(lost.first, other.first), MAX(lost.end, other.end)};
		item_remove(checker, item.key);
	}
	RECORD_PUT(checker, item_key(ITEM_LOST, inode, lost.end - 1), lost, &lost);
}

static bool is_recorded(struct checker *checker, uint64_t inode, struct lost_record lost)
{
	struct lost_record other;
	return item_first(checker, items_between(ITEM_LOST, inode, lost.end - 1, UINT64_MAX), &checker->scratch) &&
	       !lost_decode(&other, &checker->scratch) && other.first <= lost.first;
}

/* The end of the logical blocks that can have held data. */
static uint64_t block_limit(struct checker *checker, uint64_t inode, const struct inode_record *record)
{
	return inode_was_recreated(checker, inode) ? BLOCKS_IN(FILE_BYTES_MAX) : divide_up(record->size, BLOCK_BYTES);
}

/* Reports and records the range as lost. Returns its blocks, or 0 if it was recorded already. */
static uint64_t lose(struct checker *checker, uint64_t inode, struct lost_record lost, const char *doubt)
{
	struct inode_record record;
	if (inode_is_orphan(checker, inode) || !inode_find(checker, inode, &record))
		return 0;
	lost.end = MIN(lost.end, block_limit(checker, inode, &record));
	if (lost.first >= lost.end || is_recorded(checker, inode, lost))
		return 0;
	found(checker, PROBLEM_DATA_LOST, inode, "%s%" PRIu64 " bytes at offset %" PRIu64, doubt,
	      (lost.end - lost.first) * BLOCK_BYTES, lost.first * BLOCK_BYTES);
	record_lost(checker, inode, lost);
	table_add(&checker->with_lost_data, (struct key){inode});
	record.flags |= INODE_HAS_LOST;
	inode_replace(checker, inode, &record);
	return lost.end - lost.first;
}

/* The first run of blocks with no extent, from `hole->end` on and below `limit`. */
static bool next_hole(struct checker *checker, uint64_t inode, uint64_t limit, struct lost_record *hole)
{
	struct extent extent;
	bool more = false;
	for (hole->first = hole->end; hole->first < limit &&
				      (more = extent_find(checker, inode, ALL_MAPS, hole->first, &extent)) &&
				      extent.logical <= hole->first;)
		hole->first = extent_end(&extent);
	hole->end = more ? MIN(extent.logical, limit) : limit;
	return hole->first < hole->end;
}

static uint64_t count_dropped(struct checker *checker, uint64_t inode)
{
	uint64_t blocks = 0;
	table_get(&checker->dropped, (struct key){inode}, &blocks, sizeof(blocks));
	return blocks;
}

void blocks_dropped(struct checker *checker, uint64_t inode, uint64_t blocks)
{
	blocks += count_dropped(checker, inode);
	table_put(&checker->dropped, (struct key){inode}, &blocks, sizeof(blocks));
}

void extent_dropped(struct checker *checker, uint64_t inode, const struct extent *extent)
{
	for (struct lost_record hole = {.end = extent->logical};
	     next_hole(checker, inode, extent_end(extent), &hole);) {
		blocks_dropped(checker, inode, hole.end - hole.first);
		if (!extent->unwritten)
			lose(checker, inode, hole, "");
	}
}

static uint64_t lose_checksummed(struct checker *checker, uint64_t inode, struct lost_record hole)
{
	struct lost_record run = {0};
	uint64_t blocks = 0;
	ITEM_EACH (checker, item,
		   items_between(ITEM_SUMS, inode, hole.first / SUMS_BLOCKS, (hole.end - 1) / SUMS_BLOCKS)) {
		struct sums_record sums;
		RECORD_OF(sums, &sums, &item);
		uint64_t base = item.key.low * SUMS_BLOCKS;
		for (uint64_t block = MAX(base, hole.first); block < MIN(base + SUMS_BLOCKS, hole.end); block++) {
			if (!sums.sums[block - base])
				continue;
			if (block != run.end) {
				blocks += lose(checker, inode, run, "");
				run.first = block;
			}
			run.end = block + 1;
		}
	}
	return blocks + lose(checker, inode, run, "");
}

static void check_file(struct checker *checker, uint64_t inode, const struct inode_record *record)
{
	uint64_t limit = block_limit(checker, inode, record);
	uint64_t known = count_dropped(checker, inode) + count_blocks(checker, inode, ALL_MAPS);
	/* An older catalogue may have the checksums of blocks that were punched out since. */
	bool trusts_sums = !checker->store.view || checker->lost.length;
	for (struct lost_record hole = {0}; trusts_sums && next_hole(checker, inode, limit, &hole);)
		known += lose_checksummed(checker, inode, hole);
	/* The inode counts more blocks still. Nothing says where they lay, so every hole may have held them. */
	for (struct lost_record hole = {0}; known < record->blocks && next_hole(checker, inode, limit, &hole);)
		lose(checker, inode, hole, "some or all of ");

	if (inode_lacked_flag(checker, inode, ITEM_LOST, INODE_HAS_LOST))
		found(checker, PROBLEM_INODE_COUNTS, inode, "it is not marked as having lost data");
}

void check_lost_data(struct checker *checker)
{
	INODE_EACH (checker, inode)
		if (S_ISREG(inode.record.mode) && !inode_is_orphan(checker, inode.number))
			check_file(checker, inode.number, &inode.record);
}
