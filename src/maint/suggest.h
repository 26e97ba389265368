/* Finds, in the record of recent reads, files that would be read faster in another layout. */
#pragma once

#include "maint/walk.h"

enum advice {
	ADVICE_STRIPE,	   /* files that are read in turn, on one disk */
	ADVICE_SEPARATE,   /* files that are read together, and could each have a disk */
	ADVICE_CONTIGUOUS, /* a group whose members are read one at a time */
};

/* The times are estimates, for reading all the files together and for reading the largest alone. */
struct suggestion {
	struct link link;
	enum advice advice;
	uint64_t *inodes; /* in the order in which they are read */
	unsigned count;
	uint32_t unit_blocks;
	nanos together_now, together_after;
	nanos alone_now, alone_after;
};

/* Appends to `suggestions`. Unless `owner` is ANY_OWNER, it looks at that user's files only. */
MUST_USE int suggest(struct fs *fs, uint32_t owner, struct list *suggestions);
void suggestions_free(struct list *suggestions);
