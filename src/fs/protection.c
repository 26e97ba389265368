#include "fs/protection.h"

int protection_set(struct fs *fs, const struct caller *caller, struct inode *inode, uint32_t flags)
{
	if ((inode->record.flags & INODE_PROTECTIONS) == flags)
		return 0;
	if (!caller_is_root(caller))
		return -EPERM;
	/* No item grows, and on a full volume the flags must go before the file can. */
	int result = fs_admit(fs, 0, ADMIT_DELETION);
	if (result < 0)
		return result;
	gate_enter(fs->runtime, &inode->changing);
	inode->record.flags = (inode->record.flags & ~(uint32_t)INODE_PROTECTIONS) | flags;
	inode->record.ctime = fs->runtime->wall_time(fs->runtime);
	inode_commit(&fs->meta, &(struct txn){0}, inode);
	gate_leave(fs->runtime, &inode->changing);
	return 0;
}
