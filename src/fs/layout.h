/*
 * Reading and changing an inode's layout policy, for `platterfs layout` and for the xattrs user.platterfs.NAME.
 * listxattr does not show those, so programs that copy xattrs leave them alone. Setting a policy moves no data.
 */
#pragma once

#include "fs/fs.h"
#include "fs/layout_settings.h"

#define LAYOUT_XATTR_PREFIX "user.platterfs."

/* The inode's policy, with the unit and width of its group or its sections, if it has either. */
MUST_USE int layout_get(struct fs *fs, const struct inode *inode, struct policy *policy);
/* A setting that was given to an inode does not follow the inode's directory. */
enum layout_origin {
	LAYOUT_GIVEN,
	LAYOUT_FROM_ABOVE, /* of a recursive change: a value that it changes is no longer given */
	LAYOUT_WITHDRAWN,
};

/* Applies all of these NAME=VALUE, or none. The caller has checked the rights. */
MUST_USE int layout_change(struct fs *fs, struct inode *inode, const char *const *assignments, size_t count,
			   enum layout_origin origin, struct error *error);

static inline MUST_USE int layout_set(struct fs *fs, struct inode *inode, const char *const *assignments, size_t count,
				      struct error *error)
{
	return layout_change(fs, inode, assignments, count, LAYOUT_GIVEN, error);
}

static inline bool layout_is_xattr(const char *name)
{
	return strncmp(name, LAYOUT_XATTR_PREFIX, strlen(LAYOUT_XATTR_PREFIX)) == 0;
}

/* As fs_getxattr and fs_setxattr, for names with the prefix. A NULL `value` restores the default. */
MUST_USE int layout_getxattr(struct fs *fs, struct inode *inode, const char *name, void *value, size_t size);
MUST_USE int layout_setxattr(struct fs *fs, const struct caller *caller, struct inode *inode, const char *name,
			     const void *value, size_t size);
