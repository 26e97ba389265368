/* Making batches of a file's dirty pages. Mapped blocks are overwritten in place; place/ allocates the others. */
#pragma once

#include "write/batch.h"

enum gather_mode {
	GATHER_ALL,
	GATHER_UNLOGGED,  /* skips pages that are already in the log as inline items */
	GATHER_LONG_RUNS, /* also short runs, which are about to join them */
	/* For background writeback. Each mode skips more than the one before. */
	GATHER_SKIP_GROWING,	    /* skips what is about to grow: a partial last block, or a small open file */
	GATHER_SKIP_FEW_OVERWRITES, /* also overwrites that are few or scattered: they gain from waiting for more */
	GATHER_NO_INTENTS,	    /* also all overwrites, so that more of them share the next flush of the log */
};

/* Whether the unlogged data has a run that GATHER_LONG_RUNS would take, or that is in a batch already. */
bool gather_has_long_run(const struct writer *writer, struct file *file);

/* Adds the batches to `plug`. An error fails the store, so callers may ignore it. */
int gather_file(struct writer *writer, struct file *file, enum gather_mode mode, struct list *plug);
