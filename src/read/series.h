/*
 * The pattern of a directory's large files being read one after another, in the order of their inode numbers, which is
 * that of their creation. The start of the next file is fetched before it is opened, so that the disk stays busy. Pure.
 */
#pragma once

#include "read/predictor.h"

enum { SERIES_NEAR_INODES = 16 }; /* a file within so many inode numbers may be the next in order */

/* Zero is no history. */
struct series {
	uint64_t directory;
	uint32_t thread;
	uint64_t last, steps;
	uint64_t expected;   /* the next large file after `last`; 0 if none was looked for or found */
	uint64_t first_read; /* the size of the first read of `last`, in blocks */
	uint64_t fetched;    /* the blocks at the start of `expected` that are on their way */
	bool sought;	     /* `expected` has been looked for */
	uint64_t id;	     /* the scheduler's stream, shared so that all its files are read in one sweep */
};

bool series_goes_on(const struct series *series, uint64_t directory, uint64_t number);
/* Notes a read at the start of a file. `id` is that file's stream id, which a new series takes over. */
void series_note_start(struct series *series, uint64_t directory, uint64_t number, uint32_t thread, uint64_t id);

struct run_key series_key(const struct series *series);
bool series_is_steady(const struct series *series);
bool series_predicts(const struct series *series, const struct predictor *predictor); /* that `expected` will be read */
