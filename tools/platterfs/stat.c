/* platterfs stat: what the disks, the queues and the cache have done, since the mount or a reset, or in each second. */
#include "stat.h"
#include "command.h"
#include "output.h"

#include "base/text.h"
#include "disk/energy.h"
#include "sched/queue.h"

#include <unistd.h>

static const char *const class_names[QUEUE_CLASSES] = {"short", "long", "idle"};

/* All helpers below take two samples of the same shape; `before` is NULL for the time since the mount. */
static uint64_t growth(const json_t *now, const json_t *before, const char *name)
{
	return field_number(now, name) - MIN(field_number(before, name), field_number(now, name));
}

static json_t *growth_of_all(const json_t *now, const json_t *before, const char *part)
{
	json_t *counters = json_object(), *current = field_object(now, part), *value;
	const char *name;
	json_object_foreach (current, name, value)
		json_object_set_new(counters, name,
				    json_integer((json_int_t)growth(current, field_object(before, part), name)));
	return counters;
}

static json_t *percentile(const struct class_stats *stats, double share)
{
	return stats->requests ? json_real((double)class_latency(stats, share) / (double)MILLISECOND) : json_null();
}

/* Each bar of the histogram of waits is twice as wide as the one before. The first ends at 2^7 microseconds. */
enum { FIRST_BAR_BUCKET = 28, BUCKETS_PER_BAR = 4, BARS = (LATENCY_BUCKETS - FIRST_BAR_BUCKET) / BUCKETS_PER_BAR + 1 };

static double bar_limit_ms(size_t bar)
{
	return (double)latency_bucket_limit(FIRST_BAR_BUCKET + (unsigned)bar * BUCKETS_PER_BAR) / (double)MILLISECOND;
}

/* It ends with the last bar that has a request. */
static json_t *describe_waits(const struct class_stats *stats)
{
	json_t *bars = json_array();
	uint64_t left = stats->requests;
	for (unsigned bar = 0, bucket = 0; left && bar < BARS; bar++) {
		uint64_t requests = 0;
		for (; bucket < LATENCY_BUCKETS && bucket <= FIRST_BAR_BUCKET + bar * BUCKETS_PER_BAR; bucket++)
			requests += stats->latency[bucket];
		left -= requests;
		json_array_append_new(
			bars, json_pack("{s:f, s:I}", "up_to_ms", bar_limit_ms(bar), "requests", (json_int_t)requests));
	}
	return bars;
}

static json_t *describe_queue(const json_t *now, const json_t *before, double seconds)
{
	struct class_stats stats = {.requests = growth(now, before, "requests"), .bytes = growth(now, before, "bytes")};
	for (size_t bucket = 0; bucket < LATENCY_BUCKETS; bucket++)
		stats.latency[bucket] = item_number(field_list(now, "latency"), bucket) -
					item_number(field_list(before, "latency"), bucket);
	return json_pack("{s:I, s:I, s:I, s:f, s:f, s:{s:o, s:o, s:o}, s:o}", "depth",
			 (json_int_t)field_number(now, "depth"), "requests", (json_int_t)stats.requests, "bytes",
			 (json_int_t)stats.bytes, "requests_per_second", (double)stats.requests / seconds,
			 "bytes_per_second", (double)stats.bytes / seconds, "latency_ms", "p50",
			 percentile(&stats, 0.5), "p95", percentile(&stats, 0.95), "p99", percentile(&stats, 0.99),
			 "waits", describe_waits(&stats));
}

/* A disk that rests for half of the time is not what the load waits for. */
static const char *bound_of(double seconds, double busy, double seeking)
{
	return busy < seconds / 2 ? "other" : seeking > busy / 2 ? "seeks" : "platter";
}

static json_t *describe_device(const json_t *now, const json_t *before)
{
	/* The number may have gone to another disk meanwhile. */
	before = field_number(before, "elapsed_ns") > field_number(now, "elapsed_ns") ? NULL : before;
	double seconds = (double)MAX(growth(now, before, "elapsed_ns"), 1) / (double)SECOND;
	json_t *queues = json_object(), *counters = growth_of_all(now, before, "counters");
	for (size_t index = 0; index < QUEUE_CLASSES; index++)
		json_object_set_new(queues, class_names[index],
				    describe_queue(json_array_get(field_list(now, "classes"), index),
						   json_array_get(field_list(before, "classes"), index), seconds));
	double busy = MIN(field_real(counters, "busy_ns") / (double)SECOND, seconds);
	struct drive_use use = {seconds, busy, MIN(field_real(counters, "asleep_ns") / (double)SECOND, seconds - busy),
				field_real(counters, "spin_ups")};
	json_t *device = json_pack("{s:I, s:s, s:f}", "device", (json_int_t)field_number(now, "device"), "name",
				   field_text(now, "name"), "seconds", seconds);
	json_object_set_new(device, "bound_by",
			    json_string(bound_of(seconds, busy, field_real(counters, "seek_ns") / (double)SECOND)));
	json_object_update_new(device, counters);
	json_object_update_new(device,
			       json_pack("{s:f, s:o}", "estimated_joules", energy_of_drive(use), "queues", queues));
	return device;
}

json_t *matching_item(const json_t *list, const json_t *item, const char *key)
{
	for (size_t index = 0; index < json_array_size(list); index++)
		if (field_number(json_array_get(list, index), key) == field_number(item, key))
			return json_array_get(list, index);
	return NULL;
}

static json_t *describe_patterns(const json_t *now, const json_t *before)
{
	json_t *patterns = json_object(), *counters;
	const char *name;
	json_object_foreach ((json_t *)now, name, counters)
		json_object_set_new(patterns, name, growth_of_all(now, before, name));
	return patterns;
}

json_t *stat_describe(const json_t *now, const json_t *before)
{
	before = before ? before : json_object_get(now, "at_reset");
	json_t *devices = json_array(), *files = json_array(), *item;
	size_t index;
	json_array_foreach (field_list(now, "disks"), index, item)
		json_array_append_new(
			devices, describe_device(item, matching_item(field_list(before, "disks"), item, "device")));
	json_array_foreach (json_object_get(now, "busiest"), index, item) {
		const json_t *old = matching_item(json_object_get(before, "busiest"), item, "inode");
		uint64_t read = growth(item, old, "bytes_read"), written = growth(item, old, "bytes_written");
		if (read || written)
			json_array_append_new(files, json_pack("{s:O, s:I, s:I}", "path", json_object_get(item, "path"),
							       "bytes_read", (json_int_t)read, "bytes_written",
							       (json_int_t)written));
	}
	double processor = (double)growth(now, before, "processor_ns") / (double)SECOND;
	return json_pack("{s:o, s:{s:f, s:f, s:f}, s:O, s:o, s:o, s:o, s:o}", "devices", devices, "processor",
			 "seconds", processor, "estimated_joules", energy_of_processor(processor),
			 "longest_stall_seconds", field_real(now, "longest_hold_ns") / (double)SECOND, "cache",
			 field_object(now, "cache"), "data", growth_of_all(now, before, "data"), "metadata",
			 growth_of_all(now, before, "metadata"), "patterns",
			 describe_patterns(json_object_get(now, "patterns"), json_object_get(before, "patterns")),
			 "busiest_files", files);
}

static void print_queues(const json_t *queues)
{
	struct libscols_table *table = TABLE("QUEUE", ">DEPTH", ">REQUESTS", ">PER S", ">MB/S", ">P50", ">P95", ">P99");
	for (size_t index = 0; index < QUEUE_CLASSES; index++) {
		json_t *queue = field_object(queues, class_names[index]), *latency;
		table_cell(table, "%s", class_names[index]);
		table_cell(table, "%" PRIu64, field_number(queue, "depth"));
		table_cell(table, "%" PRIu64, field_number(queue, "requests"));
		table_cell(table, "%.1f", field_real(queue, "requests_per_second"));
		table_cell(table, "%.1f", field_real(queue, "bytes_per_second") / 1e6);
		const char *name;
		json_object_foreach (field_object(queue, "latency_ms"), name, latency)
			table_cell(table, "%s",
				   json_is_null(latency) ? "-"
							 : duration_rounded(json_real_value(latency) / 1000).text);
	}
	table_print(table);
}

static uint64_t requests_in_bar(const json_t *queues, size_t class, size_t bar)
{
	return field_number(json_array_get(field_list(field_object(queues, class_names[class]), "waits"), bar),
			    "requests");
}

static void print_waits(const json_t *queues)
{
	static const char full[] = "##############################";
	uint64_t sums[BARS] = {0}, most = 0;
	size_t first = BARS, end = 0;
	for (size_t bar = 0; bar < BARS; bar++) {
		for (size_t class = 0; class < QUEUE_CLASSES; class ++)
			sums[bar] += requests_in_bar(queues, class, bar);
		most = MAX(most, sums[bar]);
		first = sums[bar] ? MIN(first, bar) : first;
		end = sums[bar] ? bar + 1 : end;
	}
	struct libscols_table *table = TABLE(">WAIT UP TO", ">SHORT", ">LONG", ">IDLE", "ALL");
	for (size_t bar = first; bar < end; bar++) {
		table_cell(table, "%s", duration_rounded(bar_limit_ms(bar) / 1000).text);
		for (size_t class = 0; class < QUEUE_CLASSES; class ++)
			table_cell(table, "%" PRIu64, requests_in_bar(queues, class, bar));
		table_cell(table, "%.*s", (int)divide_up(sums[bar] * (sizeof full - 1), MAX(most, 1)), full);
	}
	table_print(table);
}

static const char *bound_sentence(const char *bound)
{
	if (strcmp(bound, "seeks") == 0)
		return "Seeks bound the load: they take most of the disk's time.";
	if (strcmp(bound, "platter") == 0)
		return "The platter's rate bounds the load: the disk is mostly transferring.";
	return "This disk does not bound the load: it rests most of the time.";
}

static void print_device(const json_t *device)
{
	double seconds = field_real(device, "seconds"), joules = field_real(device, "estimated_joules");
	printf("Device %" PRIu64 " (%s), over %s\n", field_number(device, "device"), field_text(device, "name"),
	       duration_rounded(seconds).text);
	puts(bound_sentence(field_text(device, "bound_by")));
	print_queues(field_object(device, "queues"));
	print_waits(field_object(device, "queues"));
	printf("Disk:       %.0f%% busy; %s read, %s written, %" PRIu64 " flushes, %" PRIu64 " errors\n",
	       MIN(field_real(device, "busy_ns") / 1e7 / seconds, 100),
	       size_rounded(field_number(device, "bytes_read")).text,
	       size_rounded(field_number(device, "bytes_written")).text, field_number(device, "flushes"),
	       field_number(device, "errors"));
	printf("Seeks:      %" PRIu64 ", taking about %s\n", field_number(device, "seeks"),
	       duration_rounded(field_real(device, "seek_ns") / 1e9).text);
	printf("Sleep:      %.0f%% asleep, %" PRIu64 " spin-ups\n",
	       MIN(field_real(device, "asleep_ns") / 1e7 / seconds, 100), field_number(device, "spin_ups"));
	printf("Energy:     %.1f J, %.2f W (an estimate, for a laptop drive); %" PRIu64 " wake-ups\n\n", joules,
	       joules / seconds, field_number(device, "wakeups"));
}

static struct setting_text blocks_rounded(const json_t *counters, const char *name)
{
	return size_rounded(field_number(counters, name) * BLOCK_BYTES);
}

static void print_readahead(const char *heading, const char *name, const json_t *counters)
{
	printf("%-12s%s%s%s fetched, %s used, %s wasted\n", heading, name, *name ? ": " : "",
	       blocks_rounded(counters, "readahead_fetched").text, blocks_rounded(counters, "readahead_used").text,
	       blocks_rounded(counters, "readahead_wasted").text);
}

static void print_cache(const json_t *cache, const json_t *data, json_t *patterns)
{
	double hits = field_real(data, "cache_hits"),
	       asked = hits + field_real(data, "readahead_hits") + field_real(data, "cache_misses");
	printf("Cache:      %s of %s, %s dirty; %s hit, %s read ahead, %s missed (%.0f%% hits)\n",
	       size_rounded(field_number(cache, "cached")).text, size_rounded(field_number(cache, "size")).text,
	       size_rounded(field_number(cache, "dirty")).text, blocks_rounded(data, "cache_hits").text,
	       blocks_rounded(data, "readahead_hits").text, blocks_rounded(data, "cache_misses").text,
	       asked > 0 ? 100 * hits / asked : 0);
	print_readahead("Readahead:", "", data);
	const char *name;
	json_t *counters;
	json_object_foreach (patterns, name, counters)
		if (field_number(counters, "readahead_fetched"))
			print_readahead("", name, counters);
	printf("Bad blocks: %" PRIu64 " wrong checksums, %" PRIu64 " unreadable, %" PRIu64 " unwritable\n",
	       field_number(data, "checksum_errors"), field_number(data, "read_errors"),
	       field_number(data, "write_errors"));
}

static void print_report(const json_t *report)
{
	json_t *item;
	size_t index;
	json_array_foreach (field_list(report, "devices"), index, item)
		print_device(item);
	const json_t *processor = field_object(report, "processor");
	printf("Processor:  %s in the daemon, about %.1f J; longest stall so far: %s\n",
	       duration_rounded(field_real(processor, "seconds")).text, field_real(processor, "estimated_joules"),
	       duration_rounded(field_real(processor, "longest_stall_seconds")).text);
	print_cache(field_object(report, "cache"), field_object(report, "data"), json_object_get(report, "patterns"));
	struct libscols_table *table = TABLE(">READ", ">WRITTEN", "BUSIEST FILES");
	json_array_foreach (field_list(report, "busiest_files"), index, item) {
		table_cell(table, "%s", size_rounded(field_number(item, "bytes_read")).text);
		table_cell(table, "%s", size_rounded(field_number(item, "bytes_written")).text);
		table_cell(table, "%s",
			   *field_text(item, "path") ? field_text(item, "path") : "(not yours, or deleted)");
	}
	if (scols_table_get_nlines(table))
		putchar('\n');
	table_print(table);
}

static void show(const json_t *now, const json_t *before, bool json, bool watching)
{
	json_t *report = stat_describe(now, before);
	if (json && watching) {
		print_json_line(report);
	} else if (json) {
		print_json(json_incref(report));
	} else {
		if (watching)
			fputs(isatty(STDOUT_FILENO) ? "\033[H\033[J" : before ? "\n" : "", stdout);
		print_report(report);
	}
	json_decref(report);
}

/* Nothing stays open between samples, so a watcher does not keep the volume from being unmounted. */
static json_t *sample(const char *path, bool reset)
{
	struct client client;
	json_t *reply = client_open(&client, path) ? client_call(&client, "stat", NULL) : NULL;
	if (reply && reset && !client_order(&client, "reset_stat", NULL)) {
		json_decref(reply);
		reply = NULL;
	}
	client_close(&client);
	return reply;
}

static int run_stat(const struct invocation *invocation)
{
	bool watching = flag_given(invocation, "watch");
	json_t *before = NULL, *now;
	if (watching)
		catch_interrupts();
	do {
		now = sample(invocation->operands[0], !before && flag_given(invocation, "reset"));
		if (now)
			show(now, before, flag_given(invocation, "json"), watching);
		json_decref(before);
		before = now;
	} while (now && watching && fflush(stdout) == 0 && !interrupted() && sleep(1) == 0 && !interrupted());
	json_decref(before);
	return now ? EXIT_SUCCESS : EXIT_FAILURE;
}

const struct subcommand stat_command = {
	.name = "stat",
	.operands = "MOUNT",
	.summary = "Show queues, seeks, readahead, cache and the busiest files",
	.flags =
		{
			{"json", 0, NULL, "print JSON; with --watch, one object a line"},
			{"reset", 0, NULL, "after printing the figures, count anew from zero"},
			{"watch", 'w', NULL, "go on, with the figures of each second"},
		},
	.operands_min = 1,
	.operands_max = 1,
	.run = run_stat,
};
