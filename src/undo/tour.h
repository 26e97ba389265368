/* What the jobs of undo/ share: a depth-first tour of the names that directories have and have had. */
#pragma once

#include "undo/undo.h"

#include <unistd.h>

enum { NAMES_PER_STEP = 64 };

/* One directory of the tour. Its records come first, oldest first, and then its entries. */
struct level {
	uint64_t directory;
	uint64_t moment, cookie; /* how far it has come */
	uint64_t end_cookie;	 /* entries that are added later are left out */
	size_t path_length;

	struct past_place came_by; /* for a purge: the record that led to it, or zero */

	/* For restoring. */
	uint64_t target; /* the directory that gets the names */
	struct map done; /* the names that a record has settled */
	struct timespec mtime;
};

struct tour {
	struct job job;
	struct undo_request request;
	struct undo_totals totals;
	uint64_t visited;    /* names so far */
	struct bytes names;  /* of char *: the parts of the request's path */
	struct bytes levels; /* a stack of struct level */
	struct bytes path;   /* of the current name, below the request's; no terminator */
};

/* Allocates `bytes` of zeros that start with a tour. */
void *tour_create(struct fs *fs, const struct job_type *type, size_t bytes, const struct undo_request *request);
void tour_close(struct tour *tour);

static inline size_t tour_depth(const struct tour *tour)
{
	return ARRAY_COUNT(struct level, &tour->levels);
}

static inline size_t tour_name_count(const struct tour *tour)
{
	return ARRAY_COUNT(char *, &tour->names);
}

const char *tour_name(const struct tour *tour, size_t index);
struct level *tour_top(const struct tour *tour); /* valid until the next tour_enter */
/* Goes down into the directory at the current path, with the records after `moment`. */
struct level *tour_enter(struct tour *tour, const struct inode *directory, uint64_t moment);
void tour_leave(struct tour *tour);
/* The directory's next name. A present entry comes as a record whose `until` is 0. -ENOENT at the end. */
MUST_USE int tour_next(struct tour *tour, struct level *level, struct past_record *name);
void tour_set_path(struct tour *tour, size_t length, const char *name); /* cuts it to `length`, and adds the name */

/* Counts the event, and with `shows` makes a finding for the current path. `inode` may be NULL. */
void tour_report(struct tour *tour, struct undo_finding finding, const struct inode *inode, bool shows);

bool tour_owns(const struct tour *tour, const struct inode *inode); /* or is privileged */
/* These give 0 or -EACCES. An owner may do anything, as after a chmod. */
MUST_USE int tour_may(struct tour *tour, struct inode *inode, unsigned wanted);
/* To see, add or remove the name of `inode` in `directory`, a user must be able to read and write both. */
MUST_USE int tour_may_change(struct tour *tour, struct inode *directory, struct inode *inode);
/* To search that directory and all above it. -EXDEV if it lies outside the request's `top`. */
MUST_USE int tour_may_reach(struct tour *tour, uint64_t directory);
/* To use `inode` by that name. An old name leads nobody but the owner to what was moved out of their reach. */
MUST_USE int tour_may_follow(struct tour *tour, const struct past_record *name, const struct inode *inode);

/* inode_get, but an orphan gives -ESTALE too, and after an error `*inode` is NULL. */
MUST_USE int tour_get(struct tour *tour, uint64_t number, struct inode **inode);
void tour_put(struct tour *tour, struct inode *inode);
