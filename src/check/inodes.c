/* Recreates the inodes that are lost while their extents or entries survive. A later pass corrects their counts. */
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
	case ITEM_SECTIONS:
	case ITEM_INLINE:
	case ITEM_SUMS:
	case ITEM_SUMMARY:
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

static void recreate(struct checker *checker, uint64_t number, uint16_t type)
{
	struct inode_record record = inode_blank(checker, type);
	found(checker, PROBLEM_INODE_LOST, number,
	      "owner, mode, times and layout settings are lost, and a file's size may be");
	inode_replace(checker, number, &record);
	table_add(&checker->recreated, (struct key){number});
}

/* Looks at the first item of each type and id, and recreates its inode if that is missing. */
static void recreate_in_area(struct checker *checker, enum item_type area)
{
	struct inode_record record;
	ITEM_EACH (checker, item, items_in_area(area)) {
		item.key.low = UINT64_MAX; /* skips the other items of this type and id */
		uint16_t type = type_that_has(key_type(item.key));
		if (type && !inode_find(checker, key_id(item.key), &record))
			recreate(checker, key_id(item.key), type);
	}
}

static void remove_strays(struct checker *checker, enum item_type area)
{
	ITEM_EACH (checker, item, items_in_area(area)) {
		item.key.low = UINT64_MAX; /* skips the other items of this type and id */
		enum item_type type = key_type(item.key);
		struct inode_record record;
		if (type == ITEM_INODE || (inode_find(checker, key_id(item.key), &record) &&
					   (!type_that_has(type) || type_that_has(type) == (record.mode & S_IFMT))))
			continue;
		found(checker, PROBLEM_ITEM_STRAY, key_id(item.key), "type 0x%02x", type);
		item_remove_all(checker, items_of(type, key_id(item.key)));
	}
}

static void remove_stray_marks(struct checker *checker, enum item_type type)
{
	struct inode_record record;
	ITEM_EACH (checker, item, items_of(type, 0)) {
		if (inode_find(checker, item.key.low, &record) &&
		    (type == ITEM_ORPHAN || (S_ISREG(record.mode) && !inode_was_recreated(checker, item.key.low))))
			continue;
		found(checker, PROBLEM_ITEM_STRAY, item.key.low, "type 0x%02x", type);
		item_remove(checker, item.key);
	}
}

static void keep_orphan(struct checker *checker, uint64_t number, const char *reason)
{
	if (!inode_is_orphan(checker, number))
		return;
	found(checker, PROBLEM_ORPHAN, number, "%s", reason);
	item_remove(checker, item_key(ITEM_ORPHAN, 0, number));
}

/* The next mount deletes an orphan, so any sign that the inode is in use takes its orphan mark away. */
static void check_orphans(struct checker *checker)
{
	struct entry_record entry;
	if (!item_first(checker, items_of(ITEM_ORPHAN, 0), &checker->scratch))
		return;
	INODE_EACH (checker, inode) {
		if (inode.record.links || inode.number == ROOT_INODE)
			keep_orphan(checker, inode.number, "it counts links");
		if (!S_ISDIR(inode.record.mode))
			continue;
		ITEM_EACH (checker, item, items_of(ITEM_ENTRY, inode.number)) {
			RECORD_OF(entry, &entry, &item);
			keep_orphan(checker, inode.number, "it has entries");
			keep_orphan(checker, entry.inode, "it has a name");
		}
	}
}

void check_inodes(struct checker *checker)
{
	struct inode_record root;
	if (!inode_find(checker, ROOT_INODE, &root))
		recreate(checker, ROOT_INODE, S_IFDIR);
	recreate_in_area(checker, ITEM_INODE);
	recreate_in_area(checker, ITEM_INLINE);
	remove_strays(checker, ITEM_INODE);
	remove_strays(checker, ITEM_INLINE);
	remove_strays(checker, ITEM_SUMS);
	remove_strays(checker, ITEM_SUMMARY);
	remove_stray_marks(checker, ITEM_ORPHAN);
	remove_stray_marks(checker, ITEM_TRUNCATE);
	check_orphans(checker);
}

static bool correct(struct checker *checker, uint64_t number, const char *what, uint64_t recorded, uint64_t counted)
{
	if (recorded != counted && !inode_was_recreated(checker, number))
		found(checker, PROBLEM_INODE_COUNTS, number, "%s %" PRIu64 ", should be %" PRIu64, what, recorded,
		      counted);
	return recorded != counted;
}

static void check_counts_of(struct checker *checker, uint64_t number, const struct inode_record *recorded)
{
	struct inode_record counted = *recorded;
	struct hard_link link;
	bool named = link_first(checker, number, &link), regular = S_ISREG(recorded->mode);
	counted.links = link_count(checker, number);
	counted.blocks = regular ? count_blocks(checker, number, ALL_MAPS) : 0;
	if (S_ISDIR(recorded->mode)) {
		struct entry_counts counts = count_entries(checker, number);
		counted.size = counts.entries;
		if (named || number == ROOT_INODE) {
			counted.links = 2 + counts.subdirectories;
			counted.parent = link.directory;
		}
	} else if (named && inode_was_recreated(checker, number)) {
		counted.parent = link.directory;
	}
	bool wrong = correct(checker, number, "links", recorded->links, counted.links);
	wrong |= correct(checker, number, "blocks", recorded->blocks, counted.blocks);
	EACH_COPY (copy, ALL_MAPS) {
		counted.copy_blocks[copy] = regular ? count_blocks(checker, number, 1U << copy) : 0;
		wrong = wrong || correct(checker, number, "blocks of a copy", recorded->copy_blocks[copy],
					 counted.copy_blocks[copy]);
	}
	wrong |= correct(checker, number, "entries", recorded->size, counted.size);
	wrong |= correct(checker, number, "parent", recorded->parent, counted.parent);
	if (wrong)
		inode_replace(checker, number, &counted);
}

/* The range of inode numbers that a directory has reserved for its future children. */
struct number_run {
	uint64_t first, end, directory;
};

static void check_number_runs(struct checker *checker, struct table *runs)
{
	struct inode_record record;
	struct number_run run;
	uint64_t end = ROOT_INODE + 1;
	TABLE_EACH (runs, at, &run) {
		struct key_range inodes = {item_key(ITEM_INODE, run.first, 0), item_key(ITEM_INODE, run.end - 1, 0)};
		if (run.first >= end && run.first < run.end && run.end <= checker->volume.next_id &&
		    !item_first(checker, inodes, &checker->scratch)) {
			end = run.end;
		} else if (inode_find(checker, run.directory, &record)) {
			if (!checker->volume_lost)
				found(checker, PROBLEM_INODE_NUMBERS, run.directory, "%" PRIu64 " up to %" PRIu64,
				      run.first, run.end);
			record.next_child = record.children_end = 0;
			inode_replace(checker, run.directory, &record);
		}
	}
}

void check_counts(struct checker *checker)
{
	struct volume_record *volume = &checker->volume, recorded = *volume;
	struct table runs;
	table_open(&runs, &checker->spill);
	volume->inodes = 0;
	INODE_EACH (checker, inode) {
		check_counts_of(checker, inode.number, &inode.record);
		volume->inodes++;
		struct number_run run = {inode.record.next_child, inode.record.children_end, inode.number};
		if (S_ISDIR(inode.record.mode) && run.first != run.end)
			table_put(&runs, (struct key){run.first, run.directory}, &run, sizeof(run));
	}

	if (volume->next_id <= checker->highest_id || volume->next_id > ID_LIMIT)
		volume->next_id = checker->highest_id + 1;
	if (!checker->volume_lost && (recorded.inodes != volume->inodes || recorded.next_id != volume->next_id))
		found(checker, PROBLEM_VOLUME_COUNTS, 0,
		      "%" PRIu64 " inodes and next number %" PRIu64 ", should be %" PRIu64 " and %" PRIu64,
		      recorded.inodes, recorded.next_id, volume->inodes, volume->next_id);
	RECORD_PUT(checker, item_key(ITEM_VOLUME, 0, 0), volume, volume);
	check_number_runs(checker, &runs);
	table_close(&runs);
}
