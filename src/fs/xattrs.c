/* The xattr system calls: namespaces, flags, and what an access control list does to the mode. */
#include "fs/acl.h"
#include "fs/layout.h"
#include "fs/protection.h"

#include <sys/xattr.h>

#define TRUSTED_PREFIX "trusted."

static bool starts_with(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) == 0;
}

static bool is_acl(const char *name)
{
	return strcmp(name, ACL_ACCESS_NAME) == 0 || strcmp(name, ACL_DEFAULT_NAME) == 0;
}

static int check_namespace(const char *name)
{
	static const char *const prefixes[] = {"user.", "security.", TRUSTED_PREFIX};
	for (size_t index = 0; index < COUNT_OF(prefixes); index++)
		if (starts_with(name, prefixes[index]))
			return name[strlen(prefixes[index])] ? 0 : -EINVAL;
	return is_acl(name) ? 0 : -EOPNOTSUPP;
}

static int read_value(struct fs *fs, struct inode *inode, const char *name, void *value, size_t size)
{
	struct xattr_place place;
	int result = xattr_find(&fs->meta, inode, name, &place);
	if (result == 0 && size)
		result = size < place.record.value_length ? -ERANGE : xattr_read(&fs->meta, inode, &place, value);
	return result < 0 ? result : (int)place.record.value_length;
}

int fs_getxattr(struct fs *fs, struct inode *inode, const char *name, void *value, size_t size)
{
	if (layout_is_xattr(name))
		return layout_getxattr(fs, inode, name, value, size);
	int result = check_namespace(name);
	if (result < 0)
		return result;
	if (!(inode->record.flags & INODE_HAS_XATTRS))
		return -ENODATA;
	mutex_lock(fs->runtime, &inode->changing);
	result = read_value(fs, inode, name, value, size);
	mutex_unlock(fs->runtime, &inode->changing);
	return result;
}

int fs_listxattr(struct fs *fs, const struct caller *caller, struct inode *inode, char *names, size_t size)
{
	struct xattr_place place = {0};
	size_t total = 0;
	int result;
	while ((result = xattr_next(&fs->meta, inode, &place)) == 0) {
		if (!caller_is_root(caller) && starts_with(place.record.name, TRUSTED_PREFIX))
			continue;
		size_t length = strlen(place.record.name) + 1;
		if (size && total + length > size)
			return -ERANGE;
		if (total + length > INT32_MAX)
			return -E2BIG;
		if (size)
			memcpy(names + total, place.record.name, length);
		total += length;
	}
	return result == -ENOENT ? (int)total : result;
}

/* With `changing` held. A NULL `value` removes the attribute. */
static int change_value(struct fs *fs, struct inode *inode, const char *name, const void *value, size_t size, int flags)
{
	struct xattr_place place;
	int result = xattr_find(&fs->meta, inode, name, &place);
	if (result == 0 && flags & XATTR_CREATE)
		return -EEXIST;
	if (result < 0 && (result != -ENODATA || flags & XATTR_REPLACE))
		return result;
	if (value && place.crowded)
		return -ENOSPC;
	struct txn txn = {0};
	if (!value || (strcmp(name, ACL_ACCESS_NAME) == 0 && !acl_to_mode(value, size, &inode->record.mode)))
		xattr_remove(&txn, inode, &place);
	else
		xattr_put(&txn, inode, &place, value, size);
	inode->record.ctime = fs->runtime->wall_time(fs->runtime);
	inode_commit(&fs->meta, &txn, inode);
	return 0;
}

static int check_value(const struct inode *inode, const char *name, const void *value, size_t size)
{
	if (size > XATTR_BYTES_MAX)
		return -E2BIG;
	if (is_acl(name) && !acl_is_valid(value, size))
		return -EINVAL;
	return strcmp(name, ACL_DEFAULT_NAME) == 0 && !S_ISDIR(inode->record.mode) ? -EACCES : 0;
}

static int change(struct fs *fs, const struct caller *caller, struct inode *inode, const char *name, const void *value,
		  size_t size, int flags)
{
	if (protection_check_change(inode))
		return -EPERM;
	if (layout_is_xattr(name))
		return layout_setxattr(fs, caller, inode, name, value, size);
	int result = check_namespace(name);
	if (result == 0 && value)
		result = check_value(inode, name, value, size);
	if (result == 0)
		result = value ? fs_admit(fs, cost_of_xattr(size), ADMIT_GROWTH) : fs_admit(fs, 0, ADMIT_DELETION);
	if (result < 0)
		return result;
	mutex_lock(fs->runtime, &inode->changing);
	result = change_value(fs, inode, name, value, size, flags);
	mutex_unlock(fs->runtime, &inode->changing);
	return result;
}

int fs_setxattr(struct fs *fs, const struct caller *caller, struct inode *inode, const char *name, const void *value,
		size_t size, int flags)
{
	return change(fs, caller, inode, name, size ? value : "", size, flags);
}

int fs_removexattr(struct fs *fs, const struct caller *caller, struct inode *inode, const char *name)
{
	int result = change(fs, caller, inode, name, NULL, 0, XATTR_REPLACE);
	return result == -ENODATA && is_acl(name) ? 0 : result;
}
