/*
 * A zone is a run of blocks for tree nodes. The zones grow and shrink with the tree. On a hard disk a new one goes
 * where new file data would, a short seek from it; on an SSD, to the end that cached copies leave free. A new zone
 * counts only once a checkpoint names it: recovery must have room for whatever the log holds.
 */
#pragma once

#include "place/request.h"

/*
 * place() for a lone mirror's second copy of the zone at the block `original`: as far in as possible, and well away
 * from the original if there is room.
 */
MUST_USE int zones_place_duplicate(struct placer *placer, struct place_request *request, uint64_t original,
				   struct extent *extent);

bool zones_are_exposed(const struct store *store); /* a zone and its duplicate both lie near an end of the disk */

/* Growing and shrinking write a checkpoint. */
MUST_USE int zones_grow(struct placer *placer, uint64_t nodes); /* by about that many; -ENOSPC if by none */
MUST_USE int zones_shrink(struct placer *placer);		/* gives back all that the tree can do without */
MUST_USE int zones_trim(struct placer *placer);			/* gives back some, if they are far too large */
MUST_USE int zones_cut(struct placer *placer, uint32_t nodes);	/* to that many; the caller holds `checkpointing` */
/* If little of them would be spare with `more_bytes` of items, and the mirrors have plenty of room. */
void zones_grow_ahead(struct placer *placer, uint64_t more_bytes);
/* For the background: trims the zones, or grows them ahead of need. Returns whether they changed. */
bool zones_adjust(struct placer *placer);

uint32_t zones_ample_nodes(const struct store *store); /* of those that there are, the ones that trimming would keep */
bool zones_are_small(const struct store *store);       /* no larger than the first zone of a large volume */
uint64_t zones_unused_blocks(const struct placer *placer); /* in the zones and not needed: as good as free */
/* How many of `free_blocks` files can get. The rest is needed for the metadata that those files would add. */
uint64_t zones_room_for_data(const struct placer *placer, uint64_t free_blocks);
/* The blocks that the zones have taken from file data, and would give back if the volume were empty. */
uint64_t zones_added_blocks(const struct placer *placer);
