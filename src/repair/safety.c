#include "repair/safety.h"

#include "fs/health.h"
#include "pool/mirrors.h"
#include "repair/holdings.h"

/* An offline member counts, but not one that was given up. */
static unsigned count_member_disks(const struct pool *pool)
{
	uint64_t devices = 0;
	for (unsigned device = 0; device < pool->device_count; device++)
		devices |= (uint64_t)(pool_device_state(pool, device) == MEMBER_ACTIVE) << device;
	return pool_count_disks(pool, devices);
}

static bool mirrors_fall_short(const struct pool *pool, unsigned wanted)
{
	return pool_mirrored_disks(pool) < wanted && pool_mirrored_disks(pool) < count_member_disks(pool);
}

bool safety_lacks_mirrors(const struct pool *pool)
{
	return mirrors_fall_short(pool, pool->mirrors_wanted);
}

uint64_t safety_suspect_devices(const struct fs *fs)
{
	uint64_t filled = 0, suspects = 0;
	for (unsigned device = 0; device < fs->pool->device_count; device++) {
		uint64_t bit = fs->space.devices[device].used ? UINT64_C(1) << device : 0;
		if (!pool_member_works(fs->pool, device) || pool_same_disk(fs->pool, device) & filled)
			suspects |= bit;
		filled |= bit;
	}
	return suspects;
}

struct safety safety_of_range(const struct pool *pool, const struct inode *inode, const struct copies *copies)
{
	unsigned online = copies_online(copies, pool), wanted = policy_copies(&inode->record.policy);
	uint64_t blocks = copies->end - copies->first;
	if (online) {
		unsigned disks = pool_count_disks(pool, copies_devices(copies, online & copies_durable(copies)));
		return (struct safety){.level = disks < wanted ? FILE_UNDER_REPLICATED : FILE_SAFE,
				       .disks = disks,
				       .lacking_blocks = blocks * (wanted - MIN(wanted, disks))};
	}
	/* Holes and unwritten blocks read as zeros, with no disk. */
	if (!copies_written(copies))
		return (struct safety){.disks = COPIES_MAX};
	struct safety safety = {.level = FILE_LOST, .unreadable_blocks = blocks};
	EACH_COPY (copy, copies->maps) {
		if (safety.level == FILE_LOST)
			safety.device = copy_device(copies, copy);
		if (pool_member_is_absent(pool, safety.device))
			safety.level = FILE_UNAVAILABLE;
	}
	return safety;
}

int safety_of_file(struct fs *fs, const struct inode *inode, struct safety *safety)
{
	bool exposed = mirrors_fall_short(fs->pool, policy_copies(&inode->record.policy));
	*safety = (struct safety){.level = exposed ? FILE_UNDER_REPLICATED : FILE_SAFE,
				  .damaged = health_is_damaged(fs, inode->number),
				  .disks = pool_mirrored_disks(fs->pool)};
	int result = 0;
	EACH_RANGE (copies, result, &fs->meta, inode, 0, END_OF_FILE) {
		struct safety range = safety_of_range(fs->pool, inode, &copies);
		safety->device = range.level > safety->level ? range.device : safety->device;
		safety->level = MAX(safety->level, range.level);
		safety->disks = MIN(safety->disks, range.disks);
		safety->lacking_blocks += range.lacking_blocks;
		safety->unreadable_blocks += range.unreadable_blocks;
	}
	return result;
}

/* While all disks work and the mirrors are complete, only a file in the backlog can be unsafe. */
static int next_candidate(struct fs *fs, uint64_t *number)
{
	if (safety_suspect_devices(fs) || safety_lacks_mirrors(fs->pool))
		return inodes_next(fs, number, NULL);
	struct item item;
	int result = store_seek(&fs->store, ITEM_BACKLOG, 0, *number, &item);
	*number = result ? *number : item.key.low;
	return result;
}

int safety_walk_step(struct fs *fs, struct safety_walk *walk)
{
	struct inode *inode;
	*walk = (struct safety_walk){.next = walk->next, .inode = MAX(walk->next, ROOT_INODE)};
	int result = next_candidate(fs, &walk->inode);
	if (result)
		return result;
	walk->next = walk->inode + 1;
	result = inode_get(&fs->meta, walk->inode, &inode);
	if (result)
		return result == -ESTALE ? 0 : result;
	if (S_ISREG(inode->record.mode) && inode->record.links)
		result = safety_of_file(fs, inode, &walk->safety);
	walk->recorded_blocks = inode->backlog ? inode->backlog - 1 : 0;
	inode_put(&fs->meta, inode);
	return result;
}
