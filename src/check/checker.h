/*
 * What fsck's passes share.
 *
 * Every pass repairs what it finds, but only in a table that lies over the store. So later passes see a consistent
 * volume, and a read-only run reports exactly what a repair would do. One checkpoint at the end makes all repairs
 * durable, or none, unless they need more nodes than are free; see item_rescue.
 *
 * The tree may be far larger than memory. So passes read it in key order, and sort in a table whatever they need in
 * another order. Only damage is looked up out of order. Outside the tables fsck keeps a few words for each node at
 * most.
 */
#pragma once

#include "check/check.h"
#include "check/problems.h"
#include "check/table.h"
#include "format/extent.h"
#include "store/repairs.h"
#include "store/store.h"

#include <limits.h>
#include <sys/stat.h>

/* Numbers from here on count as damage. No volume lives long enough to reach them, and they are far from overflow. */
#define ID_LIMIT (ID_MAX / 4)
#define COOKIE_LIMIT (ID_MAX / 4)

/* A repair that overwrites blocks directly, and not through the tree. */
struct patch {
	uint64_t address;
	uint32_t blocks;
	uint64_t from;	/* the address of a good copy, */
	void *contents; /* unless this is set */
};

struct checker {
	struct store store;
	int error;	    /* a read has failed; later findings mean nothing, and nothing is repaired */
	struct spill spill; /* its error counts likewise */
	struct table findings;
	bool needs_consent;   /* the repair of some finding may lose or move something */
	struct table repairs; /* changes to items */
	struct bytes patches;
	struct bytes lost;    /* of struct key_range, sorted: the keys that destroyed nodes covered */
	struct table removed; /* the keys of invalid items that were removed */
	struct item scratch;  /* for a lookup whose item is used at once, or not at all */

	/* The members that something was written over: anywhere, for all that is known, or only at their ends. */
	uint64_t overwritten, ends_overwritten;
	bool unmountable;
	uint64_t unverified; /* the members with data that an adoption keeps only at the owner's word */

	struct volume_record volume;
	bool volume_lost;
	bool uses_keep; /* some inode has `keep`, or has to do with a record for undo */
	uint64_t highest_id;
	struct table recreated;	     /* the inodes whose records fsck made up; wrong counts in them are not reported */
	struct table dropped;	     /* for each inode, the blocks that repairs have taken from its extents */
	struct table links;	     /* see links.c */
	struct table with_lost_data; /* the inodes that this check has found to have lost data */
	uint64_t damaged_listed;     /* files on the list of damaged files, or offered to it; 0 until counted */
	uint64_t blocks_used;

	/* See salvage.c. */
	struct table leaves;
	struct tree_repairs tree;
	struct bytes inner_nodes; /* of pointers to struct node, pinned */
	struct node_pointer recorded_root;
	uint8_t recorded_levels;
};

static inline bool checker_failed(const struct checker *checker)
{
	return checker->error || checker->spill.error;
}

/* problems.c. found() notes a problem of `inode`, or of none if that is 0. Paths are looked up after the last pass. */

void found(struct checker *checker, enum problem problem, uint64_t inode, const char *format, ...) PRINTF_LIKE(4);
/* Builds the path backwards from the end of `buffer`. NULL if there is none, or it is too long. */
const char *path_of(struct checker *checker, uint64_t number, char buffer[PATH_MAX]);
void findings_report(struct checker *checker, const struct check_settings *settings, bool repaired,
		     struct check_result *result);

/* access.c: the store as repaired so far. */

/* Those with an offset from `first` to `last`. */
static inline struct key_range items_between(enum item_type type, uint64_t id, uint64_t first, uint64_t last)
{
	return (struct key_range){item_key(type, id, first), item_key(type, id, last)};
}

static inline struct key_range items_of(enum item_type type, uint64_t id)
{
	return items_between(type, id, 0, UINT64_MAX);
}

static inline struct key_range items_in_area(enum item_type type)
{
	return (struct key_range){item_key(type & 0xf0, 0, 0), item_key(type | 0x0f, ID_MAX, UINT64_MAX)};
}

/* These three return `item`; or NULL if there is none, or a read has failed. */
struct item *item_first(struct checker *checker, struct key_range range, struct item *item);
struct item *item_following(struct checker *checker, struct key_range range, struct item *item);
struct item *item_find(struct checker *checker, struct key key, struct item *item);
void item_put(struct checker *checker, struct item_view item);
/*
 * item_put for an item that a second run could not find again once the tree is mended. It also goes into the store's
 * memtable, as far as memory allows, and so into the first checkpoint of a repair that takes several.
 */
void item_rescue(struct checker *checker, struct item_view item);
void item_remove(struct checker *checker, struct key key);
void item_remove_all(struct checker *checker, struct key_range range);
bool node_was_lost(const struct checker *checker, struct key key); /* the one that would hold this key */
bool item_was_lost(struct checker *checker, struct key key);	   /* with its node, or because it was invalid */

/* Declares `item`. The body may put and remove items. The walk goes on after `item.key`. */
#define ITEM_EACH(checker, item, range)                                                           \
	for (struct item item, *item##_found = item_first(checker, range, &(item)); item##_found; \
	     item##_found = item_following(checker, range, &(item)))

/* Decodes the item with that key into `record`. False if there is no such item, or it is invalid. */
#define RECORD_FIND(checker, key, codec, record) \
	(item_find(checker, key, &(checker)->scratch) && !codec##_decode(record, &(checker)->scratch))

/* The same for a record that counts as all zero while there is none. */
#define RECORD_LOAD(checker, key, codec, record) \
	(RECORD_FIND(checker, key, codec, record) ? (void)0 : (void)memset(record, 0, sizeof *(record)))

#define RECORD_PUT(checker, key, codec, record)                                              \
	do {                                                                                 \
		struct item encoded_;                                                        \
		codec##_encode(record, &encoded_);                                           \
		item_put(checker, (struct item_view){key, encoded_.length, encoded_.value}); \
	} while (0)

/* Decodes an item that check_items has found valid. */
#define RECORD_OF(codec, record, item) ASSERT(codec##_decode(record, item) == 0)

struct checked_inode {
	uint64_t number;
	struct inode_record record;
};

/* Declares `inode`, and walks through the inodes in order. Its record is a copy, which repairs leave as it was. */
#define INODE_EACH(checker, inode) for (struct checked_inode inode = {0}; inode_following(checker, &(inode));)

bool inode_following(struct checker *checker, struct checked_inode *inode);
bool inode_find(struct checker *checker, uint64_t number, struct inode_record *record);
void inode_replace(struct checker *checker, uint64_t number, const struct inode_record *record);
bool inode_is_orphan(struct checker *checker, uint64_t number);
bool inode_was_recreated(struct checker *checker, uint64_t number);
bool entry_find(struct checker *checker, uint64_t directory, uint64_t cookie, struct entry_record *entry);
/* Sets `flag` in an inode that has items of that type. Returns whether a missing flag is a problem to report. */
bool inode_lacked_flag(struct checker *checker, uint64_t number, enum item_type type, uint32_t flag);
/* The first extent of that copy's map that ends after `logical`. */
bool extent_find_in(struct checker *checker, uint64_t inode, unsigned copy, uint64_t logical, struct extent *extent);
/* The first blocks from `logical` on that any of those maps has. */
bool extent_find(struct checker *checker, uint64_t inode, unsigned maps, uint64_t logical, struct extent *extent);
uint64_t count_blocks(struct checker *checker, uint64_t number, unsigned maps); /* that any of those maps has */
bool lies_on_member(const struct checker *checker, uint64_t address);
void region_put(struct checker *checker, uint64_t start, struct region_record region); /* or removes an empty one */
bool rmap_has(struct checker *checker, const struct rmap_record *wanted); /* the reverse map has exactly this */
void extent_put(struct checker *checker, uint64_t inode, const struct extent *extent);

/* salvage.c */

/* A leaf that is intact. With `only_lost` it counts only for the keys that destroyed nodes covered. */
void salvage_offer(struct checker *checker, const struct node_header *header, const void *node, bool only_lost);
/* Makes a tree of the leaves that were offered, and shows it. They stay in use until the repair is durable. */
void salvage_tree(struct checker *checker);
/* Whether the store has the salvaged tree, if there is one, or the tree that its checkpoint records. */
void salvage_show(struct checker *checker, bool salvaged);
void salvage_free(struct checker *checker);

/* links.c */

struct hard_link {
	uint64_t directory, cookie;
	uint8_t type; /* mode >> 12 */
};

struct entry_counts {
	uint64_t entries;
	uint32_t subdirectories;
};

/*
 * Lists the links. `doubts` gets the keys of the entries that need a closer look, each with the true type of its inode,
 * or 0 if that is gone. They are the entries with another type, and those that may give a directory a second parent.
 */
void links_gather(struct checker *checker, struct table *doubts);
void link_add(struct checker *checker, uint64_t inode, struct hard_link link);
void link_remove(struct checker *checker, uint64_t inode, uint64_t directory, uint64_t cookie);
/* False if the inode has none. The directory is 0 then, but the root is its own parent. */
bool link_first(struct checker *checker, uint64_t inode, struct hard_link *link);
uint32_t link_count(struct checker *checker, uint64_t inode);
struct entry_counts count_entries(struct checker *checker, uint64_t directory);

/* The passes, in their order. */

void check_members(struct checker *checker);
void check_nodes(struct checker *checker);
void check_items(struct checker *checker);
void check_lost_extents(struct checker *checker);
void check_inodes(struct checker *checker);
void check_distrusted(struct checker *checker);
void check_copies(struct checker *checker);
void check_space(struct checker *checker);
void check_lost_data(struct checker *checker);
void check_files(struct checker *checker);
void check_sums(struct checker *checker);
void check_xattrs(struct checker *checker);
void check_groups(struct checker *checker);
void check_past(struct checker *checker);
void check_directories(struct checker *checker);
void check_counts(struct checker *checker);
void check_kept_totals(struct checker *checker);
void check_policies(struct checker *checker);
void check_backlog(struct checker *checker);
void list_lost_data(struct checker *checker);
void check_overwritten(struct checker *checker);
void check_catalogues(struct checker *checker);

/* space.c, once check_space has run: a bit for each block of the region that a file or the metadata has. */
void region_list_taken(struct checker *checker, uint64_t start, uint64_t taken[REGION_BLOCKS / 64]);
/* Sets the bits of those blocks from `address` on that lie in the region. */
void region_take(uint64_t taken[REGION_BLOCKS / 64], uint64_t start, uint64_t address, uint64_t blocks);
/* Sets the extent's bits, unless one of them is set already. */
bool region_claim(uint64_t taken[REGION_BLOCKS / 64], const struct extent *extent);

/* adopt.c: for a store that is read from catalogues. The first comes before the passes, and the second after them. */
void adoption_begin(struct checker *checker);
/* Without `writes` it only finds out whether the adoption would be refused. */
MUST_USE int adoption_finish(struct checker *checker, const struct check_settings *settings, bool writes,
			     struct error *error);

/* damage_list.c, once the paths are known. Adds the record's blocks to those that the file is listed with. */
void list_as_damaged(struct checker *checker, uint64_t inode, struct damage_record *record);

/* lost.c: call when a repair takes an extent from a file. Blocks that no other copy has must then not read as zeros. */
void extent_dropped(struct checker *checker, uint64_t inode, const struct extent *extent);
void blocks_dropped(struct checker *checker, uint64_t inode, uint64_t blocks); /* only counts them */

/* inodes.c: a new inode with no links that belongs to the root directory's owner. */
struct inode_record inode_blank(struct checker *checker, uint32_t type);
