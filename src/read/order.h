/*
 * The order in which small files were read, until the learner saves it. An entry is only an inode number, in three or
 * four bytes, so this holds millions where the visits hold thousands. Zero is empty. Nothing here sleeps.
 */
#pragma once

#include "base/list.h"
#include "format/items.h"

/* The entries take at most a quarter of the cache's size again, and at most this. Then the oldest are dropped. */
#define ORDER_BYTES_MAX (64 * MIB)

struct read_order {
	const bool *unwanted; /* nothing is noted while this is NULL or true */
	struct list pieces;   /* of ORDER_PER_ITEM entries each, encoded */
	uint64_t bytes;	      /* that the pieces take */
	struct order_record latest;
};

void order_note(struct read_order *order, uint64_t inode, uint64_t cache_bytes);
uint64_t order_count(const struct read_order *order);
bool order_take(struct read_order *order, struct order_record *oldest); /* false if it is empty */
void order_free(struct read_order *order);
