/*
 * The request behind `platterfs top`: who has used the disks, and who woke them. Looking must wake no disk, so a name
 * is left out if it is not in memory and the metadata's disks sleep.
 */
#include "ctl/request.h"

#include "sched/meter.h"

/* A watcher gets the other names with its next samples, and meanwhile costs the disk little. */
enum { NAMES_READ_MAX = 8 };

struct naming {
	struct ctl_call *call;
	unsigned read; /* names that took the disk */
};

static bool has_awake_mirror(const struct pool *pool)
{
	for (unsigned mirror = 0; mirror < pool->mirror_count; mirror++)
		if (pool_member_awake(pool, pool_mirror_device(pool, mirror)))
			return true;
	return false;
}

/* Null if the file is gone or not the caller's; NULL if its name is not at hand. */
static json_t *find_path(struct naming *naming, uint64_t inode)
{
	struct ctl_call *call = naming->call;
	struct task_state *task = this_task(call->fs->runtime);
	runtime_may_sleep(call->fs->runtime);
	task->cache_only = true;
	task->cache_missed = false;
	json_t *path = ctl_owned_path(call, inode);
	task->cache_only = false;
	if (task->cache_missed && !json_is_string(path)) {
		if (naming->read == NAMES_READ_MAX || !has_awake_mirror(call->fs->pool))
			return NULL;
		naming->read++;
		path = ctl_owned_path(call, inode);
	}
	return path ? path : json_null();
}

static json_t *describe_actor(const struct ctl_call *call, const struct cause *cause)
{
	bool is_process = !cause->service && cause->process;
	bool shown = is_process && (ctl_is_administrator(call) || cause->uid == call->caller->uid);
	const char *service = is_process ? NULL : cause->service ? cause->service : "kernel";
	return json_pack("{s:s?, s:o?, s:o?, s:o?}", "job", service, "pid", shown ? json_integer(cause->process) : NULL,
			 "uid", shown ? json_integer(cause->uid) : NULL, "command",
			 shown ? ctl_name(cause->command) : NULL);
}

static json_t *describe_file(struct naming *naming, uint64_t inode)
{
	json_t *path = inode ? find_path(naming, inode) : json_null();
	return json_pack("{s:o?, s:o?, s:b}", "inode", inode ? json_integer((json_int_t)MIN(inode, ID_MAX)) : NULL,
			 "path", path, "path_pending", !path);
}

static json_t *describe_row(struct naming *naming, const struct ledger_row *row, bool active)
{
	json_t *object = json_pack("{s:I, s:I, s:I, s:I}", "id", (json_int_t)row->id, "bytes_read",
				   (json_int_t)row->usage.bytes_read, "bytes_written",
				   (json_int_t)row->usage.bytes_written, "time_ns", (json_int_t)row->usage.time);
	if (!active)
		return object;
	json_t *devices = json_array();
	EACH_DEVICE (device, row->devices)
		json_array_append_new(devices, json_integer(device));
	ctl_add(object, "{s:I, s:o}", "parent", (json_int_t)row->parent, "devices", devices);
	if (!row->parent)
		json_object_set_new(object, "actor", describe_actor(naming->call, &row->cause));
	else if (!row->cause.metadata)
		json_object_set_new(object, "file", describe_file(naming, row->cause.inode));
	return object;
}

static int costlier_first(const void *one, const void *other)
{
	return COMPARE(((const struct ledger_row *)other)->usage.time, ((const struct ledger_row *)one)->usage.time);
}

/* Finding a name may sleep, so this works on a copy. */
static json_t *describe_rows(struct naming *naming, uint64_t since)
{
	const struct ledger *ledger = &naming->call->fs->pool->ledger;
	struct ledger_row *rows = allocate((ledger->rows.count + 1) * sizeof *rows);
	size_t count = 0;
	MAP_EACH (struct ledger_row, row, &ledger->rows, node)
		rows[count++] = *row;
	qsort(rows, count, sizeof *rows, costlier_first);
	json_t *list = json_array();
	for (size_t index = 0; index < count; index++)
		json_array_append_new(list, describe_row(naming, &rows[index], rows[index].charged > since));
	free(rows);
	return list;
}

static json_t *describe_cause(struct naming *naming, const struct cause *cause, nanos ago)
{
	json_t *object = json_pack("{s:f, s:s?}", "seconds_ago", to_seconds(ago), "operation", cause->operation);
	json_object_update_new(object, describe_actor(naming->call, cause));
	json_object_update_new(object, describe_file(naming, cause->inode));
	return object;
}

static int more_frequent_first(const void *one, const void *other)
{
	const struct visitor *left = one, *right = other;
	return left->visits != right->visits ? COMPARE(right->visits, left->visits) : COMPARE(right->last, left->last);
}

static json_t *describe_disk(struct naming *naming, unsigned device)
{
	const struct fs *fs = naming->call->fs;
	struct wake_history history = *meter_history(pool_queue(fs->pool, device));
	nanos now = runtime_now(fs->runtime);
	json_t *wakeups = json_array(), *visitors = json_array();
	for (unsigned index = history.wakeup_count; index--;) {
		struct wakeup *wakeup = &history.wakeups[index];
		wakeup->cause.service = wakeup->by_others ? "outside" : wakeup->cause.service;
		json_t *object = describe_cause(naming, &wakeup->cause, now - wakeup->time);
		ctl_add(object, "{s:b, s:f}", "spun_up", wakeup->spun_up, "rest_seconds", to_seconds(wakeup->rest));
		json_array_append_new(wakeups, object);
	}
	qsort(history.visitors, history.visitor_count, sizeof *history.visitors, more_frequent_first);
	for (const struct visitor *visitor = history.visitors; visitor < history.visitors + history.visitor_count;
	     visitor++) {
		json_t *object = describe_cause(naming, &visitor->cause, now - visitor->last);
		double span = to_seconds(visitor->last - visitor->first);
		ctl_add(object, "{s:I, s:o?}", "visits", (json_int_t)visitor->visits, "every_seconds",
			visitor->visits > 1 ? json_real(span / (double)(visitor->visits - 1)) : NULL);
		json_array_append_new(visitors, object);
	}
	return json_pack("{s:i, s:b, s:o, s:o}", "device", device, "asleep", pool_member_sleeps(fs->pool, device),
			 "woken_by", wakeups, "kept_awake_by", visitors);
}

/* "since" is the "charges" of an earlier reply. Rows that have not changed since then come with their totals alone. */
int request_activity(struct ctl_call *call)
{
	struct naming naming = {call};
	uint64_t since = 0;
	if (ctl_number(call, "since", INT64_MAX, &since))
		return -EINVAL;
	ctl_reply(call, "{s:I}", "charges", (json_int_t)call->fs->pool->ledger.charges);
	json_t *rows = describe_rows(&naming, since), *disks = json_array();
	for (unsigned device = 0; device < DEVICES_MAX; device++)
		if (pool_queue(call->fs->pool, device))
			json_array_append_new(disks, describe_disk(&naming, device));
	return ctl_reply(call, "{s:o, s:o}", "rows", rows, "disks", disks);
}
