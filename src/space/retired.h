/* Free blocks that the pool remembers as bad. No search finds them, so this is the only way to test them again. */
#pragma once

#include "space/space.h"

/* Holds the next run of them on a working disk, from `address` on and up to `most` long, for space_release. Or -ENOENT.
 */
MUST_USE int space_hold_retired(struct space *space, uint64_t address, uint32_t most, struct extent *run);
