/*
 * Which devices hold the metadata. A new mirror first gets a copy of the tree, in blocks that still count as free, and
 * then one checkpoint names it. So a power cut leaves the old mirrors or the new, each complete.
 *
 * Callers hold `maintaining` and `checkpointing`, and the store is writable.
 */
#pragma once

#include "maint/walk.h"

bool device_is_mirror(const struct fs *fs, unsigned device);
uint64_t mirror_blocks(const struct fs *fs); /* what the zones take on each mirror */
/* The open device with most room among those that are no mirror; or ANY_DEVICE. */
unsigned mirror_candidate(const struct fs *fs);

/* Makes `device` a mirror, in place of `leaving` unless that is ANY_DEVICE. -ENOSPC if it lacks room. */
MUST_USE int mirror_take_over(struct fs *fs, unsigned device, unsigned leaving);
/* Takes the device out of the checkpoint's mirrors, if it is one. In memory only. */
void mirror_forget(struct checkpoint *state, unsigned device);
