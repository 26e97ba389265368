/*
 * Allocates blocks for a file whose data is written back or preallocated. In order of preference: in its stripe group's
 * band; in its claim; behind the blocks that it has; beside the packed files of its directory; or in the first free run
 * that fits the size it is likely to reach, which is then claimed for it.
 */
#pragma once

#include "place/request.h"

MUST_USE int files_place(struct placer *placer, const struct place_request *request, struct extent *extent);
