/* platterfs cancel: stops one of the jobs that `status` lists. */
#include "command.h"
#include "moves.h"

#include <ctype.h>
#include <stdio.h>

static int run_cancel(const struct invocation *invocation)
{
	const char *word = invocation->operands[1];
	char *end;
	json_int_t number = strtoll(word, &end, 10);
	if (!isdigit((unsigned char)*word) || *end)
		return complain_of_usage(invocation, "JOB is a number that platterfs status shows");
	struct client client;
	if (!client_open(&client, invocation->operands[0]))
		return EXIT_FAILURE;
	struct moves moves = {.label = "Stopping", .cancels = true};
	json_decref(moves_follow(&moves, &client, "job_cancel", json_pack("{s:I}", "job", number)));
	client_close(&client);
	if (!moves.failed)
		printf("Job %s %s.\n", word, moves.ended ? "was complete before it could be stopped" : "has stopped");
	return moves_exit_status(&moves);
}

const struct subcommand cancel_command = {
	.name = "cancel",
	.operands = "MOUNT JOB",
	.summary = "Stop a job that status lists, such as a scrub or the removal of a disk",
	.operands_min = 2,
	.operands_max = 2,
	.run = run_cancel,
};
