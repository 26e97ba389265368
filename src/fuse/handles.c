/* Handles of open files and directories, and the `kernel_inode` that all handles of one inode share. */
#include "fuse/server.h"

#include <fcntl.h>

struct kernel_inode *kernel_inode_find(const struct server *server, uint64_t number)
{
	return HOLDER(map_find(&server->kernel_inodes, (struct key){0, number}), struct kernel_inode, node);
}

struct kernel_inode *kernel_inode_get(struct server *server, struct inode *inode)
{
	struct kernel_inode *kinode = kernel_inode_find(server, inode->number);
	if (!kinode) {
		kinode = allocate(sizeof *kinode);
		map_insert(&server->kernel_inodes, &kinode->node, (struct key){0, inode->number});
	}
	return kinode;
}

void kernel_inode_free_if_unused(struct server *server, uint64_t number)
{
	struct kernel_inode *kinode = kernel_inode_find(server, number);
	if (!kinode || kinode->handles.count)
		return;
	const struct inode *inode = inode_cached(&server->host.fs->meta, number);
	if (kinode->zero_range_count && inode && inode->lookups)
		return;
	map_remove(&server->kernel_inodes, &kinode->node);
	free(kinode->zero_ranges);
	free(kinode);
}

struct handle *handle_open(struct server *server, struct inode *inode, int flags, bool drops_cache)
{
	struct handle *handle = allocate(sizeof *handle);
	*handle = (struct handle){
		.inode = inode_hold(inode),
		.kinode = kernel_inode_get(server, inode),
		.writing = (flags & O_ACCMODE) != O_RDONLY,
		.mappable = (flags & O_ACCMODE) == O_RDWR,
		.synchronous = flags & O_DSYNC,
		.cause = this_task(server->runtime)->cause,
		.listing_end = inode->record.next_cookie,
	};
	list_append(&server->handles, &handle->link);
	list_append(&handle->kinode->handles, &handle->in_inode);
	handle->kinode->writers += handle->writing;
	fs_open(server->host.fs, inode, handle->writing);
	mappings_opened(server, handle, drops_cache);
	return handle;
}

void handle_close(struct server *server, struct handle *handle)
{
	server->runtime->lock(server->runtime);
	list_remove(&server->handles, &handle->link);
	ctl_session_close(&server->host, handle->session);
	mappings_closed(server, handle);
	handle->kinode->writers -= handle->writing;
	list_remove(&handle->kinode->handles, &handle->in_inode);
	kernel_inode_free_if_unused(server, handle->inode->number);
	fs_close(server->host.fs, handle->inode, handle->writing);
	inode_put(&server->host.fs->meta, handle->inode);
	server->runtime->unlock(server->runtime);
	free(handle);
}

void handles_close_all(struct server *server)
{
	while (server->handles.first)
		handle_close(server, HOLDER(server->handles.first, struct handle, link));
}
