/* platterfs learned: what the volume has moved by itself, what that gained, and why it has not moved other files. */
#include "client.h"
#include "command.h"
#include "output.h"

#include "base/text.h"

static const struct wording {
	const char *action, *done, *doing, *reason;
} wordings[] = {
	{"stripe", "Striped", "Striping", "They were read in turn"},
	{"separate", "Gave a disk each to", "Giving a disk each to", "They were read together"},
	{"interleave", "Interleaved the sections of", "Interleaving the sections of", "They were read in turn"},
	{"unstripe", "Unstriped", "Unstriping", "Their stripes slowed a reader"},
	{"pack", "Packed", "Packing", "They were read in one order"},
	{"defragment", "Defragmented", "Defragmenting", "Its fragments slowed a reader"},
};

struct phrase {
	const char *word, *text;
};

static const struct phrase endings[] = {
	{"under_way", "It goes on while its disks are awake and mostly idle."},
	{"abandoned", "Stopped: the files, their settings or their reads have changed, or a disk has failed."},
	{"to_undo", "That is slower, so the move will be undone, and not made again."},
	{"undone", "That is slower, so the move was undone, and will not be made again."},
	{"harmful", "That is slower, but there is no way back. The move will not be made again."},
	{NULL, ""},
};

static const struct phrase reasons[] = {
	{"waiting", "It pays, and begins after the next such reads, or in the next lull if they were just now."},
	{"does_not_pay", "It does not pay."},
	{"seen_once", "These reads were seen only once."},
	{"not_recent", "The files have been read in other ways since."},
	{"slows_others", "It would slow other recent reads of these files."},
	{"pinned", "Pinned, or laid out by a user; platterfs layout shows the settings."},
	{"no_room", "There is too little free space in one piece; free some, or run platterfs defrag --compact."},
	{"under_way", "It is under way."},
	{"repeated", "It was made twice within a day already."},
	{"did_harm", "It was tried, and made the reads slower."},
	{NULL, ""},
};

static const char *phrase_for(const struct phrase *phrases, const char *word)
{
	while (phrases->word && strcmp(phrases->word, word) != 0)
		phrases++;
	return phrases->text;
}

static const struct wording *wording_of(const json_t *move)
{
	const struct wording *wording = wordings;
	while (wording + 1 < wordings + COUNT_OF(wordings) && strcmp(wording->action, field_text(move, "action")) != 0)
		wording++;
	return wording;
}

static void print_files(const char *verb, const json_t *move)
{
	uint64_t files = field_number(move, "files");
	printf("%s %" PRIu64 " file%s", verb, files, plural(files));
	if (field_given(move, "stripe_unit"))
		printf(" in units of %s", size_exact(field_number(move, "stripe_unit")).text);
	if (*field_text(move, "first_path"))
		printf(": %s%s", field_text(move, "first_path"), files == 1 ? "" : ", ...");
	putchar('\n');
}

static void print_times(const json_t *move)
{
	uint64_t runs = field_number(move, "runs_after");
	printf("    %s %" PRIu64 " times.\n    Predicted: %s before, %s after.\n", wording_of(move)->reason,
	       field_number(move, "occurrences"), duration_rounded(field_real(move, "read_seconds")).text,
	       duration_rounded(field_real(move, "read_seconds_after")).text);
	if (!field_given(move, "measured_seconds") && !runs)
		return;
	printf("    Measured: %s before, ", field_given(move, "measured_seconds")
						    ? duration_rounded(field_real(move, "measured_seconds")).text
						    : "unknown");
	if (runs)
		printf("%s after (the best of %" PRIu64 " run%s).\n",
		       duration_rounded(field_real(move, "measured_seconds_after")).text, runs, plural(runs));
	else
		puts("no run since.");
}

static void print_move(const json_t *move)
{
	bool finished = field_true(move, "finished");
	printf("%s  ", date_rounded(field_number(move, "time")).text);
	print_files(finished ? wording_of(move)->done : wording_of(move)->doing, move);
	printf("    Moved %s", size_rounded(field_number(move, "moved")).text);
	if (!finished)
		printf(" of %s", size_rounded(field_number(move, "total")).text);
	puts(field_true(move, "undoes") ? ", to undo a move that did harm." : ".");
	if (!field_true(move, "undoes"))
		print_times(move);
	const char *ending = phrase_for(endings, field_text(move, "state"));
	if (*ending)
		printf("    %s\n", ending);
}

static void print_declined(const json_t *move)
{
	printf("  ");
	print_files(wording_of(move)->doing, move);
	printf("    %s\n", phrase_for(reasons, field_text(move, "reason")));
	if (field_given(move, "read_seconds"))
		printf("    The reads take about %s, and would take %s, after a move of %s.\n",
		       duration_rounded(field_real(move, "read_seconds")).text,
		       duration_rounded(field_real(move, "read_seconds_after")).text,
		       duration_rounded(field_real(move, "move_seconds")).text);
}

static void print_report(const json_t *reply)
{
	json_t *moves = field_list(reply, "moves"), *declined = field_list(reply, "not_moved"), *move;
	size_t index;
	json_array_foreach (moves, index, move)
		print_move(move);
	if (json_array_size(moves))
		printf("Moved today: %s of at most %s.\n", size_rounded(field_number(reply, "moved_today")).text,
		       size_rounded(field_number(reply, "daily_limit")).text);
	else
		puts("Nothing has been moved. Files move when reads repeat, a move pays, and the disks are mostly "
		     "idle.");
	if (json_array_size(declined))
		puts("\nNot moved:");
	json_array_foreach (declined, index, move)
		print_declined(move);
	if (!field_true(reply, "learning"))
		puts("Learning is off now: it needs a writable mount with learn=on and power=normal.");
}

static int run_learned(const struct invocation *invocation)
{
	struct client client;
	json_t *reply = client_open(&client, invocation->operands[0]) ? client_call(&client, "learned", NULL) : NULL;
	client_close(&client);
	if (!reply)
		return EXIT_FAILURE;
	if (flag_given(invocation, "json"))
		print_json(json_incref(reply));
	else
		print_report(reply);
	json_decref(reply);
	return EXIT_SUCCESS;
}

const struct subcommand learned_command = {
	.name = "learned",
	.operands = "MOUNT",
	.summary = "Show what the volume has moved by itself, and why or why not",
	.flags = {{"json", 0, NULL, "print JSON"}},
	.operands_min = 1,
	.operands_max = 1,
	.run = run_learned,
};
