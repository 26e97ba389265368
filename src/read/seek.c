/* SEEK_DATA and SEEK_HOLE. A block is data if a written extent holds it or it is cached, since holes have no pages. */
#include "read/read.h"

static int find_data(struct cache *cache, struct file *file, uint64_t *index)
{
	const struct page *page = page_next(file, *index);
	uint64_t end = page ? page->index : END_OF_FILE;
	for (struct copies copies; *index < end; *index = copies.end) {
		int result = copies_find(cache->meta, file->inode, *index, end, &copies);
		if (result || copies_written(&copies))
			return result;
	}
	return 0;
}

static int find_hole(struct cache *cache, struct file *file, uint64_t *index)
{
	for (;;) {
		struct copies copies;
		int result = copies_find(cache->meta, file->inode, *index, END_OF_FILE + 1, &copies);
		if (!result && copies_written(&copies))
			*index = copies.end;
		else if (result || !page_find(file, *index))
			return result;
		while (page_find(file, *index))
			++*index;
	}
}

int64_t seek_data_or_hole(struct cache *cache, struct inode *inode, uint64_t offset, bool hole)
{
	if (offset >= inode->size)
		return -ENXIO;
	/* A program that copies the file must get the error of a lost range, and not skip it as a hole. */
	if (inode->record.flags & INODE_HAS_LOST)
		return (int64_t)(hole ? inode->size : offset);
	struct file *file = file_get(cache, inode);
	uint64_t index = offset / BLOCK_BYTES;
	mutex_lock(cache->runtime, &inode->mapping);
	int result = hole ? find_hole(cache, file, &index) : find_data(cache, file, &index);
	mutex_unlock(cache->runtime, &inode->mapping);
	file_put(cache, file);
	if (result)
		return result;
	if (index >= inode_size_blocks(inode))
		return hole ? (int64_t)inode->size : -ENXIO;
	return (int64_t)MAX(offset, index * BLOCK_BYTES);
}
