/*
 * How much room the files that are kept for undo would give back. The volume records only how many they are, and their
 * blocks. But their metadata takes room too, a file that is still open frees nothing, and blocks on an SSD beside hard
 * disks are no room for ordinary data.
 */
#pragma once

#include "fs/fs.h"

/* None of these sleeps. */
uint64_t kept_blocks(struct fs *fs);	       /* of all kept files, with those that are only reserved */
uint64_t kept_free_blocks(struct fs *fs);      /* what purging them all would add to the free space; an estimate */
uint64_t kept_ssd_blocks(const struct fs *fs); /* on SSDs that are set aside, by the last count */
void kept_note_open(struct fs *fs, const struct inode *inode); /* it was opened or closed, or has lost a name */

/* Brings kept_ssd_blocks up to date if that is quick, and otherwise leaves the rest to the purger. May sleep. */
void kept_recount(struct fs *fs);
void kept_count_some(struct fs *fs); /* goes on with a count that is under way. May sleep. */
