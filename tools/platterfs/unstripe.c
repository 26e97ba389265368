/* platterfs unstripe: takes files out of their stripe groups, and makes them contiguous. */
#include "command.h"
#include "moves.h"
#include "output.h"

#include "base/text.h"

int unstripe_files(struct file_list *members, struct moves *moves)
{
	for (size_t index = 0; index < members->count; index++) {
		struct client client;
		if (!client_open(&client, members->files[index].path))
			return EXIT_FAILURE;
		bool last =
			index + 1 == members->count || members->files[index + 1].volume != members->files[index].volume;
		bool done =
			client_order(&client, "set_layout", json_pack("{s:[s]}", "settings", "layout=contiguous")) &&
			(!last || client_commit(&client));
		client_close(&client);
		if (!done)
			return EXIT_FAILURE;
	}
	catch_interrupts();
	files_survey(members);
	moves_repair(moves, members, true);
	return members->failed ? EXIT_FAILURE : moves_exit_status(moves);
}

/* Files that are in pieces stay in the list too, so that a run that was interrupted goes on. */
static size_t keep_striped(struct file_list *list)
{
	size_t kept = 0, striped = 0;
	for (struct found_file *file = list->files; file < list->files + list->count; file++) {
		bool wanted = file->figures.group || (file->figures.needs_repair && file->figures.owned);
		if (file->surveyed && !file->repeat && wanted) {
			striped += file->figures.group != 0;
			list->files[kept++] = *file;
		} else {
			free(file->path);
		}
	}
	list->count = kept;
	return striped;
}

static int run_unstripe(const struct invocation *invocation)
{
	struct file_list list = {0};
	struct moves moves = {.label = "Unstriping"};
	for (int index = 0; index < invocation->operand_count; index++)
		files_collect(&list, invocation->operands[index]);
	files_survey(&list);
	size_t striped = keep_striped(&list);
	int status = list.failed ? EXIT_FAILURE : unstripe_files(&list, &moves);
	if (status == EXIT_SUCCESS)
		printf("Took %zu file%s out of stripe groups, and moved %s.\n", striped, plural(striped),
		       size_rounded(moves.moved_bytes).text);
	else if (moves.stopped)
		complain(NULL, "stopped; the same command goes on from here");
	files_free(&list);
	return status;
}

const struct subcommand unstripe_command = {
	.name = "unstripe",
	.operands = "PATH...",
	.summary = "Make striped files contiguous again, also below directories",
	.operands_min = 1,
	.operands_max = ANY_NUMBER,
	.run = run_unstripe,
};
