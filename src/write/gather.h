/* Making batches of a file's dirty pages: in place where it has blocks, and else where place/ says. */
#pragma once

#include "write/batch.h"

/* Each leaves more than the one before. */
enum gather_mode {
	GATHER_ALL,
	GATHER_PRESSED,	   /* leaves what is about to be added to: a partial last block, or a small file that is open */
	GATHER_COMPLETE,   /* and scattered overwrites: the more of them one sweep takes, the less each costs */
	GATHER_NO_INTENTS, /* and all overwrites, so that the next round of them shares one flush of the log */
};

/* Adds the batches to `round`. A failure sticks to the store. */
int gather_file(struct writer *writer, struct file *file, enum gather_mode mode, struct list *round);
