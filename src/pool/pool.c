#include "pool/pool.h"

#include "sched/standby.h"

static const struct member *member_of(const struct pool *pool, unsigned device)
{
	ASSERT(device < DEVICES_MAX);
	return &pool->members[device];
}

const char *pool_any_name(const struct pool *pool)
{
	unsigned device = 0;
	while (!member_of(pool, device)->queue)
		device++;
	return pool_device_name(pool, device);
}

int pool_check_writable(const struct pool *pool, struct error *error)
{
	for (unsigned device = 0; device < pool->device_count; device++) {
		const struct disk *disk = pool_disk(pool, device);
		if (disk && disk->read_only)
			return error_set(error, -EROFS, "%s is read-only; mount it with -o ro", disk->name);
		if (pool->members[device].ahead)
			return error_set(error, -EROFS,
					 "device %u is newer than the metadata on these disks; connect the others, and "
					 "mount again",
					 device);
		if (disk && pool->members[device].defect)
			return error_set(error, -EROFS, "%s is an outdated copy; unmount, and mount without -o ro",
					 disk->name);
		if (disk && pool->members[device].label.read_only_compatible & ~(uint64_t)FEATURES_READ_ONLY_KNOWN)
			return error_set(error, -EROFS,
					 "%s has a feature that this platterfs can only read; mount with -o ro",
					 disk->name);
	}
	return 0;
}

uint64_t pool_select(const struct pool *pool, bool (*test)(const struct pool *, unsigned device))
{
	uint64_t devices = 0;
	for (unsigned device = 0; device < pool->device_count; device++)
		devices |= (uint64_t)test(pool, device) << device;
	return devices;
}

static int lowest_of(uint64_t devices)
{
	return devices ? __builtin_ctzll(devices) : -1;
}

int pool_missing_member(const struct pool *pool)
{
	return lowest_of(pool_select(pool, pool_member_is_absent));
}

int pool_missed_member(const struct pool *pool)
{
	return lowest_of(pool_select(pool, pool_member_is_absent) & ~pool_select(pool, pool_member_is_offline));
}

struct queue *pool_queue(const struct pool *pool, unsigned device)
{
	return device < DEVICES_MAX ? pool->members[device].queue : NULL;
}

struct disk *pool_disk(const struct pool *pool, unsigned device)
{
	const struct queue *queue = pool_queue(pool, device);
	return queue ? queue->disk : NULL;
}

const char *pool_device_name(const struct pool *pool, unsigned device)
{
	const struct disk *disk = pool_disk(pool, device);
	return disk ? disk->name : NULL;
}

enum member_status pool_member_status(const struct pool *pool, unsigned device)
{
	const struct member *member = member_of(pool, device);
	if (member->record.state != MEMBER_ACTIVE)
		return member->record.state == MEMBER_LOST ? STATUS_LOST : STATUS_UNUSED;
	if (!pool_member_works(pool, device))
		return member->queue ? STATUS_FAILED : STATUS_MISSING;
	return member->record.flags & MEMBER_TAKES_NO_DATA ? STATUS_DRAINING : STATUS_ACTIVE;
}

bool pool_member_works(const struct pool *pool, unsigned device)
{
	const struct queue *queue = pool_queue(pool, device);
	return queue && !queue->dead;
}

bool pool_member_is_absent(const struct pool *pool, unsigned device)
{
	return pool_device_state(pool, device) == MEMBER_ACTIVE && !pool_member_works(pool, device);
}

bool pool_member_is_offline(const struct pool *pool, unsigned device)
{
	return pool_member_record(pool, device)->flags & MEMBER_OFFLINE;
}

bool pool_member_awake(const struct pool *pool, unsigned device)
{
	return pool_member_works(pool, device) && !standby_asleep(pool_queue(pool, device));
}

uint64_t pool_awake_devices(const struct pool *pool)
{
	return pool_select(pool, pool_member_awake);
}

bool pool_member_sleeps(const struct pool *pool, unsigned device)
{
	return pool_member_works(pool, device) && !pool_member_awake(pool, device);
}

bool pool_is_ssd(const struct pool *pool, unsigned device)
{
	return device < DEVICES_MAX && pool->members[device].record.class == MEMBER_SSD;
}

unsigned pool_first_hard_disk(const struct pool *pool)
{
	for (unsigned device = 0; device < pool->device_count; device++)
		if (pool_queue(pool, device) && !pool_is_ssd(pool, device))
			return device;
	return 0;
}

const struct member_record *pool_member_record(const struct pool *pool, unsigned device)
{
	return &member_of(pool, device)->record;
}

enum member_state pool_device_state(const struct pool *pool, unsigned device)
{
	return member_of(pool, device)->record.state;
}

uint64_t pool_device_blocks(const struct pool *pool, unsigned device)
{
	return member_of(pool, device)->record.blocks;
}

const struct label *pool_device_label(const struct pool *pool, unsigned device)
{
	return &member_of(pool, device)->label;
}

uint64_t pool_same_disk(const struct pool *pool, unsigned device)
{
	ASSERT(device < DEVICES_MAX);
	struct disk *disks[DEVICES_MAX];
	for (unsigned other = 0; other < pool->device_count; other++)
		disks[other] = pool_disk(pool, other);
	return disks_failure_domain(disks, pool->device_count, device);
}

uint64_t pool_whole_disks(const struct pool *pool, uint64_t devices)
{
	uint64_t all = devices;
	for (unsigned device = 0; device < pool->device_count; device++)
		all |= devices >> device & 1 ? pool_same_disk(pool, device) : 0;
	return all;
}

unsigned pool_count_disks(const struct pool *pool, uint64_t devices)
{
	unsigned disks = 0;
	for (; devices; disks++)
		devices &= ~pool_same_disk(pool, (unsigned)__builtin_ctzll(devices));
	return disks;
}

unsigned pool_mirror_device(const struct pool *pool, unsigned mirror)
{
	ASSERT(mirror < pool->mirror_count);
	return pool->mirrors[mirror];
}

struct queue *pool_mirror_queue(const struct pool *pool, unsigned mirror)
{
	return mirror < pool->mirror_count ? pool_queue(pool, pool->mirrors[mirror]) : NULL;
}

unsigned pool_mirror_of(const struct pool *pool, unsigned device)
{
	unsigned mirror = 0;
	while (mirror < pool->mirror_count && pool->mirrors[mirror] != device)
		mirror++;
	return mirror;
}

bool pool_is_mirror(const struct pool *pool, unsigned device)
{
	return pool_mirror_of(pool, device) < pool->mirror_count;
}

bool pool_a_mirror_sleeps(const struct pool *pool)
{
	for (unsigned mirror = 0; mirror < pool->mirror_count; mirror++)
		if (pool_member_sleeps(pool, pool->mirrors[mirror]))
			return true;
	return false;
}

struct costs pool_costs(const struct pool *pool)
{
	struct costs worst = {1, 1, 1};
	unsigned first = pool_first_hard_disk(pool);
	bool has_hard_disk = pool_queue(pool, first) && !pool_is_ssd(pool, first);
	for (unsigned device = 0; device < pool->device_count; device++) {
		const struct queue *queue =
			has_hard_disk && pool_is_ssd(pool, device) ? NULL : pool_queue(pool, device);
		struct costs costs = queue ? costs_of(&queue->sched.model) : worst;
		worst = costs.seek_blocks > worst.seek_blocks ? costs : worst;
	}
	return worst;
}
