/* Choosing among the disks. Nothing here sleeps. */
#pragma once

#include "place/placer.h"

/* A pin to a device that has gone, or is being drained, counts for nothing. */
bool device_pin_holds(const struct placer *placer, const struct policy *policy);
/* A bit for each SSD that such a file must stay off: those that are set aside, unless it is pinned there. */
uint64_t devices_barred(const struct placer *placer, const struct policy *policy);
/* For a file that has no blocks yet: by its pin, its siblings, or else sleep, free space and load. */
unsigned device_for_file(struct placer *placer, const struct inode *inode, uint64_t blocks, uint64_t avoid);
/* Gives a new group its lanes: the open devices, those with most room first; or the one that the policy names. */
void devices_for_lanes(const struct placer *placer, const struct policy *policy, struct group_record *group);
/* For blocks that must make way for metadata on the device `from`. */
unsigned device_for_evacuation(struct placer *placer, const struct inode *inode, unsigned from, uint64_t blocks,
			       uint64_t avoid);
