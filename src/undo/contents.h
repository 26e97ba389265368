/*
 * What a file held at a moment. If it has been truncated since, the heir of the first truncation has that. An heir
 * lacks the blocks that stayed in the file; those are still there, or in the heirs of later truncations.
 */
#pragma once

#include "undo/tour.h"

struct contents {
	struct inode *model; /* it has the size and attributes of that time: the file itself, or an heir */
	bool whole;	     /* and all the data too */
	bool forgotten;	     /* they are no longer kept, and `model` is the file */
};

/* For any kind of inode. Unless it fails, the caller releases `model`. */
MUST_USE int contents_find(struct tour *tour, struct inode *inode, struct contents *contents);
/*
 * Gives `target` the data, size and times of those contents. It is an empty file, or the file itself. Returns how many
 * blocks could not be read, or an error.
 */
MUST_USE int64_t contents_copy(struct tour *tour, struct inode *file, const struct contents *contents,
			       struct inode *target);
