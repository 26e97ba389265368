#include "place/groups.h"

#include "place/claims.h"
#include "place/devices.h"

/* A directory's group is widened only while its first file is short, since the blocks that it has no longer fit in. */
enum { ADOPTED_MAX = 256, YOUNG_UNITS = 4 };
static const uint64_t young_bytes = 4 * MIB;
static const uint32_t default_unit_blocks = BLOCKS_IN(MIB);

static int delete_bands(struct placer *placer, struct txn *txn, uint64_t group)
{
	struct meta *meta = placer->meta;
	struct item item;
	int result;
	for (uint64_t next = 0; !(result = store_seek(meta->store, ITEM_BAND, group, next, &item));
	     next = item.key.low + 1)
		txn_delete(txn, item.key);
	claims_trim(placer, group, 0);
	return result == -ENOENT ? 0 : result;
}

int group_forget_bands(struct placer *placer, uint64_t group)
{
	if (!group)
		return 0;
	struct meta *meta = placer->meta;
	struct txn txn = {0};
	mutex_lock(meta->runtime, &meta->grouping);
	int result = delete_bands(placer, &txn, group);
	store_commit(meta->store, &txn);
	mutex_unlock(meta->runtime, &meta->grouping);
	return result;
}

int group_move_lane(struct placer *placer, uint64_t number, unsigned lane, unsigned device)
{
	struct meta *meta = placer->meta;
	struct txn txn = {0};
	struct group_record group;
	mutex_lock(meta->runtime, &meta->grouping);
	int result = group_get(meta, number, &group);
	result = result ? result : delete_bands(placer, &txn, number);
	if (!result) {
		group.devices[lane] = (uint16_t)device;
		TXN_PUT(&txn, item_key(ITEM_GROUP, number, 0), group, &group);
	}
	store_commit(meta->store, &txn);
	mutex_unlock(meta->runtime, &meta->grouping);
	return result == -ENOENT ? 0 : result;
}

static int leave(struct placer *placer, struct inode *inode)
{
	struct meta *meta = placer->meta;
	uint64_t number = inode->record.group;
	if (!number)
		return 0;
	struct txn txn = {0};
	struct group_record group;
	int result = group_get(meta, number, &group);
	if (!result && group.members > 1) {
		group.members--;
		TXN_PUT(&txn, item_key(ITEM_GROUP, number, 0), group, &group);
	} else if (!result) {
		txn_delete(&txn, item_key(ITEM_GROUP, number, 0));
		result = delete_bands(placer, &txn, number);
	}
	if (result && result != -ENOENT) {
		txn_abandon(&txn);
		return result;
	}
	txn_delete(&txn, item_key(ITEM_COLUMN, number, inode->record.column));
	inode->record.group = inode->record.column = 0;
	inode_commit(meta, &txn, inode);
	return 0;
}

int group_leave(struct placer *placer, struct inode *inode)
{
	struct meta *meta = placer->meta;
	if (!inode->record.group)
		return 0;
	mutex_lock(meta->runtime, &meta->grouping);
	int result = leave(placer, inode);
	mutex_unlock(meta->runtime, &meta->grouping);
	return result;
}

static uint64_t new_group(struct meta *meta, struct txn *txn)
{
	uint64_t number = meta->volume.next_id++;
	volume_save(meta, txn);
	return number;
}

static void join(struct placer *placer, struct txn *txn, struct inode *inode, uint64_t number,
		 struct group_record *group)
{
	struct meta *meta = placer->meta;
	struct column_record column = {inode->number};
	inode->record.group = number;
	inode->record.column = group->members++;
	inode->record.policy.layout = LAYOUT_STRIPED;
	inode->record.policy.stripe_unit_blocks = group->unit_blocks;
	group->width = (uint16_t)MAX(group->width, group->members);
	claims_trim_file(placer, inode->number, 0);
	TXN_PUT(txn, item_key(ITEM_COLUMN, number, inode->record.column), column, &column);
	TXN_PUT(txn, item_key(ITEM_GROUP, number, 0), group, group);
	inode_save(meta, txn, inode);
}

static int check_members(struct inode **inodes, unsigned count)
{
	for (unsigned index = 0; index < count; index++) {
		if (!inodes[index]->record.links)
			return -ENOENT;
		for (unsigned other = 0; other < index; other++)
			if (inodes[other] == inodes[index])
				return -EINVAL;
	}
	return 0;
}

int group_form(struct placer *placer, struct inode **inodes, unsigned count, uint32_t unit_blocks, bool learned)
{
	struct meta *meta = placer->meta;
	if (!count || count > GROUP_WIDTH_MAX || !unit_blocks || unit_blocks > STRIPE_UNIT_BLOCKS_MAX)
		return -EINVAL;
	mutex_lock(meta->runtime, &meta->grouping);
	int result = check_members(inodes, count);
	for (unsigned index = 0; index < count && !result; index++)
		result = leave(placer, inodes[index]);
	result = result ? result : check_members(inodes, count);
	if (!result) {
		struct txn txn = {0};
		struct group_record group = {.unit_blocks = unit_blocks};
		uint64_t number = new_group(meta, &txn);
		devices_for_lanes(placer, &inodes[0]->record.policy, &group);
		group.lanes = (uint16_t)MIN(group.lanes, count);
		for (unsigned index = 0; index < count; index++) {
			inodes[index]->record.flags &= ~(uint32_t)(INODE_LEARNED | INODE_UNSTRIPED | INODE_INTERLEAVED);
			inodes[index]->record.flags |= learned ? INODE_LEARNED : 0;
			join(placer, &txn, inodes[index], number, &group);
		}
		store_commit(meta->store, &txn);
	}
	mutex_unlock(meta->runtime, &meta->grouping);
	return result;
}

static bool is_young(struct meta *meta, uint64_t number, const struct group_record *group)
{
	unsigned column = 0;
	uint64_t first;
	struct inode *inode;
	if (group_next_member(meta, number, &column, &first) || inode_get(meta, first, &inode))
		return false;
	bool young = inode->size <= MAX(young_bytes, (uint64_t)YOUNG_UNITS * group->unit_blocks * BLOCK_BYTES);
	inode_put(meta, inode);
	return young;
}

static bool takes_another(struct meta *meta, uint64_t number, const struct group_record *group,
			  const struct policy *policy)
{
	unsigned column = group->members;
	uint64_t inode;
	if (group_next_member(meta, number, &column, &inode) != -ENOENT)
		return false;
	return group->members < group->width ||
	       (!policy->stripe_width && group->width < ADOPTED_MAX && is_young(meta, number, group));
}

int group_adopt(struct placer *placer, struct inode *directory, struct inode *inode)
{
	struct meta *meta = placer->meta;
	struct txn txn = {0};
	struct group_record group;
	mutex_lock(meta->runtime, &meta->grouping);
	struct policy policy = directory->record.policy;
	uint32_t unit_blocks = policy.stripe_unit_blocks ? policy.stripe_unit_blocks : default_unit_blocks;
	uint64_t number = directory->record.group;
	bool open = !group_get(meta, number, &group) && group.unit_blocks == unit_blocks &&
		    takes_another(meta, number, &group, &policy);
	int result = open && group.members == group.width ? delete_bands(placer, &txn, number) : 0;
	if (!result && inode->record.links && !inode->record.group) {
		if (!open) {
			group = (struct group_record){.unit_blocks = unit_blocks,
						      .width = (uint16_t)MAX(policy.stripe_width, 2)};
			devices_for_lanes(placer, &policy, &group);
			directory->record.group = number = new_group(meta, &txn);
			inode_save(meta, &txn, directory);
		}
		join(placer, &txn, inode, number, &group);
	}
	store_commit(meta->store, &txn);
	mutex_unlock(meta->runtime, &meta->grouping);
	return result;
}
