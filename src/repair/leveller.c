#include "repair/leveller.h"

#include "place/devices.h"

enum {
	ACTIONS_PER_STEP = 4096,
	LEAST_BLOCKS = 16,     /* a disk with less to take is left as it is */
	TOLERATED_SHARE = 200, /* and so is one with less than this share of the capacity, unless it is urgent */
};

bool leveller_add_shortage(struct leveller *leveller, const struct space *space, uint64_t holders, uint64_t blocks)
{
	const struct pool *pool = space->store->pool;
	uint64_t open = devices_for_data(space);
	holders = open & pool_whole_disks(pool, holders);
	if (holders == open)
		return false;
	leveller->copies = MAX(leveller->copies, MIN(pool_count_disks(pool, holders) + 1, COPIES_MAX));
	leveller->blocks += blocks;
	leveller->urgent = true;
	return true;
}

/* The room that the device must have to take from the source: some of it must be stranded, and exceed the source's. */
static uint64_t level_of(const struct leveller *leveller, uint64_t capacity)
{
	return MAX(capacity, leveller->next ? spread_room_on(&leveller->spread, address_device(leveller->next)) : 0);
}

/* How many blocks the device should take: half of its room above that level, since the source gains as much. */
static uint64_t quota_of(const struct leveller *leveller, unsigned device)
{
	uint64_t capacity = spread_capacity(&leveller->spread, leveller->copies), level = level_of(leveller, capacity);
	uint64_t quota = (MAX(spread_room_on(&leveller->spread, device), level) - level) / 2;
	uint64_t least =
		leveller->urgent ? MIN(LEAST_BLOCKS, leveller->blocks) : MAX(LEAST_BLOCKS, capacity / TOLERATED_SHARE);
	return quota < least ? 0 : quota;
}

/* It keeps to the last target, so that files which lay together stay together. ANY_DEVICE if there is none. */
static unsigned choose_target(const struct leveller *leveller, const struct space *space, uint64_t avoid)
{
	uint64_t candidates = devices_for_data(space) & ~avoid;
	unsigned best = ANY_DEVICE;
	EACH_DEVICE (device, candidates) {
		if (!space_device_free(space, device) || !quota_of(leveller, device))
			continue;
		if (device == leveller->target)
			return device;
		if (best == ANY_DEVICE || space_device_free(space, device) > space_device_free(space, best))
			best = device;
	}
	return best;
}

/* The fullest device that has no room to spare, and has not had its turn. */
static unsigned choose_source(const struct leveller *leveller, const struct space *space)
{
	uint64_t candidates = devices_for_data(space) & ~leveller->scanned;
	unsigned best = ANY_DEVICE;
	EACH_DEVICE (device, candidates)
		if (!quota_of(leveller, device) &&
		    (best == ANY_DEVICE || space_device_free(space, device) < space_device_free(space, best)))
			best = device;
	return best;
}

static bool must_stay(const struct leveller *leveller, const struct inode *inode, const struct extent *extent)
{
	return extent_is_cached(extent) || rebalance_is_fixed(inode, extent->copy, address_device(extent->start)) ||
	       (!leveller->moves_arranged && is_arranged(inode));
}

/*
 * Decides on the next range of the extent in which the other copies keep to their disks. Returns 1 if the extent has
 * more ranges.
 */
static int plan_range(struct leveller *leveller, struct fs *fs, const struct inode *inode, const struct extent *extent)
{
	uint64_t first = MAX(leveller->logical, extent->logical);
	unsigned source = address_device(extent->start);
	struct copies copies;
	if (must_stay(leveller, inode, extent) || first >= extent_end(extent))
		return 0;
	int result = copies_find(&fs->meta, inode, first, extent_end(extent), &copies);
	if (result)
		return result;
	uint64_t holders = pool_whole_disks(fs->pool, copies_devices(&copies, copies_durable(&copies)));
	unsigned target = choose_target(leveller, &fs->space, holders);
	leveller->logical = copies.end;
	if (target != ANY_DEVICE) {
		uint64_t blocks = MIN(copies.end - first, quota_of(leveller, target));
		leveller->logical = first + blocks;
		leveller->target = target;
		leveller->departure = (struct departure){inode->number, first, first + blocks, address_of(source, 0),
							 address_of(source + 1, 0)};
		leveller->departure.where = rebalance_request(inode, extent->copy, target, blocks);
	}
	return leveller->logical < extent_end(extent);
}

/* Damaged metadata is passed over, since other files can make the room. */
static void scan_on(struct leveller *leveller, struct fs *fs)
{
	unsigned source = address_device(leveller->next);
	struct rmap_record rmap;
	struct inode *inode;
	if (!space_device_is_open(&fs->space, source) || choose_target(leveller, &fs->space, 0) == ANY_DEVICE ||
	    space_next_rmap(&fs->space, leveller->next, address_of(source + 1, 0), &rmap)) {
		leveller->next = 0;
		return;
	}
	if (rmap.extent.start != leveller->next)
		leveller->logical = 0;
	int more = 0;
	if (!inode_get(&fs->meta, rmap.inode, &inode)) {
		more = plan_range(leveller, fs, inode, &rmap.extent);
		inode_put(&fs->meta, inode);
	}
	leveller->next = rmap.extent.start + (more != 1);
	leveller->logical = more == 1 ? leveller->logical : 0;
}

/* False if there is no other source. */
static bool begin_source(struct leveller *leveller, const struct space *space)
{
	unsigned source = choose_source(leveller, space);
	if (source == ANY_DEVICE && leveller->urgent && !leveller->moves_arranged) {
		leveller->moves_arranged = true;
		leveller->scanned = 0;
		source = choose_source(leveller, space);
	}
	if (source == ANY_DEVICE)
		return false;
	leveller->scanned |= UINT64_C(1) << source;
	leveller->next = address_of(source, 1);
	leveller->logical = 0;
	return true;
}

static int depart(struct leveller *leveller, struct mover *mover, uint64_t *planned)
{
	struct departure *departure = &leveller->departure;
	uint64_t before = mover->written_blocks + mover->unwritten_blocks;
	int result = mover_add_departure(mover, departure);
	uint64_t added = mover->written_blocks + mover->unwritten_blocks - before;
	spread_move(&leveller->spread, address_device(departure->first), departure->where.device, added);
	*planned += added;
	if (result == 1)
		return 1;
	departure->inode = 0;
	mover->next_blocks = 0;
	return result == -ENOSPC ? 0 : result;
}

static bool may_go_on(struct leveller *leveller, struct space *space, uint64_t planned)
{
	return planned < leveller->blocks && space_available(space) &&
	       (leveller->next || (choose_target(leveller, space, 0) != ANY_DEVICE && begin_source(leveller, space)));
}

/* Returns 1 if there may be more in this round. */
static int fill_batch(struct leveller *leveller, struct fs *fs, struct mover *mover)
{
	uint64_t planned = leveller->moved_blocks;
	int result = 0;
	spread_foresee(&leveller->spread, &fs->space);
	for (unsigned actions = 0; !result && actions < ACTIONS_PER_STEP; actions++) {
		if (leveller->departure.inode)
			result = depart(leveller, mover, &planned);
		else if (!may_go_on(leveller, &fs->space, planned))
			return 0;
		else
			scan_on(leveller, fs);
	}
	return result ? result : 1;
}

int leveller_step(struct leveller *leveller, struct fs *fs, struct mover *mover)
{
	if (leveller->copies < 2)
		return 0;
	uint64_t before = mover->result.moved_blocks;
	int result = fill_batch(leveller, fs, mover);
	int finished = mover_finish(mover);
	leveller->moved_blocks += mover->result.moved_blocks - before;
	if (finished || result || leveller->moved_blocks == leveller->moved_before_round)
		return finished ? finished : result;
	/* A source may now be the next round's target, once the blocks that it gave are free. */
	fs_release_room(fs);
	leveller->moved_before_round = leveller->moved_blocks;
	leveller->scanned = leveller->next = 0;
	leveller->moves_arranged = false;
	return leveller->moved_blocks < leveller->blocks;
}
