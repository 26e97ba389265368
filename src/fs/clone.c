#include "fs/clone.h"

#include "meta/xattr.h"
#include "write/write.h"

/* These say where the model's data lies, or what has become of it. */
enum { OWN_FLAGS = INODE_HAS_LOST | INODE_SHARES_PAST | INODE_LEARNED | INODE_INTERLEAVED };

/* The xattrs and the link target are the items that follow the inode's own. */
static struct key_range attribute_items(uint64_t number)
{
	return (struct key_range){item_key(ITEM_SYMLINK, number, 0), item_key(ITEM_XATTR, number, UINT64_MAX)};
}

static int read_items(struct fs *fs, const struct inode *model, struct bytes *items, uint64_t *bytes)
{
	struct key_range range = attribute_items(model->number);
	struct item item;
	int result;
	for (; !(result = store_next(&fs->store, range.first, range.last, &item)); range.first = key_after(item.key)) {
		bytes_append(items, &item, sizeof item);
		*bytes += item_bytes(item.length);
	}
	return result == -ENOENT ? 0 : result;
}

static void take_attributes(struct inode_record *record, const struct inode_record *model)
{
	record->uid = model->uid;
	record->gid = model->gid;
	record->device_number = model->device_number;
	record->flags = model->flags & ~(uint32_t)(OWN_FLAGS | INODE_IMMUTABLE | INODE_APPEND_ONLY);
	record->atime = model->atime;
	record->mtime = model->mtime;
	record->btime = model->btime;
	record->parent = model->parent;
	record->policy = model->policy;
	record->size = S_ISLNK(model->mode) ? model->size : 0;
	if (S_ISREG(model->mode) && model->policy.layout == LAYOUT_STRIPED)
		record->policy.layout = LAYOUT_CONTIGUOUS;
}

int clone_inode(struct fs *fs, struct inode *model, struct inode *directory, struct inode **clone)
{
	struct bytes items = {0};
	uint64_t bytes = COST_INODE;
	*clone = NULL;
	mutex_lock(fs->runtime, &model->changing);
	int result = read_items(fs, model, &items, &bytes);
	mutex_unlock(fs->runtime, &model->changing);
	result = result ? result : fs_admit(fs, bytes, ADMIT_CHANGE);
	if (!result) {
		struct txn txn = {0};
		struct inode *inode = *clone = inode_create(&fs->meta, &txn, directory, model->record.mode);
		take_attributes(&inode->record, &model->record);
		inode->size = inode->record.size;
		ARRAY_EACH (struct item, item, &items)
			txn_put(&txn, item_key(key_type(item->key), inode->number, item->key.low), item->value,
				item->length);
		txn_put(&txn, item_key(ITEM_ORPHAN, 0, inode->number), "", 0);
		inode_save(&fs->meta, &txn, directory);
		inode_commit(&fs->meta, &txn, inode);
		fs_remember(fs, inode);
	}
	bytes_free(&items);
	return result;
}

void clone_release(struct fs *fs, struct inode *clone)
{
	if (clone)
		fs_forget(fs, clone->number, 1);
	inode_put(&fs->meta, clone);
}

static void gather(void *context, struct iovec *vectors, int count)
{
	for (int index = 0; index < count; index++)
		bytes_append(context, vectors[index].iov_base, vectors[index].iov_len);
}

static int copy_piece(struct fs *fs, struct inode *from, struct inode *to, uint64_t offset, uint64_t bytes,
		      bool *unreadable)
{
	static const struct caller reader = {.keeps_atime = true};
	struct bytes data = {0};
	int64_t result = fs_read(fs, &reader, from, offset, bytes, gather, &data);
	*unreadable = result == -EIO;
	for (size_t done = 0; result > 0 && done < data.length; done += (size_t)result)
		result = fs_write(fs, &reader, to, offset + done, data.length - done, data.data + done);
	bytes_free(&data);
	return (int)MIN(result, 0);
}

/* No program's write has failed, so syncfs need not. */
static int note_lost(struct fs *fs, struct inode *inode, uint64_t block)
{
	int before = fs->writer.error,
	    result = FS_WITH_ROOM(fs, writer_note_lost(&fs->writer, inode, block, block + 1));
	fs->writer.error = before;
	return result;
}

/* A piece that cannot be read is tried again block by block. */
static int64_t copy_data(struct fs *fs, struct inode *from, struct inode *to, uint64_t offset, uint64_t end)
{
	int64_t lost = 0;
	for (uint64_t doubtful_end = 0; offset < end;) {
		uint64_t unit = offset < doubtful_end ? BLOCK_BYTES : TRANSFER_BYTES_MAX;
		uint64_t next = MIN(round_down(offset, unit) + unit, end), block = offset / BLOCK_BYTES;
		bool unreadable = false;
		int result = task_is_cancelled(fs->runtime)
				     ? -ECANCELED
				     : copy_piece(fs, from, to, offset, next - offset, &unreadable);
		if (unreadable && unit > BLOCK_BYTES) {
			doubtful_end = next;
			continue;
		}
		if (unreadable)
			result = note_lost(fs, to, block);
		if (result)
			return result;
		lost += unreadable;
		offset = next;
	}
	return lost;
}

int64_t clone_range(struct fs *fs, struct inode *from, struct inode *to, uint64_t first, uint64_t end)
{
	int64_t lost = 0;
	while (first < end) {
		int64_t data = seek_data_or_hole(&fs->cache, from, first, false);
		int64_t hole = data < 0 ? data : seek_data_or_hole(&fs->cache, from, (uint64_t)data, true);
		if (hole < 0)
			return hole == -ENXIO ? lost : hole;
		int64_t result = copy_data(fs, from, to, (uint64_t)data, MIN((uint64_t)hole, end));
		if (result < 0)
			return result;
		lost += result;
		first = (uint64_t)hole;
	}
	return lost;
}
