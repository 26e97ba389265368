/* From an inode back to a path, for reports and log lines. */
#include "fs/fs.h"
#include "meta/directory.h"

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
	uint64_t parent = inode->record.parent;
	bool linked = inode->record.links > 0, parent_is_exact = S_ISDIR(inode->record.mode);
	inode_put(&fs->meta, inode);
	if (!linked)
		return 0;
	if (name_in(fs, parent, number, entry))
		return parent;
	if (parent_is_exact)
		return 0;
	/* Its newest hard link is gone, and the others may be anywhere. */
	parent = next_directory(fs, ROOT_INODE);
	while (parent && !name_in(fs, parent, number, entry))
		parent = next_directory(fs, parent + 1);
	return parent;
}

static void reverse(uint8_t *bytes, size_t length)
{
	for (size_t index = 0; index < length / 2; index++) {
		uint8_t byte = bytes[index];
		bytes[index] = bytes[length - 1 - index];
		bytes[length - 1 - index] = byte;
	}
}

char *fs_path(struct fs *fs, uint64_t number)
{
	struct bytes backwards = {0};
	struct ascent ascent = {0};
	while (number != ROOT_INODE) {
		struct entry_record entry;
		number = ascent_loops(&ascent, number) ? 0 : find_parent(fs, number, &entry);
		if (!number) {
			bytes_free(&backwards);
			return NULL;
		}
		reverse((uint8_t *)entry.name, strlen(entry.name));
		bytes_append(&backwards, entry.name, strlen(entry.name));
		bytes_append(&backwards, "/", 1);
	}
	if (!backwards.length)
		bytes_append(&backwards, "/", 1);
	reverse(backwards.data, backwards.length);
	bytes_append(&backwards, "", 1);
	return (char *)backwards.data;
}
