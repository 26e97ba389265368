#include "store/node_cache.h"

#include "base/bitmap.h"
#include "store/store.h"

#include <sys/mman.h>
#include <unistd.h>

enum { NODES_CACHED_MIN = 128 }; /* several times what is read ahead at once */
enum { PROVEN_WORTH = 8 };	 /* a proven node may get so many times as old as another */
enum { VISIT_BLOCKS = 64 };	 /* uses this close on the clock count as one, as when a scan goes through a leaf */

static struct key key_of(struct node_pointer pointer)
{
	return (struct key){pointer.number, pointer.checksum};
}

struct node *node_find(const struct store *store, struct node_pointer pointer)
{
	return HOLDER(map_find(&store->tree.cache.nodes, key_of(pointer)), struct node, by_pointer);
}

static uint64_t *clock_of(struct node_cache *cache)
{
	return cache->lender ? cache->lender->clock : &cache->clock;
}

static uint64_t own_nodes(const struct store *store)
{
	return MAX(store->settings.node_cache_bytes / store_node_bytes(store), NODES_CACHED_MIN);
}

uint64_t node_cache_borrowed_bytes(const struct store *store)
{
	uint64_t count = store->tree.cache.nodes.count;
	/* Aligning a node costs the heap up to a block. */
	return (count - MIN(count, own_nodes(store))) * (store_node_bytes(store) + BLOCK_BYTES);
}

bool node_cache_holds_tree(const struct store *store)
{
	const struct node_lender *lender = store->tree.cache.lender;
	return store->state.tree_bytes <= (store->settings.node_cache_bytes + (lender ? lender->bytes : 0)) / 2;
}

static void node_free(struct store *store, struct node *node)
{
	struct node_cache *cache = &store->tree.cache;
	/*
	 * Borrowed memory must leave the heap, since pages will take its place. The kernel rounds the length up to its
	 * own page size, which on some machines would wipe what lies behind the node.
	 */
	if (store->pool && node_cache_borrowed_bytes(store) && store_node_bytes(store) >= (uint32_t)getpagesize())
		madvise(node->bytes, store_node_bytes(store), MADV_DONTNEED);
	map_remove(&cache->nodes, &node->by_pointer);
	list_remove(&cache->recent[node->proven], &node->by_age);
	free(node->bytes);
	free(node);
}

/* A pinned node is in use, and goes to the end, so that the next search does not pass it again. */
static struct node *oldest_unpinned(struct list *list, uint64_t now)
{
	for (uint64_t left = list->count; left; left--) {
		struct node *node = CONTAINER_OF(list->first, struct node, by_age);
		if (!node->pins)
			return node;
		node->stamp = now;
		list_append(list, list_pop(list));
	}
	return NULL;
}

static bool evict_older(struct store *store, uint64_t age)
{
	struct node_cache *cache = &store->tree.cache;
	struct node *victim = NULL;
	for (unsigned proven = 0; proven < COUNT_OF(cache->recent); proven++) {
		struct node *node = oldest_unpinned(&cache->recent[proven], *clock_of(cache));
		uint64_t own_age = node ? (*clock_of(cache) - node->stamp) / (proven ? PROVEN_WORTH : 1) : 0;
		if (node && own_age >= age) {
			victim = node;
			age = own_age;
		}
	}
	if (victim)
		node_free(store, victim);
	return victim != NULL;
}

bool node_cache_yield(struct store *store, uint64_t age)
{
	return node_cache_borrowed_bytes(store) && evict_older(store, age);
}

void tree_drop_cache(struct store *store)
{
	while (evict_older(store, 0))
		continue;
}

void node_cache_set_lender(struct store *store, struct node_lender *lender)
{
	struct node_cache *cache = &store->tree.cache;
	uint64_t now = *clock_of(cache);
	cache->lender = lender;
	*clock_of(cache) = now;
}

struct node *node_add(struct store *store, struct node_pointer pointer, uint8_t *bytes)
{
	struct node_cache *cache = &store->tree.cache;
	struct node *node = allocate(sizeof *node);
	*clock_of(cache) += store_node_blocks(store);
	*node = (struct node){.bytes = bytes, .pins = 1, .stamp = *clock_of(cache)};
	map_insert(&cache->nodes, &node->by_pointer, key_of(pointer));
	list_append(&cache->recent[false], &node->by_age);
	if (cache->lender)
		cache->lender->make_room(cache->lender);
	while (!cache->lender && node_cache_yield(store, 0))
		continue;
	return node;
}

void node_note_use(struct store *store, struct node *node)
{
	struct node_cache *cache = &store->tree.cache;
	list_remove(&cache->recent[node->proven], &node->by_age);
	/* Summaries can stand in for fine checksums, so a leaf of those is never worth more than a page. */
	node->proven |= node->used && *clock_of(cache) - node->stamp >= VISIT_BLOCKS &&
			(node->header.level || key_type(node_item(node->bytes, 0).key) != ITEM_SUMS);
	node->used = true;
	node->stamp = *clock_of(cache);
	list_append(&cache->recent[node->proven], &node->by_age);
}

struct node *node_adopt(struct store *store, const struct node_header *header, uint8_t *bytes)
{
	struct node *node = node_add(store, (struct node_pointer){header->number, header->checksum}, bytes);
	node->header = *header;
	node->state = NODE_READY;
	node_note_use(store, node);
	return node;
}

void node_put(struct store *store, struct node *node)
{
	ASSERT(node->pins);
	if (!--node->pins && node->state == NODE_BAD && !store->tree.skips_damage)
		node_free(store, node);
}

void node_forget(struct store *store, struct node_pointer pointer)
{
	struct node *node = node_find(store, pointer);
	if (node && !node->pins)
		node_free(store, node);
	if (pointer.number / 8 < store->tree.resilvered.length)
		bitmap_fill(ARRAY_AT(uint64_t, &store->tree.resilvered, 0), pointer.number, pointer.number + 1, false);
}
