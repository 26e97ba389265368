#include "meta/remap.h"

/* Freed blocks keep their region's bitmap in memory until the free is durable. */
enum { BITMAPS_WAITING_MAX = 256, FREES_WAITING_MAX = 65536 };

void remap_put(struct remap *remap, const struct extent *extent, bool in_place)
{
	remap->new[extent->copy] = *extent;
	remap->maps |= 1U << extent->copy;
	remap->in_place |= in_place ? 1U << extent->copy : 0;
}

static struct extent *old_extents(const struct remap *remap, unsigned copy, size_t *count)
{
	*count = ARRAY_COUNT(struct extent, &remap->old[copy]);
	return (struct extent *)(void *)remap->old[copy].data;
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

static int collect(struct meta *meta, struct remap *remap, unsigned copy)
{
	/* The neighbours matter only if the new extent might join them. */
	uint64_t margin = remap->new[copy].length != 0;
	struct extent extent;
	for (uint64_t next = remap->first - MIN(remap->first, margin); next < remap->end + margin;
	     next = extent_end(&extent)) {
		int result = extents_find(meta, remap->inode->number, copy, next, &extent);
		if (result == -ENOENT || (!result && extent.logical >= remap->end + margin))
			break;
		if (!result && overlaps(remap, &extent) && remap->maps >> copy & 1)
			result = pin(meta, remap, extent.start);
		if (result)
			return result;
		bytes_append(&remap->old[copy], &extent, sizeof extent);
	}
	return 0;
}

static bool lies_in_place(const struct remap *remap, const struct extent *extent)
{
	uint64_t covered = 0;
	ARRAY_EACH (const struct extent, old, &remap->old[extent->copy]) {
		if (!overlaps(remap, old))
			continue;
		struct extent part = extent_slice(old, remap->first, remap->end);
		if (part.start == extent_address(extent, (uint32_t)(part.logical - remap->first)))
			covered += part.length;
	}
	return covered == extent->length && remap->maps >> extent->copy & 1;
}

/* All that may sleep or fail: looks up the old extents, and pins the bitmaps that will change. */
static int prepare(struct meta *meta, struct remap *remap)
{
	ASSERT_HELD(meta->runtime, &remap->inode->mapping);
	struct space *space = meta->space;
	int result = 0;
	space_reclaim(space);
	if ((space->loaded.count > BITMAPS_WAITING_MAX && space->freed.count > BITMAPS_WAITING_MAX / 2) ||
	    space->freed.count > FREES_WAITING_MAX)
		result = store_sync(meta->store, meta->store->committed);
	EACH_COPY (copy, inode_maps(&remap->inode->record))
		result = result ? result : collect(meta, remap, copy);
	EACH_COPY (copy, remap->maps) {
		const struct extent *new = &remap->new[copy];
		if (!result && remap->in_place >> copy & 1 && !lies_in_place(remap, new))
			result = store_damaged(meta->store, extent_key(remap->inode->number, new));
		if (!result && new->length)
			result = pin(meta, remap, new->start);
	}
	return result;
}

/* How many blocks of the range are mapped in at least one of `maps`, before the change. */
static uint64_t blocks_in(const struct remap *remap, unsigned maps)
{
	size_t at[COPY_MAPS] = {0};
	uint64_t blocks = 0;
	for (uint64_t next = remap->first; next < remap->end;) {
		const struct extent *earliest = NULL;
		EACH_COPY (copy, maps) {
			size_t count;
			const struct extent *old = old_extents(remap, copy, &count);
			while (at[copy] < count && extent_end(&old[at[copy]]) <= next)
				at[copy]++;
			if (at[copy] < count && (!earliest || old[at[copy]].logical < earliest->logical))
				earliest = &old[at[copy]];
		}
		if (!earliest || earliest->logical >= remap->end)
			break;
		blocks += extent_slice(earliest, next, remap->end).length;
		next = extent_end(earliest);
	}
	return blocks;
}

/* The new extent that takes over a copy's old blocks, or NULL if they are freed. */
static const struct extent *successor_of(const struct remap *remap, unsigned old_copy)
{
	EACH_COPY (copy, remap->in_place)
		if (remap->new[copy].copy == old_copy)
			return &remap->new[copy];
	return NULL;
}

static void account_for_old(struct meta *meta, struct remap *remap, struct txn *txn, unsigned copy)
{
	struct inode *inode = remap->inode;
	const struct extent *successor = successor_of(remap, copy);
	bool stays = successor || (remap->handed_over && copy != CACHED_COPY);
	ARRAY_EACH (const struct extent, old, &remap->old[copy]) {
		if (!overlaps(remap, old))
			continue;
		struct extent part = extent_slice(old, remap->first, remap->end);
		space_account(meta->space, txn, &part, stays ? SPACE_LEAVE : SPACE_FREE);
		inode->record.copy_blocks[copy] -= MIN(part.length, inode->record.copy_blocks[copy]);
		if (!successor || successor->unwritten)
			inode->barrier = meta->store->committed + 1;
	}
}

static void account(struct meta *meta, struct remap *remap, struct txn *txn)
{
	struct inode_record *record = &remap->inode->record;
	uint64_t before = blocks_in(remap, ALL_MAPS), after = blocks_in(remap, ALL_MAPS & ~remap->maps);
	EACH_COPY (copy, remap->maps)
		account_for_old(meta, remap, txn, copy);
	EACH_COPY (copy, remap->maps) {
		struct extent new = remap->new[copy];
		new.copy = (uint8_t)copy;
		if (new.length)
			space_account(meta->space, txn, &new,
				      remap->handed_over || remap->in_place >> copy & 1 ? SPACE_RETURN : SPACE_OWN);
		record->copy_blocks[copy] += new.length;
		after = MAX(after, new.length);
	}
	record->blocks += after - MIN(before, record->blocks);
}

/* The extents that replace a copy's old ones: what is left before the range, the new extent, and what is left after. */
struct pieces {
	struct extent extents[3];
	size_t count;
};

static void add_piece(struct pieces *pieces, struct extent piece)
{
	if (piece.length && (!pieces->count || !extent_join(&pieces->extents[pieces->count - 1], &piece)))
		pieces->extents[pieces->count++] = piece;
}

static struct pieces pieces_of(const struct remap *remap, unsigned copy)
{
	struct pieces pieces = {0};
	struct extent new = remap->new[copy];
	size_t count;
	const struct extent *old = old_extents(remap, copy, &count);
	new.copy = (uint8_t)copy;
	if (count && old[0].logical < remap->first)
		add_piece(&pieces, extent_slice(&old[0], 0, remap->first));
	add_piece(&pieces, new);
	if (count && extent_end(&old[count - 1]) > remap->end)
		add_piece(&pieces, extent_slice(&old[count - 1], remap->end, UINT64_MAX));
	return pieces;
}

static bool among(const struct extent *extent, const struct extent *others, size_t count)
{
	for (size_t index = 0; index < count; index++)
		if (extent_equal(extent, &others[index]))
			return true;
	return false;
}

static void delete_old(const struct remap *remap, struct txn *txn, unsigned copy)
{
	struct pieces pieces = pieces_of(remap, copy);
	ARRAY_EACH (const struct extent, old, &remap->old[copy]) {
		if (among(old, pieces.extents, pieces.count))
			continue;
		txn_delete(txn, extent_key(remap->inode->number, old));
		txn_delete(txn, item_key(ITEM_RMAP, 0, old->start));
	}
}

static void put_new(const struct remap *remap, struct txn *txn, unsigned copy)
{
	struct pieces pieces = pieces_of(remap, copy);
	size_t count;
	const struct extent *old = old_extents(remap, copy, &count);
	for (const struct extent *piece = pieces.extents; piece < pieces.extents + pieces.count; piece++) {
		if (among(piece, old, count))
			continue;
		struct rmap_record rmap = {remap->inode->number, *piece};
		TXN_PUT(txn, extent_key(rmap.inode, piece), extent, piece);
		TXN_PUT(txn, item_key(ITEM_RMAP, 0, piece->start), rmap, &rmap);
	}
}

/*
 * Blocks that pass from one copy to another keep their key in the reverse map, so all deletions come before the puts.
 */
static void apply(struct meta *meta, struct remap *remap, struct txn *txn)
{
	NO_SLEEP(meta->runtime);
	EACH_COPY (copy, remap->maps)
		delete_old(remap, txn, copy);
	EACH_COPY (copy, remap->maps)
		put_new(remap, txn, copy);
	account(meta, remap, txn);
	if (meta->remapped && !remap->same_data)
		meta->remapped(meta, txn, remap->inode, remap->first, remap->end);
}

static void release(struct meta *meta, struct remap *remap)
{
	ARRAY_EACH (struct region *, region, &remap->pinned)
		space_unpin(meta->space, *region);
	bytes_free(&remap->pinned);
	EACH_COPY (copy, ALL_MAPS)
		bytes_free(&remap->old[copy]);
}

int remap_apply(struct meta *meta, struct remap *remap, struct txn *txn)
{
	int result = prepare(meta, remap);
	if (!result)
		apply(meta, remap, txn);
	release(meta, remap);
	return result;
}

int remap_hand_over(struct meta *meta, struct inode *inode, const struct copies *part, struct inode *heir,
		    struct txn *txn)
{
	struct remap from = {inode, part->first, part->end, part->maps, .handed_over = true};
	struct remap to = {heir, part->first, part->end, .handed_over = true};
	EACH_COPY (copy, copies_durable(part))
		remap_put(&to, &part->extents[copy], false);
	int result = prepare(meta, &from);
	result = result ? result : prepare(meta, &to);
	if (!result && blocks_in(&to, ALL_MAPS))
		result = store_damaged(meta->store, item_key(ITEM_EXTENT, heir->number, part->first));
	if (!result) {
		apply(meta, &from, txn);
		apply(meta, &to, txn);
	}
	release(meta, &from);
	release(meta, &to);
	return result;
}

int remap_commit(struct meta *meta, struct remap *remap)
{
	struct txn txn = {0};
	int result = remap_apply(meta, remap, &txn);
	if (!result)
		inode_commit(meta, &txn, remap->inode);
	return result;
}
