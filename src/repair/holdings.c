#include "repair/holdings.h"

#include "place/devices.h"
#include "space/spread.h"

/* A few files with many copies are no reason to arrange the whole volume for them. */
enum { FAIR_PART = 8 };

int inodes_next(struct fs *fs, uint64_t *number, struct inode_record *record)
{
	struct item item;
	int result = *number > ID_MAX ? -ENOENT
				      : store_next(&fs->store, item_key(ITEM_INODE, *number, 0),
						   item_key(ITEM_INODE, ID_MAX, 0), &item);
	if (result)
		return result;
	*number = key_id(item.key);
	return record && (key_type(item.key) != ITEM_INODE || inode_decode(record, &item)) ? -EBADMSG : 0;
}

static bool count_as_fixed(struct holdings *holdings, struct fs *fs, uint64_t number, const struct inode_record *record,
			   unsigned leaving)
{
	if (!record->policy.never_defragment && !(record->policy.has_device && inode_durable_maps(record) == 1))
		return false;
	uint64_t blocks[DEVICES_MAX + 1] = {0};
	EACH_COPY (copy, inode_durable_maps(record))
		(void)!devices_count_blocks(&fs->meta, number, copy, blocks);
	for (unsigned device = 0; device < DEVICES_MAX && !blocks[leaving]; device++)
		holdings->fixed[device] += blocks[device];
	return !blocks[leaving];
}

void holdings_count(struct holdings *holdings, struct fs *fs, unsigned leaving)
{
	*holdings = (struct holdings){0};
	for (uint64_t number = ROOT_INODE; !task_is_cancelled(fs->runtime); number++) {
		struct inode_record record;
		int result = inodes_next(fs, &number, &record);
		if (result && result != -EBADMSG)
			return;
		if (result || count_as_fixed(holdings, fs, number, &record, leaving))
			continue;
		uint64_t blocks = 0;
		EACH_COPY (copy, inode_durable_maps(&record))
			blocks += record.copy_blocks[copy];
		for (unsigned first = 0; first < COPIES_MAX; first++)
			holdings->beyond[first] += blocks - MIN(blocks, first * record.blocks);
	}
}

/* This is the Gale-Ryser condition, as in space/reserve.c. A device that takes no data is as large as what it has. */
uint64_t holdings_excess(const struct holdings *holdings, const struct space *space, unsigned leaving)
{
	struct spread disks = {0};
	for (unsigned device = 0; device < space->store->pool->device_count; device++) {
		const struct space_device *counts = &space->devices[device];
		uint64_t blocks = counts->used - MIN(counts->used, holdings->fixed[device]);
		if (space_device_is_open(space, device))
			blocks += space_device_free(space, device) + counts->cached + counts->held + counts->retained;
		if (device != leaving && blocks)
			spread_add(&disks, space->store->pool, device, blocks);
	}
	spread_sort(&disks);
	uint64_t excess = 0, room = disks.free;
	for (unsigned skipped = 1; skipped < COPIES_MAX; skipped++) {
		room -= disks.each[skipped - 1].free;
		excess = MAX(excess, holdings->beyond[skipped] - MIN(holdings->beyond[skipped], room));
	}
	return excess;
}

unsigned holdings_usual_copies(struct fs *fs)
{
	unsigned copies = 1, most = space_copies_possible(&fs->space, fs->pool->mirrors_wanted);
	struct inode *root;
	if (!inode_get(&fs->meta, ROOT_INODE, &root)) {
		copies = policy_copies(&root->record.policy);
		inode_put(&fs->meta, root);
	}
	if (copies >= most)
		return most;
	struct holdings holdings;
	holdings_count(&holdings, fs, ANY_DEVICE);
	uint64_t fair = (holdings.beyond[0] - holdings.beyond[1]) / FAIR_PART;
	unsigned common = holdings.beyond[2] > fair ? 3 : holdings.beyond[1] - holdings.beyond[2] > fair ? 2 : 1;
	return CLAMP(common, copies, most);
}
