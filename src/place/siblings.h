/*
 * Keeps the files of one directory, the siblings, on one disk. Reading them all then wakes one disk, and losing a disk
 * leaves most directories whole. Large files (see costs_large_blocks) may go anywhere, unless their layout is
 * `together`. The choice is not stored: it is found again from where the directory's files lie.
 */
#pragma once

#include "place/request.h"

/* A bit for each disk that a copy of the file starts on. May sleep; a copy that cannot be looked up is left out. */
uint64_t devices_at_start(struct meta *meta, const struct inode *inode);

/* Finds the disk of the file's directory, unless it is cached. May sleep; it skips what it cannot read. */
void siblings_load(struct placer *placer, const struct inode *inode);
unsigned siblings_find_device(struct placer *placer, const struct inode *inode); /* loads; may be ANY_DEVICE */

/* The functions below never sleep, and know only the directories that were loaded. */

/* A bit for each disk that the file's siblings have been given. */
uint64_t siblings_devices(struct placer *placer, const struct inode *inode);
void siblings_change_devices(struct placer *placer, const struct inode *inode, uint64_t removed, unsigned added);
/* Whether the file belongs with its siblings, if it is expected to have so many blocks. */
bool siblings_stay_together(const struct placer *placer, const struct inode *inode, uint64_t blocks);

/* Whether the file's disk depends on how large it gets. */
bool siblings_await_size(struct placer *placer, const struct inode *inode);
/*
 * The size by which to choose a disk for a file's first `blocks`. A file that is `open` and still growing is expected
 * to become large if the previous sibling did, or is growing too. So files that are written at once get a disk each.
 */
uint64_t siblings_expect_size(struct placer *placer, const struct inode *inode, uint64_t size, bool open,
			      uint64_t blocks);
void siblings_note_size(struct placer *placer, const struct inode *inode); /* of a file that is complete */
