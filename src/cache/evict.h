/*
 * Which cached block to drop. Each has a worth M + wN: M is its recency, N stands for the time it took to reach on
 * the disk. The least worth goes. With a weight w of 0 that is LRU; otherwise it is the access-time-aware cache (ATCA).
 *
 * No weight suits every workload and cache size, so ATCA tries several. Each has a shadow: a miniature cache of keys
 * without data, which sees a sample of the blocks and adds up the disk time that its misses would have taken. The real
 * cache starts as LRU, and follows the shadow that has lately been cheapest.
 */
#pragma once

#include "base/map.h"

#define EVICT_TYPICAL_ACCESS (8 * MILLISECOND) /* for a block whose access time is not known */

enum cache_policy { CACHE_ATCA, CACHE_LRU };

enum { EVICT_CLASSES = 16, EVICT_SHADOWS = 5 };
enum { SHADOW_KEYS_MAX = 4096 }; /* whatever the cache's size: 1.6 MiB for all shadows */

struct evict_entry {
	struct link link;
	uint64_t stamp;
	uint8_t cost_class;
};

/* Entries of one class age alike, so each class is an LRU list, and the least worth is at the head of one of them. */
struct ranking {
	uint64_t clock, count;
	struct list classes[EVICT_CLASSES];
};

struct shadow {
	struct ranking ranking;
	struct map ghosts;
	struct key head; /* the simulated disk head: where the last miss ended */
	nanos cost;
};

/* Adjacent blocks of a file that were used one after the other. */
struct block_use {
	uint64_t file, first, end;
	bool write;
};

/* Set `policy` and `capacity`, and zero the rest. The caller may change the first three fields at any time. */
struct evictor {
	enum cache_policy policy;
	uint64_t capacity; /* in entries */
	uint64_t lent;	   /* the part of the capacity that holds pages which are not in `ranking` */
	struct ranking ranking;
	struct shadow shadows[EVICT_SHADOWS];
	unsigned leader;	 /* the shadow whose weight is in force */
	struct block_use latest; /* the current use; the shadows see it once it stops growing */
	uint64_t samples;	 /* blocks that the shadows have seen since their costs last decayed */
};

/* Sets what a block would cost to fetch again: its share of the access time of the request that brought it in. */
void evict_set_cost(struct evict_entry *entry, nanos access, uint64_t request_blocks);
/* Adds the entry as the most recently used. A hit is a removal and an insertion. */
void evict_insert(struct evictor *evictor, struct evict_entry *entry);
void evict_remove(struct evictor *evictor, struct evict_entry *entry);
struct evict_entry *evict_choose(const struct evictor *evictor); /* NULL if there is none; it stays in */
/* The entry's age in insertions, multiplied by how much less than a typical access its miss would cost. */
uint64_t evict_weighted_age(const struct evictor *evictor, const struct evict_entry *entry);

/* Tells the shadows of each block of a request in turn, hit or miss. */
void evict_note_use(struct evictor *evictor, uint64_t file, uint64_t block, bool write);
void evict_forget(struct evictor *evictor); /* empties the shadows, which frees their memory */
