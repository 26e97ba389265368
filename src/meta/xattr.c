#include "meta/xattr.h"

static struct key piece_key(const struct inode *inode, const struct xattr_place *place, uint64_t piece)
{
	return item_key(ITEM_XATTR, inode->number, place->offset + piece);
}

/* The first attribute with an offset in [first, last]. Or -ENOENT. */
static int first_within(struct meta *meta, const struct inode *inode, uint64_t first, uint64_t last,
			struct xattr_place *place)
{
	if (!(inode->record.flags & INODE_HAS_XATTRS))
		return -ENOENT;
	struct item item;
	int result = store_next(meta->store, item_key(ITEM_XATTR, inode->number, first),
				item_key(ITEM_XATTR, inode->number, last), &item);
	if (result < 0)
		return result;
	*place = (struct xattr_place){.offset = item.key.low, .exists = true};
	if (item.key.low % XATTR_PIECES || xattr_decode(&place->record, &item) < 0 ||
	    place->record.value_length > XATTR_BYTES_MAX)
		return store_damaged(meta->store, item.key);
	return 0;
}

struct xattr_place xattr_place_fresh(const struct meta *meta, const char *name, unsigned index)
{
	struct xattr_place place = {.offset = xattr_offset(meta->volume.name_seed, name, index, 0)};
	memcpy(place.record.name, name, strlen(name) + 1);
	return place;
}

int xattr_find(struct meta *meta, const struct inode *inode, const char *name, struct xattr_place *place)
{
	if (!*name || strlen(name) > NAME_BYTES_MAX)
		return -ERANGE;
	uint64_t first = xattr_offset(meta->volume.name_seed, name, 0, 0);
	uint64_t last = xattr_offset(meta->volume.name_seed, name, NAME_COLLISIONS - 1, 0);
	unsigned vacant = 0;
	for (uint64_t next = 0; next < NAME_COLLISIONS;) {
		int result = first_within(meta, inode, first + next * XATTR_PIECES, last, place);
		if (result == -ENOENT)
			break;
		if (result < 0 || strcmp(place->record.name, name) == 0)
			return result;
		next = (place->offset - first) / XATTR_PIECES + 1;
		vacant += next == vacant + 1;
	}
	*place = xattr_place_fresh(meta, name, vacant % NAME_COLLISIONS);
	place->crowded = vacant == NAME_COLLISIONS;
	return -ENODATA;
}

int xattr_next(struct meta *meta, const struct inode *inode, struct xattr_place *place)
{
	uint64_t first = place->exists ? place->offset + XATTR_PIECES : 0;
	return place->exists && first == 0 ? -ENOENT : first_within(meta, inode, first, UINT64_MAX, place);
}

int xattr_read(struct meta *meta, const struct inode *inode, const struct xattr_place *place, void *value)
{
	size_t length = place->record.value_length;
	for (size_t done = 0; done < length; done += VALUE_MAX) {
		struct key key = piece_key(inode, place, 1 + done / VALUE_MAX);
		struct item item;
		int result = store_get(meta->store, key, &item);
		if (result == -ENOENT || (result == 0 && item.length != MIN(length - done, VALUE_MAX)))
			return store_damaged(meta->store, key);
		if (result < 0)
			return result;
		memcpy((uint8_t *)value + done, item.value, item.length);
	}
	return 0;
}

static void delete_pieces(struct txn *txn, const struct inode *inode, const struct xattr_place *place, uint64_t first)
{
	for (uint64_t piece = first; piece <= divide_up(place->record.value_length, VALUE_MAX); piece++)
		txn_delete(txn, piece_key(inode, place, piece));
}

void xattr_put(struct txn *txn, struct inode *inode, const struct xattr_place *place, const void *value, size_t length)
{
	ASSERT(!place->crowded && length <= XATTR_BYTES_MAX);
	struct xattr_record record = place->record;
	record.value_length = (uint32_t)length;
	TXN_PUT(txn, piece_key(inode, place, 0), xattr, &record);
	for (size_t done = 0; done < length; done += VALUE_MAX)
		txn_put(txn, piece_key(inode, place, 1 + done / VALUE_MAX), (const uint8_t *)value + done,
			MIN(length - done, VALUE_MAX));
	delete_pieces(txn, inode, place, 1 + divide_up(length, VALUE_MAX));
	inode->record.flags |= INODE_HAS_XATTRS;
}

void xattr_remove(struct txn *txn, const struct inode *inode, const struct xattr_place *place)
{
	if (place->exists)
		delete_pieces(txn, inode, place, 0);
}
