/*
 * Makes the kernel write back the dirty pages of shared mappings, and waits until they are in the daemon's cache.
 *
 * A client thread does this through the mount point, as any program could. The request that waits for it may hold the
 * kernel's lock on the inode (SETATTR, chattr) or on the superblock (SYNCFS). That rules out fsync and syncfs, so the
 * thread opens each file by its handle and calls sync_file_range, which takes neither lock.
 */
#include "fuse/server.h"

#include <sys/statfs.h>
#include <unistd.h>

/* The kernel's file handle for a FUSE inode, as NFS clients hold it. */
enum { HANDLE_TYPE = 0x81 };

struct file_id {
	uint32_t number_high, number_low, generation;
};

struct flush {
	const struct server *server;
	struct bytes files;	   /* of struct file_id */
	uint64_t queued_bytes_max; /* keeps a program that goes on storing from holding us for ever */
	atomic_int result;	   /* -EINPROGRESS until the pages have arrived */
	atomic_bool one_has_left;  /* the waiter or the thread; the second to leave frees this */
};

static void leave(struct flush *flush)
{
	if (!atomic_exchange(&flush->one_has_left, true))
		return;
	bytes_free(&flush->files);
	free(flush);
}

static int open_root(const struct server *server)
{
	int root = open(server->mount_point, O_RDONLY | O_DIRECTORY);
	if (root < 0)
		return -errno;
	return server_device_at(root, "") == server->mount_device ? root : -EXDEV;
}

static int open_by_id(int root, const struct file_id *id)
{
	struct file_handle *handle = allocate(sizeof *handle + sizeof *id);
	*handle = (struct file_handle){.handle_bytes = sizeof *id, .handle_type = HANDLE_TYPE};
	memcpy(handle->f_handle, id, sizeof *id);
	int file = open_by_handle_at(root, handle, O_RDONLY | O_NOATIME | O_NONBLOCK);
	file = file < 0 ? -errno : file;
	free(handle);
	return file;
}

/*
 * Waits for the writeback that the kernel has queued. Each reply to a queued write releases the next, and requests
 * arrive in order. So the queue is empty if no write is being served, and none comes before our STATFS.
 */
static void await_queue(const struct flush *flush, int root)
{
	const struct server *server = flush->server;
	uint64_t limit = server->writeback_received + flush->queued_bytes_max;
	struct statfs ignored;
	for (uint64_t served; (served = server->writeback_served) < limit; usleep(1000))
		if (fstatfs(root, &ignored) < 0 || server->writeback_received == served)
			return;
}

/*
 * Opening by handle takes privilege. A mount without that gets no SYNCFS, so syncfs is safe there. But syncfs only
 * starts the writeback, and not even that while the queue is full.
 */
static int write_back_everything(const struct flush *flush, int root)
{
	await_queue(flush, root);
	syncfs(root);
	await_queue(flush, root);
	return 0;
}

/* Errors of the writes themselves are not returned: the file's next fsync reports them. */
static int write_back(const struct flush *flush, int root)
{
	int file = -1, result = 0;
	ARRAY_EACH (struct file_id, id, &flush->files) {
		/* Closing may wait for the inode's lock, so the last file stays open until the thread exits. */
		if (file >= 0)
			close(file);
		file = open_by_id(root, id);
		if (file == -EPERM && !flush->server->is_fuseblk)
			return write_back_everything(flush, root);
		if (file >= 0)
			sync_file_range(file, 0, 0, SYNC_FILE_RANGE_WRITE_AND_WAIT);
		else
			result = file;
	}
	if (flush->server->kernel_minor < MINOR_WHOSE_MUNMAP_WAITS)
		await_queue(flush, root);
	return result;
}

static void *run_flush(void *argument)
{
	struct flush *flush = argument;
	int result = client_drop_descriptors(-1);
	int root = result < 0 ? result : open_root(flush->server);
	flush->result = root < 0 ? root : write_back(flush, root);
	leave(flush);
	return NULL;
}

static void list_files(struct server *server, const struct inode *only, struct bytes *files)
{
	LIST_EACH (struct handle, handle, &server->handles, link) {
		const struct inode *inode = handle->inode;
		bool is_first = handle->kinode->handles.first == &handle->in_inode;
		struct file_id id = {(uint32_t)(inode->number >> 32), (uint32_t)inode->number,
				     names_generation(server, inode)};
		if (is_first && handle->kinode->mappable_handles && (!only || inode == only))
			bytes_append(files, &id, sizeof id);
	}
}

int flush_mapped_pages(struct server *server, const struct inode *inode)
{
	const struct kernel_inode *kinode = inode ? kernel_inode_find(server, inode->number) : NULL;
	if (inode ? !kinode || !kinode->mappable_handles : !server->mappable_handles)
		return 0;
	struct flush *flush = allocate(sizeof *flush);
	flush->server = server;
	flush->queued_bytes_max = mappings_queued_bytes_max(server);
	flush->result = -EINPROGRESS;
	list_files(server, inode, &flush->files);
	int result = client_spawn(run_flush, flush);
	if (result < 0) {
		flush->result = result;
		leave(flush);
	}
	/* Polled, because the thread may outlive the runtime. */
	while ((result = flush->result) == -EINPROGRESS && !loop_is_stopping())
		runtime_pause(server->runtime, MILLISECOND / 2);
	leave(flush);
	return result;
}
