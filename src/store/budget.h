/*
 * The accounts of metadata space. Committing cannot fail, so whoever will add items asks here first: for a transaction
 * that is built at once with budget_admit, and for one that comes later, such as writeback's, with a credit.
 *
 * Invariant: the tree, the tables and all credits together fit the zones, beside the tree's successor.
 */
#pragma once

#include "format/items.h"

struct store;

/* Bytes of items that are promised to its holder. Zero is none. */
struct credit {
	uint64_t bytes;
};

struct budget {
	uint64_t credited_bytes;   /* all credits, */
	uint64_t unwritten_blocks; /* and beside them COST_UNWRITTEN_BLOCK for each of these */
	uint64_t shortfall_bytes;  /* the largest request that was refused lately */
};

/* Each leaves less slack than the one before, so each still works when the one before is refused. */
enum admission {
	ADMIT_GROWTH,	/* anything new */
	ADMIT_CHANGE,	/* changes in place, which may split an extent */
	ADMIT_OWNED,	/* writing or moving blocks that a file has, which was paid for when it got them */
	ADMIT_BARE,	/* the same with no new checksums: the tree ends up no larger than was paid for */
	ADMIT_DELETION, /* may use the last slack */
};

/* While metadata is short, a write leaves no unwritten extent shorter than this: it fills the gap with zeros. */
enum { UNWRITTEN_BLOCKS_MIN = 64 };

/* The most that each change adds to the tree and the tables, in bytes. */
enum {
	COST_INODE = 2 * ITEM_OVERHEAD + INODE_VALUE_MAX + NEED_VALUE_BYTES,
	COST_ENTRY = 2 * ITEM_OVERHEAD + ENTRY_VALUE_MAX + NAME_VALUE_BYTES,
	COST_EXTENT = 2 * ITEM_OVERHEAD + EXTENT_VALUE_BYTES + OWNER_VALUE_BYTES, /* with its owner */
	COST_REGION = ITEM_OVERHEAD + REGION_VALUE_BYTES,
	COST_LOST = ITEM_OVERHEAD + LOST_VALUE_BYTES,
	COST_GROUP_MEMBER = 2 * ITEM_OVERHEAD + COLUMN_VALUE_BYTES + GROUP_VALUE_MAX,
	/* Changing the middle of an extent makes three of one. */
	COST_SPLIT = 3 * COST_EXTENT + 2 * COST_REGION + COST_INODE,
	/* A block's checksum and its intent, with their shares of the items around them. */
	COST_SUM = 2 * SUM_BYTES + 1,
	/* The first of a run may lie far from the others in its item, and starts an intent. */
	COST_SUMS_RUN = 2 * ITEM_OVERHEAD + SUMS_VALUE_MAX,
	/* What writing an unwritten block leaves behind: its share of the splits, and its checksum. */
	COST_UNWRITTEN_SPLITS = (2 * COST_EXTENT + UNWRITTEN_BLOCKS_MIN - 1) / UNWRITTEN_BLOCKS_MIN,
	/* The splits count twice, since one that is made leaves as many unwritten blocks as there were. */
	COST_UNWRITTEN_BLOCK = SUM_BYTES + 2 * COST_UNWRITTEN_SPLITS,
};

uint64_t cost_of_preallocation(uint64_t blocks);
uint64_t cost_of_xattr(size_t value_length);

/*
 * Asks for room for `bytes` of new items, before a transaction is built. Sleeps while the checkpointer is behind.
 * Returns -EROFS, the store's failure, or -ENOSPC, which fs_make_room may cure.
 */
MUST_USE int budget_admit(struct store *store, uint64_t bytes, enum admission admission);
/* Whether a change in place that can as well be left out is welcome now. Never sleeps. */
bool budget_has_room(const struct store *store);

/* What budget_admit would say now, were the checkpointer not behind. Never sleeps. */
bool budget_allows(const struct store *store, uint64_t bytes, enum admission admission);
void budget_set_unwritten(struct store *store, uint64_t blocks);

/* budget_admit, and adds the bytes to the credit. None of the others sleeps. */
MUST_USE int credit_take(struct store *store, struct credit *credit, uint64_t bytes, enum admission admission);
/* Makes it so large without asking. */
void credit_resize(struct store *store, struct credit *credit, uint64_t bytes);
struct credit credit_split(struct credit *from, uint64_t bytes);
void credit_merge(struct credit *into, struct credit *from); /* empties `from` */
void credit_return(struct store *store, struct credit *credit);

/* Whether a request was refused since budget_take_shortfall was last called. */
bool budget_is_short(const struct store *store);
/* How many nodes to add so that the refused requests fit; 0 if they will once writeback has returned its credits. */
uint64_t budget_take_shortfall(struct store *store);
/*
 * The nodes that the zones should have with `more_bytes` of items: the tree, its successor and the slack, and a margin
 * that keeps a steady volume from growing and shrinking by turns.
 */
uint64_t budget_nodes_wanted(const struct store *store, uint64_t more_bytes);
