/* Making batches of a file's dirty pages: in place where it has blocks, and else where place/ says. */
#pragma once

#include "write/batch.h"

enum gather_mode {
	GATHER_ALL,
	GATHER_COMPLETE, /* leaves what is about to be added to: a partial last block, or a small file that is open */
};

/* Adds the batches to `round`. A failure sticks to the store. */
int gather_file(struct writer *writer, struct file *file, enum gather_mode mode, struct list *round);
