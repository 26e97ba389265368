/*
 * libblkid does not know platterfs, and other programs would take a member for an empty disk. So one sector of the
 * label is a decoy: the superblock of an external ext journal, which they all know and none mounts. mkfs programs then
 * hold back, and wipefs has something to erase.
 */
#pragma once

#include "format/format.h"

enum { DECOY_AT = 1024, DECOY_BYTES = 512 };

enum decoy_state {
	DECOY_BLANK, /* as before format version 3 */
	DECOY_INTACT,
	DECOY_DAMAGED,
	DECOY_ERASED, /* it has no magic, or another superblock has taken its place */
};

/* Both take the whole block of the label. */
void decoy_encode(const struct label *label, const uint8_t uuid[UUID_BYTES], void *block);
enum decoy_state decoy_examine(const void *block);
