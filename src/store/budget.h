/*
 * Reservation of metadata space. A commit cannot fail, so whoever will add items must reserve room first. A transaction
 * that is built at once calls budget_admit. One that comes later, such as writeback's, takes a credit, as a journal
 * handle does in jbd2.
 *
 * Invariant: the zones have room for the tree, the memtables and all credits, and for the new nodes that the next
 * checkpoint writes beside the old ones. A small tree has room to be rewritten whole, however loosely it is packed. A
 * large one has room for its items in tightly packed nodes, and `headroom_nodes` more. Writers are then paced so that a
 * checkpoint needs only part of the free nodes, and the leaves are repacked when those run low (pressure.h).
 */
#pragma once

#include "format/items.h"

struct store;

/* Bytes of items that are promised to its holder. Zero is none. */
struct credit {
	uint64_t bytes;
};

struct budget {
	uint64_t credited_bytes;   /* the sum of all credits */
	uint64_t unwritten_blocks; /* preallocated blocks, counted by space/; they are promised cost_of_unwritten */
	uint64_t shortfall_bytes;  /* the largest request that was refused lately */
	struct key repacked;	   /* where repacking goes on */
	unsigned repacking_laps;   /* that were begun with no new changes in between */
};

enum { HEADROOM_NODES = 16384 };

/*
 * The kinds of request. Each may use more of the emergency reserve than the one before, so on a full volume creating
 * fails first, and deleting last.
 */
enum admission {
	ADMIT_GROWTH,	/* anything new */
	ADMIT_CHANGE,	/* changes in place, which may split an extent */
	ADMIT_OWNED,	/* writing or moving blocks that a file owns; allocating them has paid for it */
	ADMIT_BARE,	/* the same without new checksums, so the tree never outgrows what was paid for */
	ADMIT_DELETION, /* may use the whole reserve */
};

/* While metadata is short, a write leaves no unwritten extent shorter than this: it fills the gap with zeros. */
enum { UNWRITTEN_BLOCKS_MIN = 256 };

/* The most that each change adds to the tree and the memtables, in bytes. */
enum {
	COST_INODE = 2 * ITEM_OVERHEAD + INODE_VALUE_MAX + BACKLOG_VALUE_BYTES,
	COST_ENTRY = 2 * ITEM_OVERHEAD + ENTRY_VALUE_MAX + NAME_VALUE_BYTES,
	COST_PAST = 2 * ITEM_OVERHEAD + PAST_VALUE_MAX + EXPIRY_VALUE_BYTES,
	COST_EXTENT = 2 * ITEM_OVERHEAD + EXTENT_VALUE_BYTES + RMAP_VALUE_BYTES, /* with its rmap item */
	COST_REGION = ITEM_OVERHEAD + REGION_VALUE_BYTES,
	COST_LOST = ITEM_OVERHEAD + LOST_VALUE_BYTES,
	COST_GROUP_MEMBER = 2 * ITEM_OVERHEAD + COLUMN_VALUE_BYTES + GROUP_VALUE_MAX,
	/* Changing the middle of an extent makes three of one, and may retain the old blocks. */
	COST_SPLIT = 3 * COST_EXTENT + ITEM_OVERHEAD + RETAINED_VALUE_BYTES + 2 * COST_REGION + COST_INODE,
	/* A block's checksum and its intent, with their shares of the items around them. */
	COST_SUM = 2 * SUM_BYTES + 1,
	/* A run's first checksum and summary may lie far from the others in their items. It starts an intent too. */
	COST_SUMS_RUN = 3 * ITEM_OVERHEAD + 2 * SUMS_VALUE_MAX,
};

/* What is promised to so many more unwritten blocks: all that writing them in any order leaves behind. */
uint64_t cost_of_unwritten(const struct store *store, uint64_t blocks);
uint64_t cost_of_preallocation(const struct store *store, uint64_t blocks, unsigned copies); /* with their extents */
uint64_t cost_of_xattr(size_t value_length);

/*
 * Asks for room for `bytes` of new items, before a transaction is built. Sleeps while the checkpointer is behind.
 * Returns -EROFS, the store's failure, or -ENOSPC, which fs_make_room may cure.
 */
MUST_USE int budget_admit(struct store *store, uint64_t bytes, enum admission admission);
/* Whether there is room for an optional change, such as a new atime. Never sleeps. */
bool budget_has_room(const struct store *store);

/* Whether budget_admit would succeed, leaving aside its wait for the checkpointer. Never sleeps. */
bool budget_allows(const struct store *store, uint64_t bytes, enum admission admission);

/* credit_take is budget_admit, and adds the bytes to the credit. The other credit functions never sleep. */
MUST_USE int credit_take(struct store *store, struct credit *credit, uint64_t bytes, enum admission admission);
/* Sets the credit's size without checking for room. */
void credit_resize(struct store *store, struct credit *credit, uint64_t bytes);
struct credit credit_split(struct credit *from, uint64_t bytes);
void credit_merge(struct credit *into, struct credit *from); /* empties `from` */
void credit_return(struct store *store, struct credit *credit);

/* Whether a request was refused since budget_take_shortfall was last called. */
bool budget_is_short(const struct store *store);
uint64_t budget_take_shortfall(struct store *store); /* the bytes of the largest */
/* How many nodes the zones must gain for a request to fit. 0 if it will once writeback has returned its credits. */
uint64_t budget_nodes_lacking(const struct store *store, uint64_t bytes);
/*
 * How many nodes the zones should have if `more_bytes` of items were added. That includes room for the next checkpoint,
 * the reserve, and a margin that keeps a steady volume from growing and shrinking by turns.
 */
uint64_t budget_nodes_wanted(const struct store *store, uint64_t more_bytes);
/* The fewest with which files could then still be deleted, and so more room be made. */
uint64_t budget_nodes_least(const struct store *store, uint64_t more_bytes);
