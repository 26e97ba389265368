#include "fs/acl.h"

#include <endian.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>

enum { HEADER_BYTES = sizeof(struct posix_acl_xattr_header), ENTRY_BYTES = sizeof(struct posix_acl_xattr_entry) };
enum { CLASS_OTHER, CLASS_GROUP, CLASS_OWNER, CLASSES, CLASS_BITS = 3, CLASS_MASK = 7 };

static struct posix_acl_xattr_entry entry_at(const void *value, size_t offset)
{
	struct posix_acl_xattr_entry entry;
	memcpy(&entry, (const uint8_t *)value + offset, sizeof entry);
	return entry;
}

/* The offset of the entry with this tag, or 0. */
static size_t find_tag(const void *value, size_t length, unsigned tag)
{
	for (size_t offset = HEADER_BYTES; offset < length; offset += ENTRY_BYTES)
		if (le16toh(entry_at(value, offset).e_tag) == tag)
			return offset;
	return 0;
}

/* The offset of the entry that mirrors the mode's bits for owner, group or others; or 0. */
static size_t find_class(const void *value, size_t length, unsigned class)
{
	static const unsigned tags[CLASSES] = {ACL_OTHER, ACL_GROUP_OBJ, ACL_USER_OBJ};
	size_t mask = class == CLASS_GROUP ? find_tag(value, length, ACL_MASK) : 0;
	return mask ? mask : find_tag(value, length, tags[class]);
}

bool acl_is_valid(const void *value, size_t length)
{
	struct posix_acl_xattr_header header;
	if (length < HEADER_BYTES || (length - HEADER_BYTES) % ENTRY_BYTES)
		return false;
	memcpy(&header, value, sizeof header);
	return le32toh(header.a_version) == POSIX_ACL_XATTR_VERSION && find_class(value, length, CLASS_OTHER) &&
	       find_class(value, length, CLASS_GROUP) && find_class(value, length, CLASS_OWNER);
}

bool acl_to_mode(const void *value, size_t length, uint32_t *mode)
{
	*mode &= ~(uint32_t)ACCESSPERMS;
	for (unsigned class = 0; class < CLASSES; class ++) {
		uint32_t permissions = le16toh(entry_at(value, find_class(value, length, class)).e_perm);
		*mode |= (permissions & CLASS_MASK) << class * CLASS_BITS;
	}
	return length > HEADER_BYTES + CLASSES * ENTRY_BYTES;
}

static void apply_mode(struct bytes *list, uint32_t mode)
{
	for (unsigned class = 0; class < CLASSES; class ++) {
		size_t offset = find_class(list->data, list->length, class);
		struct posix_acl_xattr_entry entry = entry_at(list->data, offset);
		entry.e_perm = htole16(mode >> class * CLASS_BITS & CLASS_MASK);
		memcpy(list->data + offset, &entry, sizeof entry);
	}
}

/* Reads the ACL of that name. `list` stays empty if the inode has none. */
static int load(struct fs *fs, struct inode *inode, const char *name, struct xattr_place *place, struct bytes *list)
{
	int result = xattr_find(&fs->meta, inode, name, place);
	if (result < 0)
		return result == -ENODATA ? 0 : result;
	result = xattr_read(&fs->meta, inode, place, bytes_extend(list, place->record.value_length));
	if (result == 0 && !acl_is_valid(list->data, list->length))
		return store_damaged(&fs->store, item_key(ITEM_XATTR, inode->number, place->offset));
	return result;
}

int acl_follow_mode(struct fs *fs, struct txn *txn, struct inode *inode, uint32_t mode)
{
	struct xattr_place place;
	struct bytes list = {0};
	int result = load(fs, inode, ACL_ACCESS_NAME, &place, &list);
	if (result == 0 && list.length) {
		apply_mode(&list, mode);
		xattr_put(txn, inode, &place, list.data, list.length);
	}
	bytes_free(&list);
	return result;
}

bool identity_has_group(const struct identity *who, uint32_t gid)
{
	ARRAY_EACH (const uint32_t, group, &who->groups)
		if (*group == gid)
			return true;
	return false;
}

/* For anybody but the owner. The mode's bits for the group are the list's mask. */
static bool list_grants(const struct bytes *list, const struct inode_record *record, const struct identity *who,
			unsigned wanted)
{
	bool in_group = !list->length && identity_has_group(who, record->gid), granted = in_group;
	for (size_t offset = HEADER_BYTES; offset < list->length; offset += ENTRY_BYTES) {
		struct posix_acl_xattr_entry entry = entry_at(list->data, offset);
		unsigned tag = le16toh(entry.e_tag);
		bool enough = !(wanted & ~(unsigned)le16toh(entry.e_perm));
		if (tag == ACL_USER && le32toh(entry.e_id) == who->uid)
			return enough && !(wanted & ~(record->mode >> CLASS_BITS));
		if ((tag == ACL_GROUP_OBJ || tag == ACL_GROUP) &&
		    identity_has_group(who, tag == ACL_GROUP ? le32toh(entry.e_id) : record->gid)) {
			in_group = true;
			granted |= enough;
		}
	}
	return in_group ? granted && !(wanted & ~(record->mode >> CLASS_BITS)) : !(wanted & ~record->mode);
}

int acl_check(struct fs *fs, struct inode *inode, const struct identity *who, unsigned wanted)
{
	struct xattr_place place;
	struct bytes list = {0};
	int result = 0;
	if (who->uid == inode->record.uid)
		return wanted & ~(inode->record.mode >> CLASS_OWNER * CLASS_BITS) ? -EACCES : 0;
	if (inode->record.flags & INODE_HAS_XATTRS) {
		mutex_lock(fs->runtime, &inode->changing);
		result = load(fs, inode, ACL_ACCESS_NAME, &place, &list);
		mutex_unlock(fs->runtime, &inode->changing);
	}
	result = result ? result : list_grants(&list, &inode->record, who, wanted) ? 0 : -EACCES;
	bytes_free(&list);
	return result;
}

int acl_inherit(struct fs *fs, struct inode *directory, uint32_t umask, uint32_t *mode, struct acl_inherited *inherited)
{
	if (S_ISLNK(*mode))
		return 0;
	struct bytes *defaults = &inherited->defaults;
	if (directory->record.flags & INODE_HAS_XATTRS) {
		struct xattr_place place;
		mutex_lock(fs->runtime, &directory->changing);
		int result = load(fs, directory, ACL_DEFAULT_NAME, &place, defaults);
		mutex_unlock(fs->runtime, &directory->changing);
		if (result < 0)
			return result;
	}
	if (!defaults->length) {
		*mode &= ~(umask & ACCESSPERMS);
		return 0;
	}
	uint32_t allowed = *mode;
	bool extended = acl_to_mode(defaults->data, defaults->length, &allowed);
	*mode &= allowed;
	if (extended) {
		bytes_append(&inherited->access, defaults->data, defaults->length);
		apply_mode(&inherited->access, *mode);
	}
	if (!S_ISDIR(*mode))
		bytes_free(defaults);
	return 0;
}

uint64_t acl_inherited_bytes(const struct acl_inherited *inherited)
{
	size_t longest = MAX(inherited->access.length, inherited->defaults.length);
	return longest ? 2 * cost_of_xattr(longest) : 0;
}

void acl_inherited_put(struct fs *fs, struct txn *txn, struct inode *inode, const struct acl_inherited *inherited)
{
	if (inherited->access.length) {
		struct xattr_place place = xattr_place_fresh(&fs->meta, ACL_ACCESS_NAME, 0);
		xattr_put(txn, inode, &place, inherited->access.data, inherited->access.length);
	}
	if (inherited->defaults.length) {
		struct xattr_place place = xattr_place_fresh(&fs->meta, ACL_DEFAULT_NAME, 1);
		xattr_put(txn, inode, &place, inherited->defaults.data, inherited->defaults.length);
	}
}

void acl_inherited_free(struct acl_inherited *inherited)
{
	bytes_free(&inherited->access);
	bytes_free(&inherited->defaults);
}
