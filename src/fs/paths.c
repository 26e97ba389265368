/* From an inode back to a path, for reports and log lines. */
#include "base/text.h"
#include "fs/fs.h"
#include "meta/directory.h"

#include <stdio.h>

static bool name_at(struct fs *fs, uint64_t directory, uint64_t cookie, uint64_t number, struct entry_record *entry)
{
	return directory_next(&fs->meta, directory, &(uint64_t){cookie - 1}, entry) == 0 && entry->inode == number;
}

/* Files that were created in a directory have their entries in the order of their numbers. Others may be missed. */
static bool name_by_bisection(struct fs *fs, uint64_t number, uint64_t parent, struct entry_record *entry)
{
	struct inode *directory;
	if (inode_get(&fs->meta, parent, &directory) < 0)
		return false;
	uint64_t low = 0, high = directory->record.next_cookie; /* the cookie lies in (low, high] */
	inode_put(&fs->meta, directory);
	while (low < high) {
		uint64_t middle = low + (high - low) / 2, cookie = middle;
		int result = directory_next(&fs->meta, parent, &cookie, entry);
		if (result == 0 && entry->inode == number)
			return true;
		if (result == 0 && entry->inode < number)
			low = cookie;
		else
			high = middle;
	}
	return false;
}

static bool name_in(struct fs *fs, uint64_t directory, uint64_t number, struct entry_record *entry)
{
	for (uint64_t cookie = 0; directory_next(&fs->meta, directory, &cookie, entry) == 0;)
		if (entry->inode == number)
			return true;
	return false;
}

/* The first directory with entries whose number is `first` or more; or 0. */
static uint64_t next_directory(struct fs *fs, uint64_t first)
{
	struct key last = item_key(ITEM_ENTRY, ID_MAX, UINT64_MAX);
	struct item item;
	while (first <= ID_MAX && store_next(&fs->store, item_key(ITEM_ENTRY, first, 0), last, &item) == 0) {
		if (key_type(item.key) == ITEM_ENTRY)
			return key_id(item.key);
		first = key_id(item.key) + (key_type(item.key) > ITEM_ENTRY);
	}
	return 0;
}

/* A directory that has an entry for the inode; or 0. */
static uint64_t find_parent(struct fs *fs, uint64_t number, struct entry_record *entry)
{
	struct inode *inode;
	if (inode_get(&fs->meta, number, &inode) < 0)
		return 0;
	uint64_t parent = inode->record.parent, hinted = inode->entry.directory, cookie = inode->entry.cookie;
	bool linked = inode->record.links > 0, parent_is_exact = S_ISDIR(inode->record.mode);
	inode_put(&fs->meta, inode);
	if (!linked)
		return 0;
	if (hinted && name_at(fs, hinted, cookie, number, entry))
		return hinted;
	if (name_by_bisection(fs, number, parent, entry) || name_in(fs, parent, number, entry))
		return parent;
	if (parent_is_exact)
		return 0;
	/* The link in `parent` has been removed. The file's other hard links may be in any directory. */
	parent = next_directory(fs, ROOT_INODE);
	while (parent && !name_in(fs, parent, number, entry))
		parent = next_directory(fs, parent + 1);
	return parent;
}

char *fs_path(struct fs *fs, uint64_t number)
{
	struct bytes path = {0}; /* backwards, until the end */
	struct ascent ascent = {0};
	bytes_append(&path, "\0/", number == ROOT_INODE ? 2 : 1);
	while (number != ROOT_INODE) {
		struct entry_record entry;
		number = ascent_loops(&ascent, number) ? 0 : find_parent(fs, number, &entry);
		if (!number) {
			bytes_free(&path);
			return NULL;
		}
		for (size_t at = strlen(entry.name); at--;)
			bytes_append(&path, &entry.name[at], 1);
		bytes_append(&path, "/", 1);
	}
	char *text = allocate(path.length);
	for (size_t at = 0; at < path.length; at++)
		text[at] = (char)path.data[path.length - 1 - at];
	bytes_free(&path);
	return text;
}

char *fs_path_for_log(struct fs *fs, uint64_t number)
{
	char *path = fs_path(fs, number), *shown = name_escape(path ? path : "a deleted file");
	free(path);
	return shown;
}

struct wanted {
	struct map_node node;
	uint64_t parent;
	uint32_t links; /* that are still to be found */
};

struct link_search {
	struct fs *fs;
	struct map wanted;	    /* by inode number */
	struct number_set searched; /* directories */
	uint64_t links;
	link_visitor *visit;
	void *context;
};

static void search_directory(struct link_search *search, uint64_t directory)
{
	struct entry_record entry;
	char *above = NULL, *path;
	for (uint64_t cookie = 0;
	     search->links && directory_next(&search->fs->meta, directory, &cookie, &entry) == 0;) {
		struct wanted *wanted =
			HOLDER(map_find(&search->wanted, (struct key){0, entry.inode}), struct wanted, node);
		if (!wanted || !wanted->links)
			continue;
		if (!above && !(above = fs_path(search->fs, directory)))
			return;
		wanted->links--;
		search->links--;
		ASSERT(asprintf(&path, "%s/%s", directory == ROOT_INODE ? "" : above, entry.name) > 0);
		search->visit(search->context, entry.inode, path);
		free(path);
	}
	free(above);
}

void fs_links(struct fs *fs, const uint64_t *numbers, size_t count, bool all, link_visitor *visit, void *context)
{
	struct link_search search = {.fs = fs, .visit = visit, .context = context};
	for (size_t index = 0; index < count; index++) {
		struct key key = {0, numbers[index]};
		struct inode *inode;
		if (map_find(&search.wanted, key) || inode_get(&fs->meta, numbers[index], &inode) < 0)
			continue;
		struct wanted *wanted = allocate(sizeof(*wanted));
		wanted->parent = inode->record.parent;
		wanted->links = all && !S_ISDIR(inode->record.mode) ? inode->record.links : MIN(inode->record.links, 1);
		search.links += wanted->links;
		map_insert(&search.wanted, &wanted->node, key);
		inode_put(&fs->meta, inode);
	}
	MAP_EACH (struct wanted, wanted, &search.wanted, node) {
		if (!number_set_holds(&search.searched, wanted->parent))
			search_directory(&search, wanted->parent);
		number_set_add(&search.searched, wanted->parent);
	}
	for (uint64_t directory = 0; search.links && (directory = next_directory(fs, directory + 1));)
		if (!number_set_holds(&search.searched, directory))
			search_directory(&search, directory);
	map_free_nodes(&search.wanted);
	number_set_free(&search.searched);
}
