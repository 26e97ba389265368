/*
 * Requests about open files and directories. We do not implement FLUSH: after one ENOSYS the kernel stops sending it,
 * which saves a round trip, and still writes a file's dirty mapped pages on close.
 */
#include "fs/protection.h"
#include "fuse/server.h"

#include <linux/capability.h>
#include <unistd.h>

/* Larger files keep their cached pages at open, even though reads from that cache then leave the atime stale. */
#define ATIME_REREAD_BYTES_MAX (16 * MIB)

/* Reads from the kernel's cache do not reach us, so opening drops that cache when a read must update the atime. */
static bool must_see_reads(struct fs *fs, const struct inode *inode, int flags)
{
	return (flags & (O_ACCMODE | O_NOATIME)) == O_RDONLY && S_ISREG(inode->record.mode) &&
	       inode->size <= ATIME_REREAD_BYTES_MAX && fs_access_is_news(fs, inode);
}

static void open_inode(struct call *call, struct inode *inode, struct fuse_file_info *file)
{
	file->keep_cache = !must_see_reads(call->fs, inode, file->flags);
	file->cache_readdir = S_ISDIR(inode->record.mode);
	file->fh = (uintptr_t)handle_open(call->server, inode, file->flags, !file->keep_cache);
	handle_of(file)->opener = call->caller.io.thread;
}

static void on_open(fuse_req_t request, fuse_ino_t number, struct fuse_file_info *file)
{
	struct call call;
	int result = call_begin(&call, request, number);
	if (result == 0 && (file->flags & O_ACCMODE) != O_RDONLY)
		result = protection_check(call.inode, file->flags & O_APPEND);
	if (result == 0)
		open_inode(&call, call.inode, file);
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
		entry = names_make_entry(call.server, call.other);
		open_inode(&call, call.other, file);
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

struct reading {
	struct call call;
	uint64_t offset;
	bool direct, replied;
};

static void send_data(void *context, struct iovec *vectors, int count)
{
	struct reading *reading = context;
	if (!reading->direct)
		holes_note_read(reading->call.server, reading->call.inode, reading->offset, vectors, count);
	fuse_reply_iov(reading->call.request, vectors, count);
	reading->replied = true;
}

static void on_read(fuse_req_t request, fuse_ino_t number, size_t size, off_t offset, struct fuse_file_info *file)
{
	/* Only a direct read has a lock owner. O_DIRECT is no sure sign, since such a descriptor can also be mapped. */
	struct reading reading = {.offset = (uint64_t)offset, .direct = file->lock_owner};
	struct call *call = &reading.call;
	int64_t result = call_begin(call, request, number);
	call_learn_priority(call);
	call->caller.io.was_killed = callers_was_killed;
	call->caller.io.buffered = !reading.direct;
	call->caller.keeps_atime = file->flags & O_NOATIME;
	if (result == 0)
		result = fs_read(call->fs, &call->caller, call->inode, reading.offset, size, send_data, &reading);
	if (call_end(call, result) && !reading.replied)
		fuse_reply_buf(request, NULL, 0);
}

/*
 * Returns 0 or an error, and in `done` how much was written. The kernel treats a short write of mapped pages as
 * complete, and turns a short direct write into EIO. So for those two kinds we go on until we get the real error.
 */
static int write_data(struct call *call, const struct fuse_file_info *file, uint64_t offset, size_t size,
		      const char *data, size_t *done)
{
	bool whole = file->writepage || file->flags & O_DIRECT;
	do {
		int64_t result =
			fs_write(call->fs, &call->caller, call->inode, offset + *done, size - *done, data + *done);
		if (result < 0)
			return (int)result;
		*done += (size_t)result;
	} while (whole && *done < size);
	return 0;
}

/*
 * The kernel sets O_DSYNC on every kind of synchronous write, and follows most with FSYNC. The exception is an
 * asynchronous direct write within the file's size, which we cannot tell from other direct writes.
 */
static bool may_lack_fsync(const struct inode *inode, const struct fuse_file_info *file, uint64_t end)
{
	return file->flags & O_DSYNC && file->flags & O_DIRECT && end <= inode->size;
}

static int serve_write(struct call *call, const struct fuse_file_info *file, uint64_t offset, size_t size,
		       const char *data, size_t *done)
{
	struct handle *handle = handle_of(file);
	if (file->writepage) {
		handle->cause.operation = "mmap";
		handle->cause.inode = call->inode->number;
		this_task(call->server->runtime)->cause = handle->cause;
	}
	int result = protocol_asks_to_clear_setid() ? attributes_clear_setid(call) : 0;
	if (result < 0)
		return result;
	bool synchronous = may_lack_fsync(call->inode, file, offset + size);
	uint64_t failures = synchronous ? sync_begin_write(handle) : 0;
	result = write_data(call, file, offset, size, data, done);
	handle->kinode->had_writeback |= file->writepage;
	/* The kernel never retries writeback, so record the loss in the file, unless the file is immutable. */
	if (file->writepage && result < 0 && result != -EPERM)
		fs_write_lost(call->fs, call->inode, offset + *done, size - *done, result);
	int outcome = synchronous ? sync_end_write(call->server, handle, size, failures) : 0;
	return result ? result : outcome;
}

/*
 * The kernel copies a buffered write into its cache before it asks us. Kernels that speak the first of these protocols
 * may keep those bytes even if we refuse them. With the second, they hand out no page that is not up to date.
 */
enum { MINOR_THAT_KEEPS_REFUSED_BYTES = 45, MINOR_THAT_RETRIEVES_ONLY_VALID = 46 };

/*
 * Where the bytes of a write end that can be dropped from the kernel's cache before the reply. If it covers only part
 * of its last page, and that page is not up to date, the writer holds the page's lock until then.
 */
static uint64_t unlocked_end(struct call *call, uint64_t start, uint64_t end)
{
	uint64_t page = (uint64_t)getpagesize(), last = round_down(end - 1, page);
	bool unlocked = (start <= last && end == last + page) ||
			(call->server->kernel_minor >= MINOR_THAT_RETRIEVES_ONLY_VALID &&
			 retrieve_pages(call->server, call->inode->number, last, (char[1]){0}, 1) > 0);
	return unlocked ? end : last;
}

static void on_write(fuse_req_t request, fuse_ino_t number, const char *data, size_t size, off_t offset,
		     struct fuse_file_info *file)
{
	size_t done = 0;
	struct call call;
	int result = call_begin(&call, request, number);
	call_learn_priority(&call);
	if (result == 0)
		result = serve_write(&call, file, (uint64_t)offset, size, data, &done);
	uint64_t refused = (uint64_t)offset + done, end = (uint64_t)offset + size, dropped = end;
	if (refused < end && call.inode && !file->writepage && !(file->flags & O_DIRECT) &&
	    call.server->kernel_minor >= MINOR_THAT_KEEPS_REFUSED_BYTES) {
		dropped = MAX(unlocked_end(&call, (uint64_t)offset, end), refused);
		if (refused < dropped)
			server_invalidate(call.server, number, (off_t)refused, (off_t)(dropped - refused));
	}
	if (call_end(&call, result))
		fuse_reply_write(request, done);
	if (dropped < end) {
		call.server->runtime->lock(call.server->runtime);
		server_invalidate(call.server, number, (off_t)dropped, (off_t)(end - dropped));
		call.server->runtime->unlock(call.server->runtime);
	}
}

static void on_fsync(fuse_req_t request, fuse_ino_t number, int data_only, struct fuse_file_info *file)
{
	struct call call;
	int result = call_begin(&call, request, number);
	call_reply(&call, result < 0 ? result : sync_inode(call.server, call.inode));
}

static int serve_fallocate(struct call *call, struct handle *handle, int mode, uint64_t offset, uint64_t length)
{
	/* Unlike WRITE, this request does not say whether the set-ID bits must be cleared. */
	bool clears_setid = call->inode->record.mode & (S_ISUID | S_ISGID) && !callers_is_capable(call, CAP_FSETID);
	int result = clears_setid ? attributes_clear_setid(call) : 0;
	if (result == 0)
		result = fs_fallocate(call->fs, call->inode, mode, offset, length);
	if (result == 0 && (handle->synchronous || call->server->synchronous))
		result = sync_inode(call->server, call->inode);
	if (result == 0 && mode & (FALLOC_FL_PUNCH_HOLE | FALLOC_FL_ZERO_RANGE))
		holes_note_dropped(call->server, call->inode, offset, offset + length);
	return result;
}

static void on_fallocate(fuse_req_t request, fuse_ino_t number, int mode, off_t offset, off_t length,
			 struct fuse_file_info *file)
{
	struct call call;
	int result = call_begin(&call, request, number);
	if (result == 0)
		result = serve_fallocate(&call, handle_of(file), mode, (uint64_t)offset, (uint64_t)length);
	/* After a failure the kernel keeps its cached attributes, though part of the range may have changed. */
	if (result < 0 && call.inode)
		server_invalidate_attributes(call.server, number);
	call_reply(&call, result);
}

static void on_lseek(fuse_req_t request, fuse_ino_t number, off_t offset, int whence, struct fuse_file_info *file)
{
	struct call call;
	int64_t result = call_begin(&call, request, number);
	if (result == 0)
		result = offset < 0 ? -ENXIO
				    : holes_seek(call.server, call.inode, (uint64_t)offset, whence == SEEK_HOLE);
	if (call_end(&call, result))
		fuse_reply_lseek(request, result);
}

/* The block on the device that the mount names; 0 for a hole, and for a block of another member. */
static int64_t block_on_device(struct call *call, uint64_t logical)
{
	struct copies copies = {0};
	int result = writeback_flush(&call->fs->writer, call->inode);
	if (result == 0)
		result = copies_find(&call->fs->meta, call->inode, logical, logical + 1, &copies);
	EACH_COPY (copy, result ? 0 : copies.maps)
		if (copy_device(&copies, copy) == call->server->named_member)
			return (int64_t)address_block(copies.extents[copy].start);
	return result;
}

/*
 * swapon(2) would keep the block map and write to the disk behind our back, even after the blocks have moved. It opens
 * the file O_RDWR, and gives up at a hole. FIBMAP is the only other way to this request.
 */
static bool may_be_swapon(struct call *call)
{
	const struct kernel_inode *kinode = kernel_inode_find(call->server, call->inode->number);
	if (kinode)
		LIST_EACH (struct handle, handle, &kinode->handles, in_inode)
			if (handle->mappable && handle->opener == call->caller.io.thread)
				return !callers_is_in_ioctl(handle->opener);
	return false;
}

static void on_bmap(fuse_req_t request, fuse_ino_t number, size_t block_bytes, uint64_t logical)
{
	struct call call;
	int64_t result = call_begin(&call, request, number);
	if (result == 0 && !may_be_swapon(&call))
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
