/*
 * Lists the inodes, and recreates those that are lost while their extents or entries survive. The last pass corrects
 * their counts.
 */
#include "check/checker.h"

#include <unistd.h>

/* The only file type that can have items of this type; 0 if any can. */
static uint16_t type_that_has(enum item_type type)
{
	switch (type) {
	case ITEM_SYMLINK:
		return S_IFLNK;
	case ITEM_EXTENT:
	case ITEM_LOST:
	case ITEM_INLINE:
	case ITEM_SUMS:
		return S_IFREG;
	case ITEM_ENTRY:
	case ITEM_NAME:
		return S_IFDIR;
	default:
		return 0;
	}
}

struct inode_record inode_blank(struct checker *checker, uint32_t type)
{
	struct runtime *runtime = checker->store.runtime;
	struct timespec now = runtime->wall_time(runtime);
	struct inode_record root;
	bool has_root = inode_find(checker, ROOT_INODE, &root);
	return (struct inode_record){
		.mode = type | (S_ISDIR(type)	? 0700
				: S_ISLNK(type) ? 0777
						: 0600),
		.uid = has_root ? root.uid : geteuid(),
		.gid = has_root ? root.gid : getegid(),
		.atime = now,
		.mtime = now,
		.ctime = now,
		.btime = now,
		.parent = ROOT_INODE,
		.next_cookie = S_ISDIR(type) ? FIRST_COOKIE : 0,
	};
}

static void recreate(struct checker *checker, uint64_t number, uint16_t type, struct number_set *recreated)
{
	struct inode_record record = inode_blank(checker, type);
	found(checker, PROBLEM_INODE_LOST, number,
	      "owner, mode, times and layout settings are lost, and a file's size may be");
	inode_replace(checker, number, &record);
	number_set_add(recreated, number);
}

/* Looks at the first item of each type and id, and recreates its inode if that is missing. */
static void recreate_in_area(struct checker *checker, enum item_type area, struct number_set *recreated)
{
	struct inode_record record;
	ITEM_EACH (checker, item, items_in_area(area)) {
		item.key.low = UINT64_MAX; /* skips the other items of this type and id */
		uint16_t type = type_that_has(key_type(item.key));
		if (type && !inode_find(checker, key_id(item.key), &record))
			recreate(checker, key_id(item.key), type, recreated);
	}
}

static void list_inodes(struct checker *checker, const struct number_set *recreated)
{
	ITEM_EACH (checker, item, items_in_area(ITEM_INODE)) {
		if (key_type(item.key) != ITEM_INODE) {
			item.key.low = UINT64_MAX; /* skips the other items of this type and id */
			continue;
		}
		struct inode_record record;
		RECORD_OF(inode, &record, &item);
		struct tally inode = {key_id(item.key), record.parent, .type = record.mode & S_IFMT,
				      .recreated = number_set_holds(recreated, key_id(item.key))};
		bytes_append(&checker->inodes, &inode, sizeof(inode));
	}
}

static void remove_strays(struct checker *checker, enum item_type area)
{
	ITEM_EACH (checker, item, items_in_area(area)) {
		item.key.low = UINT64_MAX; /* skips the other items of this type and id */
		enum item_type type = key_type(item.key);
		const struct tally *inode = tally_find(checker, key_id(item.key));
		if (inode && (!type_that_has(type) || type_that_has(type) == inode->type))
			continue;
		found(checker, PROBLEM_ITEM_STRAY, key_id(item.key), "type 0x%02x", type);
		item_remove_all(checker, items_of(type, key_id(item.key)));
	}
}

static void read_marks(struct checker *checker, enum item_type type)
{
	ITEM_EACH (checker, item, items_of(type, 0)) {
		struct tally *inode = tally_find(checker, item.key.low);
		if (inode && type == ITEM_ORPHAN) {
			inode->orphan = true;
		} else if (inode && inode->type == S_IFREG && !inode->recreated) {
			inode->truncating = true;
		} else {
			found(checker, PROBLEM_ITEM_STRAY, item.key.low, "type 0x%02x", type);
			item_remove(checker, item.key);
		}
	}
}

static void keep_orphan(struct checker *checker, struct tally *inode, const char *reason)
{
	if (!inode || !inode->orphan)
		return;
	found(checker, PROBLEM_ORPHAN, inode->number, "%s", reason);
	item_remove(checker, item_key(ITEM_ORPHAN, 0, inode->number));
	inode->orphan = false;
}

/* The next mount deletes an orphan, so any sign that the inode is in use takes its orphan mark away. */
static void check_orphans(struct checker *checker)
{
	struct inode_record record;
	struct entry_record entry;
	if (!item_first(checker, items_of(ITEM_ORPHAN, 0), &checker->scratch))
		return;
	ARRAY_EACH (struct tally, inode, &checker->inodes) {
		if (inode->orphan && inode_find(checker, inode->number, &record) &&
		    (record.links || inode->number == ROOT_INODE))
			keep_orphan(checker, inode, "it counts links");
		if (inode->type != S_IFDIR)
			continue;
		ITEM_EACH (checker, item, items_of(ITEM_ENTRY, inode->number)) {
			RECORD_OF(entry, &entry, &item);
			keep_orphan(checker, inode, "it has entries");
			keep_orphan(checker, tally_find(checker, entry.inode), "it has a name");
		}
	}
}

void check_inodes(struct checker *checker)
{
	struct number_set recreated = {0};
	struct inode_record root;
	if (!inode_find(checker, ROOT_INODE, &root))
		recreate(checker, ROOT_INODE, S_IFDIR, &recreated);
	recreate_in_area(checker, ITEM_INODE, &recreated);
	recreate_in_area(checker, ITEM_INLINE, &recreated);
	list_inodes(checker, &recreated);
	number_set_free(&recreated);
	remove_strays(checker, ITEM_INODE);
	remove_strays(checker, ITEM_INLINE);
	remove_strays(checker, ITEM_SUMS);
	read_marks(checker, ITEM_ORPHAN);
	read_marks(checker, ITEM_TRUNCATE);
	check_orphans(checker);
}

static bool correct(struct checker *checker, const struct tally *inode, const char *what, uint64_t recorded,
		    uint64_t counted)
{
	if (recorded != counted && !inode->recreated)
		found(checker, PROBLEM_INODE_COUNTS, inode->number, "%s %" PRIu64 ", should be %" PRIu64, what,
		      recorded, counted);
	return recorded != counted;
}

static void check_counts_of(struct checker *checker, const struct tally *inode)
{
	struct inode_record recorded;
	if (!inode_find(checker, inode->number, &recorded))
		return;
	struct inode_record counted = recorded;
	counted.links = inode->names;
	counted.blocks = inode->type == S_IFREG ? count_blocks(checker, inode->number) : 0;
	if (inode->type == S_IFDIR) {
		counted.size = inode->entries;
		if (!inode->orphan) {
			counted.links = 2 + inode->subdirectories;
			counted.parent = inode->parent;
		}
	} else if (inode->recreated && inode->names) {
		counted.parent = inode->parent;
	}
	bool wrong = correct(checker, inode, "links", recorded.links, counted.links);
	wrong |= correct(checker, inode, "blocks", recorded.blocks, counted.blocks);
	EACH_COPY (copy, ALL_MAPS) {
		counted.copy_blocks[copy] =
			inode->type == S_IFREG ? count_copy_blocks(checker, inode->number, copy) : 0;
		wrong = wrong || correct(checker, inode, "blocks of a copy", recorded.copy_blocks[copy],
					 counted.copy_blocks[copy]);
	}
	wrong |= correct(checker, inode, "entries", recorded.size, counted.size);
	wrong |= correct(checker, inode, "parent", recorded.parent, counted.parent);
	if (wrong)
		inode_replace(checker, inode->number, &counted);
}

/* The range of inode numbers that a directory has reserved for its future children. */
struct number_run {
	uint64_t first, end, directory;
};

static int compare_runs(const void *a, const void *b)
{
	return COMPARE(((const struct number_run *)a)->first, ((const struct number_run *)b)->first);
}

static void check_number_runs(struct checker *checker)
{
	struct bytes runs = {0};
	struct inode_record record;
	ARRAY_EACH (struct tally, inode, &checker->inodes) {
		if (inode->type != S_IFDIR || !inode_find(checker, inode->number, &record))
			continue;
		struct number_run run = {record.next_child, record.children_end, inode->number};
		if (run.first != run.end)
			bytes_append(&runs, &run, sizeof(run));
	}
	ARRAY_SORT(struct number_run, &runs, compare_runs);
	uint64_t end = ROOT_INODE + 1;
	ARRAY_EACH (struct number_run, run, &runs) {
		struct key_range inodes = {item_key(ITEM_INODE, run->first, 0), item_key(ITEM_INODE, run->end - 1, 0)};
		if (run->first >= end && run->first < run->end && run->end <= checker->volume.next_id &&
		    !item_first(checker, inodes, &checker->scratch)) {
			end = run->end;
		} else if (inode_find(checker, run->directory, &record)) {
			if (!checker->volume_lost)
				found(checker, PROBLEM_INODE_NUMBERS, run->directory, "%" PRIu64 " up to %" PRIu64,
				      run->first, run->end);
			record.next_child = record.children_end = 0;
			inode_replace(checker, run->directory, &record);
		}
	}
	bytes_free(&runs);
}

void check_counts(struct checker *checker)
{
	ARRAY_EACH (struct tally, inode, &checker->inodes)
		check_counts_of(checker, inode);

	struct volume_record *volume = &checker->volume, recorded = *volume;
	volume->inodes = ARRAY_COUNT(struct tally, &checker->inodes);
	if (volume->next_id <= checker->highest_id || volume->next_id > ID_LIMIT)
		volume->next_id = checker->highest_id + 1;
	if (!checker->volume_lost && (recorded.inodes != volume->inodes || recorded.next_id != volume->next_id))
		found(checker, PROBLEM_VOLUME_COUNTS, 0,
		      "%" PRIu64 " inodes and next number %" PRIu64 ", should be %" PRIu64 " and %" PRIu64,
		      recorded.inodes, recorded.next_id, volume->inodes, volume->next_id);
	RECORD_PUT(checker, item_key(ITEM_VOLUME, 0, 0), volume, volume);
	check_number_runs(checker);
}
