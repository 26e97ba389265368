/* What the caller of a control request may touch. */
#include "ctl/request.h"

/* A request may name thousands of inodes, so the walk from each up to the mount's root is bounded. */
enum { LEVELS_BELOW_MOUNT_MAX = 256 };

bool ctl_is_administrator(const struct ctl_call *call)
{
	return caller_is_root(call->caller) || (call->host->owner != 0 && call->caller->uid == call->host->owner);
}

uint32_t ctl_owner_filter(const struct ctl_call *call)
{
	return ctl_is_administrator(call) ? ANY_OWNER : call->caller->uid;
}

/* The inode at that path from the volume's root, or 0. It overwrites `path`. */
static uint64_t resolve(struct fs *fs, char *path)
{
	uint64_t number = ROOT_INODE;
	for (const char *name; number && (name = strsep(&path, "/"));) {
		struct inode *directory, *inode;
		if (!*name)
			continue;
		if (inode_get(&fs->meta, number, &directory) < 0)
			return 0;
		number = fs_lookup(fs, directory, name, &inode) == 0 ? inode->number : 0;
		inode_put(&fs->meta, number ? inode : NULL);
		inode_put(&fs->meta, directory);
	}
	return number;
}

static void learn_mount(struct ctl_call *call)
{
	if (call->mount.known)
		return;
	call->mount.known = call->mount.writable = true;
	call->mount.root = ROOT_INODE;
	if (ctl_is_administrator(call) || !call->host->find_mount)
		return;
	struct ctl_mount mount = call->host->find_mount(call->host, call->caller, call->inode->number);
	call->mount.writable = mount.writable;
	call->mount.root = mount.root ? resolve(call->fs, mount.root) : 0;
	free(mount.root);
}

bool ctl_mount_is_writable(struct ctl_call *call)
{
	learn_mount(call);
	return call->mount.writable;
}

uint64_t ctl_mount_root(struct ctl_call *call)
{
	learn_mount(call);
	return call->mount.root;
}

bool ctl_reaches(struct ctl_call *call, uint64_t number)
{
	if (number == call->inode->number || ctl_mount_root(call) == ROOT_INODE)
		return true;
	for (unsigned level = 0; number != call->mount.root; level++) {
		struct inode *inode;
		if (number == ROOT_INODE || level == LEVELS_BELOW_MOUNT_MAX ||
		    inode_get(&call->fs->meta, number, &inode) < 0)
			return false;
		number = inode->record.parent;
		inode_put(&call->fs->meta, inode);
	}
	return number != 0;
}

bool ctl_owns(struct ctl_call *call, const struct inode *inode)
{
	return ctl_is_administrator(call) ||
	       (call->caller->uid == inode->record.uid && ctl_reaches(call, inode->number));
}

void ctl_drop_unreached(struct ctl_call *call)
{
	for (size_t index = 0; index < call->count; index++)
		if (!ctl_reaches(call, call->inodes[index]))
			call->inodes[index] = ID_MAX;
}

json_t *ctl_owned_path(struct ctl_call *call, uint64_t number)
{
	struct inode *inode;
	if (inode_get(&call->fs->meta, number, &inode))
		return NULL;
	char *path = ctl_owns(call, inode) ? fs_path(call->fs, number) : NULL;
	json_t *name = path ? ctl_name(path) : json_null();
	inode_put(&call->fs->meta, inode);
	free(path);
	return name;
}
