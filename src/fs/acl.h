/*
 * POSIX access control lists, in the form of their xattrs. The kernel enforces them; this keeps them in step with the
 * mode, and passes a directory's default list on.
 */
#pragma once

#include "fs/fs.h"
#include "meta/xattr.h"

#define ACL_ACCESS_NAME "system.posix_acl_access"
#define ACL_DEFAULT_NAME "system.posix_acl_default"

bool acl_is_valid(const void *value, size_t length);

/* Sets the permission bits of `mode` from a valid list. Returns whether the list says more than they can. */
bool acl_to_mode(const void *value, size_t length, uint32_t *mode);

/* Adds to `txn` the inode's access list, if it has one, as it is under `mode`. With `changing` held; may sleep. */
MUST_USE int acl_follow_mode(struct fs *fs, struct txn *txn, struct inode *inode, uint32_t mode);

/* What a new inode gets. Zero is no lists. */
struct acl_heritage {
	struct bytes access, defaults;
};

/* Narrows `mode` by the directory's default list, or else by the umask. With no gate held; may sleep. */
MUST_USE int acl_inherit(struct fs *fs, struct inode *directory, uint32_t umask, uint32_t *mode,
			 struct acl_heritage *heritage);
uint64_t acl_heritage_bytes(const struct acl_heritage *heritage); /* for fs_admit */
void acl_heritage_put(struct fs *fs, struct txn *txn, struct inode *inode, const struct acl_heritage *heritage);
void acl_heritage_free(struct acl_heritage *heritage);
