/*
 * The request behind `platterfs usage`: the totals of the files in the open directory, a page at a time. The client
 * walks the tree, so the kernel decides which directories it sees. A file counts if the caller owns it, or if anybody
 * may read it. The others are only named, as a listing would, and the client asks again through each that it can open.
 */
#include "ctl/request.h"

#include "meta/directory.h"
#include "pool/mirrors.h"
#include "repair/file_totals.h"

enum { ENTRIES_PER_REPLY = 1024 };

struct page_of_usage {
	unsigned device;
	int each; /* no file goes into `sum` */
	struct file_totals sum;
	json_t *files, *directories, *unsure;
};

/* The numbers of struct file_totals in its order, and then for each device that has anything its number and its own. */
static json_t *describe_usage(const struct pool *pool, const struct file_totals *usage)
{
	const uint64_t *copies = usage->by_copies;
	uint64_t numbers[] = {usage->files, copies[0], copies[1], copies[2], copies[3], usage->lacking, usage->pending};
	json_t *list = ctl_numbers(numbers, COUNT_OF(numbers));
	for (unsigned device = 0; device < pool->device_count; device++) {
		const struct device_totals *there = &usage->devices[device];
		uint64_t own[] = {device,	there->files, there->blocks, there->sole_files, there->sole_blocks,
				  there->cached};
		if (there->blocks || there->cached)
			json_array_append_new(list, ctl_numbers(own, COUNT_OF(own)));
	}
	return list;
}

/* An inode with xattrs may have an ACL. */
static bool allows(const struct ctl_call *call, const struct inode *inode, uint32_t group_and_others)
{
	const struct inode_record *record = &inode->record;
	return ctl_is_administrator(call) || record->uid == call->caller->uid ||
	       ((record->mode & group_and_others) == group_and_others && !(record->flags & INODE_HAS_XATTRS));
}

static json_t *describe_entry(const char *name, uint64_t inode)
{
	return json_pack("{s:o, s:I}", "name", ctl_name(name), "inode", (json_int_t)inode);
}

/* A file with several names is reported by itself, so that the client can count it once. */
static int add_file(struct ctl_call *call, struct page_of_usage *page, const struct inode *inode, const char *name)
{
	struct file_totals before = page->sum, own = {0};
	bool apart = page->each || inode->record.links > 1;
	int result = file_totals_add(call->fs, inode, page->device, apart ? &own : &page->sum);
	if (result) {
		page->sum = before;
	} else if (own.files) {
		json_t *file = ctl_add(describe_entry(name, inode->number), "{s:b, s:o}", "linked",
				       inode->record.links > 1, "usage", describe_usage(call->fs->pool, &own));
		json_array_append_new(page->files, file);
	}
	return result;
}

/* A file whose metadata is damaged is left to the client too, which then gets the error with the file's name. */
static void add_entry(struct ctl_call *call, struct page_of_usage *page, const struct entry_record *entry)
{
	struct inode *inode = NULL;
	int result = allows(call, call->inode, S_IXGRP | S_IXOTH) ? inode_get(&call->fs->meta, entry->inode, &inode)
								  : -EACCES;
	if (result == 0)
		result = allows(call, inode, S_IRGRP | S_IROTH) ? add_file(call, page, inode, entry->name) : -EACCES;
	inode_put(&call->fs->meta, inode);
	if (result && result != -ESTALE)
		json_array_append_new(page->unsure, describe_entry(entry->name, entry->inode));
}

static int by_inode(const void *one, const void *other)
{
	return COMPARE(((const struct entry_record *)one)->inode, ((const struct entry_record *)other)->inode);
}

/* The inodes are read in the tree's order, and their leaves in the disk's. -ENOENT after the last entry. */
static int add_entries(struct ctl_call *call, struct page_of_usage *page, uint64_t *cookie)
{
	struct bytes files = {0};
	struct entry_record entry;
	int result = 0;
	for (unsigned seen = 0; seen < ENTRIES_PER_REPLY; seen++) {
		if ((result = directory_next(&call->fs->meta, call->inode->number, cookie, &entry)))
			break;
		if (S_ISDIR((uint32_t)entry.type << 12))
			json_array_append_new(page->directories, describe_entry(entry.name, entry.inode));
		else if (S_ISREG((uint32_t)entry.type << 12))
			bytes_append(&files, &entry, sizeof entry);
	}
	ARRAY_SORT(struct entry_record, &files, by_inode);
	ARRAY_EACH (struct entry_record, file, &files)
		store_is_cached(&call->fs->store, item_key(ITEM_INODE, file->inode, 0), true);
	ARRAY_EACH (struct entry_record, file, &files)
		add_entry(call, page, file);
	bytes_free(&files);
	return result;
}

/* "device" counts only what lies there, "each" reports every file by itself, and "next" goes on. */
int request_usage(struct ctl_call *call)
{
	uint64_t device = ANY_DEVICE, cookie = 0;
	struct page_of_usage page = {0};
	if (ctl_number(call, "device", DEVICES_MAX - 1, &device) || ctl_number(call, "next", INT64_MAX, &cookie) ||
	    ctl_unpack(call, "{s?b}", "each", &page.each))
		return -EINVAL;
	bool directory = S_ISDIR(call->inode->record.mode);
	if (call->caller->write_only && !allows(call, call->inode, S_IRGRP | S_IROTH))
		return -EACCES;
	page.device = (unsigned)device;
	page.files = json_array();
	page.directories = json_array();
	page.unsure = json_array();
	this_task(call->fs->runtime)->patient = true;
	int result = directory ? add_entries(call, &page, &cookie) : add_file(call, &page, call->inode, "");
	this_task(call->fs->runtime)->patient = false;
	ctl_reply(call, "{s:o, s:o, s:o, s:o, s:I, s:b, s:i}", "usage", describe_usage(call->fs->pool, &page.sum),
		  "files", page.files, "directories", page.directories, "unsure", page.unsure, "next",
		  (json_int_t)cookie, "more", directory && !result, "metadata_disks",
		  pool_mirrored_disks(call->fs->pool));
	return result == -ENOENT ? 0 : result;
}
