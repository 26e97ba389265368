/* Seeded operations on a mounted volume and on its model, from any number of tasks at once. */
#pragma once

#include "model.h"

struct workload {
	struct machine *machine;
	struct volume_model model;
	struct dice dice;
	unsigned steps; /* for each task */
	bool may_fill;	/* calls that add something may get ENOSPC */
	bool redundant; /* no call may fail because of a dead disk */
	bool stopped;	/* a call failed because a disk is dead */
	unsigned refusals;
};

void workload_prepare(struct machine *machine); /* makes the model's directories, durably */
void workload_run(struct workload *workload, unsigned tasks);
void workload_sync(struct workload *workload);

/* Moves up to `count` blocks to a random place, or where the file's group wants them. Returns 0 if there is no room. */
MUST_USE int move_somewhere(struct machine *machine, struct dice *dice, struct inode *inode, uint64_t logical,
			    uint32_t count);
