#include "read/history.h"

#include "read/stream.h"

/*
 * So many visits in one burst describe the random reads of a file well enough, and more would push out other files.
 * Further ones are on probation: they are kept only if their reader comes back to them, as to the columns of a table.
 */
enum { VISITS_PER_FILE = 64, VISITS_PER_FILE_MAX = 4 * SECTIONS_MAX };
enum { PROBATION_KEPT = 2 * SECTIONS_MAX, PROBATION_TURNS = 2 };

/* The kernel's readahead requests arrive out of order by up to this much. */
static const uint64_t disorder_blocks = BLOCKS_IN(MIB);

struct recent_visit {
	struct visit visit;
	struct map_node node;
	uint32_t burst;
	uint32_t turns;		    /* how often its reader has left for another visit and come back */
	uint32_t first_turn_blocks; /* what was read before the first of those */
	uint32_t read_blocks;	    /* less than the visit's `blocks` if it has gaps */
	bool shared;		    /* several threads have read it */
};

struct noted_read {
	uint64_t inode, first, end;
	uint32_t thread;
	uint32_t last_visit; /* of its thread, as in `last_visits` */
};

/* The Space-Saving algorithm: a new file takes over the lightest entry and its weight, so no busy file is missed. */
static struct traffic *weigh(struct history *history, uint64_t inode, uint64_t bytes)
{
	struct traffic *entry = history->traffic;
	for (struct traffic *other = entry; other < history->traffic + TRAFFIC_KEPT && entry->inode != inode; other++)
		if (other->inode == inode || other->weight < entry->weight)
			entry = other;
	if (entry->inode != inode)
		*entry = (struct traffic){.inode = inode, .weight = entry->weight};
	entry->weight += bytes;
	return entry;
}

void history_note_write(struct history *history, uint64_t inode, uint64_t bytes)
{
	history_note_use(history);
	weigh(history, inode, bytes)->bytes_written += bytes;
}

static void begin_burst(struct history *history)
{
	history->by_end = (struct map){0};
	history->clock = 0;
	history->burst++;
	memset(history->tallies, 0, sizeof history->tallies);
	memset(history->last_visits, 0, sizeof history->last_visits);
	if (!history->ring)
		history->ring = allocate((VISITS_KEPT + PROBATION_KEPT) * sizeof(*history->ring));
	if (history->runtime)
		waitq_wake(history->runtime, &history->burst_begun);
}

/* Finding the visit that a read continues */

static uint64_t end_of(const struct recent_visit *recent)
{
	return recent->visit.first + recent->visit.blocks;
}

/* The file's first visit that ends at or after `end`, or NULL. */
static struct recent_visit *visit_ending_from(const struct history *history, uint64_t inode, uint64_t end)
{
	struct map_node *node = map_ceiling(&history->by_end, (struct key){inode, end});
	return node && node->key.high == inode ? CONTAINER_OF(node, struct recent_visit, node) : NULL;
}

static void unlist(struct history *history, struct recent_visit *recent)
{
	if (recent && map_find(&history->by_end, recent->node.key) == &recent->node)
		map_remove(&history->by_end, &recent->node);
}

/* Of two visits that end at the same block, the earlier is over. */
static void list(struct history *history, struct recent_visit *recent)
{
	struct key key = {recent->visit.inode, end_of(recent)};
	struct map_node *earlier = map_find(&history->by_end, key);
	if (earlier)
		map_remove(&history->by_end, earlier);
	map_insert(&history->by_end, &recent->node, key);
}

static struct tally *tally_of(struct history *history, uint64_t inode)
{
	return &history->tallies[hash_number(inode) % TALLIES_KEPT];
}

static bool continues(struct history *history, const struct recent_visit *recent, const struct noted_read *read)
{
	uint64_t end = end_of(recent);
	if ((read->first == recent->visit.first && read->end <= end) || recent->visit.blocks >= INT32_MAX)
		return false;
	if (read->first <= end && read->first + 1 >= end)
		return true;
	/* A large read by another thread was not reordered by the kernel: it begins that thread's part of the file. */
	if (recent->visit.thread != read->thread && !recent->shared && read->end - read->first > KERNEL_REQUEST_BLOCKS)
		return false;
	/* One gap must be filled before the next, or random reads would push a file's many visits along. */
	bool is_dense = recent->read_blocks + 2 * KERNEL_REQUEST_BLOCKS >= recent->visit.blocks;
	return read->first < end || is_dense || tally_of(history, read->inode)->inode != read->inode;
}

static uint64_t distance(const struct recent_visit *recent, const struct noted_read *read)
{
	return MAX(end_of(recent), read->first) - MIN(end_of(recent), read->first);
}

static struct recent_visit *find_continued(struct history *history, const struct noted_read *read)
{
	struct recent_visit *best = NULL;
	for (struct recent_visit *one =
		     visit_ending_from(history, read->inode, read->first - MIN(read->first, disorder_blocks));
	     one && end_of(one) <= read->end + disorder_blocks;
	     one = visit_ending_from(history, read->inode, end_of(one) + 1))
		if (continues(history, one, read) && (!best || distance(one, read) < distance(best, read)))
			best = one;
	/* A job that starts again reads the start of each column, which is also the end of the column before. */
	struct recent_visit *repeated = visit_ending_from(history, read->inode, read->end);
	if (!repeated || repeated->visit.first != read->first || (best && best->visit.began + 1 == read->last_visit))
		return best;
	return NULL;
}

/* Noting reads */

static struct recent_visit *add_visit(struct history *history, const struct recent_visit *visit, bool on_probation)
{
	struct recent_visit *recent =
		on_probation ? &history->ring[VISITS_KEPT + history->probation_count++ % PROBATION_KEPT]
			     : &history->ring[history->visit_count++ % VISITS_KEPT];
	unlist(history, recent);
	*recent = *visit;
	return recent;
}

static struct recent_visit *begin_visit(struct history *history, const struct noted_read *read)
{
	struct tally *tally = tally_of(history, read->inode);
	if (tally->inode != read->inode && visit_ending_from(history, read->inode, 0))
		*tally = (struct tally){read->inode, 1};
	bool on_probation = tally->inode == read->inode && tally->visits >= VISITS_PER_FILE;
	tally->visits += tally->inode == read->inode && !on_probation;
	struct recent_visit *repeated = visit_ending_from(history, read->inode, read->end);
	if (repeated && repeated->visit.first == read->first)
		unlist(history, repeated);
	struct visit visit = {read->inode, read->first, .thread = read->thread, .began = history->clock};
	return add_visit(history, &(struct recent_visit){visit, .burst = history->burst}, on_probation);
}

/* The kernel's readahead begins in the first turn or the second, and makes that one longer than the others. */
static void note_turn(struct recent_visit *recent)
{
	struct visit *visit = &recent->visit;
	uint32_t later_turns = recent->turns++;
	if (!later_turns)
		recent->first_turn_blocks = visit->blocks;
	uint32_t later_blocks = visit->blocks - recent->first_turn_blocks;
	visit->turn_blocks = later_blocks ? MAX((later_blocks + later_turns / 2) / later_turns, 1) : visit->blocks;
	if (later_turns == 1)
		visit->turn_blocks = MIN(visit->turn_blocks, recent->first_turn_blocks);
}

static struct recent_visit *resume_visit(struct history *history, struct recent_visit *recent,
					 const struct noted_read *read)
{
	unlist(history, recent);
	if (recent->visit.began + 1 != read->last_visit)
		note_turn(recent);
	recent->shared |= recent->visit.thread != read->thread;
	struct tally *tally = tally_of(history, read->inode);
	bool has_proved_itself = recent >= history->ring + VISITS_KEPT && recent->turns >= PROBATION_TURNS &&
				 recent->visit.turn_blocks > 1;
	if (!has_proved_itself || tally->inode != read->inode || tally->visits == VISITS_PER_FILE_MAX)
		return recent;
	tally->visits++;
	return add_visit(history, recent, false);
}

void history_note_read(struct history *history, uint64_t inode, uint32_t thread, uint64_t offset, uint64_t bytes,
		       nanos now)
{
	history_note_use(history);
	weigh(history, inode, bytes)->bytes_read += bytes;
	if (!history->ring || now - history->last_read >= BURST_PAUSE || history->clock > INT32_MAX)
		begin_burst(history);
	history->last_read = now;

	uint32_t *last_visit = &history->last_visits[thread % READERS_KEPT];
	struct noted_read read = {inode, offset / BLOCK_BYTES, divide_up(offset + bytes, BLOCK_BYTES), thread,
				  *last_visit};
	struct recent_visit *recent = find_continued(history, &read);
	recent = recent ? resume_visit(history, recent, &read) : begin_visit(history, &read);
	struct visit *visit = &recent->visit;
	uint64_t end = MAX(read.end, end_of(recent));
	visit->first = MIN(visit->first, read.first);
	visit->blocks = (uint32_t)(end - visit->first);
	recent->read_blocks += (uint32_t)(read.end - read.first);
	history->clock += (uint32_t)(read.end - read.first);
	visit->ended = history->clock;
	*last_visit = visit->began + 1;
	list(history, recent);
}

static uint32_t saturated(uint64_t value)
{
	return (uint32_t)MIN(value, UINT32_MAX);
}

void history_note_wait(struct history *history, uint64_t inode, uint64_t first, uint64_t fetched, nanos began,
		       nanos now)
{
	uint64_t waited_us = (uint64_t)(now / MICROSECOND - MAX(began, history->last_wait) / MICROSECOND);
	history->last_wait = now;
	struct recent_visit *recent = visit_ending_from(history, inode, first + 1);
	if (!recent || recent->visit.first > first)
		return;
	recent->visit.fetched = saturated(recent->visit.fetched + fetched);
	recent->visit.waited_us = saturated(recent->visit.waited_us + waited_us);
}

static int by_beginning(const void *left, const void *right)
{
	const struct recent_visit *a = *(struct recent_visit *const *)left, *b = *(struct recent_visit *const *)right;
	return a->burst == b->burst ? COMPARE(a->visit.began, b->visit.began) : COMPARE(a->burst, b->burst);
}

void history_copy_visits(const struct history *history, struct bytes *visits)
{
	size_t count = MIN(history->visit_count, VISITS_KEPT);
	struct recent_visit **sorted = allocate((count + 1) * sizeof(struct recent_visit *));
	for (size_t index = 0; index < count; index++)
		sorted[index] = &history->ring[(history->visit_count - count + index) % VISITS_KEPT];
	/* A visit that was on probation came into the ring late. */
	if (history->probation_count)
		qsort(sorted, count, sizeof(struct recent_visit *), by_beginning);
	for (size_t index = 0; index < count; index++)
		bytes_append(visits, &sorted[index]->visit, sizeof(struct visit));
	free(sorted);
}

void history_forget_visits(struct history *history)
{
	free(history->ring);
	history->ring = NULL;
	history->by_end = (struct map){0};
	history->visit_count = history->probation_count = 0;
}
