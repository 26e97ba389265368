#include "maint/drainer.h"

#include "maint/devices.h"
#include "move/scan.h"
#include "place/devices.h"
#include "pool/describe.h"
#include "repair/holdings.h"
#include "sched/hindrance.h"

/* The others must keep this fraction of their size free, or draining would bring the users a full volume. */
enum { SPARE_FRACTION = 20 };
/* Nothing tells us when an obstacle has gone. Looking costs no I/O. */
static const nanos obstacle_poll = 10 * SECOND;

struct drainer {
	struct service service;
	struct fs *fs;
	bool working;
	uint64_t changes; /* the space's counter, when the next two were last cleared */
	uint64_t refused; /* the devices that the others cannot do without */
	uint64_t done;	  /* those from which nothing more can be moved */
	uint64_t logged;  /* those whose obstacle is in the log */
};

static bool is_sick(const struct fs *fs, unsigned device)
{
	return pool_member_works(fs->pool, device) && queue_is_sick(pool_queue(fs->pool, device));
}

static bool is_condemned(const struct fs *fs, unsigned device)
{
	return pool_member_works(fs->pool, device) && pool_member_record(fs->pool, device)->flags & MEMBER_FAILING;
}

static uint64_t other_open_devices(const struct fs *fs, unsigned device)
{
	return devices_for_data(&fs->space) & ~(UINT64_C(1) << device);
}

static bool any_is_leaving(const struct fs *fs)
{
	for (unsigned device = 0; device < fs->pool->device_count; device++)
		if (pool_member_is_leaving(fs->pool, device))
			return true;
	return false;
}

/* Why the device cannot be drained for now, or NULL. Never sleeps. */
static const char *passing_obstacle(struct fs *fs, unsigned device)
{
	space_reclaim(&fs->space);
	uint64_t room = 0, needed = fs->space.devices[device].used + fs->space.reserved;
	uint64_t others = other_open_devices(fs, device);
	EACH_DEVICE (other, others) {
		room += space_device_free(&fs->space, other);
		needed += fs->space.devices[other].usable / SPARE_FRACTION;
	}
	if (!others)
		return "no other disk takes data";
	if (pool_missing_member(fs->pool) >= 0 || any_is_leaving(fs))
		return "another disk is away or being removed";
	return room < needed ? "the other disks lack the room" : NULL;
}

/* Whether a file or directory asks for more copies than there are `disks`. One that cannot be read may. */
static bool any_wants_more(struct fs *fs, unsigned disks)
{
	if (disks > 1)
		return disks < COPIES_MAX && fs->pool->mirrors_wanted == MIRRORS_MAX;
	struct inode_record record;
	for (uint64_t number = ROOT_INODE; !fs_check_background(fs); number++) {
		int result = inodes_next(fs, &number, &record);
		if (result || policy_copies(&record.policy) > disks)
			return result != -ENOENT;
	}
	return true;
}

static void log_obstacle(struct drainer *drainer, unsigned device, const char *obstacle)
{
	if (!(drainer->logged >> device & 1))
		log_line("%s keeps failing, and should be replaced; it is not drained, because %s",
			 pool_describe(drainer->fs->pool, device).text, obstacle);
	drainer->logged |= UINT64_C(1) << device;
}

static void try_to_drain(struct drainer *drainer, unsigned device)
{
	struct fs *fs = drainer->fs;
	struct error error;
	int result = any_wants_more(fs, pool_count_disks(fs->pool, other_open_devices(fs, device)))
			     ? error_set(&error, -EINVAL, "the other disks are too few for the copies that files want")
			     : device_condemn(fs, device, &error);
	drainer->done &= ~(UINT64_C(1) << device);
	if (!result) {
		log_line("%s keeps failing, so it is drained: it takes no new data, and its own moves to the other "
			 "disks",
			 pool_describe(fs->pool, device).text);
	} else if (!fs_check_background(fs)) {
		drainer->refused |= UINT64_C(1) << device;
		log_obstacle(drainer, device, error.text);
	}
}

/* A removal does the same work. And data is no safer on a second sick disk. */
static bool may_move_from(struct fs *fs, unsigned device)
{
	uint64_t others = other_open_devices(fs, device);
	EACH_DEVICE (other, others)
		if (is_sick(fs, other))
			return false;
	return is_condemned(fs, device) && !passing_obstacle(fs, device);
}

/* One pass over the device. What it cannot read at the first try stays, for the owner's `replace` to salvage. */
static void move_data(struct drainer *drainer, unsigned device)
{
	struct fs *fs = drainer->fs;
	struct mover mover = fs_mover(fs);
	mover.manner = MOVE_HASTY;
	struct rebalance_scan pass = {.rebalance = {&fs->placer, .removing = true, .successor = ANY_DEVICE}};
	rebalance_scan_begin(&pass, device);
	int result = 1;
	while (result > 0 && !fs_check_background(fs) && may_move_from(fs, device))
		result = mover_end_step(&mover, mover_scan(&mover, &pass.scan));
	if (result < 0 && !fs_check_background(fs))
		log_line("%s: not all its data was moved: %s", pool_describe(fs->pool, device).text, strerror(-result));
	/* Writes that were under way may have landed behind the scan. But damage is not tried a second time. */
	if (result < 0 || (!result && (!mover.result.moved_blocks || mover.damaged.map.count)))
		drainer->done |= UINT64_C(1) << device;
	move_scan_free(&pass.scan);
	mover_close(&mover);
}

static nanos drainer_step(struct service *service)
{
	struct drainer *drainer = CONTAINER_OF(service, struct drainer, service);
	struct fs *fs = drainer->fs;
	nanos next = NEVER;
	this_task(fs->runtime)->restores = true;
	drainer->working = false;
	if (drainer->changes != fs->space.changes)
		drainer->refused = drainer->done = 0;
	drainer->changes = fs->space.changes;
	for (unsigned device = 0; device < fs->pool->device_count && !store_refusal(&fs->store); device++) {
		if (!is_sick(fs, device))
			continue;
		next = runtime_now(fs->runtime) + obstacle_poll;
		if (is_condemned(fs, device) || any_is_leaving(fs) || drainer->refused >> device & 1)
			continue;
		const char *obstacle = passing_obstacle(fs, device);
		if (obstacle) {
			log_obstacle(drainer, device, obstacle);
			continue;
		}
		drainer->working = true;
		try_to_drain(drainer, device);
		return AGAIN;
	}
	for (unsigned device = 0; device < fs->pool->device_count && next != NEVER; device++) {
		if (drainer->done >> device & 1 || !may_move_from(fs, device))
			continue;
		drainer->working = true;
		move_data(drainer, device);
		return AGAIN;
	}
	return next;
}

bool drainer_is_busy(const struct fs *fs)
{
	return fs->drainer && fs->drainer->working;
}

void drainer_start(struct fs *fs)
{
	fs->drainer = allocate(sizeof *fs->drainer);
	fs->drainer->fs = fs;
	service_start(&fs->drainer->service, fs->runtime, "drainer", drainer_step, &fs->pool->sickness);
}

void drainer_stop(struct fs *fs)
{
	if (fs->drainer)
		service_stop(&fs->drainer->service);
	free(fs->drainer);
	fs->drainer = NULL;
}
