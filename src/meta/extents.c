#include "meta/extents.h"

/* Freed blocks keep their region's bitmap in memory until the free is durable. */
enum { BITMAPS_WAITING_MAX = 256, FREES_WAITING_MAX = 65536 };

int extents_find(struct meta *meta, uint64_t inode, uint64_t logical, struct extent *extent)
{
	struct item item;
	int result = store_seek(meta->store, ITEM_EXTENT, inode, logical, &item);
	return !result && extent_decode(extent, &item) ? store_damaged(meta->store, item.key) : result;
}

static struct extent *old_extents(const struct remap *remap, size_t *count)
{
	*count = remap->old.length / sizeof(struct extent);
	return (struct extent *)(void *)remap->old.data;
}

static bool overlaps(const struct remap *remap, const struct extent *extent)
{
	return extent->logical < remap->end && extent_end(extent) > remap->first;
}

static int pin(struct meta *meta, struct remap *remap, uint64_t address)
{
	struct region *region;
	int result = space_pin(meta->space, address, &region);
	if (!result)
		bytes_append(&remap->pinned, &region, sizeof(struct region *));
	return result;
}

static int collect(struct meta *meta, struct remap *remap)
{
	/* The neighbours matter only if the new extent might join them. */
	uint64_t margin = remap->new.length != 0;
	uint64_t covered = 0;
	struct extent extent;
	for (uint64_t next = remap->first - MIN(remap->first, margin); next < remap->end + margin;
	     next = extent_end(&extent)) {
		int result = extents_find(meta, remap->inode->number, next, &extent);
		if (result == -ENOENT || (!result && extent.logical >= remap->end + margin))
			break;
		if (!result && overlaps(remap, &extent)) {
			struct extent part = extent_slice(&extent, remap->first, remap->end);
			if (remap->in_place &&
			    part.start == extent_address(&remap->new, (uint32_t)(part.logical - remap->first)))
				covered += part.length;
			result = pin(meta, remap, extent.start);
		}
		if (result)
			return result;
		bytes_append(&remap->old, &extent, sizeof extent);
	}
	if (remap->in_place && covered != remap->new.length)
		return store_damaged(meta->store, item_key(ITEM_EXTENT, remap->inode->number, remap->first));
	return 0;
}

int remap_prepare(struct meta *meta, struct remap *remap)
{
	struct space *space = meta->space;
	int result = 0;
	space_reclaim(space);
	if ((space->loaded.count > BITMAPS_WAITING_MAX && space->freed.count > BITMAPS_WAITING_MAX / 2) ||
	    space->freed.count > FREES_WAITING_MAX)
		result = store_sync(meta->store, meta->store->committed);
	result = result ? result : collect(meta, remap);
	if (!result && remap->new.length)
		result = pin(meta, remap, remap->new.start);
	if (result)
		remap_abandon(meta, remap);
	return result;
}

void remap_abandon(struct meta *meta, struct remap *remap)
{
	for (size_t at = 0; at < remap->pinned.length; at += sizeof(struct region *))
		space_unpin(meta->space, *(struct region **)(void *)(remap->pinned.data + at));
	bytes_free(&remap->pinned);
	bytes_free(&remap->old);
}

static bool among(const struct extent *extent, const struct extent *others, size_t count)
{
	for (const struct extent *other = others; count--; other++)
		if (other->logical == extent->logical && other->start == extent->start &&
		    other->length == extent->length && other->chunk == extent->chunk &&
		    other->stride == extent->stride && other->phase == extent->phase && other->tail == extent->tail &&
		    other->unwritten == extent->unwritten)
			return true;
	return false;
}

static void add_piece(struct extent *pieces, size_t *count, struct extent piece)
{
	if (piece.length && (!*count || !extent_join(&pieces[*count - 1], &piece)))
		pieces[(*count)++] = piece;
}

static void account(struct meta *meta, struct remap *remap, struct txn *txn)
{
	struct inode *inode = remap->inode;
	size_t count;
	const struct extent *old = old_extents(remap, &count);
	for (size_t index = 0; index < count; index++) {
		if (!overlaps(remap, &old[index]))
			continue;
		struct extent part = extent_slice(&old[index], remap->first, remap->end);
		space_account(meta->space, txn, &part, remap->in_place ? SPACE_LEAVE : SPACE_FREE);
		inode->record.blocks -= MIN(part.length, inode->record.blocks);
		if (!remap->in_place || remap->new.unwritten)
			inode->barrier = meta->store->committed + 1;
	}
	if (remap->new.length)
		space_account(meta->space, txn, &remap->new, remap->in_place ? SPACE_RETURN : SPACE_OWN);
	inode->record.blocks += remap->new.length;
}

void remap_apply(struct meta *meta, struct remap *remap, struct txn *txn)
{
	uint64_t number = remap->inode->number;
	size_t old_count;
	const struct extent *old = old_extents(remap, &old_count);
	struct extent pieces[3];
	size_t count = 0;
	if (old_count && old[0].logical < remap->first)
		add_piece(pieces, &count, extent_slice(&old[0], 0, remap->first));
	add_piece(pieces, &count, remap->new);
	if (old_count && extent_end(&old[old_count - 1]) > remap->end)
		add_piece(pieces, &count, extent_slice(&old[old_count - 1], remap->end, UINT64_MAX));

	for (size_t index = 0; index < old_count; index++) {
		if (among(&old[index], pieces, count))
			continue;
		txn_delete(txn, item_key(ITEM_EXTENT, number, extent_end(&old[index]) - 1));
		txn_delete(txn, item_key(ITEM_OWNER, 0, old[index].start));
	}
	for (const struct extent *piece = pieces; piece < pieces + count; piece++) {
		if (among(piece, old, old_count))
			continue;
		struct owner_record owner = {number, *piece};
		TXN_PUT(txn, item_key(ITEM_EXTENT, number, extent_end(piece) - 1), extent, piece);
		TXN_PUT(txn, item_key(ITEM_OWNER, 0, piece->start), owner, &owner);
	}
	account(meta, remap, txn);
	if (meta->remapped)
		meta->remapped(meta, txn, remap->inode, remap->first, remap->end);
	remap_abandon(meta, remap);
}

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
