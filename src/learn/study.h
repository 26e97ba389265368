/*
 * The history in memory, with what is known of its files, for as long as layouts are being judged. A phase is visits
 * that overlap in time, directly or through others. A study holds no inode, so what it says may be out of date; that
 * can spoil a placement, never data.
 */
#pragma once

#include "fs/fs.h"

struct studied_file {
	struct map_node node; /* by inode number */
	unsigned visits;
	const struct studied_file *predecessor; /* visited just before its last visit */
	/* From study_describe. A file that is gone has no blocks. */
	bool described, movable, learned;
	uint64_t blocks, parent, group;
	uint32_t unit_blocks;
	struct bytes extents; /* of its first copy, which stands for all: a move lays the others out alike */
	unsigned copies;
	uint64_t devices; /* if it has several, a bit for each that they lie on */
	/* From plan_lay_out: the extents that it would have, if any, and the unit of its group then. */
	struct bytes planned;
	uint32_t planned_unit_blocks;
	uint64_t mark, marked_first; /* for whoever goes through the visits */
};

struct studied_visit {
	struct visit visit;
	struct studied_file *file;
	uint32_t run, phase;
	uint32_t streams; /* visits under way at its middle */
	bool keeps_order; /* it follows the same file as the last visit to its own did */
};

struct study {
	/* Set by the caller. */
	struct fs *fs;
	bool asked;			     /* by a user, who may have anything moved again that is not pinned */
	uint32_t owner;			     /* only this user's files may move, or ANY_OWNER */
	bool (*interrupted)(struct study *); /* may be NULL */

	struct studied_visit *visits;
	size_t count;
	struct map files;
	uint64_t marks, work;
};

/* From the saved visits and those of the history. Close it even if this fails. */
MUST_USE int study_load(struct study *study);
void study_take(struct study *study, const struct visit *visits, size_t count); /* instead, from these */
void study_close(struct study *study);

struct studied_file *study_file(struct study *study, uint64_t inode);
/* Looks the file up, once, and returns it. May sleep. */
struct studied_file *study_describe(struct study *study, struct studied_file *file);
void study_forget(struct studied_file *file); /* its description, after a move */
size_t study_phase_end(const struct study *study, size_t index);

/* Call it in every long loop: it lets others have the lock. False once the study is interrupted. */
bool study_goes_on(struct study *study);
/* By the calibration alone: a model that followed the load would make verdicts come and go. */
struct model study_model(const struct study *study, unsigned device);
nanos study_seek_time(const struct study *study); /* to an unrelated place */
/* A small file takes less time to transfer than to seek to. */
uint64_t study_small_blocks(const struct study *study);
/* Whether no policy keeps the learner, or a user who has asked, from moving it. */
bool study_may_move(const struct study *study, const struct inode *inode);

static inline uint64_t studied_inode(const struct studied_file *file)
{
	return file->node.key.low;
}
