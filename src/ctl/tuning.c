/* Requests for the daemon's counters, options and cache, and the volume's label. */
#include "ctl/request.h"

#include "base/text.h"
#include "fs/options.h"
#include "maint/devices.h"
#include "mount/mount.h"
#include "sched/calibrate.h"
#include "sched/standby.h"
#include "store/members.h"

#include <unistd.h>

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

static json_t *describe_queue(struct fs *fs, unsigned device, bool at_reset)
{
	struct queue *queue = pool_queue(fs->pool, device);
	const struct queue_stats *stats = at_reset ? &queue->at_reset : &queue->stats;
	nanos elapsed = (at_reset ? stats->since : runtime_now(fs->runtime)) - queue->stats.since;
	standby_update_stats(queue);
	json_t *counters = json_object(), *classes = json_array();
	QUEUE_COUNTERS(ADD_COUNTER)
	for (unsigned index = 0; index < QUEUE_CLASSES; index++)
		json_array_append_new(classes, describe_class(&stats->classes[index]));
	return json_pack("{s:i, s:o, s:I, s:o, s:o, s:I}", "device", device, "name", ctl_name(queue->disk->name),
			 "elapsed_ns", (json_int_t)elapsed, "counters", counters, "classes", classes, "head_offset",
			 bytes_of(queue->sched.head));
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

static struct volume_counters current_counters(const struct fs *fs)
{
	struct timespec used;
	clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
	return (struct volume_counters){fs->reader.stats, fs->cache.stats, fs->writer.stats, fs->store.stats,
					used.tv_sec * SECOND + used.tv_nsec};
}

static json_t *describe_counters(struct ctl_call *call, bool at_reset)
{
	struct volume_counters all = at_reset ? call->host->at_reset : current_counters(call->fs);
	json_t *disks = json_array(), *data = json_object(), *metadata = json_object();
	ADD_COUNTERS(data, READ_COUNTERS, &all.read);
	ADD_COUNTERS(data, CACHE_COUNTERS, &all.cache);
	ADD_COUNTERS(data, READAHEAD_COUNTERS, &all.cache);
	ADD_COUNTERS(data, WRITE_COUNTERS, &all.write);
	ADD_COUNTERS(metadata, STORE_COUNTERS, &all.store);
	for (unsigned device = 0; device < DEVICES_MAX; device++)
		if (pool_queue(call->fs->pool, device))
			json_array_append_new(disks, describe_queue(call->fs, device, at_reset));
	return json_pack("{s:o, s:o, s:o, s:o, s:I}", "disks", disks, "data", data, "metadata", metadata, "patterns",
			 describe_detectors(&all.cache), "processor_ns", (json_int_t)all.processor);
}

/* The counters are those since the mount. After a reset, "at_reset" has what they were then. */
int request_stat(struct ctl_call *call)
{
	struct fs *fs = call->fs;
	int counters_only = false;
	if (ctl_unpack(call, "{s?b}", "counters_only", &counters_only))
		return -EINVAL;
	json_object_update_new(call->reply, describe_counters(call, false));
	if (call->host->at_reset.processor)
		ctl_reply(call, "{s:o}", "at_reset", describe_counters(call, true));
	ctl_reply(call, "{s:{s:I, s:I, s:I, s:I}, s:I}", "cache", "size", (json_int_t)fs->options.cache.bytes, "cached",
		  bytes_of(fs->cache.slabs.pages), "dirty", bytes_of(cache_unwritten_pages(&fs->cache)), "ahead",
		  bytes_of(fs->cache.ahead_pages), "longest_hold_ns", (json_int_t)fs->runtime->longest_hold);
	/* Finding the names may read the disk, which a benchmark would then count. */
	return counters_only ? 0 : ctl_reply(call, "{s:o}", "busiest", busiest_files(call));
}

/* The counters themselves go on, since the daemon's own decisions and other watchers rest on their growth. */
int request_reset_stat(struct ctl_call *call)
{
	struct fs *fs = call->fs;
	for (unsigned device = 0; device < DEVICES_MAX; device++) {
		struct queue *queue = pool_queue(fs->pool, device);
		if (!queue)
			continue;
		standby_update_stats(queue);
		queue->at_reset = queue->stats;
		queue->at_reset.since = runtime_now(fs->runtime);
	}
	call->host->at_reset = current_counters(fs);
	fs->runtime->longest_hold = 0;
	memset(fs->reader.history.traffic, 0, sizeof fs->reader.history.traffic);
	ledger_clear(&fs->pool->ledger);
	return 0;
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
	const char *trace = call->host->trace.path;
	return ctl_reply(call, "{s:o, s:o, s:o?}", "options", options, "devices", drives, "trace",
			 trace ? ctl_name(ctl_is_administrator(call) ? trace : "on") : NULL);
}

static int parse_settings(struct ctl_call *call, struct fs_options *options)
{
	int result = 0;
	*options = call->fs->options;
	for (size_t index = 0; result == 0 && index < call->count; index++)
		result = option_tune(options, call->settings[index], &call->error);
	return result;
}

static int apply_settings(struct ctl_call *call)
{
	struct fs_options old = call->fs->options, options;
	int result = parse_settings(call, &options);
	result = result ? result : fs_retune(call->fs, &options, &call->error);
	if (result || !call->host->options_changed)
		return result;
	result = call->host->options_changed(call->host, &call->error);
	struct error unheard;
	if (result && fs_retune(call->fs, &old, &unheard) != 0)
		log_line("cannot restore the options: %s", unheard.text);
	return result;
}

/* An empty path only ends the trace. Whatever may fail comes before the running trace is ended. */
static int apply_settings_and_trace(struct ctl_call *call, const char *path)
{
	struct ctl_host *host = call->host;
	int descriptor = *path ? host->create_trace(host, path, &call->error) : -1;
	if (*path && descriptor < 0)
		return descriptor;
	int result = apply_settings(call);
	if (result) {
		if (*path)
			close(descriptor);
		return result;
	}
	mutex_lock(call->fs->runtime, &call->fs->retuning);
	trace_stop(&host->trace);
	if (*path)
		trace_start(&host->trace, call->fs->runtime, descriptor, path);
	mutex_unlock(call->fs->runtime, &call->fs->retuning);
	return 0;
}

/* "trace" is the escaped path of a new trace, or "" for none. */
int request_set_options(struct ctl_call *call)
{
	const char *escaped = NULL;
	if (ctl_unpack(call, "{s?s}", "trace", &escaped))
		return -EINVAL;
	if (!escaped)
		return apply_settings(call);
	int result = call->host->create_trace ? parse_settings(call, &(struct fs_options){0}) : -EOPNOTSUPP;
	char *path = name_unescape(escaped);
	result = result ? result : apply_settings_and_trace(call, path);
	free(path);
	return result;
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

int request_calibrate(struct ctl_call *call)
{
	struct fs *fs = call->fs;
	struct calibration measured;
	unsigned device;
	mutex_lock(fs->runtime, &fs->maintaining);
	int result = ctl_device(call, &device);
	result = result ? result : fs_sync(fs); /* writeback would spoil the figures */
	result = result ? result : calibrate(pool_queue(fs->pool, device), &measured);
	result = result ? result : store_set_calibration(&fs->store, device, measured);
	mutex_unlock(fs->runtime, &fs->maintaining);
	return result;
}
