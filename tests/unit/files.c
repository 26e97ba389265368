/* The paths, files and patterns of machine.h. */
#include "machine.h"

#include "meta/remap.h"
#include "meta/sums.h"

#include <stdio.h>

int path_parent(struct machine *machine, const char *path, struct inode **directory, const char **name)
{
	int result = inode_get(&machine->fs->meta, ROOT_INODE, directory);
	path += *path == '/';
	for (const char *slash; !result && (slash = strchr(path, '/')); path = slash + 1) {
		char step[NAME_BYTES_MAX + 1];
		snprintf(step, sizeof step, "%.*s", (int)(slash - path), path);
		struct inode *parent = *directory;
		result = fs_lookup(machine->fs, parent, step, directory);
		inode_put(&machine->fs->meta, parent);
	}
	*name = path;
	if (result)
		*directory = NULL;
	return result;
}

int path_find(struct machine *machine, const char *path, struct inode **inode)
{
	struct inode *directory;
	const char *name;
	int result = path_parent(machine, path, &directory, &name);
	if (result || !*name) {
		*inode = directory;
		return result;
	}
	result = fs_lookup(machine->fs, directory, name, inode);
	inode_put(&machine->fs->meta, directory);
	if (result)
		*inode = NULL;
	return result;
}

int path_create(struct machine *machine, const char *path, uint32_t mode)
{
	struct inode *directory;
	struct inode *inode;
	const char *name;
	int result = path_parent(machine, path, &directory, &name);
	if (!result)
		result = fs_create(machine->fs, &machine->caller, directory, name, &(struct new_node){mode}, &inode);
	if (!result)
		inode_put(&machine->fs->meta, inode);
	inode_put(&machine->fs->meta, directory);
	return result;
}

int path_remove(struct machine *machine, const char *path)
{
	struct inode *directory;
	struct inode *inode;
	const char *name;
	int result = path_parent(machine, path, &directory, &name);
	if (!result)
		result = fs_lookup(machine->fs, directory, name, &inode);
	if (!result) {
		bool is_directory = S_ISDIR(inode->record.mode);
		inode_put(&machine->fs->meta, inode);
		result = (is_directory ? fs_rmdir : fs_unlink)(machine->fs, directory, name);
	}
	inode_put(&machine->fs->meta, directory);
	return result;
}

int path_rename(struct machine *machine, const char *from, const char *to, unsigned flags)
{
	struct inode *source;
	struct inode *target = NULL;
	int result = path_parent(machine, from, &source, &from);
	if (!result)
		result = path_parent(machine, to, &target, &to);
	if (!result)
		result = fs_rename(machine->fs, &machine->caller, source, from, target, to, flags);
	inode_put(&machine->fs->meta, source);
	inode_put(&machine->fs->meta, target);
	return result;
}

int path_link(struct machine *machine, const char *from, const char *to)
{
	struct inode *inode;
	struct inode *directory = NULL;
	int result = path_find(machine, from, &inode);
	if (!result)
		result = path_parent(machine, to, &directory, &to);
	if (!result)
		result = fs_link(machine->fs, inode, directory, to);
	inode_put(&machine->fs->meta, inode);
	inode_put(&machine->fs->meta, directory);
	return result;
}

bool path_exists(struct machine *machine, const char *path)
{
	struct inode *inode;
	if (path_find(machine, path, &inode))
		return false;
	inode_put(&machine->fs->meta, inode);
	return true;
}

uint64_t number_of(struct machine *machine, const char *path)
{
	struct inode *inode;
	EXPECT_OK(path_find(machine, path, &inode));
	uint64_t number = inode->number;
	inode_put(&machine->fs->meta, inode);
	return number;
}

struct inode *file_open(struct machine *machine, const char *path)
{
	struct inode *inode;
	int result = path_find(machine, path, &inode);
	if (result == -ENOENT) {
		EXPECT_OK(path_create(machine, path, S_IFREG | 0644));
		result = path_find(machine, path, &inode);
	}
	if (result)
		FAIL("cannot open %s: %s", path, strerror(-result));
	fs_remember(machine->fs, inode);
	fs_open(machine->fs, inode, true);
	return inode;
}

void file_close(struct machine *machine, struct inode *inode)
{
	uint64_t number = inode->number;
	fs_close(machine->fs, inode, true);
	inode_put(&machine->fs->meta, inode);
	fs_forget(machine->fs, number, 1);
}

static void copy_out(void *context, struct iovec *vectors, int count)
{
	uint8_t *target = context;
	for (int i = 0; i < count; i++)
		target = mempcpy(target, vectors[i].iov_base, vectors[i].iov_len);
}

int64_t file_read(struct machine *machine, struct inode *inode, uint64_t offset, uint64_t bytes, void *buffer)
{
	uint64_t done = 0;
	while (done < bytes) {
		int64_t got = fs_read(machine->fs, &machine->caller, inode, offset + done,
				      MIN(bytes - done, TRANSFER_BYTES_MAX), copy_out, (uint8_t *)buffer + done);
		if (got <= 0)
			return done ? (int64_t)done : got;
		done += (uint64_t)got;
	}
	return (int64_t)done;
}

int64_t file_write(struct machine *machine, struct inode *inode, uint64_t offset, uint64_t bytes, const void *source)
{
	uint64_t done = 0;
	while (done < bytes) {
		int64_t put = fs_write(machine->fs, &machine->caller, inode, offset + done,
				       MIN(bytes - done, TRANSFER_BYTES_MAX), (const uint8_t *)source + done);
		if (put <= 0)
			return done ? (int64_t)done : put;
		done += (uint64_t)put;
	}
	return (int64_t)done;
}

uint64_t file_address(struct machine *machine, struct inode *inode, uint64_t logical)
{
	struct extent extent;
	EXPECT_OK(writeback_flush(&machine->fs->writer, inode));
	EXPECT_OK(extents_find(&machine->fs->meta, inode->number, 0, logical, &extent));
	EXPECT(extent.logical <= logical);
	return extent_address(&extent, (uint32_t)(logical - extent.logical));
}

void pattern_fill(void *buffer, uint64_t tag, uint64_t offset, uint64_t bytes)
{
	if (!tag) {
		memset(buffer, 0, bytes);
		return;
	}
	uint64_t factor = dice_roll(&(struct dice){tag}) | 1;
	for (uint64_t done = 0; done < bytes;) {
		uint64_t word = ((offset + done) / sizeof word + 1) * factor;
		uint64_t skip = (offset + done) % sizeof word;
		uint64_t length = MIN(sizeof word - skip, bytes - done);
		if (length == sizeof word)
			memcpy((uint8_t *)buffer + done, &word, sizeof word);
		else
			memcpy((uint8_t *)buffer + done, (uint8_t *)&word + skip, length);
		done += length;
	}
}

void pattern_write(struct machine *machine, struct inode *inode, uint64_t tag, uint64_t offset, uint64_t bytes)
{
	uint8_t *buffer = reallocate(NULL, MIN(bytes, MIB));
	for (uint64_t done = 0; done < bytes; done += MIB) {
		uint64_t length = MIN(bytes - done, MIB);
		pattern_fill(buffer, tag, offset + done, length);
		EXPECT_EQUAL(file_write(machine, inode, offset + done, length, buffer), length);
	}
	free(buffer);
}

void pattern_expect(struct machine *machine, struct inode *inode, uint64_t tag, uint64_t offset, uint64_t bytes)
{
	uint8_t *actual = reallocate(NULL, MIN(bytes, MIB));
	uint8_t *expected = reallocate(NULL, MIN(bytes, MIB));
	for (uint64_t done = 0; done < bytes; done += MIB) {
		uint64_t length = MIN(bytes - done, MIB);
		EXPECT_EQUAL(file_read(machine, inode, offset + done, length, actual), length);
		pattern_fill(expected, tag, offset + done, length);
		if (memcmp(actual, expected, length) != 0)
			FAIL("inode %" PRIu64 " has wrong bytes in the %" PRIu64 " from %" PRIu64, inode->number,
			     length, offset + done);
	}
	free(actual);
	free(expected);
}

void file_make(struct machine *machine, const char *path, uint64_t tag, uint64_t bytes)
{
	struct inode *inode = file_open(machine, path);
	pattern_write(machine, inode, tag, 0, bytes);
	file_close(machine, inode);
}

void file_expect(struct machine *machine, const char *path, uint64_t tag, uint64_t bytes)
{
	struct inode *inode;
	EXPECT_OK(path_find(machine, path, &inode));
	EXPECT_EQUAL(inode->size, bytes);
	pattern_expect(machine, inode, tag, 0, bytes);
	inode_put(&machine->fs->meta, inode);
}

void file_pretend(struct machine *machine, struct inode *inode, uint64_t blocks)
{
	static const uint8_t zeros[BLOCK_BYTES];
	static uint32_t sums[4096];
	struct fs *fs = machine->fs;
	for (size_t index = 0; index < COUNT_OF(sums); index++)
		sums[index] = index ? sums[0] : block_sum(zeros);
	EXPECT_OK(fs_fallocate(fs, inode, 0, 0, blocks * BLOCK_BYTES));
	struct copies copies;
	for (uint64_t first = 0; first < blocks; first = copies.end) {
		struct txn txn = {0};
		EXPECT_OK(fs_admit(fs, 64 * KIB, ADMIT_OWNED));
		mutex_lock(fs->runtime, &inode->mapping);
		EXPECT_OK(copies_find(&fs->meta, inode, first, MIN(first + COUNT_OF(sums), blocks), &copies));
		struct remap remap = {.inode = inode, .first = first, .end = copies.end, .maps = ALL_MAPS};
		EACH_COPY (copy, copies.maps) {
			copies.extents[copy].unwritten = false;
			remap_put(&remap, &copies.extents[copy], true);
		}
		EXPECT_OK(sums_write(&fs->meta, &txn, inode->number, first, copies.end - first, sums));
		EXPECT_OK(remap_apply(&fs->meta, &remap, &txn));
		inode_commit(&fs->meta, &txn, inode);
		mutex_unlock(fs->runtime, &inode->mapping);
	}
}
