#include "meta/lost.h"

/* The range that holds the block, or else the next one. Or -ENOENT. */
static int find(struct meta *meta, const struct inode *inode, uint64_t index, struct lost_record *lost)
{
	struct item item;
	if (!(inode->record.flags & INODE_HAS_LOST))
		return -ENOENT;
	int result = store_seek(meta->store, ITEM_LOST, inode->number, index, &item);
	return !result && lost_decode(lost, &item) ? store_damaged(meta->store, item.key) : result;
}

static struct key key_of(const struct inode *inode, uint64_t end)
{
	return item_key(ITEM_LOST, inode->number, end - 1);
}

static void put(struct txn *txn, const struct inode *inode, struct lost_record lost)
{
	if (lost.first < lost.end)
		TXN_PUT(txn, key_of(inode, lost.end), lost, &lost);
}

int lost_check(struct meta *meta, const struct inode *inode, uint64_t index)
{
	struct lost_record lost;
	int result = find(meta, inode, index, &lost);
	if (result)
		return result == -ENOENT ? 0 : result;
	return lost.first <= index ? -EIO : 0;
}

int lost_add(struct meta *meta, struct txn *txn, struct inode *inode, uint64_t first, uint64_t end, bool coarsely)
{
	struct lost_record joined = {first, end}, lost;
	int result;
	for (uint64_t next = coarsely ? 0 : first - (first > 0);
	     !(result = find(meta, inode, next, &lost)) && (coarsely || lost.first <= end); next = lost.end) {
		txn_delete(txn, key_of(inode, lost.end));
		joined = (struct lost_record){MIN(joined.first, lost.first), MAX(joined.end, lost.end)};
	}
	if (result && result != -ENOENT)
		return result;
	put(txn, inode, joined);
	inode->record.flags |= INODE_HAS_LOST;
	return 0;
}

int lost_pass_on(struct meta *meta, struct txn *txn, const struct inode *inode, uint64_t first, struct inode *heir)
{
	struct lost_record all = {UINT64_MAX, first}, lost;
	int result;
	while (!(result = find(meta, inode, all.end, &lost)))
		all = (struct lost_record){MIN(all.first, MAX(lost.first, first)), lost.end};
	put(txn, heir, all);
	heir->record.flags |= all.first < all.end ? INODE_HAS_LOST : 0;
	return result == -ENOENT ? 0 : result;
}

int lost_remove(struct meta *meta, struct txn *txn, struct inode *inode, uint64_t first, uint64_t end)
{
	struct lost_record lost;
	int result;
	for (uint64_t next = first; !(result = find(meta, inode, next, &lost)) && lost.first < end; next = lost.end) {
		txn_delete(txn, key_of(inode, lost.end));
		put(txn, inode, (struct lost_record){lost.first, first});
		put(txn, inode, (struct lost_record){end, lost.end});
	}
	if (result && result != -ENOENT)
		return result;
	if (!first && end > BLOCKS_IN(FILE_BYTES_MAX))
		inode->record.flags &= ~(uint32_t)INODE_HAS_LOST;
	return 0;
}
