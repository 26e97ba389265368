/*
 * Checksums are most of a tree, and a member needs only those of its own data. A leaf of checksums is judged by the
 * extents of the files that it covers: when it is new, and again when a new extent on the member points into it.
 */
#include "catalogue/catalogue.h"

enum { DOUBTS_MAX = 65536 };

/* Sorts the ranges, and joins those that overlap. With `halve` it also joins them in pairs, which only adds doubts. */
static void tidy(struct doubts *doubts, bool halve)
{
	struct key_range *ranges = ARRAY_AT(struct key_range, &doubts->ranges, 0);
	size_t count = ARRAY_COUNT(struct key_range, &doubts->ranges), kept = 0;
	ARRAY_SORT(struct key_range, &doubts->ranges, key_compare);
	for (size_t index = 0; index < count; index++) {
		if (!kept || (key_before(ranges[kept - 1].last, ranges[index].first) && !(halve && index % 2)))
			ranges[kept++] = ranges[index];
		else
			ranges[kept - 1].last = key_max(ranges[kept - 1].last, ranges[index].last);
	}
	doubts->ranges.length = kept * sizeof *ranges;
	doubts->sorted = true;
}

void doubts_add(struct doubts *doubts, struct item_view view)
{
	struct rmap_record rmap;
	struct item item;
	item_fill(&item, view);
	if (rmap_decode(&rmap, &item))
		return;
	struct key_range range = {item_key(ITEM_SUMS, rmap.inode, rmap.extent.logical / SUMS_BLOCKS),
				  item_key(ITEM_SUMS, rmap.inode, (extent_end(&rmap.extent) - 1) / SUMS_BLOCKS)};
	if (ARRAY_COUNT(struct key_range, &doubts->ranges) == DOUBTS_MAX)
		tidy(doubts, true);
	bytes_append(&doubts->ranges, &range, sizeof range);
	doubts->sorted = false;
}

bool doubts_overlap(struct doubts *doubts, struct key first, struct key end)
{
	if (!doubts->ranges.length || key_type(first) > ITEM_SUMS || key_type(end) < ITEM_SUMS)
		return false;
	if (!doubts->sorted)
		tidy(doubts, false);
	return key_ranges_overlap(&doubts->ranges, (struct key_range){first, key_preceding(end)});
}

/* The first block of that file whose checksum has this key or a later one. */
static uint64_t first_block_from(struct key key, uint64_t inode)
{
	if (inode != key_id(key))
		return inode < key_id(key) ? LOGICAL_BLOCK_MAX : 0;
	return MIN(key.low, LOGICAL_BLOCK_MAX / SUMS_BLOCKS) * SUMS_BLOCKS;
}

/* Where the search of that map begins. The map after the last stands for the next file's first. */
static struct key map_start(struct key first, uint64_t inode, unsigned copy)
{
	inode += copy / COPY_MAPS;
	return item_key(ITEM_EXTENT, inode, extent_offset(copy % COPY_MAPS, first_block_from(first, inode)));
}

/*
 * The store may be ahead of the leaf. That does no harm: data that has left the member is found elsewhere, and data
 * that has come raises a doubt.
 */
bool leaf_is_needed(struct store *store, unsigned device, struct key first, struct key end)
{
	if (key_type(first) != ITEM_SUMS || key_type(end) != ITEM_SUMS || key_id(end) == ID_MAX)
		return true;
	const struct key last = item_key(ITEM_EXTENT, key_id(end), UINT64_MAX);
	struct item item;
	int result = 0;
	for (struct key next = map_start(first, key_id(first), 0);
	     !key_before(last, next) && !(result = store_next(store, next, last, &item));) {
		uint64_t inode = key_id(item.key);
		struct extent extent;
		if (key_type(item.key) == ITEM_EXTENT && extent_decode(&extent, &item))
			return true;
		if (key_type(item.key) != ITEM_EXTENT)
			next = map_start(first, inode, key_type(item.key) < ITEM_EXTENT ? 0 : COPY_MAPS);
		else if (extent_end(&extent) <= first_block_from(first, inode))
			next = map_start(first, inode, extent.copy);
		else if (extent.logical >= first_block_from(end, inode))
			next = map_start(first, inode, extent.copy + 1U);
		else if (address_device(extent.start) == device)
			return true;
		else
			next = key_after(item.key);
	}
	return result && result != -ENOENT;
}
