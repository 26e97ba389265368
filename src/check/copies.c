/* The copies of each file: its maps against each other, how many it should have, and its rebuild backlog record. */
#include "check/checker.h"

/* Whether two extents for the same logical blocks can be copies of each other. */
static bool agree(const struct extent *one, const struct extent *other)
{
	return one->unwritten == other->unwritten && one->tail == other->tail &&
	       address_device(one->start) != address_device(other->start);
}

/* Unmaps `range`, a part of `extent`. check_space later frees the blocks. */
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

/*
 * Of two extents that contradict each other, the one with less merit is dropped. Written data counts most, then that
 * the reverse map confirms the extent, then that its disk is here. In a tie, the one in the earlier map stays.
 */
static unsigned merit(struct checker *checker, uint64_t inode, const struct extent *extent)
{
	return 4U * !extent->unwritten + 2U * rmap_has(checker, &(struct rmap_record){inode, *extent}) +
	       pool_member_works(checker->store.pool, address_device(extent->start));
}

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
		if (merit(checker, inode, &one) < merit(checker, inode, &other))
			drop_range(checker, inode, &one, &kept);
		else
			drop_range(checker, inode, &other, &doubted);
	}
}

void check_copies(struct checker *checker)
{
	struct extent extent;
	INODE_EACH (checker, inode)
		for (unsigned later = 1; later < COPY_MAPS && S_ISREG(inode.record.mode); later++)
			for (unsigned earlier = 0;
			     earlier < later && extent_find_in(checker, inode.number, later, 0, &extent); earlier++)
				compare_maps(checker, inode.number, earlier, later);
}

/* The number of copies that most of the directory's files and subdirectories want; in a tie, the higher. */
static unsigned usual_copies(struct checker *checker, uint64_t directory)
{
	uint64_t votes[COPIES_MAX + 1] = {0};
	struct inode_record child;
	struct entry_record entry;
	unsigned usual = 1;
	ITEM_EACH (checker, item, items_of(ITEM_ENTRY, directory))
		if (!entry_decode(&entry, &item) && inode_find(checker, entry.inode, &child) &&
		    (S_ISDIR(child.mode) || (S_ISREG(child.mode) && child.blocks)))
			votes[policy_copies(&child.policy)]++;
	for (unsigned copies = 2; copies <= COPIES_MAX; copies++)
		usual = votes[copies] && votes[copies] >= votes[usual] ? copies : usual;
	return usual;
}

/* Raises the number of copies that a recreated inode wants. Returns whether the number changed. */
static bool infer_copies(struct checker *checker, uint64_t number)
{
	struct inode_record record, parent;
	struct hard_link link;
	if (!inode_find(checker, number, &record) || (!S_ISREG(record.mode) && !S_ISDIR(record.mode)))
		return false;
	unsigned copies = S_ISDIR(record.mode) ? usual_copies(checker, number) : 1;
	EACH_COPY (copy, inode_durable_maps(&record))
		copies = copy + 1;
	link_first(checker, number, &link);
	inode_find(checker, link.directory, &parent);
	copies = MAX(copies, policy_copies(&parent.policy));
	if (policy_copies(&record.policy) >= copies)
		return false;
	record.policy.more_copies = (uint8_t)(copies - 1);
	inode_replace(checker, number, &record);
	return true;
}

/*
 * An inode that was recreated has lost its `copies` setting, and with the default of one, the next mount would delete
 * its other copies. So a file keeps as many as it has, a directory gets what its entries have, and both get at least
 * their parent's number. Rebuilt inodes pass the numbers on to each other, up and down the directory tree.
 */
void check_policies(struct checker *checker)
{
	for (bool raised = true; raised;) {
		raised = false;
		TABLE_EACH_IN (&checker->recreated, ALL_KEYS, at, NULL, 0)
			raised |= infer_copies(checker, at.high);
	}
}

static void check_backlog_record(struct checker *checker, uint64_t number)
{
	struct key key = item_key(ITEM_BACKLOG, 0, number);
	struct inode_record inode;
	struct backlog_record backlog, recorded;
	bool wanted = inode_find(checker, number, &inode) && inode_backlog(&inode, &backlog);
	bool listed = RECORD_FIND(checker, key, backlog, &recorded);
	if (wanted == listed && (!wanted || backlog.blocks == recorded.blocks))
		return;
	found(checker, PROBLEM_BACKLOG, number, "%s",
	      !listed  ? "it has none"
	      : wanted ? "it counts other blocks"
		       : "it lacks nothing");
	if (wanted)
		RECORD_PUT(checker, key, backlog, &backlog);
	else
		item_remove(checker, key);
}

void check_backlog(struct checker *checker)
{
	struct inode_record record;
	ITEM_EACH (checker, item, items_of(ITEM_BACKLOG, 0))
		if (!inode_find(checker, item.key.low, &record))
			check_backlog_record(checker, item.key.low);
	INODE_EACH (checker, inode)
		check_backlog_record(checker, inode.number);
}
