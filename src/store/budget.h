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
	uint64_t credited_bytes;
	uint64_t shortfall_bytes; /* the largest request that was refused lately */
};

enum admission {
	ADMIT_GROWTH,	/* anything new */
	ADMIT_PROMISED, /* writes to blocks that a file already has, and changes in place */
	ADMIT_DELETION, /* may use the last slack */
};

/* The most that each change adds to the tree, in bytes. */
enum {
	COST_SUM = 8,					      /* a block's checksum */
	COST_SUMS_ITEM = ITEM_OVERHEAD + 2 + 4 * SUMS_BLOCKS, /* which may be far from the others in its item */
	COST_NEW_BLOCK = 104,				      /* an extent and an owner of its own */
	COST_NEW_RUN = 256,				      /* splitting an extent, and the inode */
	COST_UNWRITTEN_BLOCK = 12, /* its checksum, and a share of the extents that writing will split off */
	COST_EXTENT = 128,
	COST_SPLIT = 512,
	COST_MOVE = 256,
	COST_GROUP_MEMBER = 256,
	COST_ENTRY = 2 * ITEM_OVERHEAD + sizeof(struct entry_record) + sizeof(struct name_record),
	COST_INODE = ITEM_OVERHEAD + sizeof(struct inode_record),
};

uint64_t cost_of_xattr(size_t value_length);

/*
 * Asks for room for `bytes` of new items, before a transaction is built. Sleeps while the checkpointer is behind.
 * Returns -EROFS, the store's failure, or -ENOSPC, which fs_make_room may cure.
 */
MUST_USE int budget_admit(struct store *store, uint64_t bytes, enum admission admission);
/* Whether a change in place that can as well be left out is welcome now. Never sleeps. */
bool budget_has_room(const struct store *store);

/* budget_admit, and adds the bytes to the credit. None of the others sleeps. */
MUST_USE int credit_take(struct store *store, struct credit *credit, uint64_t bytes, enum admission admission);
/* Makes it so large without asking: for what was admitted before, perhaps by an earlier mount. */
void credit_resize(struct store *store, struct credit *credit, uint64_t bytes);
struct credit credit_split(struct credit *from, uint64_t bytes);
void credit_merge(struct credit *into, struct credit *from); /* empties `from` */
void credit_return(struct store *store, struct credit *credit);

/* Whether a request was refused since budget_take_shortfall was last called. */
bool budget_is_short(const struct store *store);
/*
 * How many nodes to add so that the refused requests fit, with a margin; 0 if they will once the credits other than
 * `lasting` are returned.
 */
uint64_t budget_take_shortfall(struct store *store, const struct credit *lasting);
/* Nodes that the tree, the tables and the credits need, with room for the tree's successor and for deletions. */
uint64_t budget_nodes_needed(const struct store *store);
