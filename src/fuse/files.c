/*
 * Requests about open files and directories. There is no FLUSH: after one ENOSYS the kernel stops sending it, and
 * still writes a file's dirty mapped pages on close.
 */
#include "fs/protection.h"
#include "fuse/server.h"

#include <unistd.h>

/* Larger files keep their pages in the kernel's cache, even if their atime then goes stale. */
#define ATIME_REREAD_BYTES_MAX (16 * MIB)

/* Reads from the kernel's cache do not reach us, so opening drops that cache when a read must update the atime. */
static bool must_see_reads(struct fs *fs, const struct inode *inode, int flags)
{
	return (flags & (O_ACCMODE | O_NOATIME)) == O_RDONLY && S_ISREG(inode->record.mode) &&
	       inode->size <= ATIME_REREAD_BYTES_MAX && fs_access_is_news(fs, inode);
}

static void handle_open(struct call *call, struct inode *inode, struct fuse_file_info *file)
{
	struct handle *handle = allocate(sizeof *handle);
	handle->inode = inode_hold(inode);
	handle->writing = (file->flags & O_ACCMODE) != O_RDONLY;
	list_append(&call->server->handles, &handle->link);
	fs_open(call->fs, inode, handle->writing);
	file->fh = (uintptr_t)handle;
	file->keep_cache = !must_see_reads(call->fs, inode, file->flags);
	file->cache_readdir = S_ISDIR(inode->record.mode);
}

/* Without the lock. */
static void handle_close(struct server *server, struct handle *handle)
{
	server->runtime->lock(server->runtime);
	list_remove(&server->handles, &handle->link);
	ctl_session_close(&server->host, handle->session);
	fs_close(server->host.fs, handle->inode, handle->writing);
	inode_put(&server->host.fs->meta, handle->inode);
	server->runtime->unlock(server->runtime);
	free(handle);
}

void files_close_all(struct server *server)
{
	while (server->handles.first)
		handle_close(server, HOLDER(server->handles.first, struct handle, link));
}

static void on_open(fuse_req_t request, fuse_ino_t number, struct fuse_file_info *file)
{
	struct call call;
	int result = call_begin(&call, request, number);
	if (result == 0 && (file->flags & O_ACCMODE) != O_RDONLY)
		result = protection_check(call.inode, file->flags & O_APPEND);
	if (result == 0)
		handle_open(&call, call.inode, file);
	if (call_end(&call, result) && fuse_reply_open(request, file) < 0)
		handle_close(call.server, handle_of(file));
}

static void on_create(fuse_req_t request, fuse_ino_t parent, const char *name, mode_t mode, struct fuse_file_info *file)
{
	struct fuse_entry_param entry = {0};
	struct new_node node = {.mode = S_IFREG | (mode & ALLPERMS)};
	struct call call;
	int result = call_begin(&call, request, parent);
	if (result == 0)
		result = names_create(&call, (file->flags & O_TMPFILE) == O_TMPFILE ? NULL : name, node);
	if (result == 0) {
		entry = names_make_entry(call.fs, call.other);
		handle_open(&call, call.other, file);
	}
	if (call_end(&call, result) && fuse_reply_create(request, &entry, file) < 0) {
		handle_close(call.server, handle_of(file));
		names_undo_lookup(call.server, entry.ino);
	}
}

static void on_release(fuse_req_t request, fuse_ino_t number, struct fuse_file_info *file)
{
	handle_close(fuse_req_userdata(request), handle_of(file));
	fuse_reply_err(request, 0);
}

static void send_data(void *context, struct iovec *vectors, int count)
{
	fuse_req_t *request = context;
	fuse_reply_iov(*request, vectors, count);
	*request = NULL;
}

static void on_read(fuse_req_t request, fuse_ino_t number, size_t size, off_t offset, struct fuse_file_info *file)
{
	struct call call;
	int64_t result = call_begin(&call, request, number);
	call_learn_priority(&call);
	call.caller.keeps_atime = file->flags & O_NOATIME;
	if (result == 0)
		result = fs_read(call.fs, &call.caller, call.inode, (uint64_t)offset, size, send_data, &request);
	if (call_end(&call, result) && request)
		fuse_reply_buf(request, NULL, 0);
}

/*
 * The kernel takes a short write of mapped pages for a whole one, and turns a short direct write into EIO. So these
 * are answered with the error that stopped them.
 */
static int64_t write_data(struct call *call, const struct fuse_file_info *file, uint64_t offset, size_t size,
			  const char *data)
{
	bool whole = file->writepage || file->flags & O_DIRECT;
	size_t done = 0;
	do {
		int64_t result =
			fs_write(call->fs, &call->caller, call->inode, offset + done, size - done, data + done);
		if (result < 0)
			return result;
		done += (size_t)result;
	} while (whole && done < size);
	return (int64_t)done;
}

static void on_write(fuse_req_t request, fuse_ino_t number, const char *data, size_t size, off_t offset,
		     struct fuse_file_info *file)
{
	struct call call;
	int64_t result = call_begin(&call, request, number);
	call_learn_priority(&call);
	bool mode_may_change =
		result == 0 && protocol_asks_to_clear_setid() && call.inode->record.mode & (S_ISUID | S_ISGID);
	if (mode_may_change)
		result = attributes_clear_setid(&call);
	if (result == 0)
		result = write_data(&call, file, (uint64_t)offset, size, data);
	bool written = call_end(&call, result);
	if (mode_may_change)
		server_invalidate_attributes(call.server, number);
	if (written)
		fuse_reply_write(request, (size_t)result);
}

static void on_fsync(fuse_req_t request, fuse_ino_t number, int data_only, struct fuse_file_info *file)
{
	struct call call;
	int result = call_begin(&call, request, number);
	call_reply(&call, result < 0 ? result : fs_fsync(call.fs, call.inode));
}

static void on_fallocate(fuse_req_t request, fuse_ino_t number, int mode, off_t offset, off_t length,
			 struct fuse_file_info *file)
{
	struct call call;
	int result = call_begin(&call, request, number);
	if (result == 0)
		result = fs_fallocate(call.fs, call.inode, mode, (uint64_t)offset, (uint64_t)length);
	/* After a failure the kernel keeps its attributes, though a part may have been done. */
	if (result < 0 && call.inode)
		call.server->host.inode_changed(&call.server->host, number);
	call_reply(&call, result);
}

static void on_lseek(fuse_req_t request, fuse_ino_t number, off_t offset, int whence, struct fuse_file_info *file)
{
	struct call call;
	int64_t result = call_begin(&call, request, number);
	if (result == 0)
		result = offset < 0 ? -ENXIO
				    : seek_data_or_hole(&call.fs->cache, call.inode, (uint64_t)offset,
							whence == SEEK_HOLE);
	if (call_end(&call, result))
		fuse_reply_lseek(request, result);
}

/* The block on the device that the mount names; 0 for a hole, and for a block of another member. */
static int64_t block_on_device(struct call *call, uint64_t logical)
{
	struct extent extent = {0};
	int result = writeback_flush(&call->fs->writer, call->inode);
	if (result == 0)
		result = extents_find(&call->fs->meta, call->inode->number, logical, &extent);
	if (result < 0)
		return result == -ENOENT ? 0 : result;
	if (extent.logical > logical || address_device(extent.start) != call->server->named_member)
		return 0;
	return (int64_t)address_block(extent_address(&extent, (uint32_t)(logical - extent.logical)));
}

static void on_bmap(fuse_req_t request, fuse_ino_t number, size_t block_bytes, uint64_t logical)
{
	struct call call;
	int64_t result = call_begin(&call, request, number);
	if (result == 0)
		result = block_bytes == BLOCK_BYTES ? block_on_device(&call, logical) : -EINVAL;
	if (call_end(&call, result))
		fuse_reply_bmap(request, (uint64_t)result);
}

void files_register(struct fuse_lowlevel_ops *operations)
{
	operations->open = operations->opendir = on_open;
	operations->create = on_create;
	operations->release = operations->releasedir = on_release;
	operations->read = on_read;
	operations->write = on_write;
	operations->fsync = operations->fsyncdir = on_fsync;
	operations->fallocate = on_fallocate;
	operations->lseek = on_lseek;
	operations->bmap = on_bmap;
}
