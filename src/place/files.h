/*
 * Finding blocks for a file, when its data is written back or preallocated. In order of preference: where its stripe
 * group wants them; in its claim; next to the blocks that it has; beside its directory's other small files; or in the
 * first free run that is long enough for what it is likely to become, which is then claimed for it.
 */
#pragma once

#include "place/request.h"

MUST_USE int files_place(struct placer *placer, const struct place_request *request, struct extent *extent);
