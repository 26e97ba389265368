/* An intrusive ordered map with 128-bit keys: a treap whose priorities are a hash of the key. Zero is empty. */
#pragma once

#include "base/list.h"

struct key {
	uint64_t high, low;
};

#define KEY_FIRST ((struct key){0, 0})
#define KEY_LAST ((struct key){UINT64_MAX, UINT64_MAX})

static inline bool key_before(struct key a, struct key b)
{
	return a.high < b.high || (a.high == b.high && a.low < b.low);
}

static inline bool key_equal(struct key a, struct key b)
{
	return a.high == b.high && a.low == b.low;
}

static inline struct key key_after(struct key key)
{
	return (struct key){key.high + (key.low == UINT64_MAX), key.low + 1};
}

static inline struct key key_preceding(struct key key)
{
	return (struct key){key.high - (key.low == 0), key.low - 1};
}

static inline struct key key_min(struct key a, struct key b)
{
	return key_before(b, a) ? b : a;
}

static inline struct key key_max(struct key a, struct key b)
{
	return key_before(a, b) ? b : a;
}

/* For qsort, of structures that start with a key. */
int key_compare(const void *a, const void *b);
/* In an array of structures that start with a key and are sorted by it: how many have a key before this one. */
size_t keys_before(const struct bytes *array, size_t element_bytes, struct key key);

struct key_range {
	struct key first, last;
};

#define ALL_KEYS ((struct key_range){KEY_FIRST, KEY_LAST})

/* Whether any of an array of ranges, which are sorted and apart, has a key of `range`, which must end before KEY_LAST.
 */
bool key_ranges_overlap(const struct bytes *ranges, struct key_range range);

struct map_node {
	struct map_node *child[2];
	struct key key;
};

struct map {
	struct map_node *root;
	size_t count;
};

void map_insert(struct map *map, struct map_node *node, struct key key); /* the key must be new */
void map_remove(struct map *map, struct map_node *node);
void map_free_nodes(struct map *map); /* each must be the start of its own allocation */
struct map_node *map_find(const struct map *map, struct key key);
struct map_node *map_ceiling(const struct map *map, struct key key); /* the first at or after `key` */

/* In key order. The body must not free `item`. */
#define MAP_EACH(type, item, map, member)                                          \
	for (type *item = HOLDER(map_ceiling(map, KEY_FIRST), type, member); item; \
	     item = HOLDER(map_ceiling(map, key_after(item->member.key)), type, member))

/* Each number is the low word of a key. Zero is empty. */
struct number_set {
	struct map map;
};

void number_set_add(struct number_set *set, uint64_t number);
bool number_set_holds(const struct number_set *set, uint64_t number);
void number_set_free(struct number_set *set);
