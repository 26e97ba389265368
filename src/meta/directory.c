#include "meta/directory.h"

/* Looks up the entry that a name item points to. -ENOENT if both items were deleted while this slept. */
static int follow_name(struct meta *meta, const struct item *name_item, uint64_t *cookie, struct entry_record *entry)
{
	struct name_record name;
	struct item item;
	if (name_decode(&name, name_item) < 0)
		return store_damaged(meta->store, name_item->key);
	*cookie = name.cookie;
	int result = store_get(meta->store, item_key(ITEM_ENTRY, key_id(name_item->key), name.cookie), &item);
	if (result == 0)
		return entry_decode(entry, &item) < 0 ? store_damaged(meta->store, item.key) : 0;
	if (result != -ENOENT)
		return result;

	result = store_get(meta->store, name_item->key, &item);
	if (result < 0)
		return result;
	bool unchanged = name_decode(&name, &item) < 0 || name.cookie == *cookie;
	return unchanged ? store_damaged(meta->store, item.key) : -ENOENT;
}

int directory_find(struct meta *meta, uint64_t directory, const char *name, struct directory_place *place)
{
	size_t length = strlen(name);
	if (length > NAME_BYTES_MAX)
		return -ENAMETOOLONG;
	struct key next = item_key(ITEM_NAME, directory, name_offset(meta->volume.name_seed, name, 0));
	struct key last = {next.high, next.low + NAME_COLLISIONS - 1};
	struct key vacant = next;
	while (!key_before(last, next)) {
		struct item item;
		int result = store_next(meta->store, next, last, &item);
		if (result == -ENOENT)
			break;
		if (result < 0)
			return result;
		result = follow_name(meta, &item, &place->cookie, &place->entry);
		if (result < 0 && result != -ENOENT)
			return result;
		if (result == 0 && strcmp(place->entry.name, name) == 0) {
			place->name_offset = item.key.low;
			place->crowded = false;
			return 0;
		}
		next = key_after(item.key);
		if (key_equal(item.key, vacant))
			vacant = next;
	}
	*place = (struct directory_place){.name_offset = vacant.low, .crowded = key_before(last, vacant)};
	memcpy(place->entry.name, name, length + 1);
	return -ENOENT;
}

int directory_next(struct meta *meta, uint64_t directory, uint64_t *cookie, struct entry_record *entry)
{
	struct item item;
	if (*cookie == UINT64_MAX)
		return -ENOENT;
	int result = store_seek(meta->store, ITEM_ENTRY, directory, *cookie + 1, &item);
	if (result < 0)
		return result;
	*cookie = item.key.low;
	return entry_decode(entry, &item) < 0 ? store_damaged(meta->store, item.key) : 0;
}

static void put_name(struct txn *txn, const struct inode *directory, const struct directory_place *place,
		     uint64_t cookie)
{
	ASSERT(!place->cookie && !place->crowded);
	struct name_record name = {.cookie = cookie};
	TXN_PUT(txn, item_key(ITEM_NAME, directory->number, place->name_offset), name, &name);
}

void directory_set(struct txn *txn, struct inode *directory, const struct directory_place *place, struct inode *inode,
		   uint64_t since)
{
	uint64_t cookie = place->cookie;
	if (!cookie) {
		cookie = MAX(directory->record.next_cookie, FIRST_COOKIE);
		directory->record.next_cookie = cookie + 1;
		directory->record.size++;
		put_name(txn, directory, place, cookie);
	}
	struct entry_record entry = place->entry;
	inode->entry = (struct entry_hint){directory->number, cookie};
	entry.inode = inode->number;
	entry.since = since;
	entry.type = (uint8_t)(inode->record.mode >> 12);
	TXN_PUT(txn, item_key(ITEM_ENTRY, directory->number, cookie), entry, &entry);
}

void directory_remove(struct txn *txn, struct inode *directory, const struct directory_place *place)
{
	txn_delete(txn, item_key(ITEM_NAME, directory->number, place->name_offset));
	txn_delete(txn, item_key(ITEM_ENTRY, directory->number, place->cookie));
	if (directory->record.size)
		directory->record.size--;
}

void directory_rename(struct txn *txn, struct inode *directory, const struct directory_place *from,
		      const struct directory_place *to, uint64_t since)
{
	struct entry_record entry = to->entry;
	entry.inode = from->entry.inode;
	entry.type = from->entry.type;
	entry.since = since;
	txn_delete(txn, item_key(ITEM_NAME, directory->number, from->name_offset));
	put_name(txn, directory, to, from->cookie);
	TXN_PUT(txn, item_key(ITEM_ENTRY, directory->number, from->cookie), entry, &entry);
}

/* Brent's cycle detection: the landmark moves after 1, 2, 4... steps, so it ends up inside any cycle. */
bool ascent_loops(struct ascent *ascent, uint64_t number)
{
	if (number == ascent->landmark)
		return true;
	ascent->steps++;
	if ((ascent->steps & (ascent->steps - 1)) == 0)
		ascent->landmark = number;
	return false;
}
