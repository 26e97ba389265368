/* What the files of space/ share. */
#pragma once

#include "space/space.h"

enum { GROUP_REGIONS = 128 };
/* For runtime_count_work: looking at so many regions or free runs is one unit, and a pass over a bitmap so many. */
enum { STEPS_PER_WORK = 64, BITMAP_WORK = 8 };

struct block_range {
	uint64_t first, end;
};

static inline uint32_t region_free(const struct region *region)
{
	return region->usable - MIN(region->usable, region->record.used + region->record.retained + region->held);
}

/* Call when the region may have gained free blocks, or its `longest_free` may have risen. */
static inline void region_note_gain(struct space *space, const struct region *region)
{
	uint64_t group = address_block(region->start) / REGION_BLOCKS / GROUP_REGIONS;
	space->devices[address_device(region->start)].group_longest[group] = REGION_BLOCKS;
}

/* Like space_pin, but it sleeps only if the region has to be loaded. */
MUST_USE int region_pin(struct space *space, uint64_t address, struct region **pinned);
/* Like space_refresh, but for the device's areas alone, and so without `checkpointing`. */
void regions_refresh_areas(struct space *space, unsigned device);
void region_mark(struct region *region, const struct extent *extent, bool busy);
/* The free run at or after `offset`, measured up to `enough`. False if there is none. */
bool region_next_run(const struct region *region, uint32_t offset, uint32_t enough, uint32_t *first, uint32_t *end);
/* The first retained run that starts in [address, end). Or -ENOENT. */
MUST_USE int region_next_retained(struct space *space, uint64_t address, uint64_t end,
				  struct retained_record *retained);
void region_save(const struct region *region, struct txn *txn);
void region_save_hint(struct space *space, struct region *region); /* its `longest_free`, if that is out of date */
