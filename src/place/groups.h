/* Forming and changing stripe groups: files whose blocks are interleaved on the disk. No data moves here. */
#pragma once

#include "meta/group.h"
#include "place/placer.h"

/*
 * Makes these regular files a new group, in this order, with lanes on the emptiest open devices. They leave their old
 * groups, and their policy becomes striped. The caller has admitted COST_GROUP_MEMBER for each. `learned` marks
 * them INODE_LEARNED.
 */
MUST_USE int group_form(struct placer *placer, struct inode **inodes, unsigned count, uint32_t unit_blocks,
			bool learned);

/* Takes the file out of its group, if it has one. A group is deleted with its last member. */
MUST_USE int group_leave(struct placer *placer, struct inode *inode);

/* Puts a new file of a striped directory into the directory's group, or starts one. */
MUST_USE int group_adopt(struct placer *placer, struct inode *directory, struct inode *inode);

/* Deletes the group's bands. Call it before the data moves, or new rows would follow the old ones. 0 is no group. */
MUST_USE int group_forget_bands(struct placer *placer, uint64_t group);

/* The same, and gives the lane another device. */
MUST_USE int group_move_lane(struct placer *placer, uint64_t group, unsigned lane, unsigned device);
