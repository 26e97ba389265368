/* Requests about the devices of a volume. */
#include "catalogue/keeper.h"
#include "ctl/request.h"

#include "maint/devices.h"
#include "maint/migrate.h"
#include "mount/mount.h"
#include "pool/bad.h"
#include "pool/failure.h"
#include "sched/calibrate.h"
#include "sched/hindrance.h"

#include <uuid/uuid.h>

static const char *state_of(const struct pool *pool, unsigned device)
{
	static const char *const names[] = {
		[STATUS_UNUSED] = "missing", [STATUS_ACTIVE] = "active",   [STATUS_DRAINING] = "draining",
		[STATUS_FAILED] = "failed",  [STATUS_MISSING] = "missing", [STATUS_LOST] = "lost",
	};
	bool removing = pool_member_works(pool, device) && pool_member_is_leaving(pool, device);
	if (pool_member_is_absent(pool, device) && pool_member_is_offline(pool, device))
		return "offline";
	return removing ? "removing" : names[pool_member_status(pool, device)];
}

static json_t *name_or_null(const char *name)
{
	return *name ? ctl_name(name) : json_null();
}

static json_int_t count_of(uint64_t count)
{
	return (json_int_t)MIN(count, (uint64_t)INT64_MAX);
}

static void describe_catalogue(const struct fs *fs, unsigned device, json_t *row)
{
	static const char *const states[] = {[CATALOGUE_NEEDLESS] = "needless",
					     [CATALOGUE_NONE] = "none",
					     [CATALOGUE_BEHIND] = "behind",
					     [CATALOGUE_CURRENT] = "current"};
	struct catalogue_status status = catalogue_status(&fs->space, device);
	ctl_add(row, "{s:s, s:o?, s:b, s:b, s:s?}", "catalogue", states[status.state], "catalogue_time",
		status.seconds ? json_integer(count_of(status.seconds)) : NULL, "catalogue_lacks_data",
		status.lacks_data, "catalogue_in_use", status.in_use, "catalogue_error",
		status.error ? strerror(-status.error) : NULL);
}

static json_t *describe_device(const struct ctl_call *call, unsigned device)
{
	const struct fs *fs = call->fs;
	const struct disk *disk = pool_disk(fs->pool, device);
	const struct member_record *record = pool_member_record(fs->pool, device);
	char uuid[UUID_STR_LEN];
	uuid_unparse_lower(record->member, uuid);
	uint64_t free = pool_member_works(fs->pool, device)
				? space_device_free(&fs->space, device) + fs->space.devices[device].retained
				: 0;
	json_t *row = json_pack("{s:i, s:o?, s:s, s:s, s:b, s:I, s:I, s:I, s:s?, s:b}", "device", device, "name",
				disk ? ctl_name(disk->name) : NULL, "uuid", uuid, "state", state_of(fs->pool, device),
				"metadata", pool_is_mirror(fs->pool, device), "size", bytes_of(record->blocks), "used",
				bytes_of(fs->space.devices[device].used), "free", bytes_of(free), "identity",
				disk ? disk->identity : NULL, "held", disk && disk->held_by_kernel);
	ctl_add(row, "{s:o, s:o, s:I, s:I, s:I, s:I}", "last_path", name_or_null(record->path), "serial",
		name_or_null(record->serial), "read_errors", count_of(record->errors.reads), "write_errors",
		count_of(record->errors.writes), "checksum_errors", count_of(record->errors.checksums), "bad_bytes",
		bytes_of(fs->pool->bad_blocks[device]));
	bool ssd = pool_is_ssd(fs->pool, device);
	ctl_add(row, "{s:s, s:b, s:b}", "class", ssd ? "ssd" : "hdd", "data",
		!ssd || space_device_capacity(&fs->space, device), "ignores_flushes", disk && disk->ignores_flushes);
	describe_catalogue(fs, device, row);
	const struct queue *queue = pool_queue(fs->pool, device);
	ctl_add(row, "{s:b, s:I, s:b, s:b, s:b}", "asleep", pool_member_sleeps(fs->pool, device), "slow_commands",
		count_of(queue ? queue->stats.slow_commands - queue->slow_forgiven : 0), "stalled",
		queue_hindrance(queue) == HINDRANCE_STALLED, "failing", queue && queue_is_sick(queue), "slow_lately",
		queue && condition_was_slow_lately(&queue->condition, runtime_now(fs->runtime)));
	static const char *const defects[] = {[DEFECT_OUTDATED] = "outdated", [DEFECT_READ_ONLY] = "read-only"};
	const struct member *member = &fs->pool->members[device];
	return ctl_add(row, "{s:s?, s:b, s:b}", "defect", defects[member->defect], "catching_up",
		       (record->flags & MEMBER_OUTDATED) != 0, "came_back", member->came_back);
}

json_t *ctl_describe_devices(const struct ctl_call *call, bool probe)
{
	const struct pool *pool = call->fs->pool;
	json_t *devices = json_array();
	space_reclaim(&call->fs->space);
	for (unsigned device = 0; device < pool->device_count; device++) {
		if (pool_device_state(pool, device) != MEMBER_ACTIVE && !call->fs->space.devices[device].used)
			continue;
		struct queue *queue = pool_queue(pool, device);
		nanos idle = queue && !queue->in_flight ? runtime_now(pool->runtime) - queue->rested_since : 0;
		json_t *row = describe_device(call, device);
		if (probe)
			ctl_add(row, "{s:f, s:b}", "idle_seconds", to_seconds(idle), "vanished",
				pool_probe_if_vanished(queue));
		json_array_append_new(devices, row);
	}
	return devices;
}

int request_devices(struct ctl_call *call)
{
	return ctl_reply(call, "{s:o}", "devices", ctl_describe_devices(call, false));
}

int request_grow(struct ctl_call *call)
{
	unsigned device;
	int result = ctl_device(call, &device);
	result = result ? result : device_grow(call->fs, device, &call->error);
	return result ? result : ctl_reply(call, "{s:I}", "size", bytes_of(pool_device_blocks(call->fs->pool, device)));
}

/* The member whose disk is open under that identity, or DEVICES_MAX. */
static unsigned member_at(const struct pool *pool, const char *identity)
{
	for (unsigned device = 0; device < DEVICES_MAX; device++) {
		const struct disk *disk = pool_disk(pool, device);
		if (disk && disk->identity && !strcmp(disk->identity, identity))
			return device;
	}
	return DEVICES_MAX;
}

/* A member that has gone on alone may hold the volume's future, which a dormant mount must not write against. */
static int awaken_for(struct ctl_call *call, struct disk *disk, bool erase)
{
	enum member_fit fit;
	int result = call->fs->dormant && !erase ? device_examine(call->fs, disk, &fit, &call->error) : 0;
	result = result < 0 ? result : fs_awaken(call->fs, &call->error);
	if (result)
		disk->close(disk);
	return result;
}

static int add(struct ctl_call *call, const char *path, const char *identity, int ssd, struct addition *addition)
{
	struct pool *pool = call->fs->pool;
	unsigned device = member_at(pool, identity);
	/* A member that has failed stays open, so it cannot be opened again. */
	bool failed = device < DEVICES_MAX && pool_member_status(pool, device) == STATUS_FAILED;
	if (failed && addition->erase)
		return error_set(&call->error, -EBUSY, "device %u has failed, and must be given up before it is erased",
				 device);
	addition->returned = failed || (device < DEVICES_MAX && pool->members[device].came_back && !addition->erase);
	if (addition->returned && !failed)
		return (int)device;
	if (failed)
		return fs_awaken(call->fs, &call->error) ? -EROFS : device_revive(call->fs, device, &call->error);
	struct disk *disk;
	int result = call->host->open_disk(call->host, path, identity, &disk, &call->error);
	if (!result && ssd >= 0)
		disk->solid_state = ssd;
	else if (!result)
		calibrate_correct_class(call->fs->runtime, disk);
	result = result ? result : awaken_for(call, disk, addition->erase);
	return result ? result : device_add(call->fs, disk, addition, &call->error);
}

int request_device_add(struct ctl_call *call)
{
	const char *path, *identity;
	int force = false, erase = false, unverified = false, ssd = -1;
	int result = ctl_unpack(call, "{s:s, s:s, s?b, s?b, s?b, s?b}", "path", &path, "identity", &identity, "force",
				&force, "erase", &erase, "unverified", &unverified, "ssd", &ssd);
	if (result || !call->host->open_disk)
		return result ? result : -EOPNOTSUPP;
	struct addition addition = {true, force, erase, call->host->wipe_disk, .unverified = unverified};
	mutex_lock(call->fs->runtime, &call->host->adding);
	result = add(call, path, identity, ssd, &addition);
	mutex_unlock(call->fs->runtime, &call->host->adding);
	return result < 0 ? result
			  : ctl_reply(call, "{s:i, s:b, s:o}", "device", result, "returned", addition.returned,
				      "member", describe_device(call, (unsigned)result));
}

int request_new_uuid(struct ctl_call *call)
{
	uuid_t uuid;
	char text[UUID_STR_LEN];
	uuid_generate(uuid);
	uuid_unparse_lower(uuid, text);
	int result = devices_set_uuid(call->fs, uuid, &call->error);
	return result ? result : ctl_reply(call, "{s:s}", "uuid", text);
}

/* "devices" has a bit for each device that the user named or confirmed. */
int request_remove_missing(struct ctl_call *call)
{
	json_int_t devices;
	int result = ctl_unpack(call, "{s:I}", "devices", &devices);
	if (!result && call->host->make_writable && pool_missing_member(call->fs->pool) >= 0)
		result = call->host->make_writable(call->host, &call->error);
	return result ? result : fs_give_up(call->fs, (uint64_t)devices, &call->error);
}

static void describe_removal(struct ctl_call *call, const struct job *job, size_t seen)
{
	ctl_reply(call, "{s:b}", "unerased", removal_leaves_unerased(job));
}

int request_remove_start(struct ctl_call *call)
{
	uint64_t heir = ANY_DEVICE;
	unsigned device;
	int result = ctl_device(call, &device);
	result = result ? result : ctl_number(call, "heir", DEVICES_MAX - 1, &heir);
	return result ? result : ctl_submit(call, removal_start(call->fs, device, (unsigned)heir), describe_removal);
}

int request_set_draining(struct ctl_call *call)
{
	unsigned device;
	int draining, result = ctl_device(call, &device);
	result = result ? result : ctl_unpack(call, "{s:b}", "draining", &draining);
	return result ? result : device_set_draining(call->fs, device, draining, &call->error);
}

/* The device may be missing. */
int request_device_offline(struct ctl_call *call)
{
	uint64_t device = DEVICES_MAX;
	int force = false, result = ctl_number(call, "device", DEVICES_MAX - 1, &device);
	result = result ? result : ctl_unpack(call, "{s?b}", "force", &force);
	return result ? result : device_take_offline(call->fs, (unsigned)device, force, &call->error);
}

int request_balance_start(struct ctl_call *call)
{
	return ctl_submit(call, balance_start(call->fs), NULL);
}
