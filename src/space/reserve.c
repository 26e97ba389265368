/*
 * Reservations for delayed allocation. They are counts and name no disk, but the copies of a block need different
 * disks. All reservations can be kept as long as the Gale-Ryser condition holds for every k below COPIES_MAX: any k
 * disks take at most k copies of a block, so the remaining copies must fit on the other disks, even if the k are those
 * with most room. In the code, k is `skipped`.
 */
#include "space/space.h"

/* The physical disks that take data, those with most room first. */
struct disks {
	unsigned count;
	uint64_t free;
	struct disk_room {
		uint64_t devices, free;
	} each[DEVICES_MAX];
};

static int by_room(const void *left, const void *right)
{
	const struct disk_room *a = left, *b = right;
	return a->free != b->free ? COMPARE(b->free, a->free) : a->devices < b->devices ? -1 : 1;
}

/*
 * What data with several copies must leave free on a mirror: room for the metadata of the files that would fill the
 * other disks. Other data can be moved out of a new zone's way, but a copy may have nowhere to go.
 */
static uint64_t kept_for_metadata(const struct space *space, unsigned device)
{
	const struct store *store = space->store;
	uint64_t own = space_device_free(space, device), beyond = 0;
	if (!pool_is_mirror(store->pool, device))
		return 0;
	for (unsigned other = 0; other < store->pool->device_count; other++)
		beyond += space_device_is_open(space, other) ? MAX(space_device_free(space, other), own) - own : 0;
	uint64_t nodes = beyond ? budget_nodes_wanted(store, cost_of_preallocation(store, beyond, 1)) : 0;
	nodes -= MIN(nodes, store->node_limit);
	return MIN(MIN(nodes * store_node_blocks(store), pool_device_blocks(store->pool, device) / 16), own);
}

static void list_room(const struct space *space, struct disks *disks, bool spares_metadata)
{
	const struct pool *pool = space->store->pool;
	disks->count = 0;
	disks->free = 0;
	for (unsigned device = 0; device < pool->device_count; device++) {
		if (!space_device_is_open(space, device))
			continue;
		struct disk_room *disk = disks->each;
		while (disk < disks->each + disks->count && !(disk->devices >> device & 1))
			disk++;
		if (disk == disks->each + disks->count)
			disks->each[disks->count++] = (struct disk_room){pool_same_disk(pool, device), 0};
		uint64_t blocks =
			space_device_free(space, device) - (spares_metadata ? kept_for_metadata(space, device) : 0);
		disk->free += blocks;
		disks->free += blocks;
	}
	qsort(disks->each, disks->count, sizeof *disks->each, by_room);
}

static void list_disks(const struct space *space, struct disks *disks)
{
	list_room(space, disks, false);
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
static int64_t slack(const struct disks *disks, const uint64_t reserved_by[COPIES_MAX], unsigned skipped,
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

uint64_t space_room(struct space *space, unsigned copies)
{
	uint64_t room = space_available(space) / copies;
	struct disks disks;
	if (copies > 1)
		list_room(space, &disks, true);
	for (unsigned skipped = 1; skipped < copies; skipped++) {
		int64_t blocks = slack(&disks, space->reserved_by, skipped, 0);
		room = MIN(room, (uint64_t)MAX(blocks, 0) / (copies - skipped));
	}
	return room;
}

unsigned space_copies_possible(const struct space *space, unsigned copies)
{
	if (copies == 1)
		return 1;
	struct disks disks;
	list_disks(space, &disks);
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
	struct disks disks;
	if (reserved_beyond(space->reserved_by, 1))
		list_disks(space, &disks);
	/* If a failed disk has already broken the condition, it no longer limits anybody. */
	for (unsigned skipped = 1; reserved_beyond(space->reserved_by, skipped); skipped++) {
		int64_t blocks = slack(&disks, space->reserved_by, skipped, UINT64_C(1) << device);
		room = blocks < 0 ? room : MIN(room, (uint64_t)blocks);
	}
	return room;
}

uint64_t space_oversized_devices(struct space *space, unsigned copies)
{
	struct disks disks;
	uint64_t devices = 0;
	list_disks(space, &disks);
	for (unsigned index = 0; index < disks.count && disks.each[index].free * (copies - index) > disks.free;
	     index++) {
		devices |= disks.each[index].devices;
		disks.free -= disks.each[index].free;
	}
	return devices;
}

/* Whether the condition would hold with so many of the reserved blocks on each of the disks with most room. */
static bool holds_after(struct disks disks, const struct space *space, unsigned copies, uint64_t blocks)
{
	uint64_t reserved_by[COPIES_MAX];
	memcpy(reserved_by, space->reserved_by, sizeof reserved_by);
	reserved_by[copies - 1] -= MIN(blocks, reserved_by[copies - 1]);
	for (unsigned index = 0; index < copies; index++) {
		if (disks.each[index].free < blocks)
			return false;
		disks.each[index].free -= blocks;
		disks.free -= blocks;
	}
	qsort(disks.each, disks.count, sizeof *disks.each, by_room);
	for (unsigned skipped = 1; skipped < COPIES_MAX; skipped++)
		if (slack(&disks, reserved_by, skipped, 0) < 0)
			return false;
	return true;
}

/*
 * While the condition has slack, any disks will do. Otherwise those with most room always do, at least for one block.
 */
uint64_t space_choose_devices(struct space *space, unsigned copies, uint64_t *blocks)
{
	if (!reserved_beyond(space->reserved_by, 1))
		return UINT64_MAX;
	struct disks disks;
	space_reclaim(space);
	list_disks(space, &disks);
	bool tight = false;
	for (unsigned skipped = 1; reserved_beyond(space->reserved_by, skipped); skipped++)
		tight |= slack(&disks, space->reserved_by, skipped, 0) < (int64_t)(skipped * *blocks);
	if (!tight || disks.count <= copies || !holds_after(disks, space, copies, 1))
		return UINT64_MAX;
	while (!holds_after(disks, space, copies, *blocks))
		*blocks /= 2;
	uint64_t devices = 0;
	for (unsigned index = 0; index < copies; index++)
		devices |= disks.each[index].devices;
	return devices;
}
