/* A file's size against its data, and a symbolic link's target. */
#include "check/checker.h"

/* The least size that hides no data, and the size that shows all of it. */
struct data_end {
	uint64_t least, whole;
};

static struct data_end find_data_end(struct checker *checker, uint64_t number)
{
	struct data_end end = {0};
	struct extent extent;
	for (uint64_t logical = 0; extent_find(checker, number, ALL_MAPS, logical, &extent);
	     logical = extent_end(&extent)) {
		uint64_t last = (extent_end(&extent) - 1) * BLOCK_BYTES;
		if (!extent.unwritten)
			end = (struct data_end){last + 1, last + (extent.tail ? extent.tail : BLOCK_BYTES)};
	}
	/* A file whose size is lost must also be long enough to show the data that it has lost. */
	if (inode_was_recreated(checker, number)) {
		ITEM_EACH (checker, item, items_of(ITEM_LOST, number))
			if (item.key.low * BLOCK_BYTES >= end.whole)
				end = (struct data_end){item.key.low * BLOCK_BYTES + 1,
							(item.key.low + 1) * BLOCK_BYTES};
	}
	ITEM_EACH (checker, item, items_of(ITEM_INLINE, number)) {
		end.least = MAX(end.least, round_down(item.key.low, BLOCK_BYTES) + 1);
		end.whole = MAX(end.whole, MAX(end.least, item.key.low + item.length));
	}
	end.whole = MIN(end.whole, FILE_BYTES_MAX);
	return end;
}

static void check_size(struct checker *checker, uint64_t number, struct inode_record *record)
{
	struct data_end end = find_data_end(checker, number);
	if (record->size >= end.least)
		return;
	if (!inode_was_recreated(checker, number))
		found(checker, PROBLEM_SIZE, number, "%" PRIu64 " bytes, should be %" PRIu64, record->size, end.whole);
	record->size = end.whole;
	inode_replace(checker, number, record);
}

static void check_symlink(struct checker *checker, uint64_t number, struct inode_record *record)
{
	uint64_t length = 0;
	bool whole = true;
	ITEM_EACH (checker, item, items_of(ITEM_SYMLINK, number)) {
		whole &= item.key.low * VALUE_MAX == length;
		length += item.length;
	}
	whole &= length && length <= SYMLINK_BYTES_MAX;
	if (whole && record->size == length)
		return;
	if (whole && inode_was_recreated(checker, number)) {
		record->size = length;
	} else {
		found(checker, PROBLEM_SYMLINK, number, "%" PRIu64 " of %" PRIu64 " bytes", length, record->size);
		item_remove_all(checker, items_of(ITEM_SYMLINK, number));
		record->mode = S_IFREG | 0600;
		record->size = 0;
	}
	inode_replace(checker, number, record);
}

/* Orphans are skipped, because a crash may have left one half deleted. */
void check_files(struct checker *checker)
{
	INODE_EACH (checker, inode) {
		if (inode_is_orphan(checker, inode.number))
			continue;
		if (S_ISLNK(inode.record.mode))
			check_symlink(checker, inode.number, &inode.record);
		else if (S_ISREG(inode.record.mode) &&
			 !item_find(checker, item_key(ITEM_TRUNCATE, 0, inode.number), &checker->scratch))
			check_size(checker, inode.number, &inode.record);
	}
}
