#include "meta/group.h"

/* A directory's group takes in more members only while it is young, because widening it misplaces what it holds. */
enum { ADOPTED_MAX = 256, YOUNG_UNITS = 4 };
static const uint64_t young_bytes = 4 * MIB;
static const uint32_t default_unit_blocks = BLOCKS_IN(MIB);

int group_get(struct meta *meta, uint64_t group, struct group_record *record)
{
	struct item item;
	int result = group ? store_get(meta->store, item_key(ITEM_GROUP, group, 0), &item) : -ENOENT;
	return !result && group_decode(record, &item) ? store_damaged(meta->store, item.key) : result;
}

int group_next_member(struct meta *meta, uint64_t group, unsigned *slot, uint64_t *inode)
{
	struct item item;
	struct slot_record record;
	int result = store_seek(meta->store, ITEM_SLOT, group, *slot, &item);
	if (result)
		return result;
	if (slot_decode(&record, &item))
		return store_damaged(meta->store, item.key);
	*slot = (unsigned)item.key.low;
	*inode = record.inode;
	return 0;
}

int group_find_band(struct meta *meta, uint64_t group, unsigned lane, uint64_t virtual_block, uint64_t *virtual_first,
		    struct band_record *band)
{
	struct item item;
	int result = store_next(meta->store, item_key(ITEM_BAND, group, band_offset(lane, virtual_block)),
				item_key(ITEM_BAND, group, band_offset(lane, BAND_BLOCK_MAX)), &item);
	if (result)
		return result;
	if (band_decode(band, &item))
		return store_damaged(meta->store, item.key);
	*virtual_first = (item.key.low & BAND_BLOCK_MAX) + 1 - band->length;
	return 0;
}

static int delete_bands(struct meta *meta, struct txn *txn, uint64_t group)
{
	struct item item;
	int result;
	for (uint64_t next = 0; !(result = store_seek(meta->store, ITEM_BAND, group, next, &item));
	     next = item.key.low + 1)
		txn_delete(txn, item.key);
	claims_trim(meta->space, group, 0);
	return result == -ENOENT ? 0 : result;
}

int group_forget_bands(struct meta *meta, uint64_t group)
{
	struct txn txn = {0};
	gate_enter(meta->runtime, &meta->grouping);
	int result = delete_bands(meta, &txn, group);
	store_commit(meta->store, &txn);
	gate_leave(meta->runtime, &meta->grouping);
	return result;
}

int group_move_lane(struct meta *meta, uint64_t number, unsigned lane, unsigned device)
{
	struct txn txn = {0};
	struct group_record group;
	gate_enter(meta->runtime, &meta->grouping);
	int result = group_get(meta, number, &group);
	result = result ? result : delete_bands(meta, &txn, number);
	if (!result) {
		group.devices[lane] = (uint16_t)device;
		TXN_PUT(&txn, item_key(ITEM_GROUP, number, 0), group, &group);
	}
	store_commit(meta->store, &txn);
	gate_leave(meta->runtime, &meta->grouping);
	return result == -ENOENT ? 0 : result;
}

static int leave(struct meta *meta, struct inode *inode)
{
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
		result = delete_bands(meta, &txn, number);
	}
	if (result && result != -ENOENT) {
		txn_abandon(&txn);
		return result;
	}
	txn_delete(&txn, item_key(ITEM_SLOT, number, inode->record.slot));
	inode->record.group = inode->record.slot = 0;
	inode_commit(meta, &txn, inode);
	return 0;
}

int group_leave(struct meta *meta, struct inode *inode)
{
	if (!inode->record.group)
		return 0;
	gate_enter(meta->runtime, &meta->grouping);
	int result = leave(meta, inode);
	gate_leave(meta->runtime, &meta->grouping);
	return result;
}

/* The open devices, those with most room first; or the one that the policy names. */
static void choose_lanes(const struct meta *meta, const struct policy *policy, struct group_record *group)
{
	const struct space *space = meta->space;
	bool pinned = policy->has_device && !space->devices[policy->device].closed;
	for (unsigned device = 0; device < DEVICES_MAX; device++) {
		if (space->devices[device].closed || (pinned && device != policy->device))
			continue;
		unsigned place = group->lanes++;
		for (; place && space_device_free(space, group->devices[place - 1]) < space_device_free(space, device);
		     place--)
			group->devices[place] = group->devices[place - 1];
		group->devices[place] = (uint16_t)device;
	}
	group->lanes = MAX(group->lanes, 1);
}

static uint64_t new_group(struct meta *meta, struct txn *txn)
{
	uint64_t number = meta->volume.next_id++;
	volume_save(meta, txn);
	return number;
}

static void join(struct meta *meta, struct txn *txn, struct inode *inode, uint64_t number, struct group_record *group)
{
	struct slot_record slot = {inode->number};
	inode->record.group = number;
	inode->record.slot = group->members++;
	inode->record.policy.layout = LAYOUT_STRIPED;
	inode->record.policy.stripe_unit_blocks = group->unit_blocks;
	group->width = MAX(group->width, group->members);
	claims_trim(meta->space, inode->number, 0);
	TXN_PUT(txn, item_key(ITEM_SLOT, number, inode->record.slot), slot, &slot);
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

int group_form(struct meta *meta, struct inode **inodes, unsigned count, uint32_t unit_blocks)
{
	if (!count || count > GROUP_WIDTH_MAX || !unit_blocks || unit_blocks > STRIPE_UNIT_BLOCKS_MAX)
		return -EINVAL;
	gate_enter(meta->runtime, &meta->grouping);
	int result = check_members(inodes, count);
	for (unsigned index = 0; index < count && !result; index++)
		result = leave(meta, inodes[index]);
	result = result ? result : check_members(inodes, count);
	if (!result) {
		struct txn txn = {0};
		struct group_record group = {.unit_blocks = unit_blocks};
		uint64_t number = new_group(meta, &txn);
		choose_lanes(meta, &inodes[0]->record.policy, &group);
		group.lanes = (uint16_t)MIN(group.lanes, count);
		for (unsigned index = 0; index < count; index++)
			join(meta, &txn, inodes[index], number, &group);
		store_commit(meta->store, &txn);
	}
	gate_leave(meta->runtime, &meta->grouping);
	return result;
}

static bool is_young(struct meta *meta, uint64_t number, const struct group_record *group)
{
	unsigned slot = 0;
	uint64_t first;
	struct inode *inode;
	if (group_next_member(meta, number, &slot, &first) || inode_get(meta, first, &inode))
		return false;
	bool young = inode->size <= MAX(young_bytes, (uint64_t)YOUNG_UNITS * group->unit_blocks * BLOCK_BYTES);
	inode_put(meta, inode);
	return young;
}

static bool takes_another(struct meta *meta, uint64_t number, const struct group_record *group,
			  const struct policy *policy)
{
	unsigned slot = group->members;
	uint64_t inode;
	if (group_next_member(meta, number, &slot, &inode) != -ENOENT)
		return false;
	return group->members < group->width ||
	       (!policy->stripe_width && group->width < ADOPTED_MAX && is_young(meta, number, group));
}

int group_adopt(struct meta *meta, struct inode *directory, struct inode *inode)
{
	struct txn txn = {0};
	struct group_record group;
	gate_enter(meta->runtime, &meta->grouping);
	struct policy policy = directory->record.policy;
	uint32_t unit_blocks = policy.stripe_unit_blocks ? policy.stripe_unit_blocks : default_unit_blocks;
	uint64_t number = directory->record.group;
	bool open = !group_get(meta, number, &group) && group.unit_blocks == unit_blocks &&
		    takes_another(meta, number, &group, &policy);
	int result = open && group.members == group.width ? delete_bands(meta, &txn, number) : 0;
	if (!result && inode->record.links && !inode->record.group) {
		if (!open) {
			group = (struct group_record){.unit_blocks = unit_blocks, .width = MAX(policy.stripe_width, 2)};
			choose_lanes(meta, &policy, &group);
			directory->record.group = number = new_group(meta, &txn);
			inode_save(meta, &txn, directory);
		}
		join(meta, &txn, inode, number, &group);
	}
	store_commit(meta->store, &txn);
	gate_leave(meta->runtime, &meta->grouping);
	return result;
}
