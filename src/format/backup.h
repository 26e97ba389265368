/*
 * Backup areas. Accidents hit the ends of a disk: dd, a partition table, another mkfs. So a member keeps up to four
 * small areas further in, as ext4 does its backup superblocks. Each holds a copy of the label, and on a
 * mirror a copy of the checkpoint.
 *
 * An area's position does not depend on the device's size, so it is found on a disk that has been grown, or copied to a
 * larger one. A set of areas has a bit for each. A member has those in its record's `backup_areas`. It may lack one
 * that its size allows, since file data lay there first.
 */
#pragma once

#include "format/format.h"

enum {
	BACKUP_AREAS = 4,
	BACKUP_AREA_BLOCKS = 128,
	BACKUP_CHECKPOINT_BLOCKS = BACKUP_AREA_BLOCKS - 1,
	BACKUP_START_BLOCKS = 2, /* an area is empty once these are zero */
};

/* So much at each end of a device may be overwritten, and a copy of the tree must still be left. */
#define EXPOSED_BLOCKS BLOCKS_IN(100 * MIB)

static inline bool is_exposed(uint64_t device_blocks, uint64_t first, uint64_t blocks)
{
	return first < EXPOSED_BLOCKS || first + blocks + EXPOSED_BLOCKS > device_blocks;
}

/* Declares `area`, and walks through a set in rising order. */
#define EACH_BACKUP_AREA(area, set)                          \
	for (unsigned area = 0; area < BACKUP_AREAS; area++) \
		if (!((set) >> area & 1)) {                  \
		} else

uint64_t backup_area_block(unsigned area); /* its first, which holds the label */
/* The areas that a member of so many blocks may have. The set only gains as `blocks` rises. */
unsigned backup_areas_possible(const struct label *label, uint64_t blocks);
/* The areas that overlap the blocks [first, end). */
unsigned backup_areas_within(uint64_t first, uint64_t end);

static inline uint64_t backup_checkpoint_block(unsigned area)
{
	return backup_area_block(area) + 1;
}

/*
 * The label in an area names that area, so the label of an image that is stored in a file does not pass for it. It also
 * lists the areas that the member had when it was written. Decoding fails like label_decode.
 */
void backup_label_encode(const struct label *label, unsigned area, unsigned areas, void *block);
MUST_USE int backup_label_decode(struct label *label, unsigned area, unsigned *areas, const void *block);
