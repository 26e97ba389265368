/* Driving the daemon's jobs that move data, a step at a time. */
#pragma once

#include "files.h"

/* Zero but for `label` has no limit. */
struct moves {
	const char *label;
	double deadline; /* on seconds_now's clock, or 0 */
	uint64_t total_bytes, done_bytes, moved_bytes;
	size_t damaged_files;
	bool stopped; /* by the deadline or a signal */
	bool ended;   /* a migration came to its end */
	bool failed;  /* it has complained */
};

/* Repairs those of the files that need it and may move, in the order of the list. */
void moves_repair(struct moves *moves, const struct file_list *list, bool thorough);
void moves_pack(struct moves *moves, struct client *client, json_t *inodes);
void moves_compact(struct moves *moves, struct client *client, const json_t *disk);
/* Drains or balances, by the request that starts it. */
void moves_migrate(struct moves *moves, struct client *client, const char *start, json_t *arguments);
int moves_exit_status(const struct moves *moves);

/* Makes the files of the list, which are on one volume, a group, and moves their data. `size` may be 0. */
int stripe_files(struct file_list *list, uint64_t unit_bytes, uint64_t size);
int unstripe_files(struct file_list *members, struct moves *moves);
int suggest_layouts(const char *path, bool apply, bool json);
