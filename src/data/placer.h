/*
 * Finding blocks for a file, when its data is written back or preallocated. In order of preference: where its stripe
 * group wants them; in its claim; next to the blocks that it has; beside its directory's other small files; or in the
 * first free run that is long enough for what it is likely to become, which is then claimed for it.
 */
#pragma once

#include "data/cache.h"

struct placer *placer_create(void);
void placer_destroy(struct placer *placer);

/*
 * Holds blocks for the front of the range, at least one. The caller has a reservation for them. With `exact` the
 * range is all that the file is going to get.
 */
MUST_USE int placer_place(struct data *data, struct file *file, uint64_t logical, uint64_t count, bool exact,
			  struct extent *extent);

/* bands.c: the first preference. The extent is empty if that place is taken, or the file is in no group. */
MUST_USE int bands_place(struct data *data, struct inode *inode, uint64_t logical, uint64_t count,
			 uint64_t expected_end, struct extent *extent);
