/* Each item by itself. What this pass lets stand decodes, and has a key that its type allows. */
#include "check/checker.h"

#define DECODES(codec, type, item) (codec##_decode(&(struct type){0}, item) == 0)

static bool is_id(uint64_t id)
{
	return id && id < ID_LIMIT;
}

static bool is_sound_global(const struct item *item)
{
	uint64_t offset = item->key.low;
	struct owner_record owner;
	switch (key_type(item->key)) {
	case ITEM_VOLUME:
		return !offset && DECODES(volume, volume_record, item);
	case ITEM_REGION:
		return DECODES(region, region_record, item);
	case ITEM_ORPHAN:
	case ITEM_TRUNCATE:
		return is_id(offset);
	case ITEM_NEED:
		return is_id(offset) && DECODES(need, need_record, item);
	case ITEM_SCRUB:
		return DECODES(scrub, scrub_record, item);
	case ITEM_DAMAGE:
		return DECODES(damage, damage_record, item);
	case ITEM_LEARNING:
		return DECODES(learning, learning_record, item);
	case ITEM_MOVE:
		return DECODES(move, move_record, item);
	case ITEM_VISITS:
		return DECODES(visits, visits_record, item);
	case ITEM_OWNER:
		return !owner_decode(&owner, item) && is_id(owner.inode);
	default:
		return false;
	}
}

static bool is_sound_of_id(const struct item *item)
{
	uint64_t offset = item->key.low;
	struct inode_record inode;
	switch (key_type(item->key)) {
	case ITEM_INODE:
		return !offset && !inode_decode(&inode, item) &&
		       (key_id(item->key) != ROOT_INODE || S_ISDIR(inode.mode));
	case ITEM_SYMLINK:
		return offset <= SYMLINK_BYTES_MAX / VALUE_MAX && item->length && !memchr(item->value, 0, item->length);
	case ITEM_XATTR:
		return offset % XATTR_PIECES || DECODES(xattr, xattr_record, item);
	case ITEM_EXTENT:
		return DECODES(extent, extent, item);
	case ITEM_ENTRY:
		return offset < COOKIE_LIMIT && DECODES(entry, entry_record, item);
	case ITEM_NAME:
		return DECODES(name, name_record, item);
	case ITEM_LOST:
		return DECODES(lost, lost_record, item);
	case ITEM_INTENT:
		return DECODES(intent, intent_record, item);
	case ITEM_GROUP:
		return !offset && DECODES(group, group_record, item);
	case ITEM_COLUMN:
		return DECODES(column, column_record, item);
	case ITEM_BAND:
		return DECODES(band, band_record, item);
	case ITEM_INLINE:
		return offset % INLINE_PIECE == 0 && offset <= FILE_BYTES_MAX - item->length;
	case ITEM_SUMS:
		return DECODES(sums, sums_record, item);
	default:
		return false;
	}
}

static void discard(struct checker *checker, struct key key)
{
	bool of_inode =
		key_type(key) >> 4 == ITEM_INODE >> 4 || key_type(key) == ITEM_INLINE || key_type(key) == ITEM_SUMS;
	found(checker, PROBLEM_ITEM, of_inode ? key_id(key) : 0, "type 0x%02x, id %" PRIu64 ", offset %" PRIu64,
	      key_type(key), key_id(key), key.low);
	item_remove(checker, key);
	map_insert(&checker->removed, allocate(sizeof(struct map_node)), key);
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
	const struct key_range all = {KEY_FIRST, KEY_LAST};
	struct item item;
	checker->highest_id = ROOT_INODE;
	ITEM_EACH (checker, item, all) {
		uint64_t id = key_id(item.key);
		if (id ? is_id(id) && is_sound_of_id(&item) : is_sound_global(&item))
			checker->highest_id = MAX(checker->highest_id, id);
		else
			discard(checker, item.key);
	}
	load_volume(checker);
}
