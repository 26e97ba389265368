#include "cache/evict.h"

/*
 * Entries of one class age alike, so each class is an LRU list, and the least worth is at the head of one of them.
 * Each class of cost keeps a block for one more turnover of the cache. Of the weights from a quarter to twice that,
 * this one saved the most service time on the traces of bench/README.md.
 */
static const nanos class_width = 500 * MICROSECOND;

void evict_set_cost(struct evict_entry *entry, nanos access, uint64_t request_blocks)
{
	nanos share = access / (nanos)MAX(request_blocks, 1);
	entry->cost_class = (uint8_t)CLAMP((share + class_width / 2) / class_width, 0, EVICT_CLASSES - 1);
}

void evict_insert(struct evictor *evictor, struct evict_entry *entry)
{
	entry->stamp = evictor->clock++;
	list_append(&evictor->classes[entry->cost_class], &entry->link);
	evictor->count++;
}

void evict_remove(struct evictor *evictor, struct evict_entry *entry)
{
	list_remove(&evictor->classes[entry->cost_class], &entry->link);
	evictor->count--;
}

static uint64_t worth(const struct evictor *evictor, const struct evict_entry *entry)
{
	return entry->stamp + (evictor->policy == CACHE_ATCA ? entry->cost_class * evictor->capacity : 0);
}

struct evict_entry *evict_choose(const struct evictor *evictor)
{
	struct evict_entry *least = NULL;
	for (unsigned class = 0; class < EVICT_CLASSES; class ++) {
		struct evict_entry *oldest = HOLDER(evictor->classes[class].first, struct evict_entry, link);
		if (oldest && (!least || worth(evictor, oldest) < worth(evictor, least)))
			least = oldest;
	}
	return least;
}
