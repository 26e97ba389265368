/* Requests about attributes and xattrs. Under HANDLE_KILLPRIV_V2 the daemon must clear the set-ID bits itself. */
#include "fs/acl.h"
#include "fs/layout.h"
#include "fuse/server.h"

#include <linux/capability.h>
#include <linux/xattr.h>

unsigned attributes_valid_seconds(struct server *server, const struct inode *inode)
{
	return holes_make_stat_uncacheable(server, inode) ? 0 : VALID_SECONDS;
}

static void reply_attributes(struct call *call, int result)
{
	struct stat attributes;
	unsigned valid_seconds = 0;
	if (result == 0) {
		holes_stat(call->server, call->inode, &attributes);
		valid_seconds = attributes_valid_seconds(call->server, call->inode);
	}
	if (call_end(call, result))
		fuse_reply_attr(call->request, &attributes, valid_seconds);
}

static void on_getattr(fuse_req_t request, fuse_ino_t number, struct fuse_file_info *file)
{
	struct call call;
	reply_attributes(&call, call_begin(&call, request, number));
}

/* The bits of the inode's mode that a change by this caller clears. */
static uint32_t setid_bits_to_clear(struct call *call)
{
	const struct inode_record *record = &call->inode->record;
	if (S_ISDIR(record->mode))
		return 0;
	bool loses_group =
		record->mode & S_ISGID && (record->mode & S_IXGRP || !call_may_keep_setgid(call, record->gid));
	return record->mode & (S_ISUID | (loses_group ? S_ISGID : 0));
}

static int clear_mode_bits(struct call *call, uint32_t bits)
{
	struct stat attributes = {.st_mode = call->inode->record.mode & ~bits};
	return bits ? fs_setattr(call->fs, call->inode, &attributes, SET_MODE) : 0;
}

int attributes_clear_setid(struct call *call)
{
	uint32_t bits = setid_bits_to_clear(call);
	int result = clear_mode_bits(call, bits);
	if (bits)
		server_invalidate_attributes(call->server, call->inode->number);
	return result;
}

/*
 * The kernel sends an empty SETATTR in two cases. One is chown(-1, -1), which anybody may call; it clears the set-ID
 * bits only if the caller could chmod the file. The other comes before a write or fallocate that removes set-ID bits or
 * capabilities; those requests clear the bits themselves.
 */
static bool must_clear_setid(struct call *call, int which)
{
	struct kernel_inode *kinode = kernel_inode_find(call->server, call->inode->number);
	bool precedes_write = kinode && kinode->capabilities_removed;
	if (kinode)
		kinode->capabilities_removed = false;
	if (protocol_asks_to_clear_setid())
		return true;
	if (which || (precedes_write && callers_is_capable(call, CAP_FSETID)))
		return false;
	return callers_is_capable(call, CAP_FOWNER) || call->caller.uid == call->inode->record.uid;
}

static unsigned fields_of(int which)
{
	return (which & FUSE_SET_ATTR_MODE ? SET_MODE : 0U) | (which & FUSE_SET_ATTR_UID ? SET_UID : 0U) |
	       (which & FUSE_SET_ATTR_GID ? SET_GID : 0U) | (which & FUSE_SET_ATTR_SIZE ? SET_SIZE : 0U) |
	       (which & FUSE_SET_ATTR_ATIME ? SET_ATIME : 0U) | (which & FUSE_SET_ATTR_MTIME ? SET_MTIME : 0U);
}

static int set_attributes(struct call *call, const struct stat *attributes, unsigned fields)
{
	/*
	 * Writeback of mapped pages sets the mtime, so earlier stores must arrive before a given mtime is set. During a
	 * truncation the kernel holds writeback back.
	 */
	if ((fields & (SET_MTIME | SET_SIZE)) == SET_MTIME && attributes->st_mtim.tv_nsec != UTIME_NOW)
		flush_mapped_pages(call->server, call->inode);
	int result = fs_setattr(call->fs, call->inode, attributes, fields);
	if (result == 0 && fields & SET_SIZE)
		holes_note_dropped(call->server, call->inode, (uint64_t)attributes->st_size, UINT64_MAX);
	return result;
}

static void on_setattr(fuse_req_t request, fuse_ino_t number, struct stat *attributes, int which,
		       struct fuse_file_info *file)
{
	if (which & FUSE_SET_ATTR_ATIME_NOW)
		attributes->st_atim.tv_nsec = UTIME_NOW;
	if (which & FUSE_SET_ATTR_MTIME_NOW)
		attributes->st_mtim.tv_nsec = UTIME_NOW;
	struct call call;
	int result = call_begin(&call, request, number);
	if (result == 0 && must_clear_setid(&call, which))
		result = clear_mode_bits(&call, setid_bits_to_clear(&call));
	if (result == 0)
		result = set_attributes(&call, attributes, fields_of(which));
	if (result == 0 && which & FUSE_SET_ATTR_SIZE &&
	    (call.server->synchronous || (file && handle_of(file)->synchronous)))
		result = sync_inode(call.server, call.inode);
	reply_attributes(&call, result);
}

static void on_statfs(fuse_req_t request, fuse_ino_t number)
{
	struct statvfs statistics;
	struct call call;
	int result = call_begin(&call, request, number ? number : ROOT_INODE);
	if (!result)
		fs_statfs_for(call.fs, policy_copies(&call.inode->record.policy), &statistics);
	if (call_end(&call, result))
		fuse_reply_statfs(request, &statistics);
}

/* `name` NULL asks for the list. */
static void read_xattrs(fuse_req_t request, fuse_ino_t number, const char *name, size_t size)
{
	char *buffer = reallocate(NULL, size);
	struct call call;
	int result = call_begin(&call, request, number);
	if (result == 0 && !name && call.inode->record.flags & INODE_HAS_XATTRS)
		callers_check_capability(&call, CAP_SYS_ADMIN);
	if (result == 0)
		result = name ? fs_getxattr(call.fs, call.inode, name, buffer, size)
			      : fs_listxattr(call.fs, &call.caller, call.inode, buffer, size);
	if (call_end(&call, result)) {
		if (size)
			fuse_reply_buf(request, buffer, (size_t)result);
		else
			fuse_reply_xattr(request, (size_t)result);
	}
	free(buffer);
}

static void on_listxattr(fuse_req_t request, fuse_ino_t number, size_t size)
{
	read_xattrs(request, number, NULL, size);
}

static void on_setxattr(fuse_req_t request, fuse_ino_t number, const char *name, const char *value, size_t size,
			int flags)
{
	struct call call;
	int result = call_begin(&call, request, number);
	/* Setting an access ACL is a chmod, which clears set-group-ID if the caller is not in the file's group. */
	if (result == 0 && strcmp(name, ACL_ACCESS_NAME) == 0 && call.inode->record.mode & S_ISGID &&
	    !call_may_keep_setgid(&call, call.inode->record.gid))
		result = clear_mode_bits(&call, S_ISGID);
	if (layout_is_xattr(name))
		callers_check_capability(&call, CAP_FOWNER);
	if (result == 0)
		result = fs_setxattr(call.fs, &call.caller, call.inode, name, value, size, flags);
	call_reply(&call, result);
}

static void on_removexattr(fuse_req_t request, fuse_ino_t number, const char *name)
{
	struct call call;
	int result = call_begin(&call, request, number);
	if (layout_is_xattr(name))
		callers_check_capability(&call, CAP_FOWNER);
	if (result == 0)
		result = fs_removexattr(call.fs, &call.caller, call.inode, name);
	struct kernel_inode *kinode = kernel_inode_find(call.server, number);
	if (result == 0 && kinode && kinode->writers && strcmp(name, XATTR_NAME_CAPS) == 0)
		kinode->capabilities_removed = true;
	call_reply(&call, result);
}

void attributes_register(struct fuse_lowlevel_ops *operations)
{
	operations->getattr = on_getattr;
	operations->setattr = on_setattr;
	operations->statfs = on_statfs;
	operations->getxattr = read_xattrs;
	operations->listxattr = on_listxattr;
	operations->setxattr = on_setxattr;
	operations->removexattr = on_removexattr;
}
