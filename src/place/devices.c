#include "place/devices.h"

#include "place/siblings.h"
#include "pool/mirrors.h"

/* A disk with less than this fraction free is no longer preferred, so that its files have room to grow. */
enum { CROWDED_SHARE = 16 };

struct device_offer {
	bool open;
	uint64_t free;
	double load; /* about 1 for each stream that it serves or has just been given */
};

/* The device with most free space for its load. Devices that the file fits on beat all others. */
static unsigned best_offer(const struct device_offer *offers, unsigned count, uint64_t blocks)
{
	unsigned best = 0;
	double best_score = -2;
	for (unsigned device = 0; device < count; device++) {
		const struct device_offer *offer = &offers[device];
		double score = (double)offer->free / ((1 + offer->load) * (1 + offer->load));
		if (offer->free < blocks)
			score = (double)offer->free / (double)blocks - 1;
		if (offer->open && score > best_score) {
			best = device;
			best_score = score;
		}
	}
	return best;
}

/* A bit for each device that has room for the blocks. Unless `to_the_brim`, it must keep a margin too. */
static uint64_t roomy_devices(const struct placer *placer, const struct device_offer *offers, unsigned count,
			      uint64_t blocks, bool to_the_brim)
{
	uint64_t most = 0, devices = 0;
	for (unsigned device = 0; device < count; device++)
		most = MAX(most, offers[device].open ? offers[device].free : 0);
	for (unsigned device = 0; device < count; device++) {
		uint64_t margin =
			to_the_brim ? 0 : MIN(placer->space->devices[device].usable / CROWDED_SHARE, most / 2);
		devices |= (uint64_t)(offers[device].open && offers[device].free >= blocks + margin) << device;
	}
	return devices;
}

/* Closes the devices that would cost a spin-up. If none is awake, prefer a mirror: the commit wakes that anyway. */
static void prefer_awake(const struct placer *placer, struct device_offer *offers, unsigned count, uint64_t blocks)
{
	const struct pool *pool = placer->meta->store->pool;
	uint64_t roomy = roomy_devices(placer, offers, count, blocks, false), awake = pool_awake_devices(pool);
	uint64_t mirrors = pool_mirror_set(pool);
	uint64_t wanted = roomy & awake ? awake : roomy & mirrors ? mirrors : UINT64_MAX;
	for (unsigned device = 0; device < count; device++)
		offers[device].open &= wanted >> device & 1;
}

static unsigned choose_offer(struct placer *placer, const struct inode *inode, struct device_offer *offers,
			     unsigned count, uint64_t blocks)
{
	bool together = inode->record.policy.layout == LAYOUT_TOGETHER;
	uint64_t shared = siblings_devices(placer, inode) & roomy_devices(placer, offers, count, blocks, together);
	if (shared && siblings_hold(placer, inode, blocks))
		return (unsigned)__builtin_ctzll(shared);
	prefer_awake(placer, offers, count, blocks);
	unsigned best = best_offer(offers, count, blocks);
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
	for (unsigned device = 0; device < pool_device_count(placer->space->store->pool); device++)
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
	struct device_offer offers[DEVICES_MAX];
	unsigned count = MIN(pool_device_count(placer->meta->store->pool), DEVICES_MAX);
	for (unsigned device = 0; device < count; device++) {
		const struct queue *queue = pool_queue(placer->meta->store->pool, device);
		offers[device] = (struct device_offer){
			.open = space_device_is_open(placer->space, device) && !(avoid >> device & 1),
			.free = space_device_free(placer->space, device),
			.load = placer->chosen[device] + (queue ? (double)queue->sched.turns[QUEUE_LONG].count / 4 : 0),
		};
	}
	unsigned best = choose_offer(placer, inode, offers, count, blocks);
	for (unsigned device = 0; device < count && blocks > PACKED_FILE_BLOCKS; device++)
		placer->chosen[device] = placer->chosen[device] * 0.7 + (device == best);
	return best;
}

void devices_for_lanes(const struct placer *placer, const struct policy *policy, struct group_record *group)
{
	const struct space *space = placer->space;
	bool pinned = device_pin_holds(placer, policy);
	for (unsigned device = 0; device < DEVICES_MAX; device++) {
		if (pinned ? device != policy->device : !space_device_is_open(space, device))
			continue;
		unsigned place = group->lanes++;
		for (; place && space_device_free(space, group->devices[place - 1]) < space_device_free(space, device);
		     place--)
			group->devices[place] = group->devices[place - 1];
		group->devices[place] = (uint16_t)device;
	}
	group->lanes = MAX(group->lanes, 1);
}

/* The open device with most room that holds no metadata; or ANY_DEVICE. */
static unsigned device_without_metadata(const struct placer *placer)
{
	const struct space *space = placer->space;
	unsigned best = ANY_DEVICE;
	for (unsigned device = 0; device < DEVICES_MAX; device++)
		if (space_device_is_open(space, device) && !pool_is_mirror(space->store->pool, device) &&
		    (best == ANY_DEVICE || space_device_free(space, device) > space_device_free(space, best)))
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
