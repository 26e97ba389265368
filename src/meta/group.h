/* Stripe groups: who is in them, and where their lanes should lie. Joining or leaving moves no data. */
#pragma once

#include "meta/meta.h"

MUST_USE int group_get(struct meta *meta, uint64_t group, struct group_record *record); /* or -ENOENT */
/* The first taken slot at or after `*slot`. Or -ENOENT. */
MUST_USE int group_next_member(struct meta *meta, uint64_t group, unsigned *slot, uint64_t *inode);

/*
 * Makes the regular files a new group, in that order, with lanes on the open devices that have most room. They leave
 * their old groups, and their policy becomes striped. The caller has admitted about 256 bytes for each.
 */
MUST_USE int group_form(struct meta *meta, struct inode **inodes, unsigned count, uint32_t unit_blocks);

/* Takes the file out of its group, if it has one. The group goes with its last member. */
MUST_USE int group_leave(struct meta *meta, struct inode *inode);

/* Puts a new file of a striped directory into the directory's group, or starts one. */
MUST_USE int group_adopt(struct meta *meta, struct inode *directory, struct inode *inode);

/* Forgets where the group's lanes lie, so that whatever is placed or moved next gets fresh bands. */
MUST_USE int group_forget_bands(struct meta *meta, uint64_t group);

/* The same, and gives the lane another device. */
MUST_USE int group_move_lane(struct meta *meta, uint64_t group, unsigned lane, unsigned device);

/* With `grouping` held: the band that holds the lane's virtual block, or else the next. Or -ENOENT. */
MUST_USE int group_find_band(struct meta *meta, uint64_t group, unsigned lane, uint64_t virtual_block,
			     uint64_t *virtual_first, struct band_record *band);
