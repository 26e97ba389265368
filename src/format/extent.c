#include "format/extent.h"

bool extent_equal(const struct extent *one, const struct extent *other)
{
	return one->logical == other->logical && one->start == other->start && one->length == other->length &&
	       one->chunk == other->chunk && one->stride == other->stride && one->phase == other->phase &&
	       one->tail == other->tail && one->unwritten == other->unwritten && one->copy == other->copy;
}

uint64_t extent_address(const struct extent *extent, uint32_t index)
{
	if (!extent->chunk)
		return extent->start + index;
	uint64_t position = (uint64_t)extent->phase + index;
	return extent->start - extent->phase + position / extent->chunk * extent->stride + position % extent->chunk;
}

static uint32_t phase_at(const struct extent *extent, uint32_t index)
{
	return extent->chunk ? (uint32_t)(((uint64_t)extent->phase + index) % extent->chunk) : 0;
}

uint32_t extent_run(const struct extent *extent, uint32_t index)
{
	uint32_t left = extent->length - index;
	return extent->chunk ? MIN(left, extent->chunk - phase_at(extent, index)) : left;
}

uint32_t extent_blocks_below(const struct extent *extent, uint64_t address)
{
	if (address <= extent->start)
		return 0;
	uint64_t blocks = address - extent->start;
	if (extent->chunk) {
		uint64_t span = blocks + extent->phase;
		blocks = span / extent->stride * extent->chunk + MIN(span % extent->stride, extent->chunk) -
			 extent->phase;
	}
	return (uint32_t)MIN(blocks, extent->length);
}

struct extent extent_slice(const struct extent *extent, uint64_t first, uint64_t end)
{
	struct extent slice = *extent;
	first = MAX(first, extent->logical);
	end = MIN(end, extent_end(extent));
	ASSERT(first < end);
	uint32_t index = (uint32_t)(first - extent->logical);
	slice.logical = first;
	slice.start = extent_address(extent, index);
	slice.phase = phase_at(extent, index);
	slice.length = (uint32_t)(end - first);
	slice.tail = end == extent_end(extent) ? extent->tail : 0;
	return slice;
}

bool extent_join(struct extent *extent, const struct extent *next)
{
	if (extent->tail || extent->copy != next->copy || extent->unwritten != next->unwritten ||
	    extent_end(extent) != next->logical || extent->chunk != next->chunk || extent->stride != next->stride ||
	    extent_address(extent, extent->length) != next->start || phase_at(extent, extent->length) != next->phase ||
	    extent->start / REGION_BLOCKS != next->start / REGION_BLOCKS)
		return false;
	extent->length += next->length;
	extent->tail = next->tail;
	return true;
}
