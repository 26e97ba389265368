/* The purposes of place() that serve moves and metadata. enum place_purpose describes each. */
#pragma once

#include "place/request.h"

MUST_USE int moves_hold_at(struct placer *placer, const struct place_request *request, struct extent *extent);
MUST_USE int moves_hold_zone(struct placer *placer, const struct place_request *request, struct extent *extent);
MUST_USE int moves_find_longest(struct placer *placer, const struct place_request *request, struct extent *run);
MUST_USE int moves_find_clearing(struct placer *placer, const struct place_request *request, struct extent *run);
/* `run` is empty if no move would help. */
MUST_USE int moves_find_join(struct placer *placer, struct place_request *request, struct extent *run);
