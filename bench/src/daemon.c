#include "daemon.h"

#include "platterfs/client.h"
#include "platterfs/command.h"
#include "process.h"

#include <math.h>
#include <stdarg.h>
#include <sys/stat.h>

static json_t *untuned; /* what each option that we changed was before */

/* For client.c */
int complain(const char *path, const char *format, ...)
{
	struct error problem;
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(problem.text, sizeof problem.text, format, arguments);
	va_end(arguments);
	fail("%s: %s", path, problem.text);
}

bool daemon_serves(const char *directory)
{
	struct client client;
	bool ours = client_try_open(&client, directory);
	client_close(&client);
	return ours;
}

/* Nothing stays open, so that the volume can be unmounted between requests. */
static json_t *ask(const char *request, json_t *arguments)
{
	struct client client;
	json_t *reply = client_open(&client, target.directory) ? client_call(&client, request, arguments) : NULL;
	client_close(&client);
	return reply;
}

void daemon_sync(void)
{
	if (target.platterfs)
		json_decref(ask("sync", NULL));
}

void daemon_drop_cache(void)
{
	if (target.platterfs)
		json_decref(ask("drop_cache", NULL));
}

static json_t *ask_counters(void)
{
	return ask("stat", json_pack("{sb}", "counters_only", true));
}

double daemon_cache_bytes(void)
{
	if (!target.platterfs)
		return NAN;
	json_t *reply = ask_counters();
	double bytes = field_real(json_object_get(reply, "cache"), "size");
	json_decref(reply);
	return bytes;
}

struct meter daemon_meter(void)
{
	struct meter meter = {0};
	json_t *reply = ask_counters(), *disk, *queue;
	size_t device, class;
	json_array_foreach (json_object_get(reply, "disks"), device, disk) {
		const json_t *counters = json_object_get(disk, "counters");
		meter.busy_seconds += field_real(counters, "busy_ns") / 1e9;
		meter.commands += field_real(counters, "reads") + field_real(counters, "writes");
		meter.bytes_read += field_real(counters, "bytes_read");
		meter.disks++;
		meter.spin_ups += field_real(counters, "spin_ups");
		meter.asleep_seconds += field_real(counters, "asleep_ns") / 1e9;
		meter.seeks += field_real(counters, "seeks");
		meter.seek_bytes += field_real(counters, "seek_bytes");
		json_array_foreach (json_object_get(disk, "classes"), class, queue)
			meter.in_flight += field_real(queue, "depth");
	}
	meter.processor_seconds = field_real(reply, "processor_ns") / 1e9;
	json_decref(reply);
	return meter;
}

json_t *daemon_head_offsets(void)
{
	json_t *reply = ask_counters(), *offsets = json_array(), *disk;
	size_t device;
	json_array_foreach (json_object_get(reply, "disks"), device, disk)
		json_array_append(offsets, json_object_get(disk, "head_offset"));
	json_decref(reply);
	return offsets;
}

/* The text after "FIELD:" in the process's status, or NULL. The caller frees it. */
static char *status_field(pid_t process, const char *field)
{
	char *path = text_of("/proc/%d/status", process), *value = NULL, line[256];
	FILE *status = fopen(path, "re");
	free(path);
	if (!status)
		return NULL;
	while (!value && fgets(line, sizeof line, status))
		if (strncmp(line, field, strlen(field)) == 0)
			value = text_of("%s", line + strlen(field) + 1);
	fclose(status);
	return value;
}

pid_t daemon_process(void)
{
	json_t *reply = target.platterfs ? ask("hello", NULL) : NULL;
	pid_t process = (pid_t)field_number(reply, "process");
	json_decref(reply);
	char *name = status_field(process, "Name");
	bool visible = name && strstr(name, "mount.");
	free(name);
	return visible ? process : 0;
}

/* An ended process may wait long to be reaped, but it has no threads but one, and no memory. */
bool daemon_is_running(pid_t process)
{
	char *memory = status_field(process, "VmRSS"), *threads = status_field(process, "Threads");
	bool running = memory || (threads && strtol(threads, NULL, 10) > 1);
	free(memory);
	free(threads);
	return running;
}

double daemon_memory_bytes(const char *field)
{
	char *kibibytes = status_field(daemon_process(), field);
	double bytes = kibibytes ? strtod(kibibytes, NULL) * KIB : NAN;
	free(kibibytes);
	return bytes;
}

static void set_option(const char *key, const char *value)
{
	char *setting = text_of("%s=%s", key, value);
	process_run(WORDS("platterfs", "tune", target.directory, setting));
	free(setting);
}

void daemon_tune(const char *key, const char *value)
{
	if (!untuned)
		untuned = json_object();
	if (!json_object_get(untuned, key)) {
		json_t *reply = ask("get_options", NULL);
		json_object_set(untuned, key, json_object_get(json_object_get(reply, "options"), key));
		json_decref(reply);
	}
	set_option(key, value);
}

void daemon_untune(void)
{
	const char *key;
	json_t *value;
	json_object_foreach (untuned, key, value) {
		set_option(key, json_string_value(value));
	}
	json_object_clear(untuned);
}

void daemon_stripe(char *const *paths, unsigned count, uint64_t unit_bytes, uint64_t file_bytes)
{
	struct setting_text unit = size_exact(unit_bytes), size = size_exact(file_bytes);
	const char *front[] = {"platterfs", "stripe", "--unit", unit.text, "--size", size.text};
	const char **words = allocate((COUNT_OF(front) + count + 1) * sizeof *words);
	/* The command would remark on each file that it has to create. */
	for (unsigned index = 0; index < count; index++)
		if (mknod(paths[index], S_IFREG | 0644, 0) && errno != EEXIST)
			fail_system("create", paths[index]);
	memcpy(words, front, sizeof front);
	memcpy(words + COUNT_OF(front), paths, count * sizeof *words);
	process_run(words);
	free(words);
}

void daemon_limit_preallocation(const char *path)
{
	process_run(WORDS("platterfs", "layout", path, "preallocation=0"));
}

void daemon_defragment(const char *path)
{
	process_run(WORDS("platterfs", "defrag", path));
}

double daemon_fragments(const char *path)
{
	if (!target.platterfs)
		return NAN;
	FILE *output = process_capture(WORDS("platterfs", "frag", "--json", "--verbose", path), -1);
	json_t *report = json_loadf(output, 0, NULL);
	double fragments = field_real(json_array_get(json_object_get(report, "files"), 0), "fragments");
	json_decref(report);
	fclose(output);
	return fragments;
}

json_t *daemon_learned(void)
{
	if (!target.platterfs)
		return NULL;
	FILE *output = process_capture(WORDS("platterfs", "learned", "--json", target.directory), -1);
	json_t *report = json_loadf(output, 0, NULL);
	fclose(output);
	return report;
}
