/*
 * A study is a snapshot of the recent reads and of the files that they touched, on which layouts are compared.
 *
 * - A visit is a sequence of reads that goes through one file in order.
 * - A phase is a set of visits that overlap in time, directly or through other visits.
 * - A burst is all the reads between two long pauses.
 *
 * A study holds no inodes, so its picture of a file may be out of date. That can spoil a placement, but never data.
 */
#pragma once

#include "fs/fs.h"
#include "meta/sections.h"

struct studied_file {
	struct map_node node; /* by inode number */
	unsigned visits;
	const struct studied_file *predecessor; /* the file that was visited just before the last visit to this one */
	/* Set by study_load_file. A deleted file has no blocks. */
	bool loaded, movable, pinned, learned;
	uint64_t blocks, parent, group;
	uint32_t unit_blocks;
	struct sections *sections; /* NULL unless it is interleaved */
	struct bytes extents;	   /* of the first copy, which stands for all: a move lays the others out alike */
	unsigned copies;
	uint64_t devices; /* a bit for each device that holds a copy; 0 for a file with one copy */
	/* Set by plan_lay_out: the extents that the file would have after the move, and its stripe unit then. */
	struct bytes planned;
	uint32_t planned_unit_blocks;
	const struct sections *planned_sections; /* the plan's */
	uint64_t mark, marked_first; /* scratch: the file is marked while `mark` equals the study's `marks` */
};

struct studied_visit {
	struct visit visit;
	struct studied_file *file;
	uint32_t burst, phase;
	uint32_t streams; /* how many visits were under way halfway through this one */
	bool keeps_order; /* it follows the same file as the previous visit to its file did */
};

struct study {
	/* Set by the caller. */
	struct fs *fs;
	bool asked;	/* a user has asked: one occurrence is enough, and only pinned files stay */
	bool explains;	/* moves are proposed after one occurrence, only to say why they are not made */
	uint32_t owner; /* only this user's files may move, or ANY_OWNER */
	bool (*interrupted)(struct study *); /* may be NULL */

	struct studied_visit *visits;
	size_t count;
	struct map files;
	uint64_t marks;
};

/* Loads the saved visits and those still in memory. Close the study even if this fails. */
MUST_USE int study_load(struct study *study);
void study_set_visits(struct study *study, const struct visit *visits, size_t count); /* in place of study_load */
void study_close(struct study *study);

struct studied_file *study_file(struct study *study, uint64_t inode);
/* Reads the file's inode and extents, unless that has been done, and returns the file. May sleep. */
struct studied_file *study_load_file(struct study *study, struct studied_file *file);
void study_unload_file(struct studied_file *file); /* after a move, so that it is loaded again */
size_t study_phase_end(const struct study *study, size_t index);

/* Call this in every long loop, so that other tasks get the lock. Returns false once the study is interrupted. */
bool study_yield(struct study *study);
/* The drive's model from its calibration alone. A model that followed the load would make verdicts unstable. */
struct model study_model(const struct fs *fs, unsigned device);
nanos study_seek_time(const struct fs *fs); /* the time of a random access */
/* A small file takes less time to transfer than to seek to. */
uint64_t study_packable_blocks(const struct fs *fs);
/* Whether a user has said where the file lies. If `asked`, only some settings count. */
bool study_is_pinned(const struct inode *inode, bool asked);

static inline bool move_makes_group(enum move_kind kind)
{
	return kind == MOVE_STRIPE || kind == MOVE_SEPARATE;
}

int compare_numbers(const void *one, const void *other); /* of uint64_t, for qsort */

static inline bool studied_is_striped(const struct studied_file *file)
{
	return file->group || file->sections;
}

static inline uint64_t studied_inode(const struct studied_file *file)
{
	return file->node.key.low;
}
