#include "moves.h"
#include "command.h"
#include "output.h"

#include "base/text.h"

#include <signal.h>
#include <unistd.h>

enum { FILES_PER_JOB = 2048, RETRY_MICROSECONDS = 100000 };

int moves_limit(struct moves *moves, const struct invocation *invocation)
{
	const char *limit = flag_value(invocation, "time-limit");
	double seconds = 0;
	struct error error;
	if (limit && duration_parse(limit, &seconds, &error) < 0)
		return complain_of_usage(invocation, "--time-limit: %s", error.text);
	moves->deadline = limit ? seconds_now() + seconds : 0;
	return limit && seconds <= 0 ? complain_of_usage(invocation, "--time-limit needs a time above 0") : 0;
}

static bool goes_on(struct moves *moves)
{
	moves->stopped |= interrupted() || (moves->deadline > 0 && seconds_now() >= moves->deadline);
	return !moves->stopped && !moves->failed;
}

/* Returns the reply, or NULL if no job was started. While other jobs must end first, it waits. */
static json_t *start_job(struct moves *moves, struct client *client, const char *request, json_t *arguments)
{
	for (;; usleep(RETRY_MICROSECONDS)) {
		if (moves->deadline > 0)
			json_object_set_new(arguments, "seconds",
					    json_real(MAX(moves->deadline - seconds_now(), 1e-9)));
		json_t *reply = client_try(client, request, json_incref(arguments));
		if (!reply && client->failure == client->harmless)
			return NULL;
		if (!reply && client->failure != -EAGAIN)
			moves->failed = complain(client->path, "%s", client->error.text);
		bool waits = moves->must_begin ? !moves->failed && !interrupted() : !reply && goes_on(moves);
		if (reply || !waits)
			return reply;
	}
}

/* Shows the job's progress until it ends or has to wait for room, and cancels it after a signal. */
static json_t *watch_job(struct moves *moves, struct client *client)
{
	json_t *reply = NULL;
	do {
		json_decref(reply);
		reply = client_call(client, "job_wait", json_pack("{s:b}", "cancel", interrupted()));
		if (reply && moves->take)
			moves->take(moves, reply);
		if (moves->label)
			progress_show(moves->label, moves->done_bytes + field_number(reply, "done"),
				      MAX(moves->total_bytes, moves->done_bytes + field_number(reply, "total")));
	} while (field_true(reply, "more") && (interrupted() || moves->cancels || !field_set(reply, "awaits_room")));
	progress_clear();
	if (field_true(reply, "more")) {
		moves->failed =
			complain(client->path,
				 "the other devices have filled up; add a disk, or free some space, and job %" PRIu64
				 " goes on by itself; 'platterfs cancel' stops it",
				 field_number(reply, "job"));
		return reply;
	}
	uint64_t result = field_number(reply, "result");
	moves->ended = reply && !result;
	if (result == ETIME || (result == ECANCELED && (interrupted() || moves->cancels)))
		moves->stopped = true;
	else if (result)
		complain(client->path, "%s", field_text(reply, "why"));
	moves->failed |= !moves->ended && (!reply || !moves->stopped);
	moves->done_bytes += field_number(reply, "done");
	moves->moved_bytes += field_number(reply, "moved");
	return reply;
}

json_t *moves_follow(struct moves *moves, struct client *client, const char *request, json_t *arguments)
{
	json_t *last = NULL;
	if (!client_is_current(client))
		moves->failed = true;
	/* A running job that we join may have had another list of files, so ours follows it. */
	for (bool again = !moves->failed; again;) {
		json_t *reply = start_job(moves, client, request, arguments);
		if (reply && moves->take)
			moves->take(moves, reply);
		json_decref(last);
		last = reply ? watch_job(moves, client) : NULL;
		again = field_true(reply, "joined") && json_object_get(arguments, "inodes") && goes_on(moves);
		json_decref(reply);
	}
	json_decref(arguments);
	return last;
}

void moves_run(struct moves *moves, struct client *client, const char *request, json_t *arguments)
{
	json_t *last = goes_on(moves) ? moves_follow(moves, client, request, json_incref(arguments)) : NULL;
	if (json_array_size(field_list(last, "damaged")) && !moves->failed)
		moves->damaged =
			complain(client->path, "damaged blocks could not be moved; platterfs scrub names the files");
	json_decref(arguments);
	json_decref(last);
}

static void name_damaged(struct moves *moves, const struct file_list *list, size_t first, size_t end,
			 const json_t *damaged)
{
	for (size_t number = 0; number < json_array_size(damaged); number++) {
		const char *path = NULL;
		for (size_t index = first; index < end && !path; index++)
			if (list->files[index].inode == item_number(damaged, number))
				path = list->files[index].path;
		moves->damaged = complain(path, "damaged blocks could not be moved; platterfs scrub tells more");
	}
}

static bool should_move(const struct found_file *file, bool thorough)
{
	const struct figures *figures = &file->figures;
	return file->surveyed && !file->repeat && (thorough ? figures->imperfect : figures->needs_repair) &&
	       figures->owned && !figures->fixed;
}

static size_t repair_some(struct moves *moves, const struct file_list *list, size_t first, bool thorough)
{
	struct volume *volume = list->files[first].volume;
	json_t *inodes = json_array();
	size_t end = first;
	uint64_t total = 0;
	for (; end < list->count && json_array_size(inodes) < FILES_PER_JOB && list->files[end].volume == volume;
	     end++) {
		if (should_move(&list->files[end], thorough)) {
			json_array_append_new(inodes, json_integer((json_int_t)list->files[end].inode));
			total += list->files[end].figures.allocated;
		}
	}
	json_t *last = moves_follow(
		moves, &volume->client, "defrag_start",
		json_pack("{s:o, s:b, s:I}", "inodes", inodes, "thorough", thorough, "total", (json_int_t)total));
	name_damaged(moves, list, first, end, field_list(last, "damaged"));
	json_decref(last);
	return end;
}

void moves_repair(struct moves *moves, const struct file_list *list, bool thorough)
{
	for (size_t index = 0; index < list->count; index++)
		moves->total_bytes +=
			should_move(&list->files[index], thorough) ? list->files[index].figures.allocated : 0;
	for (size_t first = 0; first < list->count;) {
		if (!should_move(&list->files[first], thorough))
			first++;
		else
			first = goes_on(moves) ? repair_some(moves, list, first, thorough) : list->count;
	}
}

/* A logout may send SIGTERM, which must end only this program. */
void moves_migrate(struct moves *moves, struct client *client, const char *request, json_t *arguments)
{
	catch_interrupts();
	(void)signal(SIGTERM, SIG_DFL);
	moves_run(moves, client, request, arguments);
}

int moves_exit_status(const struct moves *moves)
{
	if (moves->failed || moves->damaged)
		return EXIT_FAILURE;
	return interrupted() ? EXIT_INTERRUPTED : EXIT_SUCCESS;
}
