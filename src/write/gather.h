/* Making batches of a file's dirty pages: in place where it has blocks, and else where place/ says. */
#pragma once

#include "write/batch.h"

enum gather_mode {
	GATHER_ALL,
	GATHER_UNLOGGED, /* leaves what is safe in the log */
	/* For the background. Each leaves more than the one before. */
	GATHER_PRESSED,	   /* leaves what is about to grow: a partial last block, an open file that is not large */
	GATHER_COMPLETE,   /* and overwrites that are few or scattered: they gain from waiting for more */
	GATHER_NO_INTENTS, /* and all overwrites, so that the next round of them shares one flush of the log */
};

/* Adds the batches to `plug`. A failure sticks to the store. */
int gather_file(struct writer *writer, struct file *file, enum gather_mode mode, struct list *plug);
