/*
 * What a member's catalogue (store/catalogue.h) needs of its space.
 *
 * Blocks that are freed on a *guarded* member are not reused at once, since its catalogue still maps them. They are
 * *retained* until it has been written again. Each run has an item, so that this holds after a crash too.
 *
 * An *area* is a run of blocks that the catalogue has taken. Like a zone it does not count as usable.
 */
#pragma once

#include "space/space.h"

uint64_t space_retained_blocks(const struct space *space); /* on the devices that take file data */
/* Frees what was retained up to that time, which must be durable. It stops early if the task is cancelled. */
MUST_USE int space_release_retained(struct space *space, unsigned device, struct store_time until);

/* Neither sleeps. The first takes over a run that is held. */
void space_add_area(struct space *space, const struct extent *held);
void space_remove_area(struct space *space, unsigned device, uint64_t block);
