/* platterfs protect: waits while the daemon makes the copies that files lack, and says what is left with one. */
#include "device.h"
#include "output.h"
#include "status.h"

#include "base/map.h"
#include "base/text.h"

#include <stdio.h>
#include <unistd.h>

enum { POLL_MICROSECONDS = 100000 };

static bool print_names(struct client *client, json_t *inodes, bool raw)
{
	json_t *reply = client_call(client, "links", json_pack("{s:O}", "inodes", inodes)), *link;
	size_t index;
	json_array_foreach (field_list(reply, "links"), index, link) {
		char *path = name_unescape(field_text(link, "path"));
		printf("%s%c", raw ? path : field_text(link, "path"), raw ? 0 : '\n');
		free(path);
	}
	json_decref(reply);
	return reply != NULL;
}

static int list_files(struct client *client, bool raw)
{
	bool more = true, fine = true;
	for (json_int_t from = 0; more && fine;) {
		json_t *reply = client_call(client, "unsafe", json_pack("{s:I}", "from", from));
		json_t *inodes = json_array(), *file;
		size_t index;
		json_array_foreach (field_list(reply, "files"), index, file)
			json_array_append_new(inodes, json_integer((json_int_t)field_number(file, "inode")));
		fine = reply && (!json_array_size(inodes) || print_names(client, inodes, raw));
		from = (json_int_t)field_number(reply, "next");
		more = field_true(reply, "more");
		json_decref(inodes);
		json_decref(reply);
	}
	return fine ? EXIT_SUCCESS : EXIT_FAILURE;
}

static json_t *ask_status(struct client *client, bool recount)
{
	return client_call(client, "status", json_pack("{s:b}", "recount", recount));
}

/* Polls until nothing is being copied or counted. Takes over `status`, and returns the last one or NULL. */
static json_t *watch(struct client *client, json_t *status)
{
	for (uint64_t done = 0, before = 0; !interrupted(); status = ask_status(client, false)) {
		const json_t *copies = field_object(status, "copies");
		if (!field_true(copies, "working") && !field_true(status, "counting"))
			break;
		uint64_t missing = field_number(copies, "missing_bytes");
		done += before - MIN(before, missing);
		before = missing;
		progress_show("Copying", done, done + missing);
		json_decref(status);
		usleep(POLL_MICROSECONDS);
	}
	progress_clear();
	return status;
}

static int conclude(const struct client *client, const json_t *status)
{
	bool problem = false;
	json_t *advice = advice_on_files(status, &problem), *sentence;
	size_t index;
	json_array_foreach (advice, index, sentence)
		complain(client->path, "%s", json_string_value(sentence));
	int exit_status = json_array_size(advice) ? EXIT_DAMAGED : EXIT_SUCCESS;
	json_decref(advice);
	return exit_status;
}

/* Dirty data counts too, so it syncs first. Then it counts what the copying has left, and makes the copies durable. */
int await_copies(struct client *client)
{
	catch_interrupts();
	json_t *status = client_order(client, "sync", NULL) ? watch(client, ask_status(client, false)) : NULL;
	if (status) {
		json_decref(status);
		status = watch(client, ask_status(client, true));
	}
	int exit_status = interrupted()					 ? EXIT_INTERRUPTED
			  : status && client_order(client, "sync", NULL) ? conclude(client, status)
									 : EXIT_FAILURE;
	json_decref(status);
	return exit_status;
}

struct single_copies {
	uint64_t files, bytes;
	bool skipped, several_disks;
	struct bytes directories; /* the numbers of those that are still to be read */
	struct number_set linked; /* the files with several names that were counted */
};

static void add_single_copies(struct single_copies *found, const json_t *reply)
{
	const json_t *directories = field_list(reply, "directories");
	size_t index;
	json_t *file;
	json_array_foreach (field_list(reply, "files"), index, file) {
		if (number_set_holds(&found->linked, item_number(file, 0)))
			continue;
		if (item_number(file, 2) > 1)
			number_set_add(&found->linked, item_number(file, 0));
		found->files++;
		found->bytes += item_number(file, 1);
	}
	for (index = 0; index < json_array_size(directories); index++)
		bytes_append(&found->directories, &(uint64_t){item_number(directories, index)}, sizeof(uint64_t));
	found->skipped |= field_true(reply, "skipped");
	found->several_disks = field_true(reply, "several_disks");
}

/* Walks all below the client's path. False if it was stopped, or has complained. */
static bool find_single_copies(struct client *client, struct single_copies *found)
{
	for (uint64_t directory = 0, next = 0; !interrupted();) {
		json_t *reply = client_call(
			client, "single_copies",
			json_pack("{s:I, s:I}", "directory", (json_int_t)directory, "next", (json_int_t)next));
		if (!reply)
			return false;
		add_single_copies(found, reply);
		bool more = field_true(reply, "more");
		next = more ? field_number(reply, "next") : 0;
		json_decref(reply);
		if (more)
			continue;
		if (!found->directories.length)
			return true;
		directory = *ARRAY_LAST(uint64_t, &found->directories);
		found->directories.length -= sizeof(directory);
	}
	return false;
}

/* On a directory with more, copies=2 would do nothing or drop a copy. So would layout -r on any. */
static void print_single_copies(struct client *client, const struct single_copies *found)
{
	json_t *policy = client_call(client, "get_layout", NULL);
	char *path = shell_quote(client->path);
	printf("%" PRIu64 " file%s here, with %s, %s only one copy, which is lost if its disk fails.\n", found->files,
	       plural(found->files), size_rounded(found->bytes).text, found->files == 1 ? "has" : "have");
	if (strcmp(field_text(policy, "copies"), "1") == 0)
		printf("%s gives two:\n  platterfs layout %s copies=2\n",
		       found->several_disks ? "This" : "With a second disk in the volume, this", path);
	else
		printf("'platterfs layout FILE copies=2' gives a file two. This shows which have one:\n"
		       "  platterfs layout -r %s\n",
		       path);
	free(path);
	json_decref(policy);
}

static int protect(struct client *client)
{
	int status = await_copies(client);
	if (status)
		return status;
	struct single_copies found = {0};
	if (!find_single_copies(client, &found))
		status = interrupted() ? EXIT_INTERRUPTED : EXIT_FAILURE;
	else if (found.files)
		print_single_copies(client, &found);
	else if (!found.skipped)
		puts("Every file has its copies.");
	if (!status && found.skipped)
		puts("No copy that was asked for is lacking. Files of other users may have just one; root can tell.");
	bytes_free(&found.directories);
	number_set_free(&found.linked);
	return status;
}

static int run_protect(const struct invocation *invocation)
{
	struct client client;
	bool list = flag_given(invocation, "list"), raw = flag_given(invocation, "null");
	if (raw && !list)
		return complain_of_usage(invocation, "--null needs --list");
	if (!client_open(&client, invocation->operands[0]))
		return EXIT_FAILURE;
	int status = !client_is_current(&client) ? EXIT_FAILURE : list ? list_files(&client, raw) : protect(&client);
	client_close(&client);
	return status;
}

static void explain_protect(void)
{
	puts("\nAsk for copies with 'platterfs layout PATH copies=2'. The daemon makes them whether or not this runs.\n"
	     "Exit status: 0 all that were asked for are there, 1 could not ask, 2 wrong usage, 3 some file is not "
	     "safe.");
}

const struct subcommand protect_command = {
	.name = "protect",
	.operands = "PATH",
	.summary = "Wait until every file has the copies that it should have",
	.flags = {{"list", 0, NULL, "name the files that lack copies, and do not wait"},
		  {"null", '0', NULL, "with --list, end each name with NUL and escape nothing"}},
	.operands_min = 1,
	.operands_max = 1,
	.run = run_protect,
	.explain = explain_protect,
};
