#include "maint/stripe.h"

#include "place/devices.h"
#include "place/groups.h"

int stripe_is_formed(struct fs *fs, struct inode **inodes, unsigned count, uint32_t unit_blocks, bool learned)
{
	uint64_t number = inodes[0]->record.group;
	for (unsigned column = 0; column < count; column++)
		if (!number || inodes[column]->record.group != number || inodes[column]->record.column != column ||
		    !(inodes[column]->record.flags & INODE_LEARNED) == learned)
			return false;
	struct group_record group;
	int result = group_get(&fs->meta, number, &group);
	if (result)
		return result == -ENOENT ? false : result;
	unsigned devices = (unsigned)__builtin_popcountll(devices_for_data(&fs->space));
	return group.width == count && group.unit_blocks == unit_blocks && group.lanes == MIN(count, devices);
}

int stripe_form(struct fs *fs, struct inode **inodes, unsigned count, uint32_t unit_blocks, bool learned)
{
	int result = stripe_is_formed(fs, inodes, count, unit_blocks, learned);
	if (result)
		return MIN(result, 0);
	/* Data that is still on its way would land in the new bands, apart from the rest. */
	for (unsigned index = 0; result == 0 && index < count; index++)
		result = writeback_delayed_blocks(inodes[index]) ? writeback_flush(&fs->writer, inodes[index]) : 0;
	if (result == 0)
		result = fs_admit(fs, (uint64_t)count * COST_GROUP_MEMBER, ADMIT_GROWTH);
	return result ? result : group_form(&fs->placer, inodes, count, unit_blocks, learned);
}

int stripe_interleave(struct fs *fs, uint64_t number, const struct sections *sections)
{
	struct inode *inode;
	int result = inode_get(&fs->meta, number, &inode);
	if (result)
		return result;
	result = fs_admit(fs, sections_cost(sections), ADMIT_GROWTH);
	result = result ? result : sections_set(&fs->meta, inode, sections);
	inode_put(&fs->meta, inode);
	return result;
}

int stripe_leave_learned(struct fs *fs, struct inode *inode)
{
	int result = fs_admit(fs, 0, ADMIT_CHANGE);
	if (result || !(inode->record.flags & INODE_LEARNED))
		return result;
	result = group_leave(&fs->placer, inode);
	if (result)
		return result;
	inode->record.flags &= ~(uint32_t)(INODE_LEARNED | INODE_INTERLEAVED);
	inode->record.policy.layout = LAYOUT_CONTIGUOUS;
	inode->record.policy.stripe_unit_blocks = 0;
	inode_commit(&fs->meta, &(struct txn){0}, inode);
	return 0;
}
