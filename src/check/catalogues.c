/*
 * Checks the blocks that the members' catalogues hold: their areas, and what is retained for them. Files and zones come
 * first. The catalogues themselves are only copies, which scrub reads and a mount can build again.
 */
#include "check/checker.h"

static void remove_wrong(struct checker *checker, struct key key)
{
	found(checker, PROBLEM_CATALOGUE, 0, "from block %" PRIu64 " of device %u", address_block(key.low),
	      address_device(key.low));
	item_remove(checker, key);
}

static void correct_count(struct checker *checker, uint64_t start, uint32_t retained)
{
	struct region_record region;
	RECORD_LOAD(checker, item_key(ITEM_REGION, 0, start), region, &region);
	if (region.retained == retained)
		return;
	found(checker, PROBLEM_CATALOGUE, 0,
	      "region %" PRIu64 " of device %u: %" PRIu32 " retained, should be %" PRIu32,
	      address_block(start) / REGION_BLOCKS, address_device(start), region.retained, retained);
	region.retained = retained;
	region_put(checker, start, region);
}

static void check_region(struct checker *checker, uint64_t start, uint64_t *taken)
{
	bool exists = lies_on_member(checker, start);
	uint32_t retained = 0;
	if (exists)
		region_list_taken(checker, start, taken);
	ITEM_EACH (checker, item, items_between(ITEM_AREA, 0, start, start + REGION_BLOCKS - 1)) {
		struct area_record area;
		RECORD_OF(area, &area, &item);
		if (!exists || !region_claim(taken, &(struct extent){.start = item.key.low, .length = area.blocks}))
			remove_wrong(checker, item.key);
	}
	ITEM_EACH (checker, item, items_between(ITEM_RETAINED, 0, start, start + REGION_BLOCKS - 1)) {
		struct retained_record record;
		RECORD_OF(retained, &record, &item);
		if (exists && region_claim(taken, &record.extent))
			retained += record.extent.length;
		else
			remove_wrong(checker, item.key);
	}
	correct_count(checker, start, retained);
}

/* Lowers `*lowest` to the first region from `start` on that has such an item, or counts retained blocks. */
static void find_region(struct checker *checker, enum item_type type, uint64_t start, uint64_t *lowest)
{
	struct region_record region;
	ITEM_EACH (checker, item, items_between(type, 0, start, *lowest)) {
		if (type == ITEM_REGION && (region_decode(&region, &item) || !region.retained))
			continue;
		*lowest = round_down(item.key.low, REGION_BLOCKS);
		break;
	}
}

void check_catalogues(struct checker *checker)
{
	uint64_t *taken = allocate(REGION_BLOCKS / 8);
	for (uint64_t start = 0;; start += REGION_BLOCKS) {
		uint64_t lowest = UINT64_MAX;
		find_region(checker, ITEM_AREA, start, &lowest);
		find_region(checker, ITEM_RETAINED, start, &lowest);
		find_region(checker, ITEM_REGION, start, &lowest);
		if (lowest == UINT64_MAX)
			break;
		start = lowest;
		check_region(checker, start, taken);
	}
	free(taken);
	ITEM_EACH (checker, item, items_of(ITEM_CATALOGUE, 0))
		if (!lies_on_member(checker, address_of((unsigned)item.key.low, 0)))
			remove_wrong(checker, item.key);
	/* A repair may free blocks that a catalogue maps. Without these records the next mount erases the anchors. */
	if (checker->repairs.changes || checker->lost.length || checker->overwritten || checker->ends_overwritten ||
	    checker->store.log.cut_short)
		item_remove_all(checker, items_of(ITEM_CATALOGUE, 0));
}
