/* Requests about names. Each entry that reaches the kernel raises its inode's lookup count, and FORGET lowers it. */
#include "fuse/server.h"

#include <malloc.h>

enum { TRIM_INODES_MIN = 2048 };

uint32_t names_generation(const struct server *server, const struct inode *inode)
{
	/* Mixing in the UUID makes the NFS handles of an earlier volume at this mount point stale. */
	uint32_t generation;
	memcpy(&generation, server->host.fs->pool->label.volume, sizeof generation);
	return inode->number == ROOT_INODE ? 0 : (uint32_t)(generation + inode->record.generation);
}

struct fuse_entry_param names_make_entry(struct server *server, struct inode *inode)
{
	struct fs *fs = server->host.fs;
	struct fuse_entry_param entry = {
		.ino = inode->number,
		.generation = names_generation(server, inode),
		.attr_timeout = attributes_valid_seconds(server, inode),
		.entry_timeout = VALID_SECONDS,
	};
	fs_stat(fs, inode, &entry.attr);
	fs_remember(fs, inode);
	return entry;
}

static void forget_all(struct server *server, const struct fuse_forget_data *forgets, size_t count)
{
	struct fs *fs = server->host.fs;
	server->runtime->lock(server->runtime);
	server->inodes_peak = MAX(server->inodes_peak, fs->meta.inodes.count);
	for (size_t index = 0; index < count; index++) {
		fs_forget(fs, forgets[index].ino, forgets[index].nlookup);
		kernel_inode_free_if_unused(server, forgets[index].ino);
		runtime_count_work(server->runtime, 1);
		runtime_may_sleep(server->runtime);
	}
	bool halved = server->inodes_peak >= TRIM_INODES_MIN && fs->meta.inodes.count <= server->inodes_peak / 2;
	if (halved) {
		/* Inodes that only cached data still holds lie scattered over the heap, and would keep it resident. */
		server->inodes_peak = fs->meta.inodes.count; /* so that no other thread begins the same meanwhile */
		cache_drop_forgotten(&fs->cache);
		server->inodes_peak = fs->meta.inodes.count;
	}
	server->runtime->unlock(server->runtime);
	if (halved)
		malloc_trim(0);
}

void names_undo_lookup(struct server *server, uint64_t number)
{
	forget_all(server, &(struct fuse_forget_data){number, 1}, 1);
}

/* The kernel may answer by sending requests, or be waiting for one to end. */
void names_notify(void *host, uint64_t number, const char *name)
{
	struct server *server = CONTAINER_OF(host, struct server, host);
	server->runtime->unlock(server->runtime);
	if (name)
		fuse_lowlevel_notify_inval_entry(server->session, number, name, strlen(name));
	fuse_lowlevel_notify_inval_inode(server->session, number, 0, 0);
	server->runtime->lock(server->runtime);
}

static void on_forget_multi(fuse_req_t request, size_t count, struct fuse_forget_data *forgets)
{
	forget_all(fuse_req_userdata(request), forgets, count);
	fuse_reply_none(request);
}

static void on_forget(fuse_req_t request, fuse_ino_t number, uint64_t lookups)
{
	on_forget_multi(request, 1, &(struct fuse_forget_data){number, lookups});
}

/* Replies with `call->other`. If that is NULL, the kernel caches a negative entry. */
static void reply_entry(struct call *call, int result)
{
	struct fuse_entry_param entry = {.entry_timeout = VALID_SECONDS};
	if (result == 0 && call->other)
		entry = names_make_entry(call->server, call->other);
	if (call_end(call, result) && fuse_reply_entry(call->request, &entry) < 0 && entry.ino)
		names_undo_lookup(call->server, entry.ino);
}

static void on_lookup(fuse_req_t request, fuse_ino_t parent, const char *name)
{
	struct call call;
	int result = call_begin(&call, request, parent);
	if (result == 0)
		result = fs_lookup(call.fs, call.inode, name, &call.other);
	reply_entry(&call, result == -ENOENT ? 0 : result);
}

int names_create(struct call *call, const char *name, struct new_node node)
{
	/* Kernels before 6.0 leave this to the filesystem. */
	const struct inode_record *directory = &call->inode->record;
	bool runs_as_group = !S_ISDIR(node.mode) && node.mode & S_ISGID && node.mode & S_IXGRP;
	if (runs_as_group && directory->mode & S_ISGID && !call_may_keep_setgid(call, directory->gid))
		node.mode &= ~(uint32_t)S_ISGID;
	return fs_create(call->fs, &call->caller, call->inode, name, &node, &call->other);
}

static void make_node(fuse_req_t request, fuse_ino_t parent, const char *name, struct new_node node)
{
	struct call call;
	int result = call_begin(&call, request, parent);
	reply_entry(&call, result < 0 ? result : names_create(&call, name, node));
}

static void on_mknod(fuse_req_t request, fuse_ino_t parent, const char *name, mode_t mode, dev_t device)
{
	make_node(request, parent, name, (struct new_node){.mode = mode, .device_number = device});
}

static void on_mkdir(fuse_req_t request, fuse_ino_t parent, const char *name, mode_t mode)
{
	make_node(request, parent, name, (struct new_node){.mode = S_IFDIR | (mode & ALLPERMS)});
}

static void on_symlink(fuse_req_t request, const char *target, fuse_ino_t parent, const char *name)
{
	make_node(request, parent, name, (struct new_node){.mode = S_IFLNK | ACCESSPERMS, .target = target});
}

static void on_link(fuse_req_t request, fuse_ino_t number, fuse_ino_t parent, const char *name)
{
	struct call call;
	int result = call_begin(&call, request, parent);
	if (result == 0)
		result = inode_get(&call.fs->meta, number, &call.other);
	reply_entry(&call, result < 0 ? result : fs_link(call.fs, call.other, call.inode, name));
}

static void on_unlink(fuse_req_t request, fuse_ino_t parent, const char *name)
{
	struct call call;
	int result = call_begin(&call, request, parent);
	call_reply(&call, result < 0 ? result : fs_unlink(call.fs, call.inode, name));
}

static void on_rmdir(fuse_req_t request, fuse_ino_t parent, const char *name)
{
	struct call call;
	int result = call_begin(&call, request, parent);
	call_reply(&call, result < 0 ? result : fs_rmdir(call.fs, call.inode, name));
}

static void on_rename(fuse_req_t request, fuse_ino_t from, const char *from_name, fuse_ino_t to, const char *to_name,
		      unsigned flags)
{
	struct call call;
	int result = call_begin(&call, request, from);
	if (result == 0)
		result = inode_get(&call.fs->meta, to, &call.other);
	if (result == 0)
		result = fs_rename(call.fs, &call.caller, call.inode, from_name, call.other, to_name, flags);
	call_reply(&call, result);
}

static void on_readlink(fuse_req_t request, fuse_ino_t number)
{
	char target[SYMLINK_BYTES_MAX + 1];
	struct call call;
	int result = call_begin(&call, request, number);
	if (call_end(&call, result < 0 ? result : fs_readlink(call.fs, call.inode, target)))
		fuse_reply_readlink(request, target);
}

struct listing {
	char *buffer;
	size_t size, used;
	bool with_attributes;
	struct bytes lookups; /* of struct fuse_forget_data */
};

/* If the inode cannot be read, the name is listed without attributes, and a later stat reports the error. */
static void add_attributes(struct call *call, struct listing *listing, uint64_t number,
			   struct fuse_entry_param *details)
{
	struct inode *inode;
	if (inode_get(&call->fs->meta, number, &inode) < 0)
		return;
	if (inode->record.links) {
		*details = names_make_entry(call->server, inode);
		bytes_append(&listing->lookups, &(struct fuse_forget_data){number, 1}, sizeof(struct fuse_forget_data));
	}
	inode_put(&call->fs->meta, inode);
}

/* False if it does not fit. */
static bool list_entry(struct call *call, struct listing *listing, const struct entry_record *entry, uint64_t cookie)
{
	struct fuse_entry_param details = {.attr = {.st_ino = entry->inode, .st_mode = (mode_t)entry->type << 12}};
	char *place = listing->buffer + listing->used;
	size_t room = listing->size - listing->used;
	size_t length =
		listing->with_attributes
			? fuse_add_direntry_plus(call->request, NULL, 0, entry->name, &details, 0)
			: fuse_add_direntry(call->request, place, room, entry->name, &details.attr, (off_t)cookie);
	if (length > room)
		return false;
	if (listing->with_attributes) {
		if (cookie >= FIRST_COOKIE)
			add_attributes(call, listing, entry->inode, &details);
		fuse_add_direntry_plus(call->request, place, room, entry->name, &details, (off_t)cookie);
	}
	listing->used += length;
	return true;
}

static bool has_outdated_listing(const struct handle *handle)
{
	LIST_EACH (struct handle, other, &handle->kinode->handles, in_inode)
		if (other->listing_end != handle->inode->record.next_cookie)
			return true;
	return false;
}

/*
 * A listing omits entries that were created after it began, so that it ends however the directory changes. Once one
 * listing is complete, the kernel serves all other handles from its cached copy. That is right only if they would end
 * at the same cookie; otherwise we invalidate that cache.
 */
static void list_directory(fuse_req_t request, struct handle *handle, size_t size, uint64_t cookie,
			   bool with_attributes)
{
	struct listing listing = {reallocate(NULL, size), size, .with_attributes = with_attributes};
	struct entry_record entry;
	struct call call;
	int result = call_begin(&call, request, handle->inode->number);
	if (cookie == 0)
		handle->listing_end = handle->inode->record.next_cookie;
	while (result == 0 && (result = fs_readdir(call.fs, call.inode, &cookie, &entry)) == 0)
		if (cookie >= handle->listing_end || !list_entry(&call, &listing, &entry, cookie))
			break;
	if (!listing.used && has_outdated_listing(handle))
		server_invalidate(call.server, handle->inode->number, 0, 0);
	/* If some entries were listed, return those. The next request will meet the error again. */
	if (call_end(&call, listing.used || result == -ENOENT ? 0 : result) &&
	    fuse_reply_buf(request, listing.buffer, listing.used) < 0)
		forget_all(call.server, (const void *)listing.lookups.data,
			   ARRAY_COUNT(struct fuse_forget_data, &listing.lookups));
	bytes_free(&listing.lookups);
	free(listing.buffer);
}

static void on_readdir(fuse_req_t request, fuse_ino_t number, size_t size, off_t cookie, struct fuse_file_info *file)
{
	list_directory(request, handle_of(file), size, (uint64_t)cookie, false);
}

static void on_readdirplus(fuse_req_t request, fuse_ino_t number, size_t size, off_t cookie,
			   struct fuse_file_info *file)
{
	list_directory(request, handle_of(file), size, (uint64_t)cookie, true);
}

void names_register(struct fuse_lowlevel_ops *operations)
{
	operations->lookup = on_lookup;
	operations->forget = on_forget;
	operations->forget_multi = on_forget_multi;
	operations->mknod = on_mknod;
	operations->mkdir = on_mkdir;
	operations->symlink = on_symlink;
	operations->link = on_link;
	operations->unlink = on_unlink;
	operations->rmdir = on_rmdir;
	operations->rename = on_rename;
	operations->readlink = on_readlink;
	operations->readdir = on_readdir;
	operations->readdirplus = on_readdirplus;
}
