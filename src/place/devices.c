#include "place/devices.h"

#include "place/siblings.h"
#include "pool/mirrors.h"

/* A disk with less than this fraction free is no longer preferred, so that its files have room to grow. */
enum { CROWDED_SHARE = 16 };

uint64_t devices_for_data(const struct space *space)
{
	uint64_t devices = 0;
	for (unsigned device = 0; device < space->store->pool->device_count; device++)
		devices |= (uint64_t)space_device_is_open(space, device) << device;
	return devices;
}

/* The candidate with most free space for its load. Devices that the file fits on beat all others. */
static unsigned best_device(const struct placer *placer, uint64_t candidates, uint64_t blocks)
{
	unsigned best = 0;
	double best_score = -2;
	EACH_DEVICE (device, candidates) {
		const struct queue *queue = pool_queue(placer->meta->store->pool, device);
		double load = placer->chosen[device] + (queue ? (double)queue->sched.turns[QUEUE_LONG].count / 4 : 0);
		double room = (double)space_device_free(placer->space, device);
		double score = room < (double)blocks ? room / (double)blocks - 1 : room / ((1 + load) * (1 + load));
		if (score > best_score) {
			best = device;
			best_score = score;
		}
	}
	return best;
}

/* The candidates that have room for the blocks. Unless `to_the_brim`, they must keep a margin too. */
static uint64_t roomy_devices(const struct space *space, uint64_t candidates, uint64_t blocks, bool to_the_brim)
{
	uint64_t most = 0, devices = 0;
	EACH_DEVICE (device, candidates)
		most = MAX(most, space_device_free(space, device));
	EACH_DEVICE (device, candidates) {
		uint64_t margin = to_the_brim ? 0 : MIN(space->devices[device].usable / CROWDED_SHARE, most / 2);
		devices |= (uint64_t)(space_device_free(space, device) >= blocks + margin) << device;
	}
	return devices;
}

/* The candidates that cost no spin-up. If none of those has room, a mirror will do: the commit wakes that anyway. */
static uint64_t prefer_awake(const struct space *space, uint64_t candidates, uint64_t blocks)
{
	uint64_t roomy = roomy_devices(space, candidates, blocks, false);
	uint64_t awake = pool_awake_devices(space->store->pool), mirrors = pool_mirror_set(space->store->pool);
	if (roomy & awake)
		return candidates & awake;
	return roomy & mirrors ? candidates & mirrors : candidates;
}

static unsigned choose_among(struct placer *placer, const struct inode *inode, uint64_t candidates, uint64_t blocks)
{
	bool together = inode->record.policy.layout == LAYOUT_TOGETHER;
	uint64_t shared = siblings_devices(placer, inode) & roomy_devices(placer->space, candidates, blocks, together);
	if (shared && siblings_stay_together(placer, inode, blocks))
		return (unsigned)__builtin_ctzll(shared);
	unsigned best = best_device(placer, prefer_awake(placer->space, candidates, blocks), blocks);
	if (!shared)
		siblings_change_devices(placer, inode, 0, best);
	return best;
}

bool device_pin_holds(const struct placer *placer, const struct policy *policy)
{
	return policy->has_device && space_device_takes_pinned(placer->space, policy->device);
}

uint64_t devices_barred(const struct placer *placer, const struct policy *policy)
{
	uint64_t barred = 0;
	for (unsigned device = 0; device < placer->space->store->pool->device_count; device++)
		if (space_device_is_set_aside(placer->space, device) &&
		    !(policy->has_device && policy->device == device))
			barred |= UINT64_C(1) << device;
	return barred;
}

unsigned device_for_file(struct placer *placer, const struct inode *inode, uint64_t blocks, uint64_t avoid)
{
	const struct policy *policy = &inode->record.policy;
	if (device_pin_holds(placer, policy) && !(avoid >> policy->device & 1) &&
	    space_device_free(placer->space, policy->device))
		return policy->device;
	unsigned best = choose_among(placer, inode, devices_for_data(placer->space) & ~avoid, blocks);
	unsigned count = placer->space->store->pool->device_count;
	for (unsigned device = 0; device < count && blocks > PACKED_FILE_BLOCKS; device++)
		placer->chosen[device] = placer->chosen[device] * 0.7 + (device == best);
	return best;
}

void devices_for_lanes(const struct placer *placer, const struct policy *policy, struct group_record *group)
{
	const struct space *space = placer->space;
	uint64_t devices = device_pin_holds(placer, policy) ? UINT64_C(1) << policy->device : devices_for_data(space);
	EACH_DEVICE (device, devices) {
		unsigned place = group->lanes++;
		for (; place && space_device_free(space, group->devices[place - 1]) < space_device_free(space, device);
		     place--)
			group->devices[place] = group->devices[place - 1];
		group->devices[place] = (uint16_t)device;
	}
	group->lanes = (uint16_t)MAX(group->lanes, 1);
}

/* The open device with most room that holds no metadata; or ANY_DEVICE. */
static unsigned device_without_metadata(const struct placer *placer)
{
	const struct space *space = placer->space;
	unsigned best = ANY_DEVICE;
	uint64_t candidates = devices_for_data(space) & ~pool_mirror_set(space->store->pool);
	EACH_DEVICE (device, candidates)
		if (best == ANY_DEVICE || space_device_free(space, device) > space_device_free(space, best))
			best = device;
	return best;
}

unsigned device_for_evacuation(struct placer *placer, const struct inode *inode, unsigned from, uint64_t blocks,
			       uint64_t avoid)
{
	if (space_device_free(placer->space, from) >= blocks)
		return from;
	unsigned other = device_without_metadata(placer);
	return other != ANY_DEVICE && !(avoid >> other & 1) && space_device_free(placer->space, other)
		       ? other
		       : device_for_file(placer, inode, blocks, avoid);
}

int devices_count_blocks(struct meta *meta, uint64_t inode, unsigned copy, uint64_t *blocks)
{
	struct extent extent;
	int result;
	for (uint64_t next = 0; !(result = extents_find(meta, inode, copy, next, &extent)); next = extent_end(&extent))
		if (address_device(extent.start) < DEVICES_MAX)
			blocks[address_device(extent.start)] += extent.length;
	return result == -ENOENT ? 0 : result;
}
