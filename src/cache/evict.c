#include "cache/evict.h"

#include <xxhash.h>

/* Blocks are sampled in groups, so that a shadow sees how its misses break a request up. */
enum { SAMPLE_BLOCKS = 16, USE_BLOCKS_MAX = 256 };
/*
 * The newest sixteenth of the cache is not evicted for being cheap. Consecutive unaligned requests share a block, and a
 * miss on it costs a revolution.
 */
enum { FRESH_SHARE = 16 };
/* Costs decay by an eighth, four times per turnover of the cache, so they reflect about the last two turnovers. */
enum { FADE_SHARE = 8, FADES_PER_TURNOVER = 4 };
/* A shadow must beat the LRU shadow by 1%, since less may be chance. */
enum { MARGIN_SHARE = 100 };

/* Each shadow's weight: the extra turnovers of the cache that a block stays for each cost class. The first is LRU. */
static const double weights[EVICT_SHADOWS] = {0, 1. / 16, 1. / 4, 1, 4};
static const nanos class_width = 500 * MICROSECOND, typical_transfer = 25 * MICROSECOND; /* of a block */

struct ghost {
	struct map_node node;
	struct evict_entry entry;
};

/* Worth */

void evict_set_cost(struct evict_entry *entry, nanos access, uint64_t request_blocks)
{
	nanos share = access / (nanos)MAX(request_blocks, 1);
	entry->cost_class = (uint8_t)CLAMP((share + class_width / 2) / class_width, 0, EVICT_CLASSES - 1);
}

static void ranking_insert(struct ranking *ranking, struct evict_entry *entry)
{
	entry->stamp = ranking->clock++;
	list_append(&ranking->classes[entry->cost_class], &entry->link);
	ranking->count++;
}

static void ranking_remove(struct ranking *ranking, struct evict_entry *entry)
{
	list_remove(&ranking->classes[entry->cost_class], &entry->link);
	ranking->count--;
}

static struct evict_entry *ranking_least(const struct ranking *ranking, double weight, uint64_t capacity)
{
	uint64_t class_worth = (uint64_t)(weight * (double)capacity), least_worth = UINT64_MAX;
	struct evict_entry *least = NULL;
	for (unsigned class = 0; class < EVICT_CLASSES; class ++) {
		struct evict_entry *oldest = HOLDER(ranking->classes[class].first, struct evict_entry, link);
		if (!oldest)
			continue;
		bool fresh = ranking->clock - oldest->stamp <= ranking->count / FRESH_SHARE;
		uint64_t worth = oldest->stamp + (fresh ? EVICT_CLASSES : class) * class_worth;
		if (worth < least_worth) {
			least = oldest;
			least_worth = worth;
		}
	}
	return least;
}

void evict_insert(struct evictor *evictor, struct evict_entry *entry)
{
	ranking_insert(&evictor->ranking, entry);
}

void evict_remove(struct evictor *evictor, struct evict_entry *entry)
{
	ranking_remove(&evictor->ranking, entry);
}

static uint64_t room(const struct evictor *evictor)
{
	return evictor->capacity - MIN(evictor->capacity, evictor->lent);
}

struct evict_entry *evict_choose(const struct evictor *evictor)
{
	double weight = weights[evictor->policy == CACHE_ATCA ? evictor->leader : 0];
	return ranking_least(&evictor->ranking, weight, room(evictor));
}

uint64_t evict_weighted_age(const struct evictor *evictor, const struct evict_entry *entry)
{
	nanos cost = class_width / 2 + entry->cost_class * class_width;
	return (evictor->ranking.clock - entry->stamp) * (uint64_t)(EVICT_TYPICAL_ACCESS / cost);
}

/* One shadow */

static struct ghost *ghost_at(const struct shadow *shadow, uint64_t file, uint64_t block)
{
	return HOLDER(map_find(&shadow->ghosts, (struct key){file, block}), struct ghost, node);
}

/*
 * Inserts the blocks from `first` to `end`, and charges their share of the disk command. Writes cost the same under
 * every weight, so they are not charged.
 */
static void shadow_miss(struct shadow *shadow, const struct block_use *command, uint64_t first, uint64_t end)
{
	/* Even a short gap counts as a whole access: on some drives it costs a revolution. */
	nanos access = key_equal(shadow->head, (struct key){command->file, command->first}) ? 0 : EVICT_TYPICAL_ACCESS;
	uint64_t blocks = command->end - command->first;
	for (uint64_t block = first; block < end; block++) {
		struct ghost *ghost = allocate(sizeof *ghost);
		evict_set_cost(&ghost->entry, access, blocks);
		map_insert(&shadow->ghosts, &ghost->node, (struct key){command->file, block});
		ranking_insert(&shadow->ranking, &ghost->entry);
		shadow->cost += command->write ? 0 : typical_transfer + access / (nanos)blocks;
	}
	shadow->head = (struct key){command->file, command->end};
}

/* [first, end) is the sampled part of the use. A miss at its edge is assumed to extend to that end of the use. */
static void shadow_see(struct shadow *shadow, const struct block_use *use, uint64_t first, uint64_t end)
{
	for (uint64_t block = first, next; block < end; block = next) {
		struct ghost *ghost = ghost_at(shadow, use->file, block);
		next = block + 1;
		if (ghost) {
			ranking_remove(&shadow->ranking, &ghost->entry);
			ranking_insert(&shadow->ranking, &ghost->entry);
			continue;
		}
		while (next < end && !ghost_at(shadow, use->file, next))
			next++;
		struct block_use command = {use->file, block == first ? use->first : block,
					    next == end ? use->end : next, use->write};
		shadow_miss(shadow, &command, block, next);
	}
}

static void shadow_shrink(struct shadow *shadow, double weight, uint64_t capacity)
{
	while (shadow->ranking.count > capacity) {
		struct evict_entry *least = ranking_least(&shadow->ranking, weight, capacity);
		struct ghost *ghost = CONTAINER_OF(least, struct ghost, entry);
		ranking_remove(&shadow->ranking, least);
		map_remove(&shadow->ghosts, &ghost->node);
		free(ghost);
	}
}

/* Choosing the best shadow */

static void choose_leader(struct evictor *evictor, uint64_t shadow_capacity)
{
	struct shadow *shadows = evictor->shadows;
	if (evictor->samples >= shadow_capacity / FADES_PER_TURNOVER) {
		evictor->samples = 0;
		for (unsigned i = 0; i < EVICT_SHADOWS; i++)
			shadows[i].cost -= shadows[i].cost / FADE_SHARE;
	}
	nanos least = shadows[0].cost - shadows[0].cost / MARGIN_SHARE;
	evictor->leader = 0;
	for (unsigned i = 1; i < EVICT_SHADOWS; i++) {
		if (shadows[i].cost < least) {
			least = shadows[i].cost;
			evictor->leader = i;
		}
	}
}

/* Returns the first block from `block` on that is outside the sample, or the end of the use. */
static uint64_t sample_end(const struct block_use *use, uint64_t block, uint64_t one_in)
{
	for (; block < use->end; block = round_up(block + 1, SAMPLE_BLOCKS)) {
		struct key group = {use->file, block / SAMPLE_BLOCKS};
		if (XXH3_64bits(&group, sizeof group) % one_in)
			return block;
	}
	return use->end;
}

static void show_shadows(struct evictor *evictor, const struct block_use *use)
{
	uint64_t one_in = divide_up(evictor->capacity, SHADOW_KEYS_MAX), capacity = room(evictor) / one_in;
	uint64_t end = use->end;
	for (uint64_t first = use->first; first < use->end; first = round_up(end + 1, SAMPLE_BLOCKS)) {
		end = sample_end(use, first, one_in);
		if (end == first)
			continue;
		for (unsigned i = 0; i < EVICT_SHADOWS; i++) {
			shadow_see(&evictor->shadows[i], use, first, end);
			shadow_shrink(&evictor->shadows[i], weights[i], capacity);
		}
		evictor->samples += end - first;
		choose_leader(evictor, capacity);
	}
	/* What lies outside the sample is taken to have missed. */
	for (unsigned i = 0; end < use->end && i < EVICT_SHADOWS; i++)
		evictor->shadows[i].head = (struct key){use->file, use->end};
}

void evict_note_use(struct evictor *evictor, uint64_t file, uint64_t block, bool write)
{
	struct block_use *use = &evictor->latest;
	if (evictor->policy != CACHE_ATCA)
		return;
	if (file != use->file || block != use->end || write != use->write || block - use->first == USE_BLOCKS_MAX) {
		show_shadows(evictor, use);
		*use = (struct block_use){file, block, block, write};
	}
	use->end++;
}

void evict_forget(struct evictor *evictor)
{
	for (unsigned i = 0; i < EVICT_SHADOWS; i++) {
		shadow_shrink(&evictor->shadows[i], 0, 0);
		evictor->shadows[i].cost = 0;
	}
	evictor->leader = 0;
	evictor->latest = (struct block_use){0};
}
