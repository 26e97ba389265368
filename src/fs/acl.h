/*
 * POSIX access control lists, stored as xattrs. The kernel enforces them. This module keeps an inode's access ACL in
 * step with its mode, and lets new inodes inherit their directory's default ACL.
 */
#pragma once

#include "fs/fs.h"
#include "meta/xattr.h"

#define ACL_ACCESS_NAME "system.posix_acl_access"
#define ACL_DEFAULT_NAME "system.posix_acl_default"

bool acl_is_valid(const void *value, size_t length);

/* Sets the permission bits of `mode` from a valid ACL. Returns whether the ACL holds more than those bits can. */
bool acl_to_mode(const void *value, size_t length, uint32_t *mode);

/* For chmod: adds the inode's access ACL, updated to `mode`, to `txn`, if it has one. Hold `changing`; may sleep. */
MUST_USE int acl_follow_mode(struct fs *fs, struct txn *txn, struct inode *inode, uint32_t mode);

struct identity {
	uint32_t uid;
	struct bytes groups; /* of uint32_t */
};

bool identity_has_group(const struct identity *who, uint32_t gid);
/* As the kernel would decide for a user without privileges: 0 if all of R_OK, W_OK and X_OK in `wanted` are granted, or
 * -EACCES. Hold no inode's lock; may sleep. */
MUST_USE int acl_check(struct fs *fs, struct inode *inode, const struct identity *who, unsigned wanted);

/* The ACLs that a new inode inherits. Zero is none. */
struct acl_inherited {
	struct bytes access, defaults;
};

/* Masks `mode` by the directory's default ACL, or else by the umask. Hold no inode's lock; may sleep. */
MUST_USE int acl_inherit(struct fs *fs, struct inode *directory, uint32_t umask, uint32_t *mode,
			 struct acl_inherited *inherited);
uint64_t acl_inherited_bytes(const struct acl_inherited *inherited); /* for fs_admit */
void acl_inherited_put(struct fs *fs, struct txn *txn, struct inode *inode, const struct acl_inherited *inherited);
void acl_inherited_free(struct acl_inherited *inherited);
