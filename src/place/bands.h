/* Placing the members of a stripe group: the first to need a row gives it a band, and the others fill that in. */
#pragma once

#include "place/request.h"

/* Holds blocks for the front of the range. The extent is empty if that place is taken, or the file is in no group. */
MUST_USE int bands_place(struct placer *placer, const struct place_request *request, uint64_t expected_end,
			 struct extent *extent);
