/* platterfs scrub: watches the daemon's scrub, and gathers what it finds by file. */
#include "command.h"
#include "moves.h"
#include "output.h"
#include "status.h"

#include "base/text.h"

#include <stdio.h>

enum { RANGES_SHOWN = 8, UNVERIFIED_SHOWN = 100, NAMES_PER_CALL = 4096 };

struct findings {
	struct moves moves;
	json_t *files, *unverified, *bad_copies; /* by inode number */
	json_t *metadata;
	json_t *counts;
	json_t *earlier; /* ranges that were found before the scrub resumed */
	size_t earlier_metadata;
};

static bool continues(const json_t *range, const json_t *next)
{
	static const char *const marks[] = {"device", "protected", "healed", "copies_differ", "cause"};
	for (size_t index = 0; index < COUNT_OF(marks); index++) {
		const json_t *mark = json_object_get(range, marks[index]), *other = json_object_get(next, marks[index]);
		if (mark != other && !json_equal(mark, other))
			return false;
	}
	return field_number(range, "offset") + field_number(range, "length") == field_number(next, "offset");
}

/* The entry for the "inode" of that object. */
static json_t *file_of(json_t *files, const json_t *object)
{
	struct setting_text number = setting_print("%" PRIu64, field_number(object, "inode"));
	if (!json_object_get(files, number.text))
		json_object_set_new(files, number.text,
				    json_pack("{s:I, s:n, s:[]}", "inode", (json_int_t)field_number(object, "inode"),
					      "path", "ranges"));
	return json_object_get(files, number.text);
}

/* The first name is the file's "path", and any further ones are its "other_links". */
static void add_name(json_t *file, const char *escaped)
{
	char *path = name_unescape(escaped);
	json_t *link = json_object();
	set_json_path(link, path);
	free(path);
	if (json_is_null(json_object_get(file, "path"))) {
		json_object_update(file, link);
	} else {
		if (!json_object_get(file, "other_links"))
			json_object_set_new(file, "other_links", json_array());
		json_array_append(json_object_get(file, "other_links"), link);
	}
	json_decref(link);
}

static bool fetch_names(struct client *client, json_t *files, bool all)
{
	for (void *next = json_object_iter(files); next;) {
		json_t *inodes = json_array(), *link;
		size_t index;
		for (; next && json_array_size(inodes) < NAMES_PER_CALL; next = json_object_iter_next(files, next))
			json_array_append(inodes, json_object_get(json_object_iter_value(next), "inode"));
		json_t *reply = client_call(client, "links", json_pack("{s:o, s:b}", "inodes", inodes, "all", all));
		if (!reply)
			return false;
		json_array_foreach (field_list(reply, "links"), index, link)
			add_name(file_of(files, link), field_text(link, "path"));
		json_decref(reply);
	}
	return true;
}

static void add_range(json_t *files, json_t *range)
{
	json_t *ranges = json_object_get(file_of(files, range), "ranges");
	json_t *last = json_array_get(ranges, json_array_size(ranges) - 1);
	json_object_del(range, "inode");
	if (last && continues(last, range))
		json_integer_set(json_object_get(last, "length"),
				 (json_int_t)field_number(last, "length") + (json_int_t)field_number(range, "length"));
	else
		json_array_append(ranges, range);
}

static void take_findings(struct moves *moves, json_t *reply)
{
	struct findings *findings = CONTAINER_OF(moves, struct findings, moves);
	json_t *damage;
	size_t index;
	if (field_given(reply, "earlier")) {
		json_array_extend(findings->earlier, field_list(reply, "earlier"));
		findings->earlier_metadata += field_number(reply, "earlier_metadata_damage");
		return;
	}
	json_array_foreach (field_list(reply, "files"), index, damage)
		add_range(findings->files, damage);
	json_array_foreach (field_list(reply, "unverified"), index, damage)
		add_range(findings->unverified, damage);
	json_array_foreach (field_list(reply, "bad_copies"), index, damage)
		add_range(findings->bad_copies, damage);
	json_array_extend(findings->metadata, field_list(reply, "metadata"));
	json_object_update(findings->counts, field_object(reply, "counts"));
}

static bool holds_range(const json_t *file, const json_t *range)
{
	size_t index;
	json_t *other;
	uint64_t offset = field_number(range, "offset");
	json_array_foreach (field_list(file, "ranges"), index, other)
		if (field_number(other, "offset") <= offset &&
		    offset + field_number(range, "length") <=
			    field_number(other, "offset") + field_number(other, "length"))
			return true;
	return false;
}

/* A read may have come upon a range before this run did. */
static void add_earlier(struct findings *findings)
{
	size_t index;
	json_t *range;
	json_array_foreach (findings->earlier, index, range)
		if (!holds_range(file_of(findings->files, range), range))
			add_range(findings->files, range);
}

static size_t count_unhealed(const struct findings *findings)
{
	size_t index, count = findings->earlier_metadata;
	json_t *damage;
	json_array_foreach (findings->metadata, index, damage)
		count += !field_true(damage, "healed");
	return count;
}

static const char *explain_cause(const char *cause)
{
	if (!strcmp(cause, "checksum"))
		return "do not match their checksum";
	if (!strcmp(cause, "earlier"))
		return "were found damaged before the scrub resumed";
	if (!strcmp(cause, "metadata"))
		return "have damaged metadata";
	return strcmp(cause, "missing") == 0 ? "are on a device that is missing" : "cannot be read";
}

static void print_name(const char *before, const json_t *link)
{
	const char *path = field_text(link, "path");
	char *name = field_given(link, "path_escaped") ? strdup(path) : name_escape(path);
	printf("%s%s", before, *path ? name : "a file with no known name");
	free(name);
}

static uint64_t bytes_marked(const json_t *file, const char *mark, bool value)
{
	uint64_t bytes = 0;
	size_t index;
	json_t *range;
	json_array_foreach (field_list(file, "ranges"), index, range)
		bytes += field_set(range, mark) == value ? field_number(range, "length") : 0;
	return bytes;
}

static void print_bad_copies(json_t *files)
{
	const char *number;
	json_t *file;
	json_object_foreach (files, number, file) {
		uint64_t healed = bytes_marked(file, "healed", true), left = bytes_marked(file, "healed", false);
		print_name("", file);
		printf(" (inode %s) has a good copy of blocks that were bad in another:\n", number);
		if (healed)
			printf("  %" PRIu64 " bytes are healed\n", healed);
		if (left)
			printf("  %" PRIu64 " bytes could not be healed; scrub again on a writable mount\n", left);
	}
}

static void print_unverified(json_t *files)
{
	const char *number;
	json_t *file;
	size_t shown = 0;
	json_object_foreach (files, number, file) {
		uint64_t differing = bytes_marked(file, "copies_differ", true);
		uint64_t bytes = differing + bytes_marked(file, "copies_differ", false);
		if (shown++ == UNVERIFIED_SHOWN) {
			printf("%zu more files had no checksum; --json lists them all\n",
			       json_object_size(files) - UNVERIFIED_SHOWN);
			break;
		}
		print_name("", file);
		printf(" (inode %s) could not be verified: %" PRIu64 " bytes had no checksum\n", number, bytes);
		if (differing)
			printf("  the copies of %" PRIu64 " bytes differ; compare the file with a backup\n", differing);
	}
}

static bool is_only_away(const json_t *file)
{
	size_t index;
	json_t *range;
	json_array_foreach (field_list(file, "ranges"), index, range)
		if (strcmp(field_text(range, "cause"), "missing") != 0)
			return false;
	return true;
}

static void print_file(const json_t *file)
{
	const json_t *ranges = field_list(file, "ranges"), *links = json_object_get(file, "other_links");
	print_name("", file);
	printf(" (inode %" PRIu64 ") %s:\n", field_number(file, "inode"),
	       is_only_away(file) ? "needs a disk that is away" : "is damaged");
	for (size_t index = 0; index < json_array_size(links); index++) {
		print_name("  it is also named ", json_array_get(links, index));
		putchar('\n');
	}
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
		       field_true(value, "healed") ? "was damaged, and is healed" : "is damaged");
	print_unverified(findings->unverified);
	print_bad_copies(findings->bad_copies);
	json_object_foreach (findings->files, number, value)
		print_file(value);
	uint64_t protected = field_number(findings->counts, "protected_bytes");
	uint64_t unprotected = field_number(findings->counts, "unprotected_bytes");
	uint64_t released = field_number(findings->counts, "released_bytes");
	if (field_number(findings->counts, "resumed_bytes"))
		printf("Resumed after %s.\n", size_rounded(field_number(findings->counts, "resumed_bytes")).text);
	if (protected)
		printf("%s had no checksum, and got one.\n", size_rounded(protected).text);
	if (unprotected)
		printf("%s could be read, but has no checksum to compare with.\n", size_rounded(unprotected).text);
	if (released)
		printf("%s of retired blocks passed a test, and can be used again.\n", size_rounded(released).text);
	printf("%s %s of data and %s of metadata: ", findings->moves.ended ? "Read" : "Stopped after",
	       size_rounded(field_number(findings->counts, "data_bytes")).text,
	       size_rounded(field_number(findings->counts, "metadata_bytes")).text);
	if (files || count_unhealed(findings))
		printf("%zu damaged or unreadable file%s%s.\n", files, plural(files),
		       count_unhealed(findings) ? ", and damaged metadata" : "");
	else if (field_number(findings->counts, "unhealed_bytes"))
		puts("no damaged files, but bad copies are left.");
	else
		puts(json_array_size(findings->metadata) || json_object_size(findings->bad_copies)
			     ? "no damage is left."
			     : "no damage.");
}

static json_t *list_files(json_t *files)
{
	json_t *list = json_array(), *file;
	const char *number;
	json_object_foreach (files, number, file)
		json_array_append(list, file);
	return list;
}

static void print_findings_as_json(const struct findings *findings)
{
	json_t *all = json_pack("{s:b, s:o, s:o, s:O}", "complete", findings->moves.ended, "files",
				list_files(findings->files), "unverified", list_files(findings->unverified), "metadata",
				findings->metadata);
	json_object_set_new(all, "bad_copies", list_files(findings->bad_copies));
	json_object_update(all, findings->counts);
	print_json(all);
}

/* A scrub sees neither a copy that is lacking, nor data that never reached a disk. */
static void print_advice(const json_t *status)
{
	bool problem = false;
	json_t *advice = advice_on_files(status, &problem), *sentence;
	size_t index;
	json_array_foreach (advice, index, sentence)
		printf("%s\n", json_string_value(sentence));
	json_decref(advice);
}

static int run_scrub(const struct invocation *invocation)
{
	struct client client;
	struct moves moves = {.label = "Scrubbing", .take = take_findings, .must_begin = true};
	if (moves_limit(&moves, invocation))
		return EXIT_USAGE;
	if (!client_open(&client, invocation->operands[0]))
		return EXIT_FAILURE;
	struct findings findings = {moves,	  json_object(), json_object(), json_object(),
				    json_array(), json_object(), json_array()};
	catch_interrupts();
	json_decref(moves_follow(&findings.moves, &client, "scrub",
				 json_pack("{s:b}", "restart", flag_given(invocation, "restart"))));
	add_earlier(&findings);
	bool named = fetch_names(&client, findings.files, true) && fetch_names(&client, findings.unverified, false) &&
		     fetch_names(&client, findings.bad_copies, false);
	json_t *status = findings.moves.ended ? client_call(&client, "status", NULL) : NULL;
	client_close(&client);

	if (json_object_size(findings.counts))
		(flag_given(invocation, "json") ? print_findings_as_json : print_findings)(&findings);
	if (status && !flag_given(invocation, "json"))
		print_advice(status);
	bool damaged = json_object_size(findings.files) || field_number(status, "damaged_count") ||
		       count_unhealed(&findings) ||
		       (json_object_size(findings.counts) && field_number(findings.counts, "unhealed_bytes"));
	json_decref(status);
	json_decref(findings.files);
	json_decref(findings.unverified);
	json_decref(findings.bad_copies);
	json_decref(findings.metadata);
	json_decref(findings.counts);
	json_decref(findings.earlier);
	if (damaged)
		return EXIT_DAMAGED;
	if (findings.moves.failed || !named)
		return EXIT_FAILURE;
	return findings.moves.ended || !interrupted() ? EXIT_SUCCESS : EXIT_INTERRUPTED;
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
	.flags = {{"time-limit", 't', "TIME", "stop after so long: 90, 90s, 15m or 2h; the next scrub goes on"},
		  {"restart", 0, NULL, "begin anew, even if the last scrub was stopped"},
		  {"json", 0, NULL, "print the result as JSON"}},
	.operands_min = 1,
	.operands_max = 1,
	.run = run_scrub,
	.explain = explain_scrub,
};
