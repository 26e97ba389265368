#include "meta/group.h"

int group_get(struct meta *meta, uint64_t group, struct group_record *record)
{
	struct item item;
	int result = group ? store_get(meta->store, item_key(ITEM_GROUP, group, 0), &item) : -ENOENT;
	return !result && group_decode(record, &item) ? store_damaged(meta->store, item.key) : result;
}

int group_next_member(struct meta *meta, uint64_t group, unsigned *column, uint64_t *inode)
{
	struct item item;
	struct column_record record;
	int result = store_seek(meta->store, ITEM_COLUMN, group, *column, &item);
	if (result)
		return result;
	if (column_decode(&record, &item))
		return store_damaged(meta->store, item.key);
	*column = (unsigned)item.key.low;
	*inode = record.inode;
	return 0;
}

int group_find_band(struct meta *meta, uint64_t group, unsigned lane, uint64_t virtual_block, uint64_t *virtual_first,
		    struct band_record *band)
{
	struct item item;
	int result = store_next(meta->store, item_key(ITEM_BAND, group, band_offset(lane, virtual_block)),
				item_key(ITEM_BAND, group, band_offset(lane, BAND_BLOCK_MAX)), &item);
	if (result)
		return result;
	if (band_decode(band, &item))
		return store_damaged(meta->store, item.key);
	*virtual_first = (item.key.low & BAND_BLOCK_MAX) + 1 - band->length;
	return 0;
}
