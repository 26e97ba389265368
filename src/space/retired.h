/* Free blocks that the pool remembers as bad. No search finds them, so this is the only way to test them again. */
#pragma once

#include "space/space.h"

/*
 * Holds the next run of such blocks on a working disk, from `address` on and at most `most` long. The caller gives the
 * run back with space_release. -ENOENT if there is none.
 */
MUST_USE int space_hold_retired(struct space *space, uint64_t address, uint32_t most, struct extent *run);
