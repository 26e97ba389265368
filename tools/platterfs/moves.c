#include "moves.h"
#include "command.h"
#include "output.h"

enum { FILES_PER_JOB = 2048 };

static bool goes_on(struct moves *moves)
{
	moves->stopped |= interrupted() || (moves->deadline > 0 && seconds_now() >= moves->deadline);
	return !moves->stopped && !moves->failed;
}

/* Returns the last reply, or NULL if there was none. */
static json_t *drive(struct moves *moves, struct client *client, const char *start, json_t *arguments, const char *step)
{
	json_t *reply = client_call(client, start, arguments), *last = NULL;
	moves->failed |= !reply;
	moves->total_bytes += field_given(reply, "total") ? field_number(reply, "total") : 0;
	json_decref(reply);
	while ((!last || field_true(last, "more")) && goes_on(moves)) {
		progress_show(moves->label, moves->done_bytes + field_number(last, "done"), moves->total_bytes);
		reply = client_call(client, step, NULL);
		moves->failed |= !reply;
		if (reply) {
			json_decref(last);
			last = reply;
		}
	}
	moves->done_bytes += field_number(last, "done");
	moves->moved_bytes += field_number(last, "moved");
	moves->damaged_files += json_array_size(field_list(last, "damaged"));
	return last;
}

static void name_damaged(const struct file_list *list, size_t first, size_t end, const json_t *damaged)
{
	for (size_t number = 0; number < json_array_size(damaged); number++) {
		const char *path = NULL;
		for (size_t index = first; index < end && !path; index++)
			if (list->files[index].inode == item_number(damaged, number))
				path = list->files[index].path;
		complain(path, "damaged blocks could not be moved; platterfs scrub tells more");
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
	for (; end < list->count && json_array_size(inodes) < FILES_PER_JOB && list->files[end].volume == volume; end++)
		if (should_move(&list->files[end], thorough))
			json_array_append_new(inodes, json_integer((json_int_t)list->files[end].inode));
	json_t *last = drive(moves, &volume->client, "defrag_start",
			     json_pack("{s:o, s:b}", "inodes", inodes, "thorough", thorough), "defrag_step");
	name_damaged(list, first, end, field_list(last, "damaged"));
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
	progress_clear();
}

void moves_pack(struct moves *moves, struct client *client, json_t *inodes)
{
	if (!goes_on(moves))
		return;
	json_t *last = drive(moves, client, "pack_start", json_pack("{s:O}", "inodes", inodes), "pack_step");
	if (json_array_size(field_list(last, "damaged")))
		complain(client->path, "damaged blocks could not be moved; platterfs scrub names the files");
	json_decref(last);
	progress_clear();
}

void moves_compact(struct moves *moves, struct client *client, const json_t *disk)
{
	if (!goes_on(moves))
		return;
	moves->done_bytes = 0;
	moves->total_bytes = field_number(disk, "size") - field_number(disk, "free");
	json_t *last = drive(moves, client, "compact_start",
			     json_pack("{s:I}", "device", (json_int_t)field_number(disk, "device")), "compact_step");
	if (json_array_size(field_list(last, "damaged")))
		complain(client->path, "damaged blocks could not be moved; platterfs scrub names the files");
	json_decref(last);
	progress_clear();
}

void moves_migrate(struct moves *moves, struct client *client, const char *start, json_t *arguments)
{
	catch_interrupts();
	json_t *last = drive(moves, client, start, arguments, "migrate_step");
	moves->ended = last && !field_true(last, "more");
	json_decref(last);
	progress_clear();
}

int moves_exit_status(const struct moves *moves)
{
	if (moves->failed || moves->damaged_files)
		return EXIT_FAILURE;
	return interrupted() ? EXIT_INTERRUPTED : EXIT_SUCCESS;
}
