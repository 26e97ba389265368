/*
 * The list of damaged files, and the progress of scrub. Both are kept in memory, so that `status` wakes no disk. They
 * are saved in the tree too, unless the volume is read-only or full.
 *
 * A file leaves the list when its damaged blocks are overwritten or removed, or when a whole scrub finds none.
 */
#pragma once

#include "fs/fs.h"

enum { DAMAGED_FILES_MAX = 256 };

struct damaged_file {
	struct map_node node; /* by inode number, in the low word */
	struct damage_record record;
	bool unsaved;
};

struct health {
	struct map files;
	struct scrub_record scrub;
	bool scrub_unsaved;
	bool scrubbing; /* a scrub is running, and updates `scrub.current` */
};

void health_open(struct fs *fs); /* skips records that it cannot read, rather than fail the mount */
void health_close(struct fs *fs);
void health_save(struct fs *fs); /* commits what has changed, if the volume takes it. May sleep. */

bool health_is_damaged(const struct fs *fs, uint64_t inode);
/* Lists those logical blocks of the file, and saves. May sleep. */
void health_note_damage(struct fs *fs, uint64_t inode, struct interval blocks, unsigned device);
/* Keeps the file on the list although the current scrub has not seen its damage: a disk of it is away. */
void health_keep(struct fs *fs, uint64_t inode);
void health_forget(struct fs *fs, struct txn *txn, uint64_t inode);

void health_begin_scrub(struct fs *fs);
void health_end_scrub(struct fs *fs); /* after it has read everything. May sleep. */
