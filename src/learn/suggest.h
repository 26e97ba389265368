/* The moves that change stripe groups and pay, for a user who asks. One occurrence is evidence enough then. */
#pragma once

#include "fs/fs.h"

/*
 * The times are estimates, for reading the files together and for reading one alone. The pair that the move is meant
 * for is that of reads that occurred. The other only shows what would be given up.
 */
struct suggestion {
	struct link link;
	enum move_kind kind; /* stripe, separate or unstripe */
	uint64_t *inodes;    /* in the order in which they are read */
	unsigned count;
	uint32_t unit_blocks;
	nanos together_now, together_after;
	nanos alone_now, alone_after;
};

/* Appends to `suggestions`. Unless `owner` is ANY_OWNER, it looks at that user's files only. */
MUST_USE int suggest(struct fs *fs, uint32_t owner, struct list *suggestions);
void suggestions_free(struct list *suggestions);
