/* platterfs scrub: drives the daemon's scrub step by step, and gathers what it finds by file. */
#include "client.h"
#include "command.h"
#include "output.h"

#include "base/text.h"

#include <stdio.h>

enum { EXIT_DAMAGED = 3, RANGES_SHOWN = 8 };

struct findings {
	json_t *files; /* by inode number */
	json_t *metadata;
	json_t *counts;
	bool done;
};

static bool continues(const json_t *range, const json_t *next)
{
	return field_number(range, "offset") + field_number(range, "length") == field_number(next, "offset") &&
	       field_number(range, "device") == field_number(next, "device") &&
	       !strcmp(field_text(range, "cause"), field_text(next, "cause"));
}

static json_t *file_of(struct findings *findings, const json_t *damage)
{
	char number[24];
	(void)snprintf(number, sizeof(number), "%" PRIu64, field_number(damage, "inode"));
	json_t *file = json_object_get(findings->files, number);
	if (file)
		return file;
	file = json_pack("{s:O, s:n, s:[]}", "inode", json_object_get(damage, "inode"), "path", "ranges");
	if (json_object_get(damage, "path")) {
		char *path = name_unescape(field_text(damage, "path"));
		set_json_path(file, path);
		free(path);
	}
	json_object_set_new(findings->files, number, file);
	return file;
}

static void add_damage(struct findings *findings, json_t *damage)
{
	json_t *ranges = json_object_get(file_of(findings, damage), "ranges");
	json_t *last = json_array_get(ranges, json_array_size(ranges) - 1);
	json_object_del(damage, "inode");
	json_object_del(damage, "path");
	if (last && continues(last, damage))
		json_integer_set(json_object_get(last, "length"),
				 (json_int_t)field_number(last, "length") + (json_int_t)field_number(damage, "length"));
	else
		json_array_append(ranges, damage);
}

static bool take_step(struct client *client, struct findings *findings)
{
	json_t *reply = client_call(client, "scrub", NULL), *damage;
	size_t index;
	if (!reply)
		return false;
	json_array_foreach (json_object_get(reply, "files"), index, damage)
		add_damage(findings, damage);
	json_array_extend(findings->metadata, json_object_get(reply, "metadata"));
	json_object_update(findings->counts, json_object_get(reply, "counts"));
	findings->done = field_true(reply, "done");
	uint64_t read = field_number(findings->counts, "data_bytes") + field_number(findings->counts, "metadata_bytes");
	progress_show("Scrubbing", read, MAX(read, field_number(reply, "total_bytes")));
	json_decref(reply);
	return true;
}

static size_t count_unhealed(const struct findings *findings)
{
	size_t index, count = 0;
	json_t *damage;
	json_array_foreach (findings->metadata, index, damage)
		count += !field_true(damage, "healed");
	return count;
}

static const char *explain_cause(const char *cause)
{
	if (!strcmp(cause, "checksum"))
		return "do not match their checksum";
	if (!strcmp(cause, "metadata"))
		return "have damaged metadata";
	return strcmp(cause, "missing") == 0 ? "are on a device that is missing" : "cannot be read";
}

static void print_file(const json_t *file)
{
	const char *path = field_text(file, "path");
	char *name = field_true(file, "path_escaped") ? strdup(path) : name_escape(path);
	const json_t *ranges = json_object_get(file, "ranges");
	printf("%s (inode %" PRIu64 ") is damaged:\n", *path ? name : "a file with no known name",
	       field_number(file, "inode"));
	free(name);
	for (size_t index = 0; index < MIN(json_array_size(ranges), (size_t)RANGES_SHOWN); index++) {
		const json_t *range = json_array_get(ranges, index);
		printf("  %" PRIu64 " bytes at offset %" PRIu64 " %s (device %" PRIu64 ")\n",
		       field_number(range, "length"), field_number(range, "offset"),
		       explain_cause(field_text(range, "cause")), field_number(range, "device"));
	}
	if (json_array_size(ranges) > RANGES_SHOWN)
		printf("  and %zu more; --json lists them all\n", json_array_size(ranges) - RANGES_SHOWN);
}

static void print_findings(const struct findings *findings)
{
	const char *number;
	json_t *value;
	size_t index, files = json_object_size(findings->files);
	json_array_foreach (findings->metadata, index, value)
		printf("device %" PRIu64 ": metadata (%s) at byte %" PRIu64 " %s\n", field_number(value, "device"),
		       field_text(value, "what"), field_number(value, "physical"),
		       field_true(value, "healed") ? "was damaged, and is healed"
						   : "is damaged; unmount and run fsck.platterfs");
	json_object_foreach (findings->files, number, value)
		print_file(value);
	uint64_t protected = field_number(findings->counts, "protected_bytes");
	uint64_t unprotected = field_number(findings->counts, "unprotected_bytes");
	if (protected)
		printf("%s had no checksum, and got one.\n", size_rounded(protected).text);
	if (unprotected)
		printf("%s could be read, but has no checksum to compare with.\n", size_rounded(unprotected).text);
	printf("%s %s of data and %s of metadata: ", findings->done ? "Read" : "Stopped after",
	       size_rounded(field_number(findings->counts, "data_bytes")).text,
	       size_rounded(field_number(findings->counts, "metadata_bytes")).text);
	if (files || count_unhealed(findings))
		printf("%zu damaged file%s%s.\n", files, files == 1 ? "" : "s",
		       count_unhealed(findings) ? ", and damaged metadata" : "");
	else
		puts(json_array_size(findings->metadata) ? "no damage is left." : "no damage.");
}

static void print_findings_as_json(const struct findings *findings)
{
	json_t *files = json_array(), *file;
	const char *number;
	json_object_foreach (findings->files, number, file)
		json_array_append(files, file);
	json_t *all = json_pack("{s:b, s:o, s:O}", "complete", findings->done, "files", files, "metadata",
				findings->metadata);
	json_object_update(all, findings->counts);
	print_json(all);
}

static int run_scrub(const struct invocation *invocation)
{
	struct client client;
	if (!client_open(&client, invocation->operands[0]))
		return EXIT_FAILURE;
	struct findings findings = {json_object(), json_array(), json_object()};
	bool working = true;
	catch_interrupts();
	while (working && !findings.done && !interrupted())
		working = take_step(&client, &findings);
	client_close(&client);
	progress_clear();

	if (json_object_size(findings.counts))
		(flag_given(invocation, "json") ? print_findings_as_json : print_findings)(&findings);
	bool damaged = json_object_size(findings.files) || count_unhealed(&findings);
	json_decref(findings.files);
	json_decref(findings.metadata);
	json_decref(findings.counts);
	if (damaged)
		return EXIT_DAMAGED;
	return findings.done ? EXIT_SUCCESS : working ? EXIT_INTERRUPTED : EXIT_FAILURE;
}

static void explain_scrub(void)
{
	puts("\nIt reads the whole volume that PATH is on, and names files from that volume's root.\n"
	     "Exit status: 0 no damage, 1 could not scrub, 2 wrong usage, 3 damage, 130 interrupted.");
}

const struct subcommand scrub_command = {
	.name = "scrub",
	.operands = "PATH",
	.summary = "Read everything at idle priority, and name what is damaged",
	.flags = {{"json", 0, NULL, "print the result as JSON"}},
	.operands_min = 1,
	.operands_max = 1,
	.run = run_scrub,
	.explain = explain_scrub,
};
