#include "maint/stripe.h"

#include "meta/group.h"

enum { MEMBER_ITEM_BYTES = 256 };

static int is_formed(struct fs *fs, struct inode **inodes, unsigned count, uint32_t unit_blocks)
{
	uint64_t number = inodes[0]->record.group;
	for (unsigned slot = 0; slot < count; slot++)
		if (!number || inodes[slot]->record.group != number || inodes[slot]->record.slot != slot)
			return false;
	struct group_record group;
	int result = group_get(&fs->meta, number, &group);
	if (result)
		return result == -ENOENT ? false : result;
	unsigned devices = 0;
	for (unsigned device = 0; device < DEVICES_MAX; device++)
		devices += store_queue(&fs->store, device) && !fs->space.devices[device].closed;
	return group.width == count && group.unit_blocks == unit_blocks && group.lanes == MIN(count, devices);
}

int stripe_form(struct fs *fs, struct inode **inodes, unsigned count, uint32_t unit_blocks)
{
	int result = is_formed(fs, inodes, count, unit_blocks);
	if (result)
		return MIN(result, 0);
	/* Data that is still on its way would land in the new bands, apart from the rest. */
	for (unsigned index = 0; result == 0 && index < count; index++)
		result = data_delayed_blocks(inodes[index]) ? data_settle(&fs->data, inodes[index]) : 0;
	if (result == 0)
		result = fs_admit(fs, (uint64_t)count * MEMBER_ITEM_BYTES, ADMIT_GROWTH);
	if (result == 0)
		result = group_form(&fs->meta, inodes, count, unit_blocks);
	return result;
}
