/*
 * The changes of an undo: making one name lead to an inode again or to a copy of it, and removing the names that came
 * later. Each reports what it does under the tour's current path. In a dry run they only report.
 */
#pragma once

#include "undo/contents.h"

/* Starts as zero, but for `tour`. */
struct relinker {
	struct tour *tour;
	struct bytes surplus;	     /* a stack of the names to remove */
	struct number_set settled;   /* files that have a right name, and so must not be moved any more */
	struct number_set moved;     /* in a dry run: what would have left its present place */
	struct number_set rewritten; /* files that have got their old contents back */
	struct number_set indexed;   /* the directories whose entries are in `cookies` */
	struct map cookies;	     /* by directory and inode */
	struct map copies;	     /* by the file that was copied, if that may have other names */
};

void relinker_close(struct relinker *relinker);

/* Gives `inode` that name in `directory`, and its contents of the moment. Returns 1 if the directory has changed. */
MUST_USE int relink(struct relinker *relinker, struct inode *directory, const struct past_record *name,
		    struct inode *inode);
/* The same with a copy, under a name that is free. `*copy` gets its number. In a dry run that is 0, and `directory` may
 * be NULL. */
MUST_USE int relink_copy(struct relinker *relinker, struct inode *directory, const char *name, struct inode *inode,
			 uint64_t *copy);

/* Notes that the entry is to be removed, with all below it. */
void relink_add_surplus(struct relinker *relinker, uint64_t directory, const char *name, uint64_t inode);
/* Works on the last of them, which must exist. */
MUST_USE int relink_remove_surplus(struct relinker *relinker);
/* Reports the result of work on the current path, and returns only an error that must end the job. */
MUST_USE int relink_note_result(struct relinker *relinker, int result, const struct inode *inode);
void relink_notify(const struct relinker *relinker, const struct inode *inode, const char *name); /* may sleep */
