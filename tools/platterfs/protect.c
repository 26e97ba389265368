/* platterfs protect: waits while the daemon makes the copies that files lack. */
#include "device.h"
#include "output.h"
#include "status.h"

#include "base/text.h"

#include <stdio.h>
#include <unistd.h>

enum { POLL_MICROSECONDS = 100000 };

static bool a_disk_is_away(const json_t *status)
{
	size_t index;
	json_t *device;
	json_array_foreach (field_list(status, "devices"), index, device)
		if ((device_has_state(device, "missing") || device_has_state(device, "failed")) &&
		    field_true(device, "data"))
			return true;
	return false;
}

const char *protect_obstacle(const json_t *status)
{
	if (field_true(status, "read_only") || field_true(status, "stopped"))
		return "the volume takes no writes; mount it writable";
	if (a_disk_is_away(status))
		return "a disk is away; bring it back with 'platterfs device add', or see 'platterfs status'";
	return "they are damaged or no other disk has room for them; add a disk, delete files or lower their copies";
}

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
		json_t *reply = client_call(client, "needs", json_pack("{s:I}", "from", from));
		json_t *inodes = field_list(reply, "inodes");
		fine = reply && (!json_array_size(inodes) || print_names(client, inodes, raw));
		from = (json_int_t)field_number(reply, "next");
		more = field_true(reply, "more");
		json_decref(reply);
	}
	return fine ? EXIT_SUCCESS : EXIT_FAILURE;
}

static bool is_working(const json_t *status)
{
	return field_true(field_object(status, "copies"), "working");
}

static uint64_t missing_bytes(const json_t *status)
{
	return field_number(field_object(status, "copies"), "missing_bytes");
}

/* Returns the last status, or NULL after it has complained. */
static json_t *watch(struct client *client)
{
	uint64_t done = 0, before = 0;
	json_t *status;
	while ((status = client_call(client, "status", NULL)) && is_working(status) && !interrupted()) {
		done += before - MIN(before, missing_bytes(status));
		before = missing_bytes(status);
		progress_show("Copying", done, done + before);
		json_decref(status);
		usleep(POLL_MICROSECONDS);
	}
	progress_clear();
	return status;
}

static bool sync_volume(struct client *client)
{
	json_t *reply = client_call(client, "sync", NULL);
	json_decref(reply);
	return reply != NULL;
}

static int conclude(const struct client *client, const json_t *status)
{
	if (missing_bytes(status)) {
		complain(client->path, "%s of copies are lacking, and %s", size_rounded(missing_bytes(status)).text,
			 protect_obstacle(status));
		return EXIT_DAMAGED;
	}
	if (a_disk_is_away(status) ||
	    (field_number(field_object(status, "copies"), "pending_files") && field_true(status, "read_only"))) {
		complain(client->path, "files may lack copies, and %s", protect_obstacle(status));
		return EXIT_DAMAGED;
	}
	puts("Every file has its copies.");
	return EXIT_SUCCESS;
}

/* What is still dirty counts too, and what was copied must be durable before that is said. */
int await_copies(struct client *client)
{
	catch_interrupts();
	json_t *status = sync_volume(client) ? watch(client) : NULL;
	int exit_status = interrupted()			  ? EXIT_INTERRUPTED
			  : status && sync_volume(client) ? conclude(client, status)
							  : EXIT_FAILURE;
	json_decref(status);
	return exit_status;
}

static int run_protect(const struct invocation *invocation)
{
	struct client client;
	bool list = flag_given(invocation, "list"), raw = flag_given(invocation, "null");
	if (raw && !list)
		return complain_of_usage(invocation, "--null needs --list");
	if (!client_open(&client, invocation->operands[0]))
		return EXIT_FAILURE;
	int status = list ? list_files(&client, raw) : await_copies(&client);
	client_close(&client);
	return status;
}

static void explain_protect(void)
{
	puts("\nAsk for copies with 'platterfs layout PATH copies=2'. The daemon makes them whether or not this runs.\n"
	     "Exit status: 0 all are there, 1 could not ask, 2 wrong usage, 3 some cannot be made now.");
}

const struct subcommand protect_command = {
	.name = "protect",
	.operands = "MOUNT",
	.summary = "Wait until every file has the copies that it should have",
	.flags = {{"list", 0, NULL, "name the files that lack copies, and do not wait"},
		  {"null", '0', NULL, "with --list, end each name with NUL and escape nothing"}},
	.operands_min = 1,
	.operands_max = 1,
	.run = run_protect,
	.explain = explain_protect,
};
