/*
 * Which devices hold the metadata. A new mirror first gets a copy of the tree, in blocks that still count as free, and
 * then one checkpoint names it. So a power cut leaves the old mirrors or the new, each complete.
 *
 * Callers hold `maintaining` and `checkpointing`, and the store is writable.
 */
#pragma once

#include "maint/walk.h"

/* Makes `device` a mirror, in place of `leaving` unless that is ANY_DEVICE. -ENOSPC if it lacks room. */
MUST_USE int mirror_take_over(struct fs *fs, unsigned device, unsigned leaving);
MUST_USE int mirror_drop(struct fs *fs, unsigned device); /* unless no other works by then */
/* Gives a lone mirror its duplicate of the tree, unless it has one. */
MUST_USE int mirror_duplicate(struct fs *fs);
