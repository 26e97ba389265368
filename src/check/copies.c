/* A file's maps against each other, and the need records against the inodes. */
#include "check/checker.h"

/* Both cover the same range. */
static bool agree(const struct extent *one, const struct extent *other)
{
	return one->unwritten == other->unwritten && one->tail == other->tail &&
	       address_device(one->start) != address_device(other->start);
}

/* check_space then frees its blocks. */
static void drop_range(struct checker *checker, uint64_t inode, const struct extent *extent, const struct extent *range)
{
	item_remove(checker, extent_key(inode, extent));
	if (extent->logical < range->logical) {
		struct extent before = extent_slice(extent, 0, range->logical);
		extent_put(checker, inode, &before);
	}
	if (extent_end(extent) > extent_end(range)) {
		struct extent after = extent_slice(extent, extent_end(range), UINT64_MAX);
		extent_put(checker, inode, &after);
	}
	found(checker, PROBLEM_COPIES, inode, "copy %u, %" PRIu64 " bytes at offset %" PRIu64, range->copy + 1U,
	      range->length * BLOCK_BYTES, range->logical * BLOCK_BYTES);
}

/* A copy that is written outranks one that is not, and else the earlier map stays. */
static void compare_maps(struct checker *checker, uint64_t inode, unsigned earlier, unsigned later)
{
	struct extent one, other;
	for (uint64_t next = 0; extent_find_in(checker, inode, later, next, &other) &&
				extent_find_in(checker, inode, earlier, MAX(next, other.logical), &one);) {
		uint64_t first = MAX(next, MAX(one.logical, other.logical));
		next = MAX(first, MIN(extent_end(&one), extent_end(&other)));
		if (first == next)
			continue;
		struct extent kept = extent_slice(&one, first, next), doubted = extent_slice(&other, first, next);
		if (agree(&kept, &doubted))
			continue;
		if (kept.unwritten && !doubted.unwritten)
			drop_range(checker, inode, &one, &kept);
		else
			drop_range(checker, inode, &other, &doubted);
	}
}

void check_copies(struct checker *checker)
{
	struct extent extent;
	ARRAY_EACH (struct census, inode, &checker->inodes)
		for (unsigned later = 1; later < COPY_MAPS && inode->type == S_IFREG; later++)
			for (unsigned earlier = 0;
			     earlier < later && extent_find_in(checker, inode->number, later, 0, &extent); earlier++)
				compare_maps(checker, inode->number, earlier, later);
}

static void check_need(struct checker *checker, uint64_t number)
{
	struct key key = item_key(ITEM_NEED, 0, number);
	struct inode_record inode;
	struct need_record need, recorded;
	struct item item;
	bool needy = inode_find(checker, number, &inode) && inode_need(&inode, &need);
	bool listed = item_find(checker, key, &item) && !need_decode(&recorded, &item);
	if (needy == listed && (!needy || need.blocks == recorded.blocks))
		return;
	found(checker, PROBLEM_NEED, number, "%s",
	      !listed ? "it has none"
	      : needy ? "it counts other blocks"
		      : "it lacks nothing");
	if (needy)
		RECORD_PUT(checker, key, need, &need);
	else
		item_remove(checker, key);
}

void check_needs(struct checker *checker)
{
	struct item item;
	ITEM_EACH (checker, item, items_of(ITEM_NEED, 0))
		if (!census_find(checker, item.key.low))
			check_need(checker, item.key.low);
	ARRAY_EACH (struct census, inode, &checker->inodes)
		check_need(checker, inode->number);
}
