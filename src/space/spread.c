#include "space/spread.h"

static int by_room(const void *left, const void *right)
{
	const struct disk_room *a = left, *b = right;
	return a->free != b->free ? COMPARE(b->free, a->free) : COMPARE(a->devices, b->devices);
}

void spread_sort(struct spread *spread)
{
	qsort(spread->each, spread->count, sizeof *spread->each, by_room);
}

/* `count` if the device is on none of the disks. */
static unsigned index_of(const struct spread *spread, unsigned device)
{
	unsigned index = 0;
	while (index < spread->count && !(spread->each[index].devices >> device & 1))
		index++;
	return index;
}

void spread_add(struct spread *spread, const struct pool *pool, unsigned device, uint64_t blocks)
{
	unsigned index = index_of(spread, device);
	if (index == spread->count)
		spread->each[spread->count++] = (struct disk_room){pool_same_disk(pool, device), 0};
	spread->each[index].free += blocks;
	spread->free += blocks;
}

static void measure(struct spread *spread, const struct space *space, bool with_held)
{
	spread->count = 0;
	spread->free = 0;
	for (unsigned device = 0; device < space->store->pool->device_count; device++)
		if (space_device_is_open(space, device))
			spread_add(spread, space->store->pool, device,
				   space_device_free(space, device) +
					   (with_held ? space->devices[device].held + space->devices[device].retained
						      : 0));
	spread_sort(spread);
}

void spread_measure(struct spread *spread, const struct space *space)
{
	measure(spread, space, false);
}

void spread_foresee(struct spread *spread, const struct space *space)
{
	measure(spread, space, true);
}

void spread_move(struct spread *spread, unsigned from, unsigned to, uint64_t blocks)
{
	unsigned source = index_of(spread, from), target = index_of(spread, to);
	if (source < spread->count) {
		spread->each[source].free += blocks;
		spread->free += blocks;
	}
	if (target < spread->count) {
		uint64_t taken = MIN(blocks, spread->each[target].free);
		spread->each[target].free -= taken;
		spread->free -= taken;
	}
	spread_sort(spread);
}

uint64_t spread_room_on(const struct spread *spread, unsigned device)
{
	unsigned index = index_of(spread, device);
	return index < spread->count ? spread->each[index].free : 0;
}

/* Any k disks take at most k copies of a block, so the other copies must fit on the other disks. */
uint64_t spread_capacity(const struct spread *spread, unsigned copies)
{
	uint64_t rest = spread->free, capacity = rest / copies;
	for (unsigned skipped = 1; skipped < copies && skipped <= spread->count; skipped++) {
		rest -= spread->each[skipped - 1].free;
		capacity = MIN(capacity, rest / (copies - skipped));
	}
	return capacity;
}
