#include "place/lane.h"

struct lane lane_of(const struct group_record *group, unsigned column)
{
	unsigned number = column % group->lanes;
	unsigned width = MAX(group->width, column + 1);
	return (struct lane){
		.number = number,
		.device = group->devices[number],
		.unit = group->unit_blocks,
		.width = (uint32_t)divide_up(width - number, group->lanes),
		.position = column / group->lanes,
	};
}

struct lane lane_of_copy(const struct group_record *group, unsigned column, unsigned copy)
{
	struct lane lane = lane_of(group, column);
	lane.device = group->devices[(lane.number + copy) % group->lanes];
	lane.number += copy * DEVICES_MAX;
	return lane;
}

bool lane_reaches(const struct lane *lane, uint64_t logical)
{
	return logical < BAND_BLOCK_MAX / 2 / lane->width;
}

uint64_t lane_virtual(const struct lane *lane, uint64_t logical)
{
	return (logical / lane->unit * lane->width + lane->position) * lane->unit + logical % lane->unit;
}

struct extent lane_extent(const struct lane *lane, uint64_t logical, uint64_t count, uint64_t virtual_first,
			  const struct band_record *band)
{
	struct extent extent = {
		.logical = logical,
		.start = band->start + (lane_virtual(lane, logical) - virtual_first),
		.length = (uint32_t)MIN(count, REGION_BLOCKS),
	};
	if (lane->width > 1) {
		extent.chunk = lane->unit;
		extent.stride = lane->unit * lane->width;
		extent.phase = (uint32_t)(logical % lane->unit);
	}
	extent.length = extent_blocks_below(&extent, band->start + band->length);
	return extent;
}
