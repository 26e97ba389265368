/*
 * The pattern of a directory's large files, begun one after the other in the order of their inodes, which is that of
 * their creation. The start of the next is fetched before it is opened, so that the disk does not wait. Pure.
 */
#pragma once

#include "read/habit.h"

enum { SERIES_NEAR_INODES = 16 }; /* a file this near after the last one may be the next in order */

/* Zero is no history. */
struct series {
	uint64_t directory;
	uint32_t thread;
	uint64_t last, steps;
	uint64_t expected;   /* the next large file after `last`; 0 if none was looked for or found */
	uint64_t first_read; /* the blocks with which `last` was begun */
	uint64_t fetched;    /* the blocks at the start of `expected` that are on their way */
	bool sought;
	uint64_t id; /* for the scheduler: one for all its files, so that they are read in one sweep */
};

bool series_goes_on(const struct series *series, uint64_t directory, uint64_t number);
/* A file is read from its start. `id` is its own, which the series takes if it begins here. */
void series_note_start(struct series *series, uint64_t directory, uint64_t number, uint32_t thread, uint64_t id);

struct run_key series_key(const struct series *series);
bool series_is_steady(const struct series *series);
bool series_predicts(const struct series *series, const struct habits *habits); /* that `expected` will be read */
