#include "fs/copies.h"

#include "fs/protection.h"
#include "meta/directory.h"
#include "store/members.h"

/* A member that is away counts, since it may come back. */
static unsigned count_disks(const struct fs *fs)
{
	uint64_t devices = 0;
	for (unsigned device = 0; device < fs->pool->device_count; device++)
		if (pool_device_state(fs->pool, device) == MEMBER_ACTIVE &&
		    (space_device_is_open(&fs->space, device) || !pool_member_works(fs->pool, device)))
			devices |= UINT64_C(1) << device;
	return pool_count_disks(fs->pool, devices);
}

int copies_admit(struct fs *fs, unsigned copies, struct error *error)
{
	unsigned disks = count_disks(fs);
	if (copies > MAX(disks, 1))
		return error_set(
			error, -EINVAL,
			"%u copies need %u disks, and the volume has %u that take%s data (devices that share a "
			"drive count as one); add one with platterfs device add",
			copies, copies, disks, disks == 1 ? "s" : "");
	return store_want_mirrors(&fs->store, copies);
}

static bool is_given(const struct inode *inode)
{
	return inode->record.flags & INODE_COPIES_GIVEN;
}

bool copies_may_be_given(const struct inode *inode)
{
	return inode->record.policy.more_copies &&
	       !(inode->record.flags & (INODE_COPIES_GIVEN | INODE_COPIES_INHERITED));
}

static bool is_inherited(const struct inode *inode)
{
	return !is_given(inode) && !copies_may_be_given(inode);
}

void copies_set(struct inode *inode, unsigned copies)
{
	struct inode_record *record = &inode->record;
	record->flags |= is_inherited(inode) ? INODE_COPIES_INHERITED : 0;
	if (S_ISDIR(record->mode) && record->size && copies != policy_copies(&record->policy))
		record->outdated_copies =
			(uint8_t)((record->outdated_copies | 1U << record->policy.more_copies) & ~(1U << (copies - 1)));
	record->policy.more_copies = (uint8_t)(copies - 1);
}

static bool has_policy(const struct inode *inode)
{
	return S_ISREG(inode->record.mode) || S_ISDIR(inode->record.mode);
}

static bool is_outdated(const struct inode_record *child, const struct inode_record *directory)
{
	return directory->outdated_copies >> child->policy.more_copies & 1;
}

void copies_raise(struct inode *inode, const struct inode *model)
{
	if (has_policy(inode) && inode->record.policy.more_copies < model->record.policy.more_copies)
		copies_set(inode, policy_copies(&model->record.policy));
}

void copies_take_over(struct inode *inode, const struct inode *replaced)
{
	copies_raise(inode, replaced);
	if (has_policy(inode) && !is_inherited(replaced) &&
	    inode->record.policy.more_copies == replaced->record.policy.more_copies)
		inode->record.flags = (inode->record.flags & ~(uint32_t)INODE_COPIES_INHERITED) |
				      (replaced->record.flags & INODE_COPIES_GIVEN);
}

/* An inode with fewer copies than its old directory was set so on purpose, and keeps its number. */
void copies_follow_move(struct inode *inode, const struct inode *from, const struct inode *to)
{
	if (inode->record.policy.more_copies >= from->record.policy.more_copies ||
	    is_outdated(&inode->record, &from->record))
		copies_raise(inode, to);
}

/* A hard link may lie in a directory that wants the copies, and another owner has not agreed to lose them. */
static bool may_lose_copies(const struct inode *child, const struct inode_record *directory)
{
	return is_inherited(child) && (S_ISDIR(child->record.mode) || child->record.links == 1) &&
	       !protection_check_change(child) && (directory->uid == 0 || directory->uid == child->record.uid);
}

bool copies_would_follow(const struct inode *child, const struct inode *directory)
{
	const struct inode_record *above = &directory->record;
	return (child->record.policy.more_copies == above->policy.more_copies || is_outdated(&child->record, above)) &&
	       may_lose_copies(child, above);
}

static int pass_to_child(struct fs *fs, uint64_t parent, const struct inode_record *directory, uint64_t number)
{
	struct inode *child;
	int result = inode_get(&fs->meta, number, &child);
	if (result)
		return result == -ESTALE ? 0 : result;
	result = fs_admit(fs, COST_INODE, ADMIT_CHANGE);
	unsigned copies = policy_copies(&directory->policy);
	if (!result && has_policy(child) && !is_given(child) && is_outdated(&child->record, directory) &&
	    (policy_copies(&child->record.policy) < copies ||
	     (child->record.parent == parent && may_lose_copies(child, directory)))) {
		copies_set(child, copies);
		inode_commit(&fs->meta, &(struct txn){0}, child);
	}
	inode_put(&fs->meta, child);
	return result;
}

/* Uses the directory's setting as it was at the start. If that has changed by the end, another pass follows. */
int copies_pass_on(struct fs *fs, struct inode *directory)
{
	const struct inode_record start = directory->record;
	struct entry_record entry;
	int result;
	for (uint64_t cookie = 0; !(result = directory_next(&fs->meta, directory->number, &cookie, &entry));)
		if ((result = fs_check_background(fs)) ||
		    (result = pass_to_child(fs, directory->number, &start, entry.inode)))
			return result;
	result = result == -ENOENT ? fs_admit(fs, COST_INODE, ADMIT_CHANGE) : result;
	if (result)
		return result;
	if (directory->record.outdated_copies != start.outdated_copies ||
	    directory->record.policy.more_copies != start.policy.more_copies) {
		meta_raise_backlog(&fs->meta);
		return 0;
	}
	directory->record.outdated_copies = 0;
	inode_commit(&fs->meta, &(struct txn){0}, directory);
	return 0;
}
