/* Looking up stripe groups: their members, and where their lanes should lie. place/groups.h changes them. */
#pragma once

#include "meta/meta.h"

MUST_USE int group_get(struct meta *meta, uint64_t group, struct group_record *record); /* or -ENOENT */
/* The first occupied column at or after `*column`. Or -ENOENT. */
MUST_USE int group_next_member(struct meta *meta, uint64_t group, unsigned *column, uint64_t *inode);

/* With `grouping` held: the band that holds the lane's virtual block, or else the next. Or -ENOENT. */
MUST_USE int group_find_band(struct meta *meta, uint64_t group, unsigned lane, uint64_t virtual_block,
			     uint64_t *virtual_first, struct band_record *band);
