/* platterfs undo: lists, restores and purges what is kept. */
#include "command.h"
#include "moment.h"
#include "moves.h"
#include "output.h"

#include "base/text.h"

#include <pwd.h>
#include <stdio.h>
#include <time.h>

enum { PROBLEMS_SHOWN = 20 };

struct undo {
	struct moves moves;
	const struct invocation *invocation;
	char *path; /* as the user gave it, without slashes at the end */
	json_t *findings, *last;
};

/* Splits the path into the last directory that exists above it, which it opens, and the rest. The caller frees that. */
static char *open_above(struct client *client, const char *path, char **directory)
{
	struct stat own, above;
	bool exists = lstat(path, &own) == 0;
	for (size_t length = strlen(path);;) {
		while (length && path[length - 1] != '/')
			length--;
		const char *rest = path + length;
		free(*directory);
		*directory = length ? strndup(path, length) : text_copy(".");
		bool found = stat(*directory, &above) == 0;
		/* A mount point, "." or "..". */
		if (exists && S_ISDIR(own.st_mode) &&
		    (!found || above.st_dev != own.st_dev || strspn(rest, ".") == strlen(rest)))
			return client_open(client, path) ? text_copy("") : NULL;
		if (found || !length || (errno != ENOENT && errno != ENOTDIR))
			return client_open(client, *directory) ? name_escape(rest) : NULL;
		while (length > 1 && path[length - 1] == '/')
			length--;
	}
}

static void take_findings(struct moves *moves, json_t *reply)
{
	if (field_given(reply, "findings"))
		json_array_extend(CONTAINER_OF(moves, struct undo, moves)->findings, field_list(reply, "findings"));
}

/* The caller frees it. */
static char *path_of(const struct undo *undo, const json_t *finding)
{
	char *below = name_unescape(field_text(finding, "path")), *path;
	ASSERT(asprintf(&path, "%s%s", undo->path, below + (*below && strcmp(undo->path, "/") == 0)) >= 0);
	free(below);
	return path;
}

static const char *type_of(const json_t *finding)
{
	uint64_t mode = field_number(finding, "mode");
	return !mode	       ? NULL
	       : S_ISREG(mode) ? "file"
	       : S_ISDIR(mode) ? "directory"
	       : S_ISLNK(mode) ? "symlink"
			       : "special";
}

static uint64_t count_of(const struct undo *undo, const char *event)
{
	return field_number(field_object(undo->last, "counts"), event);
}

static int by_time(const void *one, const void *other)
{
	return COMPARE(field_number(*(json_t *const *)one, "until"), field_number(*(json_t *const *)other, "until"));
}

static void sort_by_time(struct undo *undo)
{
	struct bytes sorted = {0};
	json_t *finding, *list = json_array();
	size_t index;
	json_array_foreach (undo->findings, index, finding)
		bytes_append(&sorted, (const void *)&finding, sizeof(json_t *));
	ARRAY_SORT(json_t *, &sorted, by_time);
	ARRAY_EACH (json_t *, next, &sorted)
		json_array_append(list, *next);
	bytes_free(&sorted);
	json_decref(undo->findings);
	undo->findings = list;
}

/* JSON */

static json_t *describe(const struct undo *undo, const json_t *finding)
{
	int64_t until = (int64_t)field_number(finding, "until");
	uint64_t uid = field_number(finding, "uid");
	int error = (int)field_number(finding, "errno");
	json_t *row = json_object();
	char *path = path_of(undo, finding);
	set_json_path(row, path);
	free(path);
	json_object_update_new(row, json_pack("{s:s, s:s?, s:I, s:I}", "event", field_text(finding, "event"), "type",
					      type_of(finding), "size", (json_int_t)field_number(finding, "bytes"),
					      "owner", (json_int_t)field_number(finding, "owner")));
	if (until)
		json_object_update_new(
			row, json_pack("{s:I, s:o?, s:I, s:s}", "time", (json_int_t)(until / SECOND), "uid",
				       uid == UINT32_MAX ? NULL : json_integer((json_int_t)uid), "expires",
				       (json_int_t)(until / SECOND) + (json_int_t)field_number(finding, "keep"), "to",
				       moment_exact(until - 1).text));
	if (error)
		json_object_set_new(row, "error", json_string(strerror(error)));
	return row;
}

static void print_as_json(const struct undo *undo, json_t *more)
{
	json_t *all = json_object(), *entries = json_array(), *finding;
	size_t index;
	json_array_foreach (undo->findings, index, finding)
		json_array_append_new(entries, describe(undo, finding));
	set_json_path(all, undo->path);
	json_object_update_new(all, more);
	json_object_set_new(all, "entries", entries);
	print_json(all);
}

/* Listing and purging */

static void print_records(const struct undo *undo)
{
	struct libscols_table *table = TABLE("WHEN", "WHO", "WHAT", ">SIZE", "PATH");
	json_t *finding;
	size_t index;
	uint64_t known = UINT64_MAX;
	struct setting_text who;
	json_array_foreach (undo->findings, index, finding) {
		uint64_t uid = field_number(finding, "uid"), mode = field_number(finding, "mode");
		if (uid != known) {
			const struct passwd *user = getpwuid((uid_t)(known = uid));
			who = user		  ? setting_print("%s", user->pw_name)
			      : uid == UINT32_MAX ? setting_print("unknown")
						  : setting_print("%" PRIu64, uid);
		}
		char *path = path_of(undo, finding);
		table_cell(table, "%s", moment_show((int64_t)field_number(finding, "until")).text);
		table_cell(table, "%s", who.text);
		table_cell(table, "%s", field_text(finding, "event"));
		table_cell(table, "%s",
			   S_ISREG(mode) ? size_rounded(field_number(finding, "bytes")).text : type_of(finding));
		table_name(table, path);
		free(path);
	}
	table_print(table);
}

static int report_records(struct undo *undo, bool purged)
{
	bool dry_run = flag_given(undo->invocation, "dry-run");
	uint64_t files = field_number(undo->last, "kept_files"), bytes = field_number(undo->last, "kept_bytes");
	uint64_t refused = count_of(undo, "refused");
	sort_by_time(undo);
	if (flag_given(undo->invocation, "json")) {
		print_as_json(undo, json_pack("{s:I, s:I, s:I}", "files", (json_int_t)files, "bytes", (json_int_t)bytes,
					      "refused", (json_int_t)refused));
	} else {
		if (json_array_size(undo->findings))
			print_records(undo);
		if (purged)
			printf("%s %" PRIu64 " file%s with %s.\n", dry_run ? "Would delete" : "Deleted", files,
			       plural(files), size_rounded(bytes).text);
		else if (!json_array_size(undo->findings))
			puts("Nothing is kept there. 'platterfs layout' shows whether keep is on.");
	}
	if (refused)
		complain(undo->path, "%" PRIu64 " stay, since only their owner or root may purge them", refused);
	return refused ? EXIT_FAILURE : EXIT_SUCCESS;
}

/* Restoring */

static const char *problem_of(const json_t *finding)
{
	const char *event = field_text(finding, "event");
	if (strcmp(event, "damaged") == 0)
		return "restored, but some of its blocks cannot be read";
	if (strcmp(event, "forgotten") == 0)
		return "not all of it is kept for that time; what came later stays";
	return strcmp(event, "failed") == 0 ? strerror((int)field_number(finding, "errno")) : NULL;
}

static void print_changes(const struct undo *undo)
{
	json_t *finding;
	size_t index, problems = 0;
	json_array_foreach (undo->findings, index, finding) {
		char *path = path_of(undo, finding), *shown = name_escape(path);
		const char *problem = problem_of(finding);
		if (!problem)
			printf("%s %s\n", strcmp(field_text(finding, "event"), "restored") == 0 ? "restore" : "remove ",
			       shown);
		else if (problems++ < PROBLEMS_SHOWN)
			complain(path, "%s", problem);
		free(shown);
		free(path);
	}
	if (problems > PROBLEMS_SHOWN)
		complain(NULL, "%zu more problems; --json lists them all", problems - PROBLEMS_SHOWN);
}

static int report_restore(const struct undo *undo, int64_t moment, int64_t began)
{
	bool dry_run = flag_given(undo->invocation, "dry-run"), copied = flag_given(undo->invocation, "into");
	uint64_t restored = count_of(undo, "restored"), displaced = count_of(undo, "displaced"),
		 refused = count_of(undo, "refused");
	bool complete =
		!(refused + count_of(undo, "damaged") + count_of(undo, "forgotten") + count_of(undo, "failed")) &&
		undo->moves.ended;
	if (flag_given(undo->invocation, "json")) {
		print_as_json(undo, json_pack("{s:I, s:b, s:I, s:I, s:I, s:s}", "time", (json_int_t)(moment / SECOND),
					      "complete", complete, "restored", (json_int_t)restored, "displaced",
					      (json_int_t)displaced, "refused", (json_int_t)refused, "before",
					      moment_exact(began).text));
		return complete ? EXIT_SUCCESS : EXIT_DAMAGED;
	}
	print_changes(undo);
	if (refused)
		complain(undo->path, "%" PRIu64 " left out, since you may not read and write them", refused);
	if (!restored && !displaced)
		printf("Nothing to bring back from %s.\n", moment_show(moment).text);
	else if (copied)
		printf("%s %" PRIu64 " as of %s.\n", dry_run ? "Would copy" : "Copied", restored,
		       moment_show(moment).text);
	else
		printf("%s %" PRIu64 " as of %s, and %s %" PRIu64 " that came later.\n",
		       dry_run ? "Would restore" : "Restored", restored, moment_show(moment).text,
		       dry_run ? "remove" : "removed", displaced);
	if (displaced && !dry_run) {
		char *quoted = shell_quote(undo->path);
		printf("To take that back: platterfs undo --to %s %s\n", moment_exact(began).text, quoted);
		free(quoted);
	}
	return complete ? EXIT_SUCCESS : EXIT_DAMAGED;
}

static bool add_destination(const struct client *client, const char *into, json_t *arguments)
{
	struct stat status;
	if (stat(into, &status) != 0)
		return !complain(into, "%s", strerror(errno));
	if (!S_ISDIR(status.st_mode) || status.st_dev != client->status.st_dev)
		return !complain(into, "--into needs a directory on the same volume");
	json_object_set_new(arguments, "into", json_integer((json_int_t)status.st_ino));
	return true;
}

static int run_job(struct undo *undo, struct client *client, const char *rest, int64_t moment, int64_t now)
{
	const struct invocation *invocation = undo->invocation;
	const char *into = flag_value(invocation, "into");
	bool lists = flag_given(invocation, "list"), purges = flag_given(invocation, "purge"),
	     dry_run = flag_given(invocation, "dry-run");
	json_t *arguments = json_pack("{s:s, s:b, s:b, s:I}", "path", rest, "verbose",
				      lists || dry_run || flag_given(invocation, "verbose"), "dry_run", dry_run,
				      "moment", (json_int_t)moment);
	if (into && !add_destination(client, into, arguments)) {
		json_decref(arguments);
		return EXIT_FAILURE;
	}
	catch_interrupts();
	client->path = undo->path;
	undo->last = moves_follow(&undo->moves, client,
				  lists	    ? "undo_list"
				  : purges  ? "undo_purge"
				  : dry_run ? "undo_preview"
					    : "undo_restore",
				  arguments);
	if (undo->moves.failed || !undo->last)
		return EXIT_FAILURE;
	int status = lists || purges ? report_records(undo, purges) : report_restore(undo, moment, now);
	return undo->moves.ended ? status : EXIT_INTERRUPTED;
}

static int run_undo(const struct invocation *invocation)
{
	const char *to = flag_value(invocation, "to");
	if ((to != NULL) + flag_given(invocation, "list") + flag_given(invocation, "purge") != 1)
		return complain_of_usage(invocation, "give one of --list, --to TIME and --purge");
	if (!to && flag_given(invocation, "into"))
		return complain_of_usage(invocation, "--into needs --to");
	if (!*invocation->operands[0])
		return complain_of_usage(invocation, "the path is empty");
	struct timespec clock;
	struct error error;
	clock_gettime(CLOCK_REALTIME, &clock);
	int64_t now = clock.tv_sec * SECOND + clock.tv_nsec, moment = 0;
	if (to && moment_parse(to, now, &moment, &error) < 0)
		return complain_of_usage(invocation, "--to: %s", error.text);

	struct undo undo = {{.take = take_findings}, invocation, text_copy(invocation->operands[0]), json_array()};
	for (size_t length = strlen(undo.path); length > 1 && undo.path[length - 1] == '/';)
		undo.path[--length] = 0;
	struct client client;
	char *directory = NULL, *rest = open_above(&client, undo.path, &directory);
	int status = rest ? run_job(&undo, &client, rest, moment, now) : EXIT_FAILURE;
	if (rest)
		client_close(&client);
	json_decref(undo.findings);
	json_decref(undo.last);
	free(undo.path);
	free(directory);
	free(rest);
	return status;
}

static void explain_undo(void)
{
	puts("\nIt works where 'platterfs layout DIR keep=7d' was set beforehand. Overwrites in place are not kept.\n"
	     "TIME is like 10m, '2 hours ago', 14:00 or '2027-01-05 14:00'. PATH need not exist.\n"
	     "Exit status: 0 done, 1 failed, 2 wrong usage, 3 not all could be restored, 130 interrupted.");
}

const struct subcommand undo_command = {
	.name = "undo",
	.operands = "PATH",
	.summary = "Bring back what was deleted, replaced, renamed or truncated",
	.flags = {{"list", 'l', NULL, "show what can come back, when it went and who removed it"},
		  {"to", 't', "TIME", "put the file or tree back as it was then"},
		  {"into", 0, "DIR", "with --to, make a copy in that directory instead"},
		  {"purge", 0, NULL, "delete for good what is kept there"},
		  {"dry-run", 'n', NULL, "only show what would happen"},
		  {"verbose", 'v', NULL, "name each change"},
		  {"json", 0, NULL, "print JSON"}},
	.operands_min = 1,
	.operands_max = 1,
	.run = run_undo,
	.explain = explain_undo,
};
