/* Checksums against the blocks that hold data, and summaries against the checksums. One pass reads both in order. */
#include "check/checker.h"

enum { ITEM_CHUNKS = SUMS_BLOCKS / SUMMARY_BLOCKS, ITEMS_PER_SUMMARY = SUMS_BLOCKS / ITEM_CHUNKS };

/* Removes the checksums of blocks that hold no data, from the item and from `sums`. Returns whether there were any. */
static bool remove_stray_sums(struct checker *checker, struct key key, struct sums_record *sums)
{
	struct extent extent = {0};
	unsigned stray = 0, kept = 0;
	for (unsigned index = 0; index < SUMS_BLOCKS; index++) {
		uint64_t logical = key.low * SUMS_BLOCKS + index;
		if (!sums->sums[index])
			continue;
		if (extent_end(&extent) <= logical && !extent_find(checker, key_id(key), ALL_MAPS, logical, &extent))
			extent = (struct extent){.logical = UINT64_MAX};
		if (extent.logical <= logical && !extent.unwritten) {
			kept++;
		} else {
			sums->sums[index] = 0;
			stray++;
		}
	}
	if (!stray)
		return false;
	found(checker, PROBLEM_SUMS, key_id(key), "%u after offset %" PRIu64, stray,
	      key.low * SUMS_BLOCKS * BLOCK_BYTES);
	if (kept)
		RECORD_PUT(checker, key, sums, sums);
	else
		item_remove(checker, key);
	return true;
}

/* Checks the sums items in the range, and returns whether it repaired any. `summaries`, unless NULL, gets theirs. */
static bool check_range(struct checker *checker, struct key_range range, struct sums_record *summaries)
{
	bool repaired = false;
	ITEM_EACH (checker, item, range) {
		struct sums_record sums;
		RECORD_OF(sums, &sums, &item);
		/* A crash may have left an orphan half deleted. */
		if (!inode_is_orphan(checker, key_id(item.key)))
			repaired |= remove_stray_sums(checker, item.key, &sums);
		for (size_t chunk = 0; summaries && chunk < ITEM_CHUNKS; chunk++)
			summaries->sums[item.key.low % ITEMS_PER_SUMMARY * ITEM_CHUNKS + chunk] =
				summary_of(sums.sums + chunk * SUMMARY_BLOCKS);
	}
	return repaired;
}

/* A summary may be missing, but not wrong. The next mount makes again whatever is removed here, or was lost. */
static void check_summary(struct checker *checker, const struct item *item, struct key_range covered)
{
	struct sums_record stored, right = {0};
	bool explained = check_range(checker, covered, &right), wrong = false;
	RECORD_OF(sums, &stored, item);
	for (unsigned chunk = 0; chunk < SUMS_BLOCKS; chunk++) {
		if (!stored.sums[chunk] || stored.sums[chunk] == right.sums[chunk])
			continue;
		wrong = true;
		explained |= item_was_lost(checker,
					   (struct key){covered.first.high, covered.first.low + chunk / ITEM_CHUNKS});
	}
	if (!wrong)
		return;
	if (!explained)
		found(checker, PROBLEM_SUMMARY, key_id(item->key), "after offset %" PRIu64,
		      covered.first.low * SUMS_BLOCKS * BLOCK_BYTES);
	item_remove(checker, item->key);
	checker->volume.summarized = MIN(checker->volume.summarized, key_id(item->key));
}

void check_sums(struct checker *checker)
{
	struct key_range rest = items_in_area(ITEM_SUMS);
	if (checker->lost.length)
		checker->volume.summarized = 0;
	ITEM_EACH (checker, item, items_in_area(ITEM_SUMMARY)) {
		struct key first = item_key(ITEM_SUMS, key_id(item.key), item.key.low * ITEMS_PER_SUMMARY);
		struct key_range covered = {first, {first.high, first.low + ITEMS_PER_SUMMARY - 1}};
		check_range(checker, (struct key_range){rest.first, key_preceding(first)}, NULL);
		check_summary(checker, &item, covered);
		rest.first = key_after(covered.last);
	}
	check_range(checker, rest, NULL);
}
