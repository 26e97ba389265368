/* Placing the members of a stripe group: the first to need a row gives it a band, and the others fill that in. */
#pragma once

#include "place/placer.h"

/* Holds blocks for the front of the range. The extent is empty if that place is taken, or the file is in no group. */
MUST_USE int bands_place(struct placer *placer, struct inode *inode, uint64_t logical, uint64_t count,
			 uint64_t expected_end, struct extent *extent);
