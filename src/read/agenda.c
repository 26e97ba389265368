#include "read/agenda.h"

/* Reads in a random order ascend so many times in a row once in 40,000. */
enum { STEPS_IN_ORDER = 7 };

/* Both keys hold the entry's last block, so that one forward search finds the entry that holds a block. */
struct entry {
	struct map_node by_position, by_block;
	struct agenda_range range;
	/* Entries that end at the same block form a chain, and only the first is in `by_block`. */
	struct entry *twin, *last_twin;
};

static struct entry *entry_at(const struct agenda *agenda, uint64_t position)
{
	return HOLDER(map_ceiling(&agenda->by_position, (struct key){0, position}), struct entry, by_position);
}

static uint64_t end_of(const struct entry *entry)
{
	return entry->by_position.key.low + 1;
}

void agenda_add(struct agenda *agenda, struct agenda_range range)
{
	struct key key = {range.inode, range.first + range.blocks - 1};
	struct entry *entry = allocate(sizeof *entry);
	struct entry *first = HOLDER(map_find(&agenda->by_block, key), struct entry, by_block);
	entry->range = range;
	agenda->end += range.blocks;
	map_insert(&agenda->by_position, &entry->by_position, (struct key){0, agenda->end - 1});
	if (first) {
		first->last_twin->twin = entry;
		first->last_twin = entry;
	} else {
		entry->last_twin = entry;
		map_insert(&agenda->by_block, &entry->by_block, key);
	}
}

void agenda_forget(struct agenda *agenda, uint64_t position)
{
	for (struct entry *entry; (entry = entry_at(agenda, 0)) && end_of(entry) <= position; free(entry)) {
		map_remove(&agenda->by_position, &entry->by_position);
		map_remove(&agenda->by_block, &entry->by_block);
		if (entry->twin) {
			entry->twin->last_twin = entry->last_twin;
			map_insert(&agenda->by_block, &entry->twin->by_block, entry->by_block.key);
		}
	}
}

uint64_t agenda_bytes(const struct agenda *agenda)
{
	return agenda->by_position.count * sizeof(struct entry);
}

struct agenda_range agenda_at(const struct agenda *agenda, uint64_t position, uint64_t end)
{
	const struct entry *entry = entry_at(agenda, position);
	uint64_t left = end_of(entry) - position;
	ASSERT(left <= entry->range.blocks);
	return (struct agenda_range){entry->range.inode, entry->range.first + entry->range.blocks - left,
				     MIN(left, end - position)};
}

static bool ascends(struct ascent_run *run, uint64_t range_end)
{
	if (range_end != run->range_end)
		run->steps = range_end > run->range_end ? MIN(run->steps + 1, STEPS_IN_ORDER) : 0;
	run->range_end = range_end;
	return run->steps == STEPS_IN_ORDER;
}

static void advance(struct agenda *agenda, uint64_t position, uint64_t slack)
{
	bool far = position > agenda->cursor + slack;
	bool confirmed = far && agenda->stray && position > agenda->stray && position <= agenda->stray + slack;
	if (confirmed)
		agenda->leap = position;
	if (confirmed || !far)
		agenda->cursor = MAX(agenda->cursor, position);
	agenda->stray = far && !confirmed ? position : 0;
}

bool agenda_note_read(struct agenda *agenda, struct agenda_range range, uint32_t thread, uint64_t slack,
		      struct agenda_read *read)
{
	const struct entry *entry =
		HOLDER(map_ceiling(&agenda->by_block, (struct key){range.inode, range.first}), struct entry, by_block);
	if (!entry || entry->range.inode != range.inode || entry->range.first >= range.first + range.blocks)
		return false;
	uint64_t left = entry->range.first + entry->range.blocks - MAX(range.first, entry->range.first);
	bool together = ascends(&agenda->all, end_of(entry));
	bool alone = ascends(&agenda->threads[thread % AGENDA_THREADS], end_of(entry));
	*read = (struct agenda_read){end_of(entry) - left, together || alone};
	advance(agenda, read->position, slack);
	return true;
}
