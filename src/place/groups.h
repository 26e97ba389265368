/* Forming and changing stripe groups. Joining or leaving moves no data. */
#pragma once

#include "meta/group.h"
#include "place/placer.h"

/*
 * Makes the regular files a new group, in that order, with lanes on the open devices that have most room. They leave
 * their old groups, and their policy becomes striped. The caller has admitted COST_GROUP_MEMBER for each.
 */
MUST_USE int group_form(struct placer *placer, struct inode **inodes, unsigned count, uint32_t unit_blocks);
/* The same, and marks them INODE_LEARNED. */
MUST_USE int group_form_learned(struct placer *placer, struct inode **inodes, unsigned count, uint32_t unit_blocks);

/* Takes the file out of its group, if it has one. The group goes with its last member. */
MUST_USE int group_leave(struct placer *placer, struct inode *inode);

/* Puts a new file of a striped directory into the directory's group, or starts one. */
MUST_USE int group_adopt(struct placer *placer, struct inode *directory, struct inode *inode);

/* Forgets where the group's lanes lie, so that whatever is placed or moved next gets fresh bands. */
MUST_USE int group_forget_bands(struct placer *placer, uint64_t group);

/* The same, and gives the lane another device. */
MUST_USE int group_move_lane(struct placer *placer, uint64_t group, unsigned lane, unsigned device);
