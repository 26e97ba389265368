/* Everything that the checker can find wrong, with its repair. fsck.platterfs(8) lists the same rows. */
#pragma once

#include "base/base.h"

/* X(symbol, name, whether repair may lose or move something and so needs consent, complaint, repair) */
#define PROBLEMS(X)                                                                                                 \
	X(LABEL, "label", false, "a label is damaged", "rewrite it from its copy")                                  \
	X(WIPED, "wiped", true, "a disk's signature was erased", "restore it")                                      \
	X(OVERWRITTEN, "overwritten", true, "the start of a disk was overwritten", "take the disk back")            \
	X(STAMP, "stamp", false, "a stamp is damaged", "rewrite it")                                                \
	X(SLOT, "slot", false, "a checkpoint slot is damaged", "rewrite it from another")                           \
	X(LOG, "log", true, "the log is damaged", "drop the rest of it")                                            \
	X(LOG_COPY, "log-copy", false, "one copy of the log cannot be read", "take its changes from the other")     \
	X(NODE_COPY, "node-copy", false, "one copy of a tree node is damaged", "rewrite it from its twin")          \
	X(NODE_LOST, "node-lost", true, "a tree node is destroyed", "salvage what lay below it")                    \
	X(TREE_ORDER, "tree-order", true, "a tree node is out of place", "rebuild the tree from its leaves")        \
	X(NODE_BITMAP, "node-bitmap", false, "the bitmap of tree nodes is wrong", "correct it")                     \
	X(TREE_BYTES, "tree-bytes", false, "the tree's size is wrong", "correct it")                                \
	X(ITEM, "item", true, "an item makes no sense", "remove it")                                                \
	X(ITEM_STRAY, "item-stray", true, "an item belongs to nothing that can have it", "remove it")               \
	X(VOLUME_LOST, "volume-lost", false, "the volume's record is missing", "rebuild it and the name indexes")   \
	X(VOLUME_COUNTS, "volume-counts", false, "the volume's counts are wrong", "correct them")                   \
	X(INODE_LOST, "inode-lost", true, "its inode is missing", "make one that only the volume's owner can use")  \
	X(INODE_COUNTS, "inode-counts", false, "its counts are wrong", "correct them")                              \
	X(INODE_NUMBERS, "inode-numbers", false, "it would give out inode numbers that are taken", "withdraw them") \
	X(SIZE, "size", true, "it has data past its size", "raise the size")                                        \
	X(PAST, "undo-record", false, "what is kept for undo is recorded wrongly", "correct the records")           \
	X(ORPHAN, "orphan", false, "it is in use, but marked for deletion", "remove the mark")                      \
	X(EXTENT_LOST, "extent-lost", true, "an extent is missing", "restore it from the reverse map")              \
	X(EXTENT_OVERLAP, "extent-overlap", true, "two extents map the same offset", "shorten the second")          \
	X(EXTENT_OUTSIDE, "extent-outside", true, "an extent lies on no disk of the volume", "remove it")           \
	X(COPIES, "copies", true, "two copies of a block disagree, or lie on one device",                           \
	  "drop one, to be made again")                                                                             \
	X(BACKLOG, "need", false, "the record of the copies that it lacks is wrong", "correct it")                  \
	X(SPACE_SHARED, "space-shared", true, "it shares blocks that are not provably its own", "take them away")   \
	X(SPACE_LEAKED, "space-leaked", false, "blocks are taken, but no file has them", "free them")               \
	X(RMAP, "owner", false, "an extent is not in the reverse map", "add it")                                    \
	X(REGION, "region", false, "a region's counts are wrong", "correct them")                                   \
	X(CATALOGUE, "catalogue", false, "the blocks that a disk's catalogue holds are recorded wrongly",           \
	  "build the catalogues again")                                                                             \
	X(MIRRORS_LOST, "metadata-lost", true, "no disk with the metadata is here",                                 \
	  "make it anew from the catalogues, without the absent disks")                                             \
	X(DATA_LOST, "data-lost", true, "it has lost data", "make reads of that fail until it is written again")    \
	X(DATA_UNVERIFIED, "data-unverified", true, "it has data without checksums on a disk without a catalogue",  \
	  "keep that as it is")                                                                                     \
	X(DATA_COPY, "data-copy", false, "one copy of its data was overwritten", "rewrite it from another")         \
	X(DATA_HIT, "data-hit", false, "its data was overwritten", "list the file as damaged")                      \
	X(DATA_UNCHECKED, "data-unchecked", false, "data with no checksum may have been overwritten", "leave it")   \
	X(SUMS, "sums", false, "it has checksums for blocks that hold no data", "remove them")                      \
	X(SUMMARY, "summary", false, "a summary does not match its checksums", "remove it")                         \
	X(SYMLINK, "symlink", true, "the link's target is incomplete", "make it an empty file")                     \
	X(XATTR, "xattr", true, "an extended attribute is incomplete", "remove it")                                 \
	X(XATTR_INDEX, "xattr-index", false, "an extended attribute cannot be looked up", "index it")               \
	X(ENTRY_DANGLING, "entry-dangling", true, "an entry names a file that is gone", "remove the entry")         \
	X(ENTRY_TYPE, "entry-type", false, "an entry has the wrong file type", "correct it")                        \
	X(ENTRY_REPEATED, "entry-repeated", true, "two entries have one name", "remove the second")                 \
	X(NAME_INDEX, "name-index", false, "its name index disagrees with its entries", "correct the index")        \
	X(DIRECTORY_LINK, "directory-link", true, "an entry gives a directory a second parent, or makes a loop",    \
	  "remove the entry")                                                                                       \
	X(UNREACHABLE, "unreachable", true, "no directory holds it", "link it into lost+found")                     \
	X(GROUP, "group", false, "a stripe group and its members disagree", "keep the members that both agree on")

#define PROBLEM_SYMBOL(symbol, name, needs_consent, complaint, repair) PROBLEM_##symbol,
enum problem { PROBLEMS(PROBLEM_SYMBOL) PROBLEM_COUNT };

struct problem_row {
	const char *name;
	bool needs_consent;
	const char *complaint, *repair;
};

extern const struct problem_row problem_rows[PROBLEM_COUNT];
