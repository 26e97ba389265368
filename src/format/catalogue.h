/*
 * The records of a member's catalogue; store/catalogue.h says what that is. A catalogue lies in *cells*, each as large
 * as a tree node and numbered by its first block / node_blocks. A pointer to cell 0 points to nothing.
 */
#pragma once

#include "format/items.h"

enum {
	ANCHOR_BLOCK = 13, /* the first of the two; they take the last of the stamps' spare places */
	ANCHORS = 2,
	ANCHOR_PIECES = 320,
};

#define HEAD_BYTES_MAX GIB

/*
 * An anchor finds the head, which is cut into pieces of one cell each. If those are more than ANCHOR_PIECES, the list
 * of their pointers is cut into pieces in turn, and so on.
 */
struct anchor {
	struct store_time time; /* of the snapshot */
	uint64_t seconds;	/* the same by the clock, since 1970 */
	uint32_t head_bytes;
	uint16_t count;
	struct node_pointer pieces[ANCHOR_PIECES];
};

void anchor_encode(const struct anchor *anchor, const struct label *label, void *block);
MUST_USE int anchor_decode(struct anchor *anchor, const struct label *label, const void *block);

/* An index is a node that lists leaves, as a node of level 1 does in the tree. The head lists the indexes in order. */
struct index_entry {
	struct key first;
	uint64_t source; /* the checksum of the tree's node that has the same leaves, or 0 */
	struct node_pointer pointer;
	uint16_t gaps; /* how many of its leaves were left out */
};

struct catalogue_head {
	struct checkpoint state; /* the members and the lineage; its tree is empty */
	struct bytes indexes;	 /* of struct index_entry */
	struct bytes changes;	 /* what had not reached the leaves yet, as in a frame */
};

/* Appends everything but the changes, which follow it to the head's end. */
void head_encode(const struct checkpoint *state, const struct label *label, const struct bytes *indexes,
		 struct bytes *out);
MUST_USE int head_decode(struct catalogue_head *head, const struct label *label, const void *data, size_t length);
void head_free(struct catalogue_head *head);
/* The last index that starts at or before the key, or else the first. There must be one. */
size_t index_search(const struct bytes *indexes, struct key key);
