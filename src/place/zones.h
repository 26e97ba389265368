/*
 * A zone is a run of blocks for tree nodes. All but the first are cut from the inner end of the mirrors, out of the way
 * of file data. A new zone counts only once a checkpoint names it: recovery must have room for whatever the log holds.
 */
#pragma once

#include "place/request.h"

/*
 * place() for a lone mirror's second copy of the zone at the block `original`: as far in as possible, and well away
 * from the original if there is room.
 */
MUST_USE int zones_place_duplicate(struct placer *placer, struct place_request *request, uint64_t original,
				   struct extent *extent);

/* Growing and shrinking write a checkpoint. */
MUST_USE int zones_grow(struct placer *placer, uint64_t nodes); /* by about that many; -ENOSPC if by none */
/* Gives back the added zones that the tree can do without. Returns how many. */
MUST_USE int zones_shrink(struct placer *placer);
uint64_t zones_unused_blocks(const struct placer *placer); /* in added zones and not needed: as good as free */
/* How many of `free_blocks` files can get. The rest is needed for the metadata that those files would add. */
uint64_t zones_room_for_data(const struct placer *placer, uint64_t free_blocks);
/* The blocks that the zones after the first `kept` take from file data. */
uint64_t zones_blocks_after(const struct placer *placer, uint32_t kept);
