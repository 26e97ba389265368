/* platterfs learned: what the volume has moved by itself, why, and what that was expected to gain. */
#include "client.h"
#include "command.h"
#include "output.h"

#include "base/text.h"

#include <time.h>

static const struct wording {
	const char *action, *done, *reason;
} wordings[] = {
	{"stripe", "Striped", "They were read in turn"},
	{"separate", "Gave a disk each to", "They were read together"},
	{"unstripe", "Unstriped", "Their stripes slowed a reader"},
	{"pack", "Packed", "They were read in one order"},
	{"defragment", "Defragmented", "Its fragments slowed a reader"},
};

static void print_move(const json_t *move)
{
	const struct wording *wording = wordings;
	while (wording + 1 < wordings + COUNT_OF(wordings) && strcmp(wording->action, field_text(move, "action")) != 0)
		wording++;
	char when[32] = "?";
	time_t time = (time_t)field_number(move, "time");
	struct tm local;
	if (localtime_r(&time, &local))
		strftime(when, sizeof when, "%F %R", &local);
	uint64_t files = field_number(move, "files");
	printf("%s  %s %" PRIu64 " file%s", when, wording->done, files, files == 1 ? "" : "s");
	if (field_given(move, "stripe_unit"))
		printf(" in units of %s", size_exact(field_number(move, "stripe_unit")).text);
	if (*field_text(move, "first_path"))
		printf(": %s%s", field_text(move, "first_path"), files == 1 ? "" : ", ...");
	printf("\n    %s %" PRIu64 " times. That took about %s, and should take %s now.\n    Moved %s%s.\n",
	       wording->reason, field_number(move, "occurrences"),
	       duration_rounded(field_real(move, "read_seconds")).text,
	       duration_rounded(field_real(move, "read_seconds_after")).text,
	       size_rounded(field_number(move, "moved")).text, field_true(move, "finished") ? "" : "; not finished");
}

static void print_report(const json_t *reply)
{
	json_t *moves = field_list(reply, "moves"), *move;
	size_t index;
	json_array_foreach (moves, index, move)
		print_move(move);
	if (json_array_size(moves))
		printf("Moved today: %s of at most %s.\n", size_rounded(field_number(reply, "moved_today")).text,
		       size_rounded(field_number(reply, "daily_limit")).text);
	else
		puts("Nothing has been moved. Files move when reads repeat, a move pays, and the disks are idle.");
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
	.summary = "Show what the volume has moved by itself, and why",
	.flags = {{"json", 0, NULL, "print JSON"}},
	.operands_min = 1,
	.operands_max = 1,
	.run = run_learned,
};
