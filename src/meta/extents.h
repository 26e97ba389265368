/* A file's extents. Changes need the inode's `mapping` mutex; lookups are atomic by themselves. */
#pragma once

#include "meta/meta.h"

#define END_OF_FILE (BLOCKS_IN(FILE_BYTES_MAX) + 1)

/* The extent of that copy's map that holds `logical`, or else the next one. Or -ENOENT. */
MUST_USE int extents_find(struct meta *meta, uint64_t inode, unsigned copy, uint64_t logical, struct extent *extent);

/*
 * A range of logical blocks in all copies of a file. Each copy has either the whole range, in one extent, or none of
 * it.
 */
struct copies {
	uint64_t first, end;
	unsigned maps; /* a bit for each copy that has the range; 0 for a hole */
	struct extent extents[COPY_MAPS];
};

/*
 * Finds the longest such range that starts at `first` and ends by `end`. Unless the caller holds `mapping`, the copies
 * may be seen at different moments.
 */
MUST_USE int copies_find(struct meta *meta, const struct inode *inode, uint64_t first, uint64_t end,
			 struct copies *copies);
void copies_shorten(struct copies *copies, uint64_t end);
/* Any of the extents, for `tail` and `unwritten`, on which all copies agree. NULL for a hole. */
const struct extent *copies_any(const struct copies *copies);
/* A bit for each device that holds one of the copies in `maps`. */
uint64_t copies_devices(const struct copies *copies, unsigned maps);
/* the copies whose disks are present and working */
unsigned copies_online(const struct copies *copies, const struct pool *pool);
/* copies_devices over any range. */
MUST_USE int extents_devices(struct meta *meta, const struct inode *inode, unsigned maps, uint64_t first, uint64_t end,
			     uint64_t *devices);

/* A cached copy on an SSD may be dropped whenever a durable one is online. Only the other copies, the durable ones,
 * count as redundancy. */
static inline unsigned copies_cached(const struct copies *copies)
{
	return copies->maps & CACHED_MAP;
}

static inline unsigned copies_durable(const struct copies *copies)
{
	return copies->maps & ~CACHED_MAP;
}

static inline unsigned copies_durable_online(const struct copies *copies, const struct pool *pool)
{
	return copies_online(copies, pool) & ~CACHED_MAP;
}

static inline bool copies_written(const struct copies *copies)
{
	return copies->maps && !copies_any(copies)->unwritten;
}
