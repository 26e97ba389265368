/* Entries, their index by name, and the shape of the directory tree. What no path reaches goes to lost+found. */
#include "check/checker.h"

#include <stdio.h>

/* The cookie of the entry that the index gives for this name, or 0. `key` gets that of the index item. */
static uint64_t look_up(struct checker *checker, uint64_t directory, const char *name, struct key *key)
{
	uint64_t seed = checker->volume.name_seed;
	const struct key_range range = {item_key(ITEM_NAME, directory, name_offset(seed, name, 0)),
					item_key(ITEM_NAME, directory, name_offset(seed, name, NAME_COLLISIONS - 1))};
	struct entry_record entry;
	struct name_record record;
	ITEM_EACH (checker, item, range) {
		RECORD_OF(name, &record, &item);
		*key = item.key;
		if (entry_find(checker, directory, record.cookie, &entry) && !strcmp(entry.name, name))
			return record.cookie;
	}
	return 0;
}

static bool index_name(struct checker *checker, uint64_t directory, const char *name, uint64_t cookie)
{
	for (unsigned collision = 0; collision < NAME_COLLISIONS; collision++) {
		struct key key =
			item_key(ITEM_NAME, directory, name_offset(checker->volume.name_seed, name, collision));
		if (!item_find(checker, key, &checker->scratch)) {
			RECORD_PUT(checker, key, name, &(struct name_record){cookie});
			return true;
		}
	}
	return false;
}

static void remove_entry(struct checker *checker, enum problem problem, uint64_t directory, uint64_t cookie)
{
	struct entry_record entry;
	struct key key;
	if (!entry_find(checker, directory, cookie, &entry))
		return;
	found(checker, problem, directory, "\"%s\", inode %" PRIu64, entry.name, entry.inode);
	if (look_up(checker, directory, entry.name, &key) == cookie)
		item_remove(checker, key);
	item_remove(checker, item_key(ITEM_ENTRY, directory, cookie));
}

static void count_entry(struct tally *directory, uint64_t cookie, struct tally *child)
{
	directory->entries++;
	directory->subdirectories += child->type == S_IFDIR;
	if (!child->names++) {
		child->parent = directory->number;
		child->cookie = cookie;
	}
}

static void detach_directory(struct checker *checker, struct tally *child)
{
	struct tally *parent = tally_find(checker, child->parent);
	remove_entry(checker, PROBLEM_DIRECTORY_LINK, child->parent, child->cookie);
	parent->entries--;
	parent->subdirectories--;
	child->names = 0;
}

/*
 * Removes stale index items. Afterwards each leads to an entry with its hash, and is the item that a lookup of that
 * name finds.
 */
static void check_names(struct checker *checker, uint64_t directory)
{
	struct entry_record entry;
	struct name_record record;
	ITEM_EACH (checker, item, items_of(ITEM_NAME, directory)) {
		struct key key;
		RECORD_OF(name, &record, &item);
		if (entry_find(checker, directory, record.cookie, &entry) &&
		    look_up(checker, directory, entry.name, &key) && key_equal(key, item.key))
			continue;
		if (!checker->volume_lost)
			found(checker, PROBLEM_NAME_INDEX, directory, "a name without entry %" PRIu64, record.cookie);
		item_remove(checker, item.key);
	}
}

/* Adds the entry to the index if it is missing. Returns false if the name already leads to another entry. */
static bool check_index(struct checker *checker, uint64_t directory, uint64_t cookie, const char *name)
{
	struct key key;
	uint64_t indexed = look_up(checker, directory, name, &key);
	if (indexed)
		return indexed == cookie;
	if (!checker->volume_lost)
		found(checker, PROBLEM_NAME_INDEX, directory, "\"%s\" is not in it", name);
	return index_name(checker, directory, name, cookie);
}

/* A directory has one parent. If several entries name it, the one in the parent that it records is kept. */
static bool may_hold(const struct tally *directory, const struct tally *child)
{
	if (child->type != S_IFDIR)
		return true;
	return child->number != ROOT_INODE &&
	       (!child->names || (child->recorded_parent == directory->number && child->parent != directory->number));
}

static void check_entry(struct checker *checker, struct tally *directory, const struct item *item)
{
	uint64_t cookie = item->key.low;
	struct entry_record entry;
	RECORD_OF(entry, &entry, item);
	struct tally *child = tally_find(checker, entry.inode);
	if (!child) {
		remove_entry(checker, PROBLEM_ENTRY_DANGLING, directory->number, cookie);
	} else if (!may_hold(directory, child)) {
		remove_entry(checker, PROBLEM_DIRECTORY_LINK, directory->number, cookie);
	} else if (!check_index(checker, directory->number, cookie, entry.name)) {
		remove_entry(checker, PROBLEM_ENTRY_REPEATED, directory->number, cookie);
	} else {
		if (entry.type != child->type >> 12) {
			found(checker, PROBLEM_ENTRY_TYPE, directory->number, "\"%s\"", entry.name);
			entry.type = (uint8_t)(child->type >> 12);
			RECORD_PUT(checker, item->key, entry, &entry);
		}
		if (child->type == S_IFDIR && child->names)
			detach_directory(checker, child);
		count_entry(directory, cookie, child);
	}
}

static void check_entries(struct checker *checker, struct tally *directory)
{
	uint64_t next_cookie = FIRST_COOKIE;
	struct inode_record record;
	check_names(checker, directory->number);
	ITEM_EACH (checker, item, items_of(ITEM_ENTRY, directory->number)) {
		check_entry(checker, directory, &item);
		next_cookie = item.key.low + 1;
	}
	if (!inode_find(checker, directory->number, &record) ||
	    (record.next_cookie >= next_cookie && record.next_cookie <= COOKIE_LIMIT))
		return;
	if (!directory->recreated)
		found(checker, PROBLEM_INODE_COUNTS, directory->number, "next cookie %" PRIu64 ", should be %" PRIu64,
		      record.next_cookie, next_cookie);
	record.next_cookie = next_cookie;
	inode_replace(checker, directory->number, &record);
}

/*
 * Walks up from `start`, and cuts the loop if there is one. Afterwards its ancestors end at the root, or at a directory
 * with no name.
 */
static void break_loop_above(struct checker *checker, struct tally *start)
{
	struct tally *top = start;
	for (; top->reach == UNVISITED && top->names; top = tally_find(checker, top->parent))
		top->reach = VISITING;
	bool loops = top->reach == VISITING;
	for (struct tally *step = start; step->reach == VISITING; step = tally_find(checker, step->parent))
		step->reach = REACHABLE;
	if (loops)
		detach_directory(checker, top);
}

/* Links the child under `stem`, or the first of stem.1, stem.2 and so on that is free. */
static void add_entry(struct checker *checker, struct tally *directory, const char *stem, struct tally *child)
{
	struct entry_record entry = {child->number, (uint8_t)(child->type >> 12)};
	struct inode_record record;
	struct key key;
	if (!inode_find(checker, directory->number, &record))
		return;
	uint64_t cookie = record.next_cookie++;
	(void)snprintf(entry.name, sizeof(entry.name), "%s", stem);
	for (unsigned attempt = 1; look_up(checker, directory->number, entry.name, &key) ||
				   !index_name(checker, directory->number, entry.name, cookie);
	     attempt++)
		(void)snprintf(entry.name, sizeof(entry.name), "%s.%u", stem, attempt);
	RECORD_PUT(checker, item_key(ITEM_ENTRY, directory->number, cookie), entry, &entry);
	count_entry(directory, cookie, child);
	record.size++;
	record.links += child->type == S_IFDIR;
	inode_replace(checker, directory->number, &record);
	if (inode_find(checker, child->number, &record)) {
		record.parent = directory->number;
		record.links = child->type == S_IFDIR ? 2 + child->subdirectories : 1;
		inode_replace(checker, child->number, &record);
	}
}

/*
 * An existing lost+found is used only if it is private, since the rescued files may come from directories that were
 * private.
 */
static struct tally *find_lost_and_found(struct checker *checker)
{
	struct entry_record entry;
	struct inode_record root, record;
	struct key key;
	if (!entry_find(checker, ROOT_INODE, look_up(checker, ROOT_INODE, "lost+found", &key), &entry) ||
	    !inode_find(checker, entry.inode, &record) || !inode_find(checker, ROOT_INODE, &root))
		return NULL;
	bool private = !(record.mode & 077) && (!record.uid || record.uid == root.uid);
	return S_ISDIR(record.mode) && private ? tally_find(checker, entry.inode) : NULL;
}

/* This may reallocate `checker->inodes`, so earlier pointers into it are invalid afterwards. */
static struct tally *make_lost_and_found(struct checker *checker)
{
	struct volume_record *volume = &checker->volume;
	bool counts_on = volume->next_id > checker->highest_id && volume->next_id < ID_LIMIT;
	struct tally made = {counts_on ? volume->next_id++ : checker->highest_id + 1, .type = S_IFDIR,
			     .recreated = true};
	struct inode_record record = inode_blank(checker, S_IFDIR);
	checker->highest_id = made.number;
	volume->inodes++;
	inode_replace(checker, made.number, &record);
	bytes_append(&checker->inodes, &made, sizeof(made));
	struct tally *directory = tally_find(checker, made.number);
	add_entry(checker, tally_find(checker, ROOT_INODE), "lost+found", directory);
	return directory;
}

static bool is_unreachable(const struct tally *inode)
{
	return !inode->names && !inode->orphan && inode->number != ROOT_INODE;
}

static void rescue_unreachable(struct checker *checker)
{
	bool any = false;
	ARRAY_EACH (struct tally, inode, &checker->inodes)
		any |= is_unreachable(inode);
	if (!any)
		return;
	struct tally *directory = find_lost_and_found(checker);
	if (!directory)
		directory = make_lost_and_found(checker);
	ARRAY_EACH (struct tally, inode, &checker->inodes) {
		if (!is_unreachable(inode))
			continue;
		char name[24];
		(void)snprintf(name, sizeof(name), "#%" PRIu64, inode->number);
		found(checker, PROBLEM_UNREACHABLE, inode->number, "last seen in inode %" PRIu64,
		      inode->recorded_parent);
		add_entry(checker, directory, name, inode);
	}
}

void check_directories(struct checker *checker)
{
	ARRAY_EACH (struct tally, inode, &checker->inodes)
		if (inode->type == S_IFDIR)
			check_entries(checker, inode);
	ARRAY_EACH (struct tally, inode, &checker->inodes)
		if (inode->type == S_IFDIR)
			break_loop_above(checker, inode);
	tally_find(checker, ROOT_INODE)->parent = ROOT_INODE;
	rescue_unreachable(checker);
}
