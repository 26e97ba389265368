#include "meta/extents.h"

int extents_find(struct meta *meta, uint64_t inode, unsigned copy, uint64_t logical, struct extent *extent)
{
	struct item item;
	int result = logical > LOGICAL_BLOCK_MAX
			     ? -ENOENT
			     : store_next(meta->store, item_key(ITEM_EXTENT, inode, extent_offset(copy, logical)),
					  item_key(ITEM_EXTENT, inode, extent_offset(copy, LOGICAL_BLOCK_MAX)), &item);
	return !result && extent_decode(extent, &item) ? store_damaged(meta->store, item.key) : result;
}

int copies_find(struct meta *meta, const struct inode *inode, uint64_t first, uint64_t end, struct copies *copies)
{
	*copies = (struct copies){.first = first};
	EACH_COPY (copy, inode_maps(&inode->record)) {
		struct extent *extent = &copies->extents[copy];
		int result = extents_find(meta, inode->number, copy, first, extent);
		if (result == -ENOENT)
			continue;
		if (result)
			return result;
		copies->maps |= extent->logical <= first ? 1U << copy : 0;
		end = MIN(end, extent->logical <= first ? extent_end(extent) : extent->logical);
	}
	copies_shorten(copies, end);
	return 0;
}

void copies_shorten(struct copies *copies, uint64_t end)
{
	copies->end = end;
	EACH_COPY (copy, copies->maps)
		copies->extents[copy] = extent_slice(&copies->extents[copy], copies->first, end);
}

const struct extent *copies_any(const struct copies *copies)
{
	return copies->maps ? &copies->extents[__builtin_ctz(copies->maps)] : NULL;
}

uint64_t copies_devices(const struct copies *copies, unsigned maps)
{
	uint64_t devices = 0;
	EACH_COPY (copy, copies->maps & maps)
		devices |= UINT64_C(1) << address_device(copies->extents[copy].start);
	return devices;
}

unsigned copies_online(const struct copies *copies, const struct pool *pool)
{
	unsigned maps = 0;
	EACH_COPY (copy, copies->maps)
		maps |= pool_member_works(pool, address_device(copies->extents[copy].start)) ? 1U << copy : 0;
	return maps;
}

int extents_devices(struct meta *meta, const struct inode *inode, unsigned maps, uint64_t first, uint64_t end,
		    uint64_t *devices)
{
	struct copies copies;
	*devices = 0;
	for (; first < end && inode_maps(&inode->record) & maps; first = copies.end) {
		int result = copies_find(meta, inode, first, end, &copies);
		if (result)
			return result;
		*devices |= copies_devices(&copies, maps);
	}
	return 0;
}
