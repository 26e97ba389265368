/*
 * Reservations for delayed allocation. They are counts and name no disk, but the copies of a block need different
 * disks. All reservations can be kept as long as the Gale-Ryser condition holds for every k below COPIES_MAX: any k
 * disks take at most k copies of a block, so the remaining copies must fit on the other disks, even if the k are those
 * with most room. In the code, k is `skipped`.
 */
#include "space/retained.h"
#include "space/spread.h"

/*
 * What data with several copies must leave free on a mirror: room for the metadata of the files that would fill the
 * other disks. Other data can be moved out of a new zone's way, but a copy may have nowhere to go. The zones are
 * taken to have given back `spare` blocks.
 */
static uint64_t kept_for_metadata(const struct space *space, unsigned device, uint64_t spare)
{
	const struct store *store = space->store;
	uint64_t own = space_device_free(space, device) + spare, beyond = 0;
	if (!pool_is_mirror(store->pool, device))
		return 0;
	for (unsigned other = 0; other < store->pool->device_count; other++)
		beyond += space_device_is_open(space, other) ? MAX(space_device_free(space, other), own) - own : 0;
	uint64_t nodes = beyond ? budget_nodes_wanted(store, cost_of_preallocation(store, beyond, 1)) : 0;
	nodes -= MIN(nodes, store->node_limit - MIN(store->node_limit, spare / store_node_blocks(store)));
	return MIN(MIN(nodes * store_node_blocks(store), pool_device_blocks(store->pool, device) / 16), own);
}

static void measure_for_copies(struct spread *disks, const struct space *space, struct room_change change)
{
	const struct pool *pool = space->store->pool;
	unsigned sharing = 0;
	for (unsigned mirror = 0; mirror < pool->mirror_count; mirror++)
		sharing += !space_device_is_set_aside(space, pool_mirror_device(pool, mirror));
	disks->count = 0;
	disks->free = 0;
	for (unsigned device = 0; device < pool->device_count; device++) {
		if (!space_device_is_open(space, device))
			continue;
		uint64_t gain = pool_is_mirror(pool, device) ? change.spare / MAX(sharing, 1) : 0;
		gain += change.with_retained ? space->devices[device].retained : 0;
		spread_add(disks, pool, device,
			   space_device_free(space, device) + gain - kept_for_metadata(space, device, gain));
	}
	spread_sort(disks);
}

static uint64_t reserved_beyond(const uint64_t reserved_by[COPIES_MAX], unsigned skipped)
{
	uint64_t blocks = 0;
	for (unsigned more = skipped; more < COPIES_MAX; more++)
		blocks += reserved_by[more] * (more + 1 - skipped);
	return blocks;
}

/*
 * By how many blocks the condition holds. A disk with a device in `never_skipped` always counts among the other disks.
 */
static int64_t slack(const struct spread *disks, const uint64_t reserved_by[COPIES_MAX], unsigned skipped,
		     uint64_t never_skipped)
{
	uint64_t room = disks->free;
	for (unsigned index = 0, left = skipped; index < disks->count && left; index++) {
		if (disks->each[index].devices & never_skipped)
			continue;
		room -= disks->each[index].free;
		left--;
	}
	return (int64_t)room - (int64_t)reserved_beyond(reserved_by, skipped);
}

uint64_t space_available(struct space *space)
{
	uint64_t blocks = 0;
	space_reclaim(space);
	for (unsigned number = 0; number < space->store->pool->device_count; number++)
		blocks += space_device_is_open(space, number) ? space_device_free(space, number) : 0;
	return blocks - MIN(blocks, space->reserved);
}

uint64_t space_room_with(struct space *space, unsigned copies, struct room_change change)
{
	uint64_t all = space_available(space) + change.freed + change.spare +
		       (change.with_retained ? space_retained_blocks(space) : 0),
		 room = (all - MIN(all, change.taken)) / copies;
	struct spread disks;
	if (copies > 1)
		measure_for_copies(&disks, space, change);
	for (unsigned skipped = 1; skipped < copies; skipped++) {
		int64_t blocks = slack(&disks, space->reserved_by, skipped, 0) +
				 (int64_t)(change.freed / copies * (copies - skipped)) - (int64_t)change.taken;
		room = MIN(room, (uint64_t)MAX(blocks, 0) / (copies - skipped));
	}
	return room;
}

uint64_t space_room(struct space *space, unsigned copies)
{
	return space_room_with(space, copies, (struct room_change){0});
}

unsigned space_copies_possible(const struct space *space, unsigned copies)
{
	if (copies == 1)
		return 1;
	struct spread disks;
	spread_measure(&disks, space);
	return CLAMP(disks.count, 1, copies);
}

void space_reserve_anyway(struct space *space, uint64_t blocks, unsigned copies)
{
	space->reserved += blocks * copies;
	space->reserved_by[copies - 1] += blocks;
}

int space_reserve(struct space *space, uint64_t blocks, unsigned copies)
{
	if (blocks && blocks > space_room(space, copies))
		return -ENOSPC;
	space_reserve_anyway(space, blocks, copies);
	return 0;
}

void space_unreserve(struct space *space, uint64_t blocks, unsigned copies)
{
	if (!copies)
		return;
	ASSERT(space->reserved_by[copies - 1] >= blocks);
	space->reserved -= blocks * copies;
	space->reserved_by[copies - 1] -= blocks;
}

uint64_t space_available_on(struct space *space, unsigned device)
{
	uint64_t room = space_available(space);
	struct spread disks;
	if (reserved_beyond(space->reserved_by, 1))
		spread_measure(&disks, space);
	/* If a failed disk has already broken the condition, it no longer limits anybody. */
	for (unsigned skipped = 1; reserved_beyond(space->reserved_by, skipped); skipped++) {
		int64_t blocks = slack(&disks, space->reserved_by, skipped, UINT64_C(1) << device);
		room = blocks < 0 ? room : MIN(room, (uint64_t)blocks);
	}
	return room;
}

/* Whether the condition would hold with so many of the reserved blocks on each of the disks of `devices`. */
static bool holds_after(struct spread disks, const struct space *space, unsigned copies, uint64_t devices,
			uint64_t blocks)
{
	uint64_t reserved_by[COPIES_MAX];
	unsigned count = 0;
	memcpy(reserved_by, space->reserved_by, sizeof reserved_by);
	reserved_by[copies - 1] -= MIN(blocks, reserved_by[copies - 1]);
	for (struct disk_room *disk = disks.each; disk < disks.each + disks.count; disk++) {
		if (!(disk->devices & devices) || disk->free < blocks)
			continue;
		disk->free -= blocks;
		disks.free -= blocks;
		count++;
	}
	if (count != copies)
		return false;
	spread_sort(&disks);
	for (unsigned skipped = 1; skipped < COPIES_MAX; skipped++)
		if (slack(&disks, reserved_by, skipped, 0) < 0)
			return false;
	return true;
}

/*
 * While the condition has slack, any disks will do. Otherwise those with most room always do, at least for one block.
 * But which those are changes with every write, so the preferred ones are kept for as long as they will do.
 */
uint64_t space_choose_devices(struct space *space, unsigned copies, uint64_t preferred, uint64_t *blocks)
{
	if (!reserved_beyond(space->reserved_by, 1))
		return UINT64_MAX;
	struct spread disks;
	space_reclaim(space);
	spread_measure(&disks, space);
	bool tight = false;
	for (unsigned skipped = 1; reserved_beyond(space->reserved_by, skipped); skipped++)
		tight |= slack(&disks, space->reserved_by, skipped, 0) < (int64_t)(skipped * *blocks);
	if (!tight || disks.count <= copies)
		return UINT64_MAX;
	uint64_t devices = pool_whole_disks(space->store->pool, preferred);
	if (!holds_after(disks, space, copies, devices, MIN(*blocks, BLOCKS_IN(MIB)))) {
		devices = 0;
		for (unsigned index = 0; index < copies; index++)
			devices |= disks.each[index].devices;
	}
	if (!holds_after(disks, space, copies, devices, 1))
		return UINT64_MAX;
	while (!holds_after(disks, space, copies, devices, *blocks))
		*blocks /= 2;
	return devices;
}

static uint64_t room_of(const struct space *space, unsigned device)
{
	return space_device_is_open(space, device) ? space_device_free(space, device) : 0;
}

void room_mark_set(struct room_mark *mark, struct space *space)
{
	memset(mark, 0xff, sizeof *mark);
	room_mark_lower(mark, space);
}

void room_mark_lower(struct room_mark *mark, struct space *space)
{
	uint64_t available = space_available(space);
	mark->available = MIN(mark->available, available);
	for (unsigned device = 0; device < DEVICES_MAX; device++)
		mark->free[device] = MIN(mark->free[device], room_of(space, device));
}

bool room_has_grown(const struct room_mark *mark, struct space *space, uint64_t blocks)
{
	bool grown = space_available(space) > mark->available + blocks;
	for (unsigned device = 0; device < space->store->pool->device_count && !grown; device++)
		grown = room_of(space, device) > mark->free[device] + blocks;
	return grown;
}
