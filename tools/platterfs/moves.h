/* Starting the daemon's jobs, and watching them. A job goes on if this program dies; a caught signal cancels it. */
#pragma once

#include "command.h"
#include "files.h"

/* The jobs of one command. Zero but for `label` has no limit. */
struct moves {
	const char *label;			     /* of the progress bar; NULL for none */
	double deadline;			     /* on seconds_now's clock, or 0 */
	void (*take)(struct moves *, json_t *reply); /* if set, it gets every reply about a job */
	bool cancels;				     /* the command's purpose is to cancel the job */
	uint64_t total_bytes, done_bytes, moved_bytes;
	bool damaged;	 /* some blocks could not be moved */
	bool stopped;	 /* by the deadline or a signal */
	bool ended;	 /* the last job came to its end */
	bool failed;	 /* it has complained */
	bool must_begin; /* it has a result only once the job has run, so the deadline does not end the wait for that */
};

/* Sets the deadline by --time-limit, if that was given. Returns 0, or EXIT_USAGE after it has complained. */
MUST_USE int moves_limit(struct moves *moves, const struct invocation *invocation);

/* These take the request that starts a job, and take over its `arguments`, an object. They return when it has ended. */
json_t *moves_follow(struct moves *moves, struct client *client, const char *request,
		     json_t *arguments); /* returns the last reply, or NULL */
/* Does nothing once the command has stopped or failed, and complains of damaged blocks. */
void moves_run(struct moves *moves, struct client *client, const char *request, json_t *arguments);
/* The same for a removal or a balance, which only Ctrl-C stops. */
void moves_migrate(struct moves *moves, struct client *client, const char *request, json_t *arguments);

/* Repairs those of the files that need it and may move, in the order of the list. */
void moves_repair(struct moves *moves, const struct file_list *list, bool thorough);
int moves_exit_status(const struct moves *moves);

/* Makes the files of the list, which are on one volume, a group, and moves their data. `size` may be 0. */
int stripe_files(struct file_list *list, uint64_t unit_bytes, uint64_t size);
int unstripe_files(struct file_list *members, struct moves *moves);
int suggest_layouts(const char *path, bool apply, bool json);
void print_read_times(const json_t *estimate); /* of a suggestion or a price */
