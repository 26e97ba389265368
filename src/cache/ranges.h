/* Going through a file range by range (struct copies), and picking a range's copies by their disks. */
#pragma once

#include "meta/extents.h"

/*
 * Declares `range`, and sets it to each range of the blocks [from, to) in turn, holes included. The loop ends once
 * `result` is not 0, which a failed lookup also causes. It goes on from its `end`, so the body may lower that.
 */
#define EACH_RANGE(range, result, meta, inode, from, to) \
	for (struct copies range = {.end = (from)};      \
	     !(result) && range.end < (to) && !((result) = copies_find(meta, inode, range.end, to, &range));)

static inline unsigned copy_device(const struct copies *copies, unsigned copy)
{
	return address_device(copies->extents[copy].start);
}

/* The copies that lie on one of these devices. */
static inline unsigned copies_on(const struct copies *copies, uint64_t devices)
{
	unsigned maps = 0;
	EACH_COPY (copy, copies->maps)
		maps |= (unsigned)(devices >> copy_device(copies, copy) & 1) << copy;
	return maps;
}

/* The copies on disks that are missing or have failed, and may return. */
static inline unsigned copies_absent(const struct copies *copies, const struct pool *pool)
{
	unsigned maps = 0;
	EACH_COPY (copy, copies->maps)
		maps |= (unsigned)pool_member_is_absent(pool, copy_device(copies, copy)) << copy;
	return maps;
}
