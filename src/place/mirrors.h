/* Choosing the devices that take a copy of the metadata. Nothing here sleeps. */
#pragma once

#include "place/placer.h"

/* The best device to become a mirror, in place of `leaving` unless that is ANY_DEVICE; or ANY_DEVICE. */
unsigned mirrors_choose_heir(const struct placer *placer, unsigned leaving);
/* Whether so many nodes would fit on that device, if file data were moved from it to the others. */
bool mirrors_can_make_room(const struct placer *placer, unsigned device, uint64_t nodes);
uint64_t mirrors_blocks_needed(const struct store *store); /* by a new mirror, at least */
/* To how many nodes, at most `ample`, the zones are cut before that device takes a copy, so that they fit and can grow.
 */
uint32_t mirrors_nodes_for(const struct placer *placer, unsigned device, uint32_t ample);
bool mirrors_are_too_few(const struct placer *placer); /* a mirror is missing, though there is a device for it */
bool mirrors_are_cramped(const struct placer *placer); /* the zones have all but filled a small disk */
/* Whether the device is an SSD or a small disk that the zones would all but fill, with so many more blocks. */
bool mirrors_outgrow(const struct space *space, unsigned device, uint64_t more_blocks);

struct mirror_change {
	unsigned device, leaving; /* one is ANY_DEVICE if a mirror is only dropped, or only added */
};

/*
 * The next step towards as many mirrors as the volume wants, on the best devices. It passes over the devices that have
 * a bit in `refused`. False if there is none.
 */
bool mirrors_next_change(const struct placer *placer, uint64_t refused, struct mirror_change *change);
