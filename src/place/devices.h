/* Choosing among the disks. Only devices_count_blocks sleeps. */
#pragma once

#include "place/placer.h"

uint64_t devices_for_data(const struct space *space); /* a bit for each device that takes any new file data */
/* Whether the policy pins the file to a device (`device=N`) that can take data now. */
bool device_pin_holds(const struct placer *placer, const struct policy *policy);
/* A bit for each SSD that is closed to this file: one beside hard disks takes only the files that are pinned to it. */
uint64_t devices_barred(const struct placer *placer, const struct policy *policy);
/* The device for a new file: its pin, or the disk of its directory, or else by sleep, free space and load. */
unsigned device_for_file(struct placer *placer, const struct inode *inode, uint64_t blocks, uint64_t avoid);
/* Sets the lanes of a new stripe group: the pinned device, or else all open devices, the emptiest first. */
void devices_for_lanes(const struct placer *placer, const struct policy *policy, struct group_record *group);
/* The device for file data that must make way for metadata on the device `from`. */
unsigned device_for_evacuation(struct placer *placer, const struct inode *inode, unsigned from, uint64_t blocks,
			       uint64_t avoid);

/* Adds the blocks of that copy of the file to their devices' counts, of which there are DEVICES_MAX. */
MUST_USE int devices_count_blocks(struct meta *meta, uint64_t inode, unsigned copy, uint64_t *blocks);

/* Its disks were chosen together with those of other files. */
static inline bool is_arranged(const struct inode *inode)
{
	return inode->record.group || inode->record.policy.layout == LAYOUT_TOGETHER;
}
