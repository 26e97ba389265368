/*
 * A merge goes through the tree in the order of the keys, and old leaves lie all over the zones. So the nodes that it
 * will need next are read beforehand, a window at a time and in disk order, and are kept in memory.
 */
#pragma once

#include "store/memtable.h"

struct store;

enum { LOOKAHEAD_NODES = 256 };

/* Zero is empty. */
struct lookahead {
	struct bytes pinned; /* of struct node * */
	struct key end;	     /* the window has the leaves for the keys before this */
};

/*
 * Moves the window to the next leaves of `tree` from `first` on that have a change or a touch. If one cannot be read
 * this returns the error, and `end` is then KEY_LAST.
 */
MUST_USE int lookahead_advance(struct lookahead *window, struct store *store, const struct checkpoint *tree,
			       const struct memtable *changes, struct key first);
void lookahead_release(struct lookahead *window, struct store *store);
