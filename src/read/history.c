#include "read/history.h"

/* So many visits in one burst describe the random reads of a file well enough. More would push out other files. */
enum { VISITS_PER_FILE_MAX = 64 };

/* The kernel's readahead requests arrive out of order by up to this much. */
static const uint64_t disorder_blocks = BLOCKS_IN(MIB);

struct recent_visit {
	struct visit visit;
	struct map_node node;
	uint32_t earlier; /* visits to the file in this burst */
	uint32_t turns;	  /* how often its thread has left for another file and come back */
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
	history->latest = (struct map){0};
	history->clock = 0;
	if (!history->ring)
		history->ring = allocate(VISITS_KEPT * sizeof(*history->ring));
	if (history->runtime)
		waitq_wake(history->runtime, &history->burst_begun);
}

static bool continues(const struct visit *visit, uint64_t first, uint64_t end)
{
	uint64_t reached = visit->first + visit->blocks;
	bool starts_again = first == visit->first && end <= reached;
	return !starts_again && first <= reached + disorder_blocks && end + disorder_blocks >= reached &&
	       visit->blocks < INT32_MAX;
}

static void extend(struct recent_visit *recent, uint64_t first, uint64_t end, bool turned_away)
{
	struct visit *visit = &recent->visit;
	if (turned_away) {
		recent->turns++;
		visit->turn_blocks = MAX((visit->blocks + recent->turns / 2) / recent->turns, 1);
	}
	end = MAX(end, visit->first + visit->blocks);
	visit->first = MIN(visit->first, first);
	visit->blocks = (uint32_t)(end - visit->first);
}

static struct recent_visit *begin_visit(struct history *history, struct recent_visit *last, struct visit visit)
{
	uint32_t earlier = last ? last->earlier + 1 : 0;
	if (earlier == VISITS_PER_FILE_MAX)
		return NULL;
	struct recent_visit *recent = &history->ring[history->visit_count++ % VISITS_KEPT];
	if (last)
		map_remove(&history->latest, &last->node);
	/* The ring's oldest visit, which is overwritten here, may be the latest of its file. */
	if (map_find(&history->latest, recent->node.key) == &recent->node)
		map_remove(&history->latest, &recent->node);
	*recent = (struct recent_visit){.visit = visit, .earlier = earlier};
	map_insert(&history->latest, &recent->node, (struct key){0, visit.inode});
	return recent;
}

void history_note_read(struct history *history, uint64_t inode, uint32_t thread, uint64_t offset, uint64_t bytes,
		       nanos now)
{
	history_note_use(history);
	weigh(history, inode, bytes)->bytes_read += bytes;
	if (!history->ring || now - history->last_read >= BURST_PAUSE || history->clock > INT32_MAX)
		begin_burst(history);
	history->last_read = now;

	uint64_t first = offset / BLOCK_BYTES, end = divide_up(offset + bytes, BLOCK_BYTES);
	uint64_t *last_inode = &history->last_inodes[thread % READERS_KEPT];
	struct recent_visit *recent =
		HOLDER(map_find(&history->latest, (struct key){0, inode}), struct recent_visit, node);
	if (recent && continues(&recent->visit, first, end))
		extend(recent, first, end, *last_inode != inode);
	else
		recent = begin_visit(history, recent,
				     (struct visit){.inode = inode,
						    .first = first,
						    .blocks = (uint32_t)(end - first),
						    .thread = thread,
						    .began = history->clock});
	*last_inode = inode;
	history->clock += (uint32_t)(end - first);
	if (recent)
		recent->visit.ended = history->clock;
}

void history_copy_visits(const struct history *history, struct bytes *visits)
{
	uint64_t oldest = history->visit_count - MIN(history->visit_count, VISITS_KEPT);
	for (uint64_t number = oldest; number < history->visit_count; number++)
		bytes_append(visits, &history->ring[number % VISITS_KEPT].visit, sizeof(struct visit));
}

void history_forget_visits(struct history *history)
{
	free(history->ring);
	history->ring = NULL;
	history->latest = (struct map){0};
	history->visit_count = 0;
}
