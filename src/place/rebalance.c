#include "place/rebalance.h"

#include "place/devices.h"
#include "place/groups.h"
#include "place/lane.h"
#include "place/siblings.h"

/* A device that is fuller than the volume by less than this share of its size is left alone. */
enum { TOLERATED_SHARE = 50 };

void rebalance_measure(struct rebalance *rebalance)
{
	const struct space *space = rebalance->placer->space;
	const struct space_device *devices = space->devices;
	double used = 0, usable = 0;
	uint64_t open = devices_for_data(space);
	spread_foresee(&rebalance->spread, space);
	EACH_DEVICE (device, open) {
		used += (double)devices[device].used;
		usable += (double)devices[device].usable;
	}
	for (unsigned device = 0; device < DEVICES_MAX; device++) {
		/* An SSD beside hard disks should hold no file data, so its fair share is 0. */
		if (space_device_is_set_aside(space, device)) {
			rebalance->surplus[device] = (int64_t)devices[device].used;
			rebalance->overfull[device] = devices[device].used > 0;
		}
		if (!space_device_is_open(space, device))
			continue;
		rebalance->surplus[device] =
			(int64_t)devices[device].used - (int64_t)((double)devices[device].usable * used / usable);
		rebalance->overfull[device] =
			rebalance->surplus[device] > (int64_t)(devices[device].usable / TOLERATED_SHARE);
		rebalance->least[device] = (rebalance->surplus[device] - (int64_t)devices[device].used) / 2;
	}
}

/* `first` gets the copy's first logical block on the source. */
static int count_blocks(const struct rebalance *rebalance, uint64_t inode, unsigned copy, uint64_t blocks[DEVICES_MAX],
			uint64_t *first)
{
	struct extent extent;
	int result;
	for (uint64_t next = 0; !(result = extents_find(rebalance->placer->meta, inode, copy, next, &extent));
	     next = extent_end(&extent)) {
		if (!blocks[rebalance->source])
			*first = extent.logical;
		if (address_device(extent.start) < DEVICES_MAX)
			blocks[address_device(extent.start)] += extent.length;
	}
	return result == -ENOENT ? 0 : result;
}

/* Sets `avoid` to the disks that hold another copy of any of the blocks [first, end). */
static int avoid_other_copies(struct rebalance *rebalance, const struct inode *inode, unsigned copy, uint64_t first,
			      uint64_t end)
{
	struct meta *meta = rebalance->placer->meta;
	unsigned others = inode_durable_maps(&inode->record) & ~(1U << copy);
	uint64_t devices = 0;
	int result = others ? extents_devices(meta, inode, others, first, end, &devices) : 0;
	rebalance->avoid = pool_whole_disks(meta->store->pool, devices & ~(UINT64_C(1) << rebalance->source));
	return result;
}

static bool has_room(const struct rebalance *rebalance, unsigned device, uint64_t blocks)
{
	return device != rebalance->source && space_device_is_open(rebalance->placer->space, device) &&
	       !(rebalance->avoid >> device & 1) && space_device_free(rebalance->placer->space, device) >= blocks;
}

/* Whether the move brings both devices closer to their shares, without overfilling one or draining the other. */
static bool evens_out(const struct rebalance *rebalance, unsigned target, uint64_t blocks)
{
	int64_t tolerance = (int64_t)(rebalance->placer->space->devices[target].usable / TOLERATED_SHARE);
	int64_t left = rebalance->surplus[rebalance->source] - (int64_t)blocks;
	return !rebalance->overfull[target] && left > rebalance->surplus[target] &&
	       left >= rebalance->least[rebalance->source] &&
	       rebalance->surplus[target] + (int64_t)blocks / 2 <= tolerance;
}

static bool strands_room(const struct rebalance *rebalance, unsigned target, uint64_t blocks)
{
	if (rebalance->copies < 2)
		return false;
	struct spread after = rebalance->spread;
	spread_move(&after, rebalance->source, target, blocks);
	return spread_capacity(&after, rebalance->copies) < spread_capacity(&rebalance->spread, rebalance->copies);
}

static bool is_emptying(const struct rebalance *rebalance)
{
	return rebalance->removing || space_device_is_set_aside(rebalance->placer->space, rebalance->source);
}

static bool may_take(const struct rebalance *rebalance, unsigned device, uint64_t blocks)
{
	return has_room(rebalance, device, blocks) &&
	       (is_emptying(rebalance) ||
		(evens_out(rebalance, device, blocks) && !strands_room(rebalance, device, blocks)));
}

/*
 * Prefers the replacement disk, the file's pin, the disk with the rest of the file, its directory's disk, and then the
 * emptiest. ANY_DEVICE if the file should stay.
 */
static unsigned choose_target(struct rebalance *rebalance, const struct inode *inode, unsigned copy,
			      const uint64_t blocks[DEVICES_MAX])
{
	uint64_t moving = blocks[rebalance->source];
	unsigned home = ANY_DEVICE, emptiest = ANY_DEVICE;
	for (unsigned device = 0; device < DEVICES_MAX; device++) {
		if (blocks[device] && has_room(rebalance, device, moving) &&
		    (home == ANY_DEVICE || blocks[device] > blocks[home]))
			home = device;
		if (may_take(rebalance, device, moving) &&
		    (emptiest == ANY_DEVICE || rebalance->surplus[device] < rebalance->surplus[emptiest]))
			emptiest = device;
	}
	if (rebalance->successor != ANY_DEVICE && has_room(rebalance, rebalance->successor, moving))
		return rebalance->successor;
	if (rebalance->removing && !copy && inode->record.policy.has_device &&
	    has_room(rebalance, inode->record.policy.device, moving))
		return inode->record.policy.device;
	if (home != ANY_DEVICE && may_take(rebalance, home, moving))
		return home;
	uint64_t shared =
		siblings_stay_together(rebalance->placer, inode, 0) ? siblings_devices(rebalance->placer, inode) : 0;
	EACH_DEVICE (device, shared)
		if (may_take(rebalance, device, moving) &&
		    (is_emptying(rebalance) || rebalance->surplus[device] + (int64_t)moving / 2 <= 0))
			return device;
	if (!rebalance->removing)
		return emptiest;
	unsigned device = device_for_file(rebalance->placer, inode, moving, rebalance->avoid);
	return !rebalance->avoid || has_room(rebalance, device, 1) ? device : ANY_DEVICE;
}

/* The first member of a lane that is moved changes the lane's device, and the other members then follow. */
static int follow_lane(struct rebalance *rebalance, const struct inode *inode, unsigned copy, uint64_t moving,
		       unsigned *target)
{
	struct group_record group;
	uint64_t number = inode->record.group;
	unsigned column = inode->record.column;
	int result = number ? group_get(rebalance->placer->meta, number, &group) : -ENOENT;
	if (result)
		return result == -ENOENT ? 0 : result;
	struct lane lane = lane_of_copy(&group, column, copy);
	if (has_room(rebalance, lane.device, moving))
		*target = lane.device;
	return space_device_is_open(rebalance->placer->space, lane.device)
		       ? 0
		       : group_move_lane(rebalance->placer, number, (column + copy) % group.lanes, *target);
}

bool rebalance_is_fixed(const struct inode *inode, unsigned copy, unsigned device)
{
	const struct policy *policy = &inode->record.policy;
	return !inode_is_wanted(&inode->record) || policy->never_defragment ||
	       (!copy && policy->has_device && policy->device == device);
}

struct place_request rebalance_request(const struct inode *inode, unsigned copy, unsigned target, uint64_t blocks)
{
	return (struct place_request){PLACE_MOVE, blocks, .copy = copy, .device = target,
				      .inner = inode->record.policy.tracks == TRACKS_INNER};
}

int rebalance_file(struct rebalance *rebalance, const struct inode *inode, unsigned copy, struct place_request *request)
{
	bool arranged = is_emptying(rebalance) ? inode->record.group != 0 : is_arranged(inode);
	if (!rebalance->removing && (arranged || rebalance_is_fixed(inode, copy, rebalance->source)))
		return -ENOENT;
	siblings_load(rebalance->placer, inode);
	uint64_t blocks[DEVICES_MAX] = {0}, first = 0;
	int result = count_blocks(rebalance, inode->number, copy, blocks, &first);
	result = result ? result : avoid_other_copies(rebalance, inode, copy, 0, END_OF_FILE);
	uint64_t moving = blocks[rebalance->source];
	unsigned target = result || !moving ? ANY_DEVICE : choose_target(rebalance, inode, copy, blocks);
	/*
	 * The other copies touch every disk with room. So avoid only those of the first block; the next pass finds
	 * another target for what this one cannot take.
	 */
	if (!result && moving && target == ANY_DEVICE && rebalance->removing &&
	    !(result = avoid_other_copies(rebalance, inode, copy, first, first + 1)))
		target = choose_target(rebalance, inode, copy, blocks);
	if (space_device_is_set_aside(rebalance->placer->space, target))
		target = ANY_DEVICE;
	if (target != ANY_DEVICE)
		result = follow_lane(rebalance, inode, copy, moving, &target);
	if (result || target == ANY_DEVICE)
		return result ? result : -ENOENT;
	if (siblings_stay_together(rebalance->placer, inode, 0))
		siblings_change_devices(rebalance->placer, inode, UINT64_C(1) << rebalance->source, target);
	rebalance->surplus[rebalance->source] -= (int64_t)moving;
	rebalance->surplus[target] += (int64_t)moving;
	spread_move(&rebalance->spread, rebalance->source, target, moving);
	*request = rebalance_request(inode, copy, target, moving);
	return 0;
}
