/* Where a member of a stripe group belongs: the arithmetic between its blocks and its lane's virtual blocks. */
#pragma once

#include "format/extent.h"

struct lane {
	unsigned number, device;
	uint32_t unit, width, position; /* `width` members share the lane, and this one is at `position` */
};

struct lane lane_of(const struct group_record *group, unsigned column);
/*
 * Each copy has lanes of its own, on the devices that follow. Those need not be apart, so placement may choose others.
 */
struct lane lane_of_copy(const struct group_record *group, unsigned column, unsigned copy);

/* False for blocks so far into a file that no band can name them. */
bool lane_reaches(const struct lane *lane, uint64_t logical);
uint64_t lane_virtual(const struct lane *lane, uint64_t logical);

/* Up to `count` of the member's blocks from `logical` on, as they lie in the band, which holds the first. */
struct extent lane_extent(const struct lane *lane, uint64_t logical, uint64_t count, uint64_t virtual_first,
			  const struct band_record *band);
