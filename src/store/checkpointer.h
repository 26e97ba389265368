/* Checkpoints, as the rest of the store needs them. */
#pragma once

#include "store/store.h"

/* Stamps the members, gives `next` the pool's members and mirrors, and writes it to both slots of each mirror. */
MUST_USE int checkpoint_write_slots(struct store *store, struct checkpoint *next);
void checkpoint_drop_mirror(struct store *store, unsigned mirror); /* from the pool and the zone table; never sleeps */
