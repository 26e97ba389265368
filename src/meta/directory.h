/*
 * A directory's entries. Each is an ITEM_ENTRY under its cookie, which gives the order of a listing, and an ITEM_NAME
 * under the hash of its name. Reading needs no mutex. To change an entry, hold the directory's `changing` mutex from
 * directory_find to the commit, and commit the directory's inode too. Link counts and times are the caller's.
 */
#pragma once

#include "meta/meta.h"

/* The result of a lookup: where the name's entry is, or where a new one would go. */
struct directory_place {
	uint64_t name_offset;
	uint64_t cookie; /* 0: there is no such entry */
	bool crowded;	 /* there is no entry, and too many names have the same hash to add one */
	struct entry_record entry;
};

/* Fills `place` also when it returns -ENOENT. -ENAMETOOLONG for a name that no entry can have. */
MUST_USE int directory_find(struct meta *meta, uint64_t directory, const char *name, struct directory_place *place);
/* The first entry whose cookie is above `*cookie`, which it updates. Or -ENOENT. */
MUST_USE int directory_next(struct meta *meta, uint64_t directory, uint64_t *cookie, struct entry_record *entry);

/* These add to `txn` and never sleep. Each is called at most once for a place. */

/* Makes the name lead to `inode`, whether or not it had an entry. `since` is that of the entry_record. */
void directory_set(struct txn *txn, struct inode *directory, const struct directory_place *place, struct inode *inode,
		   uint64_t since);
void directory_remove(struct txn *txn, struct inode *directory, const struct directory_place *place);
/* Renames an entry to a name that is free. The entry keeps its cookie, so a listing that is under way sees it once. */
void directory_rename(struct txn *txn, struct inode *directory, const struct directory_place *from,
		      const struct directory_place *to, uint64_t since);

/* Detects a loop in a walk up through the parents, which a damaged volume may have. Start with zero. */
struct ascent {
	uint64_t steps, landmark;
};

/* Call with each inode on the way. True once the walk has come back to an earlier one. */
bool ascent_loops(struct ascent *ascent, uint64_t number);
