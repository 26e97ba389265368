/* platterfs status: shows what the daemon knows, and what to do about it. */
#include "status.h"
#include "device.h"
#include "moment.h"
#include "output.h"

#include "base/text.h"

#include <libgen.h>
#include <stdio.h>
#include <sys/statvfs.h>
#include <time.h>

enum { FILES_SHOWN = 8, STALE_SECONDS = 60 };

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

/* `when` names the field with the time that is shown. */
static void print_scrub(const char *which, const json_t *scrub, const char *when)
{
	uint64_t damaged = field_number(scrub, "damaged_bytes"), unverified = field_number(scrub, "unverified_bytes");
	printf("%s scrub: %s %s; %s read, %s damaged", which, when, date_rounded(field_number(scrub, when)).text,
	       size_rounded(field_number(scrub, "read_bytes")).text,
	       damaged ? size_rounded(damaged).text : "no file data");
	if (unverified)
		printf(", %s had no checksum", size_rounded(unverified).text);
	putchar('\n');
}

static void print_scrubs(const json_t *status)
{
	const json_t *last = field_object(status, "last_scrub"), *current = field_object(status, "current_scrub");
	if (last)
		print_scrub("Last", last, "ended");
	else
		puts("Last scrub: never");
	if (current)
		print_scrub(field_true(status, "scrubbing") ? "Running" : "Stopped", current, "began");
}

static void print_jobs(const json_t *status)
{
	size_t index;
	json_t *job;
	json_array_foreach (field_list(status, "jobs"), index, job) {
		printf("Job %" PRIu64 ": %s", field_number(job, "job"), field_text(job, "kind"));
		if (field_given(job, "device"))
			printf(" device %" PRIu64, field_number(job, "device"));
		if (field_given(job, "user"))
			printf(" for user %" PRIu64, field_number(job, "user"));
		if (field_set(job, "awaits_room"))
			printf(", waiting for room");
		printf(", %s of %s; 'platterfs cancel MOUNT %" PRIu64 "' stops it\n",
		       size_rounded(field_number(job, "done")).text, size_rounded(field_number(job, "total")).text,
		       field_number(job, "job"));
	}
}

/* 0% and 100% are never rounded to. */
static void print_one_copy(const json_t *copies)
{
	if (!field_given(copies, "counted_at")) {
		puts("One copy only: not counted yet; 'platterfs usage MOUNT' tells now");
		return;
	}
	uint64_t one = field_number(copies, "one_copy_bytes"), all = field_number(copies, "data_bytes");
	double percent = one ? 100.0 * (double)one / (double)all : 0;
	if (one && one < all && (percent < 1 || percent > 99))
		printf("One copy only: %s", percent < 1 ? "under 1%" : "over 99%");
	else
		printf("One copy only: %.0f%%", percent);
	printf(" of the data, %s of %s", size_rounded(one).text, size_rounded(all).text);
	if (field_number(copies, "counted_at") + STALE_SECONDS < (uint64_t)time(NULL))
		printf(", as of %s", date_rounded(field_number(copies, "counted_at")).text);
	putchar('\n');
}

static void print_catalogue(const json_t *device)
{
	const char *state = field_text(device, "catalogue");
	bool in_use = field_true(device, "catalogue_in_use");
	if (!in_use && (device_is_absent(device) || !strcmp(state, "needless") || !strcmp(state, "current")))
		return;
	printf("Device %" PRIu64 ": ", field_number(device, "device"));
	if (!strcmp(state, "none")) {
		puts("cannot be read alone, since it has no catalogue yet");
		return;
	}
	(void)fputs(in_use ? "the volume is read from the catalogue of this disk"
		    : field_true(device, "catalogue_lacks_data")
			    ? "read alone, it would lack the latest files and names"
			    : "read alone, it would lack the latest names and attributes",
		    stdout);
	if (field_given(device, "catalogue_time"))
		printf(", as of %s", date_rounded(field_number(device, "catalogue_time")).text);
	putchar('\n');
}

static void print_copies(const json_t *status)
{
	const json_t *copies = field_object(status, "copies");
	print_one_copy(copies);
	uint64_t files = field_number(copies, "pending_files");
	if (field_number(copies, "missing_bytes"))
		printf("Not yet protected: %s of copies, for %" PRIu64 " file%s\n",
		       size_rounded(field_number(copies, "missing_bytes")).text, files, plural(files));
}

static void print_kept(const json_t *status)
{
	const json_t *kept = field_object(status, "kept");
	uint64_t files = field_number(kept, "files");
	if (field_given(kept, "oldest"))
		printf("Undo reaches back to %s: %" PRIu64 " file%s with %s, which count as free\n",
		       moment_show((int64_t)field_number(kept, "oldest") * SECOND).text, files, plural(files),
		       size_rounded(field_number(kept, "bytes")).text);
	else if (field_true(kept, "in_use"))
		puts("Undo: nothing is kept now");
}

static void print_files(const json_t *files, uint64_t count)
{
	size_t shown = MIN(json_array_size(files), (size_t)FILES_SHOWN);
	for (size_t index = 0; index < shown; index++) {
		const json_t *file = json_array_get(files, index);
		const char *path = field_text(file, "path");
		printf("  %s%s(inode %" PRIu64 "): %s ", path, *path ? " " : "", field_number(file, "inode"),
		       size_rounded(field_number(file, "bytes")).text);
		if (field_given(file, "device"))
			printf("on device %" PRIu64 "\n", field_number(file, "device"));
		else
			puts("lost");
	}
	if (count > shown)
		printf("  and %" PRIu64 " more\n", count - shown);
}

static void print_losses(const json_t *status)
{
	uint64_t damaged = field_number(status, "damaged_count"), away = field_number(status, "unavailable_count");
	const char *bound = field_true(status, "more_damaged_files") ? "at least " : "";
	if (field_true(status, "counted") || damaged)
		printf("Damaged files: %s%" PRIu64 "\n", field_true(status, "counted") ? bound : "at least ", damaged);
	else
		puts("Damaged files: not counted yet");
	print_files(field_list(status, "damaged_files"), damaged);
	if (away)
		printf("Files that wait for a disk: %" PRIu64 "\n", away);
	print_files(field_list(status, "unavailable_files"), away);
}

static void print_status(const json_t *status, const char *mount_point)
{
	char *shown = name_escape(mount_point);
	size_t index;
	json_t *line, *device;
	printf("%s %s%s.\n\n", shown, field_true(status, "healthy") ? "is healthy" : "NEEDS ATTENTION",
	       field_true(status, "read_only") ? " (read-only)" : "");
	free(shown);
	print_devices(field_list(status, "devices"));
	smart_print(field_list(status, "devices"));
	printf("\nDaemon: version %s\n", field_text(status, "version"));
	print_jobs(status);
	print_scrubs(status);
	print_copies(status);
	print_kept(status);
	json_array_foreach (field_list(status, "devices"), index, device)
		print_catalogue(device);
	print_losses(status);
	json_array_foreach (field_list(status, "advice"), index, line)
		printf("%s- %s\n", index ? "" : "\nWhat to do:\n", json_string_value(line));
}

static void unescape_paths(json_t *files)
{
	size_t index;
	json_t *file;
	json_array_foreach (files, index, file) {
		char *path = name_unescape(field_text(file, "path"));
		if (*path)
			set_json_path(file, path);
		free(path);
	}
}

static void print_status_as_json(json_t *status)
{
	devices_drop_private(field_list(status, "devices"));
	unescape_paths(field_list(status, "damaged_files"));
	unescape_paths(field_list(status, "unavailable_files"));
	print_json(json_incref(status));
}

static void print_warnings(const json_t *status)
{
	size_t index;
	json_t *line;
	json_array_foreach (field_list(status, "warnings"), index, line)
		puts(json_string_value(line));
}

/* The space is as df(1) gives it. Neither is the owner's concern while the volume is mounted read-only. */
static void add_upkeep(json_t *status, const struct statvfs *space)
{
	const json_t *scrub = field_object(status, "last_scrub");
	uint64_t since = scrub ? field_number(scrub, "ended") : field_number(status, "created");
	uint64_t usable = space->f_blocks - space->f_bfree + space->f_bavail;
	bool writable = !field_true(status, "read_only");
	bool overdue = writable && !field_true(status, "scrubbing") &&
		       (uint64_t)time(NULL) > since + UINT64_C(86400) * SCRUB_OVERDUE_DAYS;
	bool full = writable && space->f_bavail * 100 < usable * (100 - NEARLY_FULL_PERCENT);
	json_object_update_new(status, json_pack("{s:I, s:I, s:b, s:b}", "size_bytes",
						 (json_int_t)usable * (json_int_t)space->f_frsize, "available_bytes",
						 (json_int_t)space->f_bavail * (json_int_t)space->f_frsize,
						 "nearly_full", full, "scrub_overdue", overdue));
}

/* The daemon's reply, with the other fields of --json added; or NULL after it has complained. */
static json_t *fetch_status(const char *path, bool reset)
{
	struct client client;
	if (!client_open(&client, path))
		return NULL;
	bool ready = client_is_current(&client) && (!reset || client_order(&client, "reset_errors", NULL));
	json_t *status = ready ? client_call(&client, "status", NULL) : NULL;
	struct statvfs space;
	if (!status || fstatvfs(client.descriptor, &space) != 0)
		space = (struct statvfs){0};
	client_close(&client);
	if (!status)
		return NULL;
	add_upkeep(status, &space);
	smart_ask(field_list(status, "devices"));
	bool problem = false;
	json_t *warnings = json_array(), *advice = advice_on_volume(status, &problem, warnings);
	json_object_update_new(status, json_pack("{s:s, s:b, s:o, s:o}", "version", client.version, "healthy", !problem,
						 "advice", advice, "warnings", warnings));
	return status;
}

/* A dead mount must get the same name as a live one, though it cannot be looked into. The caller frees the result. */
static char *absolute_path(const char *path)
{
	char *whole = realpath(path, NULL);
	if (whole)
		return whole;
	char *above = text_copy(path), *name = text_copy(path), *parent = realpath(dirname(above), NULL);
	if (!parent || asprintf(&whole, "%s/%s", parent[1] ? parent : "", basename(name)) < 0)
		whole = text_copy(path);
	free(parent);
	free(name);
	free(above);
	return whole;
}

static int run_status(const struct invocation *invocation)
{
	bool json = flag_given(invocation, "json"), metrics = flag_given(invocation, "prometheus");
	bool quiet = flag_given(invocation, "quiet");
	if (json + metrics + quiet > 1)
		return complain_of_usage(invocation, "give only one of --json, --prometheus and --quiet");
	json_t *status = fetch_status(invocation->operands[0], flag_given(invocation, "reset-errors"));
	char *path = absolute_path(invocation->operands[0]);
	if (metrics)
		print_metrics(status, path);
	else if (status && json)
		print_status_as_json(status);
	else if (status && quiet)
		print_warnings(status);
	else if (status)
		print_status(status, path);
	free(path);
	int exit_status = !status ? EXIT_FAILURE : field_true(status, "healthy") ? EXIT_SUCCESS : EXIT_DAMAGED;
	json_decref(status);
	/* The metrics carry the verdict, and a script must go on to publish them. */
	return metrics ? EXIT_SUCCESS : exit_status;
}

static void explain_status(void)
{
	puts("\nIt wakes no disk.\n"
	     "Exit status: 0 healthy, 1 could not ask, 2 wrong usage, 3 something needs attention.\n"
	     "With --prometheus it is 0, and platterfs_healthy tells.");
}

const struct subcommand status_command = {
	.name = "status",
	.operands = "MOUNT",
	.summary = "Say whether the disks and the data are all right, and what to do if not",
	.flags = {{"json", 0, NULL, "print JSON"},
		  {"prometheus", 0, NULL, "print metrics in Prometheus's text format"},
		  {"quiet", 'q', NULL, "print only problems and warnings, one a line"},
		  {"reset-errors", 0, NULL, "first set the disks' error counts to zero"}},
	.operands_min = 1,
	.operands_max = 1,
	.run = run_status,
	.explain = explain_status,
};
