/* The arithmetic of strided extents. An `index` counts blocks from the extent's start. */
#pragma once

#include "format/items.h"

static inline uint64_t extent_end(const struct extent *extent)
{
	return extent->logical + extent->length;
}

static inline bool extent_is_cached(const struct extent *extent)
{
	return extent->copy == CACHED_COPY;
}

static inline unsigned inode_durable_maps(const struct inode_record *inode)
{
	return inode_maps(inode) & ~CACHED_MAP;
}

static inline struct key extent_key(uint64_t inode, const struct extent *extent)
{
	return item_key(ITEM_EXTENT, inode, extent_offset(extent->copy, extent_end(extent) - 1));
}

bool extent_equal(const struct extent *one, const struct extent *other);

uint64_t extent_address(const struct extent *extent, uint32_t index);

/* How many blocks from `index` on are adjacent on the disk. */
uint32_t extent_run(const struct extent *extent, uint32_t index);

/* How many of its blocks lie below `address`. */
uint32_t extent_blocks_below(const struct extent *extent, uint64_t address);

/* The part within the logical blocks [first, end), which must not be empty. */
struct extent extent_slice(const struct extent *extent, uint64_t first, uint64_t end);

/* Extends `extent` by `next` if one record can describe both. */
bool extent_join(struct extent *extent, const struct extent *next);

/* Runs the statement that follows with `index` and `run` set for each piece that is contiguous on the disk. */
#define EXTENT_EACH_RUN(extent, index, run) \
	for (uint32_t index = 0, run; index < (extent)->length && (run = extent_run(extent, index), true); index += run)
