#include "populate.h"

#include "meta/remap.h"
#include "meta/sums.h"

#include <stdio.h>

enum { LARGE_SHARE = 10, FILES_PER_DIRECTORY = 1000 };

static const struct caller root_user;

/* Turns preallocated blocks into written ones, as many as one item has checksums for. */
static int mark_written(struct fs *fs, struct inode *inode, uint64_t *first, uint64_t end)
{
	uint32_t sums[SUMS_BLOCKS];
	struct copies copies;
	struct txn txn = {0};
	for (unsigned index = 0; index < SUMS_BLOCKS; index++)
		sums[index] = 1 + index;
	int result = fs_admit(fs, 2 * COST_SPLIT + COST_SUMS_RUN, ADMIT_GROWTH);
	mutex_lock(fs->runtime, &inode->mapping);
	result = result ? result : copies_find(&fs->meta, inode, *first, MIN(end, *first + SUMS_BLOCKS), &copies);
	if (!result) {
		struct remap remap = {.inode = inode, .first = *first, .end = copies.end};
		EACH_COPY (copy, copies.maps) {
			copies.extents[copy].unwritten = false;
			remap_put(&remap, &copies.extents[copy], true);
		}
		result = sums_write(&fs->meta, &txn, inode->number, *first, copies.end - *first, sums);
		result = result ? result : remap_apply(&fs->meta, &remap, &txn);
		*first = copies.end;
	}
	if (!result)
		inode_commit(&fs->meta, &txn, inode);
	txn_abandon(&txn);
	mutex_unlock(fs->runtime, &inode->mapping);
	return result;
}

static int make(struct fs *fs, struct inode *directory, uint64_t number, uint32_t type, struct inode **inode)
{
	char name[24];
	(void)snprintf(name, sizeof name, "%" PRIu64, number);
	*inode = NULL;
	return fs_create(fs, &root_user, directory, name, &(struct new_node){type | 0755}, inode);
}

static int make_file(struct fs *fs, struct inode *directory, struct inode *large, uint64_t number, uint64_t blocks)
{
	struct inode *inode;
	char name[24];
	(void)snprintf(name, sizeof name, "%" PRIu64, number);
	int result = make(fs, directory, number, S_IFREG, &inode);
	result = result ? result : fs_fallocate(fs, inode, 0, 0, blocks * BLOCK_BYTES);
	for (uint64_t first = 0; !result && first < blocks;)
		result = mark_written(fs, inode, &first, blocks);
	inode_put(&fs->meta, inode);
	return result || number % LARGE_SHARE ? result : fs_rename(fs, &root_user, directory, name, large, name, 0);
}

int populate(struct fs *fs, uint64_t files, uint64_t file_blocks)
{
	struct inode *root = NULL, *large = NULL, *directory = NULL;
	int result = inode_get(&fs->meta, ROOT_INODE, &root);
	result = result ? result : make(fs, root, 0, S_IFDIR, &large);
	for (uint64_t number = 0; number < files && !result; number++) {
		if (number % FILES_PER_DIRECTORY == 0) {
			inode_put(&fs->meta, directory);
			result = make(fs, root, 1 + number / FILES_PER_DIRECTORY, S_IFDIR, &directory);
		}
		result = result ? result : make_file(fs, directory, large, number, file_blocks);
	}
	inode_put(&fs->meta, directory);
	inode_put(&fs->meta, large);
	inode_put(&fs->meta, root);
	return result;
}
