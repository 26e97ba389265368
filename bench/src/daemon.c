#include "daemon.h"

#include "platterfs/client.h"
#include "platterfs/command.h"
#include "process.h"

#include <math.h>
#include <stdarg.h>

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
static json_t *ask(const char *request)
{
	struct client client;
	json_t *reply = client_open(&client, target.directory) ? client_call(&client, request, NULL) : NULL;
	client_close(&client);
	return reply;
}

void daemon_sync(void)
{
	if (target.platterfs)
		json_decref(ask("sync"));
}

void daemon_drop_cache(void)
{
	if (target.platterfs)
		json_decref(ask("drop_cache"));
}

static double meter_figure(const char *name)
{
	if (!target.platterfs)
		return NAN;
	json_t *reply = ask("meter");
	double value = field_real(reply, name);
	json_decref(reply);
	return value;
}

double daemon_cache_bytes(void)
{
	return meter_figure("cache_bytes");
}

struct meter daemon_meter(void)
{
	json_t *reply = ask("meter");
	struct meter meter = {
		.busy_seconds = field_real(reply, "busy_ns") / 1e9,
		.commands = field_real(reply, "reads") + field_real(reply, "writes"),
		.bytes_read = field_real(reply, "bytes_read"),
		.in_flight = field_real(reply, "depth"),
		.seeks = field_real(reply, "seeks"),
		.seek_bytes = field_real(reply, "seek_bytes"),
	};
	json_decref(reply);
	return meter;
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
	pid_t process = target.platterfs ? (pid_t)meter_figure("process") : 0;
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
		json_t *reply = ask("meter");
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
	struct size_text unit = size_exact(unit_bytes), size = size_exact(file_bytes);
	const char *front[] = {"platterfs", "stripe", "--unit", unit.text, "--size", size.text};
	const char **words = allocate((COUNT_OF(front) + count + 1) * sizeof *words);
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
