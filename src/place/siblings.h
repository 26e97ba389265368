/*
 * The disk that the files of one directory share, so that reading them all wakes one disk, and losing a disk leaves
 * most directories whole. Large files are not held to it, unless their layout is `together`. Nothing of this is stored:
 * it is found again from where the directory's files lie.
 */
#pragma once

#include "place/growth.h"
#include "place/request.h"

/* A bit for each disk that a copy of the file starts on. May sleep; a copy that cannot be looked up is left out. */
uint64_t devices_at_start(struct meta *meta, const struct inode *inode);

/* Looks at the directory unless it is remembered. May sleep; what cannot be read is passed over. */
void siblings_load(struct placer *placer, const struct inode *inode);
unsigned siblings_find_device(struct placer *placer, const struct inode *inode); /* loads; may be ANY_DEVICE */

/* The rest never sleeps, and knows only what was loaded. */

/* A bit for each disk that the file's siblings have been given. */
uint64_t siblings_devices(struct placer *placer, const struct inode *inode);
void siblings_add_device(struct placer *placer, const struct inode *inode, unsigned device);
void siblings_move(struct placer *placer, const struct inode *inode, unsigned from, unsigned to);
/* Whether a file that is expected to have so many blocks belongs on one of those. */
bool siblings_hold(const struct placer *placer, const struct inode *inode, uint64_t blocks);

/* Whether the file's disk depends on how large it gets. */
bool siblings_await_size(struct placer *placer, const struct inode *inode);
/*
 * The size to choose a disk by, for the first `blocks` of a file. If it is still growing, it is taken to become large
 * when the last one did, or is growing too: streams that are written at once get a disk each.
 */
uint64_t siblings_expect_size(struct placer *placer, const struct inode *inode, const struct place_hints *hints,
			      const struct growth *growth, uint64_t blocks);
void siblings_note_size(struct placer *placer, const struct inode *inode); /* of a file that is complete */
