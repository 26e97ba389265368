/*
 * Changing which devices hold the metadata. A new mirror first gets a copy of the tree, in blocks that still count as
 * free, and then one checkpoint names it. So a power cut leaves the old mirrors or the new, each complete. No copy of
 * the tree is given up before the resilver has seen that every node has a good copy elsewhere.
 *
 * Callers hold `maintaining` and `checkpointing`, and the store is writable. These functions let go of `checkpointing`
 * between the resilver's steps, and to purge kept files. So the volume stays in full use, and a mirror may fail and be
 * dropped meanwhile. They give up with -ECANCELED when the calling service or job is told to end.
 */
#pragma once

#include "fs/fs.h"

/*
 * Gives the volume the mirrors that it wants, on the best devices, and a lone mirror a second copy of the tree. A lack
 * of room is only logged.
 */
MUST_USE int mirrors_restore(struct fs *fs, struct error *error);
/* Before a device is removed: moves its metadata elsewhere. If no device can take over, it stays a mirror. */
MUST_USE int mirror_hand_over(struct fs *fs, unsigned device, struct error *error);
