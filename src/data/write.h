/* What writing shares with zeroing and recovery. */
#pragma once

#include "data/cache.h"

/* data_write, for a caller that holds `changing`, and without the times. */
MUST_USE int write_held(struct data *data, struct file *file, uint64_t offset, uint64_t bytes, const void *source);

/*
 * Puts the new page, which carries its own reservations, in the block's place as a dirty one, and unpins it.
 * Returns whether the block was clean. Never sleeps.
 */
bool write_install(struct data *data, struct file *file, uint64_t index, struct page *page);
