/* Requests for the daemon's counters, options and cache, and the volume's label. */
#include "ctl/request.h"

#include "base/text.h"
#include "fs/options.h"
#include "maint/devices.h"
#include "mount/mount.h"
#include "sched/calibrate.h"
#include "sched/standby.h"
#include "store/members.h"

enum { BUSIEST_SHOWN = 10 };

#define ADD_COUNTER(name, meaning) json_object_set_new(counters, #name, json_integer((json_int_t)stats->name));
/* Adds each counter that `list` names, from the structure at `source`, to a JSON object. */
#define ADD_COUNTERS(object, list, source)          \
	do {                                        \
		json_t *counters = (object);        \
		const __auto_type stats = (source); \
		list(ADD_COUNTER)                   \
	} while (0)

static json_t *describe_class(const struct class_stats *stats)
{
	return json_pack("{s:I, s:I, s:I, s:o}", "depth", (json_int_t)stats->depth, "requests",
			 (json_int_t)stats->requests, "bytes", (json_int_t)stats->bytes, "latency",
			 ctl_numbers(stats->latency, LATENCY_BUCKETS));
}

static json_t *describe_queue(struct fs *fs, unsigned device)
{
	struct queue *queue = pool_queue(fs->pool, device);
	const struct queue_stats *stats = &queue->stats;
	standby_update_stats(queue);
	json_t *counters = json_object(), *classes = json_array();
	QUEUE_COUNTERS(ADD_COUNTER)
	for (unsigned index = 0; index < QUEUE_CLASSES; index++)
		json_array_append_new(classes, describe_class(&stats->classes[index]));
	return json_pack("{s:i, s:o, s:I, s:o, s:o, s:I}", "device", device, "name", ctl_name(queue->disk->name),
			 "elapsed_ns", (json_int_t)(runtime_now(fs->runtime) - stats->since), "counters", counters,
			 "classes", classes, "head_offset", bytes_of(queue->sched.head));
}

static int busier_first(const void *one, const void *other)
{
	return COMPARE(((const struct traffic *)other)->weight, ((const struct traffic *)one)->weight);
}

static json_t *busiest_files(struct ctl_call *call)
{
	struct traffic traffic[TRAFFIC_KEPT];
	memcpy(traffic, call->fs->reader.history.traffic, sizeof(traffic));
	qsort(traffic, TRAFFIC_KEPT, sizeof(*traffic), busier_first);
	json_t *files = json_array();
	for (unsigned index = 0; index < TRAFFIC_KEPT && json_array_size(files) < BUSIEST_SHOWN; index++) {
		json_t *path = ctl_owned_path(call, traffic[index].inode);
		if (path)
			json_array_append_new(
				files, json_pack("{s:I, s:o, s:I, s:I}", "inode", (json_int_t)traffic[index].inode,
						 "path", path, "bytes_read", (json_int_t)traffic[index].bytes_read,
						 "bytes_written", (json_int_t)traffic[index].bytes_written));
	}
	return files;
}

static json_t *describe_detectors(const struct cache_stats *all)
{
#define DETECTOR_NAME(name) #name,
	static const char *const names[] = {DETECTORS(DETECTOR_NAME)};
	json_t *detectors = json_object();
	for (unsigned detector = 0; detector < DETECTOR_COUNT; detector++) {
		json_t *one = json_object();
		ADD_COUNTERS(one, READAHEAD_COUNTERS, &all->detectors[detector]);
		json_object_set_new(detectors, names[detector], one);
	}
	return detectors;
}

int request_stat(struct ctl_call *call)
{
	struct fs *fs = call->fs;
	int counters_only = false;
	if (ctl_unpack(call, "{s?b}", "counters_only", &counters_only))
		return -EINVAL;
	json_t *disks = json_array(), *data = json_object(), *metadata = json_object();
	ADD_COUNTERS(data, READ_COUNTERS, &fs->reader.stats);
	ADD_COUNTERS(data, CACHE_COUNTERS, &fs->cache.stats);
	ADD_COUNTERS(data, READAHEAD_COUNTERS, &fs->cache.stats);
	ADD_COUNTERS(data, WRITE_COUNTERS, &fs->writer.stats);
	ADD_COUNTERS(metadata, STORE_COUNTERS, &fs->store.stats);
	for (unsigned device = 0; device < DEVICES_MAX; device++)
		if (pool_queue(fs->pool, device))
			json_array_append_new(disks, describe_queue(fs, device));
	ctl_reply(call, "{s:o, s:o, s:o, s:{s:I, s:I, s:I, s:I}}", "disks", disks, "data", data, "metadata", metadata,
		  "cache", "size", (json_int_t)fs->options.cache.bytes, "cached", bytes_of(fs->cache.slabs.pages),
		  "dirty", bytes_of(cache_unwritten_pages(&fs->cache)), "ahead", bytes_of(fs->cache.ahead_pages));
	ctl_reply(call, "{s:o}", "patterns", describe_detectors(&fs->cache.stats));
	struct timespec used;
	clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
	ctl_reply(call, "{s:I, s:I}", "processor_ns", (json_int_t)used.tv_sec * SECOND + used.tv_nsec,
		  "longest_hold_ns", (json_int_t)fs->runtime->longest_hold);
	/* Finding the names may read the disk, which a benchmark would then count. */
	return counters_only ? 0 : ctl_reply(call, "{s:o}", "busiest", busiest_files(call));
}

static json_t *describe_drive(const struct queue *queue, unsigned device)
{
	const struct model *model = &queue->sched.model;
	double to_ms = model->solid_state ? 0 : 1000;
	return json_pack("{s:i, s:o, s:b, s:f, s:f, s:f, s:f, s:I}", "device", device, "name",
			 ctl_name(queue->disk->name), "calibrated", model->calibrated, "outer_bytes_per_second",
			 model_rate(model, 0), "inner_bytes_per_second", model_rate(model, queue->disk->blocks),
			 "revolution_ms", model->spec.revolution * to_ms, "average_seek_ms",
			 model->spec.seek_average * to_ms, "slice", bytes_of(sched_slice_blocks(&queue->sched)));
}

int request_get_options(struct ctl_call *call)
{
	json_t *options = json_object(), *drives = json_array();
	for (const struct mount_option *option = mount_option_table; option->name; option++)
		if (option->show)
			json_object_set_new(options, option->name,
					    json_string(option->show(option, &call->fs->options).text));
	for (unsigned device = 0; device < DEVICES_MAX; device++)
		if (pool_queue(call->fs->pool, device))
			json_array_append_new(drives, describe_drive(pool_queue(call->fs->pool, device), device));
	return ctl_reply(call, "{s:o, s:o}", "options", options, "devices", drives);
}

static int retune(struct ctl_call *call, const struct fs_options *options)
{
	struct fs_options old = call->fs->options;
	int result = fs_retune(call->fs, options, &call->error);
	if (result || !call->host->options_changed)
		return result;
	result = call->host->options_changed(call->host, &call->error);
	struct error unheard;
	if (result && fs_retune(call->fs, &old, &unheard) != 0)
		log_line("cannot restore the options: %s", unheard.text);
	return result;
}

int request_set_options(struct ctl_call *call)
{
	struct fs_options options = call->fs->options;
	int result = 0;
	for (size_t index = 0; result == 0 && index < call->count; index++)
		result = option_tune(&options, call->settings[index], &call->error);
	return result ? result : retune(call, &options);
}

int request_get_label(struct ctl_call *call)
{
	return ctl_reply(call, "{s:o}", "label", ctl_name(call->fs->pool->label.name));
}

int request_set_label(struct ctl_call *call)
{
	const char *escaped;
	int result = ctl_unpack(call, "{s:s}", "label", &escaped);
	if (result)
		return result;
	char *name = name_unescape(escaped);
	result = devices_rename(call->fs, name, &call->error);
	free(name);
	return result;
}

int request_sync(struct ctl_call *call)
{
	return fs_syncfs(call->fs);
}

int request_drop_cache(struct ctl_call *call)
{
	int result = fs_sync(call->fs);
	if (result == 0)
		fs_drop_cache(call->fs);
	return result;
}

static int calibrate_device(struct ctl_call *call)
{
	struct store *store = &call->fs->store;
	struct calibration measured;
	unsigned device;
	int result = ctl_device(call, &device);
	/* Writeback would spoil the figures. */
	if (result == 0)
		result = fs_sync(call->fs);
	if (result == 0)
		result = calibrate(pool_queue(store->pool, device), &measured);
	return result ? result : store_set_calibration(store, device, measured);
}

int request_calibrate(struct ctl_call *call)
{
	mutex_lock(call->fs->runtime, &call->fs->maintaining);
	int result = calibrate_device(call);
	mutex_unlock(call->fs->runtime, &call->fs->maintaining);
	return result;
}
