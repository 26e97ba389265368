/* The store as the checker has repaired it so far. Nothing here reaches the disk. */
#include "check/checker.h"

struct item *item_first(struct checker *checker, struct key_range range, struct item *item)
{
	while (!checker_failed(checker)) {
		struct item_view repair;
		bool repaired = table_next_change(&checker->repairs, range, &repair);
		int result = store_next(&checker->store, range.first, repaired ? repair.key : range.last, item);
		if (result && result != -ENOENT)
			checker->error = result;
		if (checker_failed(checker) || (result && !repaired))
			break;
		if (!result && (!repaired || key_before(item->key, repair.key)))
			return item;
		if (repair.value) {
			item_fill(item, repair);
			return item;
		}
		if (key_equal(repair.key, range.last))
			break;
		range.first = key_after(repair.key);
	}
	return NULL;
}

struct item *item_following(struct checker *checker, struct key_range range, struct item *item)
{
	range.first = key_after(item->key);
	return key_before(item->key, range.last) ? item_first(checker, range, item) : NULL;
}

struct item *item_find(struct checker *checker, struct key key, struct item *item)
{
	return item_first(checker, (struct key_range){key, key}, item);
}

void item_put(struct checker *checker, struct item_view item)
{
	table_change(&checker->repairs, item);
}

void item_rescue(struct checker *checker, struct item_view item)
{
	struct memtable *first = &checker->store.active;
	item_put(checker, item);
	if (first->memory_bytes <= MAX(checker->spill.table_bytes / 2, 4 * checker->store.settings.table_bytes))
		memtable_put(first, item);
}

void item_remove(struct checker *checker, struct key key)
{
	item_put(checker, (struct item_view){.key = key});
}

void item_remove_all(struct checker *checker, struct key_range range)
{
	ITEM_EACH (checker, item, range)
		item_remove(checker, item.key);
}

bool node_was_lost(const struct checker *checker, struct key key)
{
	return key_ranges_overlap(&checker->lost, (struct key_range){key, key});
}

bool item_was_lost(struct checker *checker, struct key key)
{
	return table_has(&checker->removed, key) || node_was_lost(checker, key);
}

bool inode_following(struct checker *checker, struct checked_inode *inode)
{
	struct key_range rest = {item_key(ITEM_INODE, inode->number + 1, 0), items_in_area(ITEM_INODE).last};
	for (struct item item; item_first(checker, rest, &item);
	     rest.first = item_key(ITEM_INODE, inode->number + 1, 0)) {
		*inode = (struct checked_inode){key_id(item.key)};
		if (key_type(item.key) == ITEM_INODE) {
			RECORD_OF(inode, &inode->record, &item);
			return true;
		}
	}
	return false;
}

bool inode_find(struct checker *checker, uint64_t number, struct inode_record *record)
{
	*record = (struct inode_record){0};
	return number <= ID_MAX && RECORD_FIND(checker, item_key(ITEM_INODE, number, 0), inode, record);
}

void inode_replace(struct checker *checker, uint64_t number, const struct inode_record *record)
{
	RECORD_PUT(checker, item_key(ITEM_INODE, number, 0), inode, record);
}

bool inode_is_orphan(struct checker *checker, uint64_t number)
{
	return item_find(checker, item_key(ITEM_ORPHAN, 0, number), &checker->scratch);
}

bool inode_was_recreated(struct checker *checker, uint64_t number)
{
	return table_has(&checker->recreated, (struct key){number});
}

bool inode_lacked_flag(struct checker *checker, uint64_t number, enum item_type type, uint32_t flag)
{
	struct inode_record record;
	if (!item_first(checker, items_of(type, number), &checker->scratch) || !inode_find(checker, number, &record) ||
	    record.flags & flag)
		return false;
	record.flags |= flag;
	inode_replace(checker, number, &record);
	return !inode_was_recreated(checker, number);
}

bool entry_find(struct checker *checker, uint64_t directory, uint64_t cookie, struct entry_record *entry)
{
	return RECORD_FIND(checker, item_key(ITEM_ENTRY, directory, cookie), entry, entry);
}

bool extent_find_in(struct checker *checker, uint64_t inode, unsigned copy, uint64_t logical, struct extent *extent)
{
	struct key_range range =
		items_between(ITEM_EXTENT, inode, extent_offset(copy, logical), extent_offset(copy, LOGICAL_BLOCK_MAX));
	struct item item;
	return logical <= LOGICAL_BLOCK_MAX && item_first(checker, range, &item) && !extent_decode(extent, &item);
}

bool extent_find(struct checker *checker, uint64_t inode, unsigned maps, uint64_t logical, struct extent *extent)
{
	bool any = false;
	EACH_COPY (copy, maps) {
		struct extent next;
		if (!extent_find_in(checker, inode, copy, logical, &next) || (any && next.logical >= extent->logical))
			continue;
		*extent = extent_slice(&next, logical, UINT64_MAX);
		any = true;
		if (extent->logical == logical)
			break;
	}
	return any;
}

bool rmap_has(struct checker *checker, const struct rmap_record *wanted)
{
	struct rmap_record rmap;
	return RECORD_FIND(checker, item_key(ITEM_RMAP, 0, wanted->extent.start), rmap, &rmap) &&
	       rmap.inode == wanted->inode && extent_equal(&rmap.extent, &wanted->extent);
}

void extent_put(struct checker *checker, uint64_t inode, const struct extent *extent)
{
	RECORD_PUT(checker, extent_key(inode, extent), extent, extent);
}

uint64_t count_blocks(struct checker *checker, uint64_t number, unsigned maps)
{
	uint64_t blocks = 0;
	struct extent extent;
	for (uint64_t logical = 0; extent_find(checker, number, maps, logical, &extent); logical = extent_end(&extent))
		blocks += extent.length;
	return blocks;
}

bool lies_on_member(const struct checker *checker, uint64_t address)
{
	const struct checkpoint *state = &checker->store.state;
	unsigned device = address_device(address);
	return device < state->member_count && state->members[device].state != MEMBER_UNUSED &&
	       address_block(address) < state->members[device].blocks;
}

void region_put(struct checker *checker, uint64_t start, struct region_record region)
{
	region.longest_free = (uint32_t)REGION_BLOCKS - region.used;
	if (region.used || region.retained)
		RECORD_PUT(checker, item_key(ITEM_REGION, 0, start), region, &region);
	else
		item_remove(checker, item_key(ITEM_REGION, 0, start));
}
