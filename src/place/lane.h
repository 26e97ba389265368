/*
 * The arithmetic of stripe groups. A group has one lane on each of its disks, and each member belongs to one lane. A
 * lane is a virtual file in which its members alternate, one stripe unit each. One such round is a row.
 */
#pragma once

#include "format/extent.h"

struct lane {
	unsigned number, device;
	uint32_t unit, width, position; /* `width` members share the lane, and this one is at `position` */
};

struct lane lane_of(const struct group_record *group, unsigned column);
/* Copy n uses the device n lanes further on. That may be a disk with another copy; placement then picks another. */
struct lane lane_of_copy(const struct group_record *group, unsigned column, unsigned copy);

/* False for a block so far into the file that a band's key cannot hold its virtual number. */
bool lane_reaches(const struct lane *lane, uint64_t logical);
uint64_t lane_virtual(const struct lane *lane, uint64_t logical);

/* The extent of up to `count` blocks from `logical` on. `band` holds that block, and starts at `virtual_first`. */
struct extent lane_extent(const struct lane *lane, uint64_t logical, uint64_t count, uint64_t virtual_first,
			  const struct band_record *band);
