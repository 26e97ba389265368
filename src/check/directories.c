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
	link_remove(checker, entry.inode, directory, cookie);
}

static bool lookup_finds(struct checker *checker, uint64_t directory, uint64_t cookie, struct key index_item)
{
	struct entry_record entry;
	struct key key;
	return entry_find(checker, directory, cookie, &entry) && look_up(checker, directory, entry.name, &key) &&
	       key_equal(key, index_item);
}

/*
 * Removes stale index items. Afterwards each leads to an entry with its hash, and is the item that a lookup of that
 * name finds. `unindexed` gets the keys of the entries that none leads to.
 */
static void check_names(struct checker *checker, uint64_t directory, struct table *unindexed)
{
	struct table hashed; /* the entries that no index item has led to yet, by hash and cookie */
	struct entry_record entry;
	struct name_record record;
	table_open(&hashed, &checker->spill);
	ITEM_EACH (checker, item, items_of(ITEM_ENTRY, directory)) {
		RECORD_OF(entry, &entry, &item);
		table_add(&hashed, (struct key){name_offset(checker->volume.name_seed, entry.name, 0), item.key.low});
	}
	uint64_t previous_hash = UINT64_MAX;
	ITEM_EACH (checker, item, items_of(ITEM_NAME, directory)) {
		RECORD_OF(name, &record, &item);
		struct key key = {round_down(item.key.low, NAME_COLLISIONS), record.cookie};
		if (table_has(&hashed, key) &&
		    (key.high != previous_hash || lookup_finds(checker, directory, record.cookie, item.key))) {
			table_remove(&hashed, key);
			previous_hash = key.high;
			continue;
		}
		if (!checker->volume_lost)
			found(checker, PROBLEM_NAME_INDEX, directory, "a name without entry %" PRIu64, record.cookie);
		item_remove(checker, item.key);
	}
	TABLE_EACH_IN (&hashed, ALL_KEYS, at, NULL, 0)
		table_add(unindexed, item_key(ITEM_ENTRY, directory, at.low));
	table_close(&hashed);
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

/*
 * A directory has one parent. If several entries name it, the one in the parent that it records is kept. `rival` gets
 * the earlier entry that names it, if there is one.
 */
static bool may_hold(struct checker *checker, uint64_t directory, uint64_t cookie, uint64_t child,
		     struct hard_link *rival)
{
	struct inode_record record;
	struct hard_link first;
	if (child == ROOT_INODE)
		return false;
	if (!link_first(checker, child, &first) || (first.directory == directory && first.cookie == cookie))
		return true;
	*rival = first;
	return inode_find(checker, child, &record) && record.parent == directory && first.directory != directory;
}

static void check_entry(struct checker *checker, const struct item *item, struct table *doubts, bool unindexed)
{
	uint64_t directory = key_id(item->key), cookie = item->key.low;
	struct entry_record entry;
	struct hard_link rival = {0};
	RECORD_OF(entry, &entry, item);
	uint8_t type = entry.type;
	bool doubted = table_get(doubts, item->key, &type, sizeof(type));
	if (!type) {
		remove_entry(checker, PROBLEM_ENTRY_DANGLING, directory, cookie);
	} else if (doubted && type == S_IFDIR >> 12 && !may_hold(checker, directory, cookie, entry.inode, &rival)) {
		remove_entry(checker, PROBLEM_DIRECTORY_LINK, directory, cookie);
	} else if (unindexed && !check_index(checker, directory, cookie, entry.name)) {
		remove_entry(checker, PROBLEM_ENTRY_REPEATED, directory, cookie);
	} else {
		if (entry.type != type) {
			found(checker, PROBLEM_ENTRY_TYPE, directory, "\"%s\"", entry.name);
			entry.type = type;
			RECORD_PUT(checker, item->key, entry, &entry);
		}
		if (rival.directory)
			remove_entry(checker, PROBLEM_DIRECTORY_LINK, rival.directory, rival.cookie);
	}
}

static void check_entries(struct checker *checker, struct checked_inode *directory, struct table *doubts)
{
	uint64_t next_cookie = FIRST_COOKIE;
	struct inode_record *record = &directory->record;
	struct table unindexed;
	table_open(&unindexed, &checker->spill);
	check_names(checker, directory->number, &unindexed);
	ITEM_EACH (checker, item, items_of(ITEM_ENTRY, directory->number)) {
		check_entry(checker, &item, doubts, table_has(&unindexed, item.key));
		next_cookie = item.key.low + 1;
	}
	table_close(&unindexed);
	if (record->next_cookie >= next_cookie && record->next_cookie <= COOKIE_LIMIT)
		return;
	if (!inode_was_recreated(checker, directory->number))
		found(checker, PROBLEM_INODE_COUNTS, directory->number, "next cookie %" PRIu64 ", should be %" PRIu64,
		      record->next_cookie, next_cookie);
	record->next_cookie = next_cookie;
	inode_replace(checker, directory->number, record);
}

/*
 * Walks up from `start`, and cuts the loop if there is one. Afterwards its ancestors end at the root, or at a directory
 * with no name. `visited` has the start of the walk that came to each directory.
 */
static void break_loop_above(struct checker *checker, uint64_t start, struct table *visited)
{
	struct hard_link link;
	for (uint64_t top = start, walk; link_first(checker, top, &link); top = link.directory) {
		if (table_get(visited, (struct key){top}, &walk, sizeof(walk))) {
			if (walk == start)
				remove_entry(checker, PROBLEM_DIRECTORY_LINK, link.directory, link.cookie);
			return;
		}
		table_put(visited, (struct key){top}, &start, sizeof(start));
	}
}

/* A loop has a directory whose number is not above its parent's. Few have that, since only a rename leads to it. */
static void break_loops(struct checker *checker)
{
	struct table visited;
	struct hard_link link;
	table_open(&visited, &checker->spill);
	TABLE_EACH (&checker->links, at, &link)
		if (link.type == S_IFDIR >> 12 && link.directory >= at.high)
			break_loop_above(checker, at.high, &visited);
	table_close(&visited);
}

/* Links the child under `stem`, or the first of stem.1, stem.2 and so on that is free. */
static void add_entry(struct checker *checker, uint64_t directory, const char *stem, struct checked_inode *child)
{
	struct entry_record entry = {child->number, (uint8_t)(child->record.mode >> 12)};
	struct inode_record record;
	struct key key;
	if (!inode_find(checker, directory, &record))
		return;
	uint64_t cookie = record.next_cookie++;
	(void)snprintf(entry.name, sizeof(entry.name), "%s", stem);
	for (unsigned attempt = 1;
	     look_up(checker, directory, entry.name, &key) || !index_name(checker, directory, entry.name, cookie);
	     attempt++)
		(void)snprintf(entry.name, sizeof(entry.name), "%s.%u", stem, attempt);
	RECORD_PUT(checker, item_key(ITEM_ENTRY, directory, cookie), entry, &entry);
	link_add(checker, child->number, (struct hard_link){directory, cookie, entry.type});
	record.size++;
	record.links += S_ISDIR(child->record.mode);
	inode_replace(checker, directory, &record);
	child->record.parent = directory;
	child->record.links =
		S_ISDIR(child->record.mode) ? 2 + count_entries(checker, child->number).subdirectories : 1;
	inode_replace(checker, child->number, &child->record);
}

/*
 * An existing lost+found is used only if it is private, since the rescued files may come from directories that were
 * private. Returns 0 if there is none such.
 */
static uint64_t find_lost_and_found(struct checker *checker)
{
	struct entry_record entry;
	struct inode_record root, record;
	struct key key;
	if (!entry_find(checker, ROOT_INODE, look_up(checker, ROOT_INODE, "lost+found", &key), &entry) ||
	    !inode_find(checker, entry.inode, &record) || !inode_find(checker, ROOT_INODE, &root))
		return 0;
	bool private = !(record.mode & 077) && (!record.uid || record.uid == root.uid);
	return S_ISDIR(record.mode) && private ? entry.inode : 0;
}

static uint64_t make_lost_and_found(struct checker *checker)
{
	struct volume_record *volume = &checker->volume;
	bool counts_on = volume->next_id > checker->highest_id && volume->next_id < ID_LIMIT;
	struct checked_inode made = {counts_on ? volume->next_id++ : checker->highest_id + 1,
				     inode_blank(checker, S_IFDIR)};
	checker->highest_id = made.number;
	volume->inodes++;
	table_add(&checker->recreated, (struct key){made.number});
	add_entry(checker, ROOT_INODE, "lost+found", &made);
	return made.number;
}

static void rescue_unreachable(struct checker *checker)
{
	uint64_t directory = 0;
	INODE_EACH (checker, inode) {
		if (inode.number == ROOT_INODE || link_count(checker, inode.number) ||
		    inode_is_orphan(checker, inode.number) ||
		    (inode_is_kept(&inode.record) && !inode_was_recreated(checker, inode.number) &&
		     !count_entries(checker, inode.number).entries))
			continue;
		directory = directory ? directory : find_lost_and_found(checker);
		directory = directory ? directory : make_lost_and_found(checker);
		char name[24];
		(void)snprintf(name, sizeof(name), "#%" PRIu64, inode.number);
		found(checker, PROBLEM_UNREACHABLE, inode.number, "last seen in inode %" PRIu64, inode.record.parent);
		add_entry(checker, directory, name, &inode);
	}
}

void check_directories(struct checker *checker)
{
	struct table doubts;
	table_open(&doubts, &checker->spill);
	links_gather(checker, &doubts);
	INODE_EACH (checker, inode)
		if (S_ISDIR(inode.record.mode))
			check_entries(checker, &inode, &doubts);
	table_close(&doubts);
	break_loops(checker);
	rescue_unreachable(checker);
}
