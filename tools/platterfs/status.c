/* platterfs status: judges what the daemon knows, and says what to do about it. */
#include "status.h"
#include "device.h"
#include "output.h"

#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <time.h>

enum { FILES_SHOWN = 8 };

enum weight { NOTE, PROBLEM };

PRINTF_LIKE(3) static void advise(json_t *status, enum weight weight, const char *format, ...)
{
	va_list values;
	va_start(values, format);
	json_array_append_new(field_list(status, "advice"), json_vsprintf(format, values));
	va_end(values);
	if (weight == PROBLEM)
		json_object_set_new(status, "healthy", json_false());
}

static void judge_device(json_t *status, const json_t *device)
{
	char *name = device_describe(device);
	if (device_is_absent(device))
		advise(status, PROBLEM,
		       "%s %s. Check its cables, and take it in again with 'platterfs device add'. If it stays dead, "
		       "see 'platterfs device lost'; then 'platterfs device replace' it, or give it up with 'platterfs "
		       "device remove --missing MOUNT %" PRIu64 "'.%s",
		       name, device_has_state(device, "failed") ? "has failed" : "is missing",
		       field_number(device, "device"),
		       field_true(device, "data") ? " Until then a mount needs -o degraded." : "");
	else if (device_has_state(device, "lost"))
		advise(status, PROBLEM,
		       "%s is lost. If the disk still works, 'platterfs device add' brings back the files that "
		       "'platterfs device lost' lists. Otherwise restore them from a backup.",
		       name);
	else if (field_number(device, "read_errors") || field_number(device, "write_errors") ||
		 field_number(device, "checksum_errors"))
		advise(status, PROBLEM,
		       "%s has had errors. Run 'platterfs scrub'; then 'platterfs device replace' it, or if you trust "
		       "it, "
		       "run 'platterfs status --reset-errors'.",
		       name);
	if (device_has_state(device, "draining"))
		advise(status, NOTE, "%s takes no new data. Remove it, or undo that with 'platterfs device activate'.",
		       name);
	free(name);
}

static void judge_copies(json_t *status)
{
	const json_t *copies = field_object(status, "copies");
	if (!field_number(copies, "pending_files"))
		return;
	if (field_true(copies, "working"))
		advise(status, NOTE, "Copies are being made or dropped. 'platterfs protect' waits for that.");
	else if (field_number(copies, "missing_bytes"))
		advise(status, PROBLEM, "Some files lack copies, and %s. 'platterfs protect --list' names them.",
		       protect_obstacle(status));
}

/* Adds "healthy" and "advice". */
static void judge(json_t *status)
{
	size_t index, active = 0, mirrors = 0;
	json_t *device;
	json_object_update_new(status, json_pack("{s:b, s:[]}", "healthy", true, "advice"));
	if (field_true(status, "stopped"))
		advise(status, PROBLEM, "A disk error has stopped all writing. See the system log, and mount again.");
	if (field_true(status, "metadata_damaged"))
		advise(status, PROBLEM, "Metadata is damaged. Unmount and run fsck.platterfs; then run a whole scrub.");
	json_array_foreach (field_list(status, "devices"), index, device) {
		judge_device(status, device);
		active += device_has_state(device, "active");
		mirrors += field_true(device, "metadata");
	}
	judge_copies(status);
	if (json_array_size(field_list(status, "damaged_files")))
		advise(status, PROBLEM, "Restore the damaged files from a backup, or delete them.");
	if (field_true(status, "more_damaged_files"))
		advise(status, PROBLEM,
		       "More files were damaged than the list holds. 'platterfs scrub' names them all.");
	if (active > 1 && mirrors == 1)
		advise(status, NOTE, "The metadata is on one disk. 'platterfs device balance' copies it to a second.");
	else if (mirrors > 1 && field_number(status, "metadata_disks") < field_number(status, "metadata_disks_wanted"))
		advise(status, NOTE,
		       "The metadata is on %" PRIu64 " of the %" PRIu64
		       " disks that it should be on. It is copied as soon as another disk has room.",
		       field_number(status, "metadata_disks"), field_number(status, "metadata_disks_wanted"));
	if (!field_object(status, "last_scrub") && !field_true(status, "scrubbing"))
		advise(status, NOTE, "Run 'platterfs scrub': damage is known only once it has been read.");
}

static void print_time(uint64_t seconds)
{
	char text[32] = "an unknown time";
	struct tm local;
	if (localtime_r(&(time_t){(time_t)seconds}, &local))
		(void)strftime(text, sizeof(text), "%F %R", &local);
	(void)fputs(text, stdout);
}

static void print_devices(const json_t *devices)
{
	struct libscols_table *table = TABLE(">DEVICE", "NAME", "SERIAL", "STATE", ">READ-ERRORS", ">WRITE-ERRORS",
					     ">CHECKSUM-ERRORS", "CLASS");
	size_t index;
	json_t *device;
	json_array_foreach (devices, index, device) {
		table_cell(table, "%" PRIu64, field_number(device, "device"));
		table_cell(table, "%s", device_name(device));
		table_cell(table, "%s", *field_text(device, "serial") ? field_text(device, "serial") : "-");
		table_cell(table, "%s%s", field_text(device, "state"), field_true(device, "asleep") ? ", asleep" : "");
		table_cell(table, "%" PRIu64, field_number(device, "read_errors"));
		table_cell(table, "%" PRIu64, field_number(device, "write_errors"));
		table_cell(table, "%" PRIu64, field_number(device, "checksum_errors"));
		table_cell(table, "%s", field_text(device, "class"));
	}
	table_print(table);
}

static void print_totals(const json_t *scrub)
{
	uint64_t damaged = field_number(scrub, "damaged_bytes"), unverified = field_number(scrub, "unverified_bytes");
	printf("; %s read, %s damaged", size_rounded(field_number(scrub, "read_bytes")).text,
	       damaged ? size_rounded(damaged).text : "no file data");
	if (unverified)
		printf(", %s had no checksum", size_rounded(unverified).text);
	putchar('\n');
}

static void print_scrubs(const json_t *status)
{
	const json_t *last = field_object(status, "last_scrub"), *current = field_object(status, "current_scrub");
	printf("Last scrub: %s", last ? "ended " : "never\n");
	if (last) {
		print_time(field_number(last, "ended"));
		print_totals(last);
	}
	if (current) {
		printf("%s scrub: began ", field_true(status, "scrubbing") ? "Running" : "Stopped");
		print_time(field_number(current, "began"));
		print_totals(current);
	}
}

static void print_copies(const json_t *status)
{
	const json_t *copies = field_object(status, "copies");
	uint64_t files = field_number(copies, "pending_files");
	if (field_number(copies, "missing_bytes"))
		printf("Not yet protected: %s of copies, for %" PRIu64 " file%s\n",
		       size_rounded(field_number(copies, "missing_bytes")).text, files, files == 1 ? "" : "s");
}

static void print_files(const json_t *status)
{
	const json_t *files = field_list(status, "damaged_files");
	size_t count = json_array_size(files);
	printf("Damaged files: %s%zu\n", field_true(status, "more_damaged_files") ? "at least " : "", count);
	for (size_t index = 0; index < MIN(count, (size_t)FILES_SHOWN); index++) {
		const json_t *file = json_array_get(files, index);
		const char *path = field_text(file, "path");
		printf("  %s%s(inode %" PRIu64 "): %s ", path, *path ? " " : "", field_number(file, "inode"),
		       size_rounded(field_number(file, "bytes")).text);
		if (!field_given(file, "device"))
			puts("lost");
		else
			printf("on device %" PRIu64 "\n", field_number(file, "device"));
	}
	if (count > FILES_SHOWN)
		printf("  and %zu more; --json lists them\n", count - FILES_SHOWN);
}

static void print_status(const json_t *status, const char *mount_point)
{
	char *shown = name_escape(mount_point);
	size_t index;
	json_t *line;
	printf("%s %s%s.\n\n", shown, field_true(status, "healthy") ? "is healthy" : "NEEDS ATTENTION",
	       field_true(status, "read_only") ? " (read-only)" : "");
	free(shown);
	print_devices(field_list(status, "devices"));
	printf("\nDaemon: version %s\n", field_text(status, "version"));
	print_scrubs(status);
	print_copies(status);
	print_files(status);
	json_array_foreach (field_list(status, "advice"), index, line)
		printf("%s- %s\n", index ? "" : "\nWhat to do:\n", json_string_value(line));
}

static void print_status_as_json(json_t *status)
{
	size_t index;
	json_t *file;
	devices_drop_private(field_list(status, "devices"));
	json_array_foreach (field_list(status, "damaged_files"), index, file) {
		char *path = name_unescape(field_text(file, "path"));
		if (*path)
			set_json_path(file, path);
		free(path);
	}
	print_json(json_incref(status));
}

static json_t *fetch_status(struct client *client, bool reset)
{
	json_t *reply = reset ? client_call(client, "reset_errors", NULL) : NULL;
	json_decref(reply);
	return reset && !reply ? NULL : client_call(client, "status", NULL);
}

static int run_status(const struct invocation *invocation)
{
	struct client client;
	if (flag_given(invocation, "json") && flag_given(invocation, "prometheus"))
		return complain_of_usage(invocation, "give only one of --json and --prometheus");
	if (!client_open(&client, invocation->operands[0]))
		return EXIT_FAILURE;
	json_t *status = fetch_status(&client, flag_given(invocation, "reset-errors"));
	client_close(&client);
	if (!status)
		return EXIT_FAILURE;
	json_object_set_new(status, "version", json_string(client.version));
	judge(status);
	char *path = realpath(invocation->operands[0], NULL);
	if (flag_given(invocation, "json"))
		print_status_as_json(status);
	else
		(flag_given(invocation, "prometheus") ? print_metrics
						      : print_status)(status, path ? path : invocation->operands[0]);
	free(path);
	bool healthy = field_true(status, "healthy");
	json_decref(status);
	return healthy ? EXIT_SUCCESS : EXIT_DAMAGED;
}

static void explain_status(void)
{
	puts("\nIt reads nothing from the disks, and so wakes none.\n"
	     "Exit status: 0 healthy, 1 could not ask, 2 wrong usage, 3 something needs attention.");
}

const struct subcommand status_command = {
	.name = "status",
	.operands = "MOUNT",
	.summary = "Say whether the disks and the data are all right, and what to do if not",
	.flags = {{"json", 0, NULL, "print JSON"},
		  {"prometheus", 0, NULL, "print metrics in Prometheus's text format"},
		  {"reset-errors", 0, NULL, "first set the disks' error counts to zero"}},
	.operands_min = 1,
	.operands_max = 1,
	.run = run_status,
	.explain = explain_status,
};
