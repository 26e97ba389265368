/* Checks each item by itself. Every item that this pass keeps decodes, and has a key that its type allows. */
#include "check/checker.h"

static bool is_id(uint64_t id)
{
	return id && id < ID_LIMIT;
}

/* fsck asks more than the format does: that ids and cookies are below their limits, and the root is a directory. */
static bool is_sound(const struct item *item)
{
	struct rmap_record rmap;
	struct inode_record inode;
	if (!item_is_valid(item) || key_id(item->key) >= ID_LIMIT)
		return false;
	switch (key_type(item->key)) {
	case ITEM_ORPHAN:
	case ITEM_TRUNCATE:
	case ITEM_BACKLOG:
		return is_id(item->key.low);
	case ITEM_RMAP:
		return !rmap_decode(&rmap, item) && is_id(rmap.inode);
	case ITEM_INODE:
		return key_id(item->key) != ROOT_INODE || (!inode_decode(&inode, item) && S_ISDIR(inode.mode));
	case ITEM_ENTRY:
		return item->key.low < COOKIE_LIMIT;
	default:
		return true;
	}
}

static bool needs_keep(const struct item *item)
{
	struct inode_record inode;
	if (key_type(item->key) == ITEM_INODE)
		return !inode_decode(&inode, item) && (inode.past_links || inode.policy.keep_seconds);
	return key_type(item->key) == ITEM_PAST;
}

static void discard(struct checker *checker, struct key key)
{
	bool of_inode = key_type(key) >> 4 == ITEM_INODE >> 4 || key_type(key) == ITEM_INLINE ||
			key_type(key) == ITEM_SUMS || key_type(key) == ITEM_SUMMARY;
	found(checker, PROBLEM_ITEM, of_inode ? key_id(key) : 0, "type 0x%02x, id %" PRIu64 ", offset %" PRIu64,
	      key_type(key), key_id(key), key.low);
	item_remove(checker, key);
	table_add(&checker->removed, key);
}

static void load_volume(struct checker *checker)
{
	struct item item;
	if (item_find(checker, item_key(ITEM_VOLUME, 0, 0), &item)) {
		RECORD_OF(volume, &checker->volume, &item);
		return;
	}
	struct runtime *runtime = checker->store.runtime;
	found(checker, PROBLEM_VOLUME_LOST, 0, "with the seed of all name hashes");
	checker->volume_lost = true;
	checker->volume.name_seed = runtime->random(runtime);
}

void check_items(struct checker *checker)
{
	checker->highest_id = ROOT_INODE;
	ITEM_EACH (checker, item, ALL_KEYS) {
		checker->uses_keep = checker->uses_keep || needs_keep(&item);
		if (!is_sound(&item))
			discard(checker, item.key);
		else if (key_type(item.key) != ITEM_EXPIRY)
			checker->highest_id = MAX(checker->highest_id, key_id(item.key));
	}
	load_volume(checker);
}
