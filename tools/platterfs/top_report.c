/* Turns two samples of the daemon's totals into what happened between them. */
#include "stat.h"
#include "top.h"

#include "base/text.h"

bool top_take_sample(const char *path, const struct top_sample *before, struct top_sample *sample, struct error *error)
{
	struct client client;
	json_int_t since = before ? (json_int_t)field_number(before->activity, "charges") : 0;
	*sample = (struct top_sample){0};
	if (client_try_open(&client, path) &&
	    (sample->stat = client_try(&client, "stat", json_pack("{s:b}", "counters_only", true))))
		sample->activity = client_try(&client, "activity", json_pack("{s:I}", "since", since));
	client_close(&client);
	*error = client.error;
	if (!sample->activity)
		top_free_sample(sample);
	return sample->activity;
}

void top_free_sample(struct top_sample *sample)
{
	json_decref(sample->stat);
	json_decref(sample->activity);
	*sample = (struct top_sample){0};
}

static json_t *describe_disk(const json_t *stat, const json_t *activity)
{
	double seconds = field_real(stat, "seconds");
	uint64_t depth = 0;
	const char *name;
	json_t *queue;
	json_object_foreach (field_object(stat, "queues"), name, queue)
		depth += field_number(queue, "depth");
	json_t *disk = json_pack(
		"{s:I, s:s, s:f, s:f, s:f, s:f, s:f, s:I}", "device", (json_int_t)field_number(stat, "device"), "name",
		field_text(stat, "name"), "read_bytes_per_second", field_real(stat, "bytes_read") / seconds,
		"written_bytes_per_second", field_real(stat, "bytes_written") / seconds, "seeks_per_second",
		field_real(stat, "seeks") / seconds, "busy", MIN(field_real(stat, "busy_ns") / 1e9 / seconds, 1),
		"seeking", MIN(field_real(stat, "seek_ns") / 1e9 / seconds, 1), "queue", (json_int_t)depth);
	json_object_set(disk, "spin_ups", json_object_get(stat, "spin_ups"));
	json_object_update(disk, (json_t *)activity);
	return disk;
}

static struct setting_text key_of(const json_t *row, const char *field)
{
	return setting_print("%" PRIu64, field_number(row, field));
}

/* The daemon's totals only grow, and a row that it drops comes back under a new `id`. */
static json_t *describe_usage(const json_t *row, const json_t *earlier)
{
	return json_pack("{s:f, s:I, s:I, s:O}", "disk_seconds",
			 (field_real(row, "time_ns") - field_real(earlier, "time_ns")) / 1e9, "bytes_read",
			 (json_int_t)(field_number(row, "bytes_read") - field_number(earlier, "bytes_read")),
			 "bytes_written",
			 (json_int_t)(field_number(row, "bytes_written") - field_number(earlier, "bytes_written")),
			 "devices", field_list(row, "devices"));
}

static double weight_of(const json_t *usage, enum top_order order)
{
	return order == TOP_BY_TIME ? field_real(usage, "disk_seconds")
				    : field_real(usage, "bytes_read") + field_real(usage, "bytes_written");
}

static void insert_in_order(json_t *list, json_t *usage, enum top_order order)
{
	size_t at = json_array_size(list);
	while (at && weight_of(json_array_get(list, at - 1), order) < weight_of(usage, order))
		at--;
	json_array_insert_new(list, at, usage);
}

static json_t *describe_processes(const json_t *rows, const json_t *rows_before, enum top_order order)
{
	json_t *earlier = json_object(), *by_id = json_object(), *processes = json_array(), *row;
	size_t index;
	json_array_foreach (rows_before, index, row)
		json_object_set(earlier, key_of(row, "id").text, row);
	json_array_foreach (rows, index, row) {
		if (!field_given(row, "actor"))
			continue;
		json_t *process = json_copy(field_object(row, "actor"));
		json_object_update_new(process, describe_usage(row, json_object_get(earlier, key_of(row, "id").text)));
		json_object_update_new(process, json_pack("{s:n, s:[]}", "metadata", "files"));
		json_object_set(by_id, key_of(row, "id").text, process);
		insert_in_order(processes, process, order);
	}
	json_array_foreach (rows, index, row) {
		json_t *process =
			field_given(row, "parent") ? json_object_get(by_id, key_of(row, "parent").text) : NULL;
		if (!process)
			continue;
		json_t *usage = describe_usage(row, json_object_get(earlier, key_of(row, "id").text));
		if (field_given(row, "file")) {
			json_object_update(usage, field_object(row, "file"));
			insert_in_order(field_list(process, "files"), usage, order);
		} else {
			json_object_set_new(process, "metadata", usage);
		}
	}
	json_decref(earlier);
	json_decref(by_id);
	return processes;
}

json_t *top_report(const struct top_sample *now, const struct top_sample *before, enum top_order order)
{
	json_t *stat = stat_describe(now->stat, before ? before->stat : NULL), *disks = json_array(), *disk;
	double seconds = 0;
	size_t index;
	json_array_foreach (field_list(stat, "devices"), index, disk) {
		const json_t *activity = matching_item(field_list(now->activity, "disks"), disk, "device");
		if (activity)
			json_array_append_new(disks, describe_disk(disk, activity));
		seconds = MAX(seconds, field_real(disk, "seconds"));
	}
	json_decref(stat);
	return json_pack("{s:f, s:o, s:o}", "seconds", seconds, "devices", disks, "processes",
			 describe_processes(field_list(now->activity, "rows"),
					    before ? field_list(before->activity, "rows") : NULL, order));
}
