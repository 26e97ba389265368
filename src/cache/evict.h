/*
 * Which cached block to drop. Each has a worth M + N: M is its recency, N stands for the time it took to reach on
 * the disk. The least worth goes. With N = 0 that is LRU; otherwise it is the access-time-aware cache (ATCA).
 */
#pragma once

#include "base/list.h"

enum cache_policy { CACHE_ATCA, CACHE_LRU };

enum { EVICT_CLASSES = 16 };

struct evict_entry {
	struct link link;
	uint64_t stamp;
	uint8_t cost_class;
};

/* Zero but for the first two fields is empty. */
struct evictor {
	enum cache_policy policy;
	uint64_t capacity; /* in entries */
	uint64_t clock, count;
	struct list classes[EVICT_CLASSES];
};

/* Sets what a block would cost to fetch again: the access time of the request that brought it, and that length. */
void evict_set_cost(struct evict_entry *entry, nanos access, uint64_t request_blocks);
/* Adds the entry as the most recently used. A hit is a removal and an insertion. */
void evict_insert(struct evictor *evictor, struct evict_entry *entry);
void evict_remove(struct evictor *evictor, struct evict_entry *entry);
struct evict_entry *evict_choose(const struct evictor *evictor); /* NULL if there is none; it stays in */
