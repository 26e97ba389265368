/*
 * Placing the members of a stripe group. A band is a range of the disk that is set apart for some rows of a lane (see
 * lane.h). The first member to write a row chooses its band, and the other members fill in their own units.
 */
#pragma once

#include "place/request.h"

/* Allocates blocks for the front of the range. The extent is empty if they are taken, or the file is in no group. */
MUST_USE int bands_place(struct placer *placer, const struct place_request *request, uint64_t expected_end,
			 struct extent *extent);
