#include "place/steering.h"

#include "place/devices.h"

static uint64_t leeway_of(const struct steering *steering, const struct disk_room *disk)
{
	return steering->capacity - MIN(steering->capacity, disk->free);
}

/* Less leeway than this is as good as none: using it up would only cut a short extent. */
static uint64_t least_leeway(const struct steering *steering)
{
	return CLAMP(steering->capacity / 4, 1, BLOCKS_IN(MIB));
}

/* A small file stays in one run, and only a large one is worth a spin-up. */
static bool may_change_to(const struct steering *steering, const struct pool *pool, const struct disk_room *disk)
{
	uint64_t size = MAX(inode_size_blocks(steering->inode), steering->blocks);
	return !is_arranged(steering->inode) && size > PACKED_FILE_BLOCKS &&
	       (pool_awake_devices(pool) & disk->devices || size > costs_large_blocks(pool_costs(pool)));
}

/* Among `maps`: the first copy that has no home, or else the last of those whose homes have least room. */
static unsigned loosest_copy(const struct steering *steering, unsigned maps)
{
	unsigned loosest = 0;
	uint64_t least = UINT64_MAX;
	EACH_COPY (copy, maps) {
		if (steering->homes[copy] == ANY_DEVICE)
			return copy;
		uint64_t room = spread_room_on(&steering->spread, steering->homes[copy]);
		loosest = room <= least ? copy : loosest;
		least = MIN(least, room);
	}
	return loosest;
}

static uint64_t home_of(const struct steering *steering, unsigned copy)
{
	return steering->homes[copy] == ANY_DEVICE ? 0 : UINT64_C(1) << steering->homes[copy];
}

/* A new copy starts on a disk whose leeway would end within the file, so that it need not change over later. */
static void steer(struct steering *steering, const struct pool *pool, unsigned maps, uint64_t avoided[COPY_MAPS])
{
	unsigned copies = policy_copies(&steering->inode->record.policy);
	uint64_t served = steering->taken, least = least_leeway(steering);
	uint64_t foreseen = is_arranged(steering->inode) ? 1 : steering->blocks;
	EACH_COPY (copy, policy_maps(&steering->inode->record.policy))
		served |= home_of(steering, copy);
	for (const struct disk_room *disk = steering->spread.each; disk < steering->spread.each + copies; disk++) {
		bool needed = disk->free && leeway_of(steering, disk) < least;
		EACH_COPY (copy, needed ? maps : 0) {
			if (home_of(steering, copy) & disk->devices) {
				avoided[copy] |= may_change_to(steering, pool, disk) ? ~disk->devices : 0;
				maps &= ~(1U << copy);
			}
		}
		if (!maps || !disk->free || served & disk->devices)
			continue;
		unsigned copy = loosest_copy(steering, maps);
		bool changes = needed && may_change_to(steering, pool, disk);
		if (changes || (!home_of(steering, copy) && leeway_of(steering, disk) < foreseen)) {
			avoided[copy] = ~disk->devices;
			steering->homes[copy] = (unsigned)__builtin_ctzll(disk->devices);
			maps &= ~(1U << copy);
		}
	}
}

void steering_choose(struct steering *steering, const struct placer *placer, uint64_t avoided[COPY_MAPS])
{
	const struct policy *policy = &steering->inode->record.policy;
	EACH_COPY (copy, policy_maps(policy)) {
		if (steering->homes[copy] >= DEVICES_MAX ||
		    !space_device_takes_pinned(placer->space, steering->homes[copy]))
			steering->homes[copy] = ANY_DEVICE;
		EACH_COPY (other, ALL_MAPS & ~(1U << copy))
			avoided[other] |= home_of(steering, copy);
	}
	spread_measure(&steering->spread, placer->space);
	steering->capacity = spread_capacity(&steering->spread, policy_copies(policy));
	unsigned pinned = device_pin_holds(placer, policy) ? 1 : 0;
	if (steering->spread.count > policy_copies(policy))
		steer(steering, placer->space->store->pool, steering->maps & policy_maps(policy) & ~pinned, avoided);
	EACH_COPY (copy, policy_maps(policy))
		steering->devices |= home_of(steering, copy);
}

uint64_t steering_reach(const struct steering *steering, const struct placer *placer, uint64_t devices)
{
	const struct spread *spread = &steering->spread;
	for (const struct disk_room *disk = spread->each; disk < spread->each + spread->count; disk++)
		if (!(disk->devices & devices) && leeway_of(steering, disk) >= least_leeway(steering))
			return disk->free && may_change_to(steering, placer->space->store->pool, disk)
				       ? leeway_of(steering, disk)
				       : UINT64_MAX;
	return UINT64_MAX;
}
