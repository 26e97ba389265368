/* Free runs that reach across regions. These sleep to load one. */
#pragma once

#include "space/space.h"

bool space_holds_address(const struct space *space, uint64_t address); /* it lies in a region; never sleeps */
/* The first free run at or after `address` on its device, cut to `most` blocks. Or -ENOENT. */
MUST_USE int free_run_from(struct space *space, uint64_t address, uint64_t most, uint64_t *start, uint64_t *blocks);
/* The length of the free run that starts exactly there, up to `most`; or an error. */
MUST_USE int64_t free_run_at(struct space *space, uint64_t address, uint64_t most);
