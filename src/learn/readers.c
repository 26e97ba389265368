#include "learn/readers.h"

enum {
	PACE_FACTOR_MAX = 3, /* how far a visit's turn may differ from the median */
	ROWS_APART_MAX = 2,
	STRAY_PARTS = 5, /* threads are in step if at most one in so many of their visits strays */
};

/* A thread with a file to itself never turns away, so its pieces do not show. They are taken to be of this size. */
static const uint32_t unseen_turn_blocks = BLOCKS_IN(MIB);

static uint32_t turn_of(const struct visit *visit)
{
	return visit->turn_blocks ? visit->turn_blocks : unseen_turn_blocks;
}

static bool takes_turns(const struct studied_visit *studied)
{
	const struct visit *visit = &studied->visit;
	return visit->turn_blocks ? visit->blocks > visit->turn_blocks && visit->turn_blocks <= STRIPE_UNIT_BLOCKS_MAX
				  : studied->streams > 1 && visit->blocks > (ROWS_APART_MAX + 1) * unseen_turn_blocks;
}

void readers_open(struct step_readers *readers, const struct studied_visit *phase, size_t count)
{
	*readers = (struct step_readers){phase, allocate(count * sizeof(struct studied_visit *)), count,
					 .taken = allocate(count * sizeof(bool))};
	for (size_t index = 0; index < count; index++)
		readers->taken[index] = !takes_turns(&phase[index]);
}

void readers_close(struct step_readers *readers)
{
	free(readers->found);
	free(readers->taken);
}

/* The time of so many rows as visits may be apart: each row has a turn of every visit that is under way. */
static uint64_t leeway_of(const struct studied_visit *leader)
{
	const struct visit *visit = &leader->visit;
	return (uint64_t)ROWS_APART_MAX * (visit->ended - visit->began) * turn_of(visit) / visit->blocks;
}

/* A longer visit that began with the leader ends later, and a shorter one earlier. */
static bool ends_in_step(const struct studied_visit *leader, const struct visit *visit)
{
	const struct visit *first = &leader->visit;
	uint64_t leeway = leeway_of(leader), turn = turn_of(first);
	return (visit->blocks > first->blocks + turn || visit->ended <= first->ended + leeway) &&
	       (visit->blocks + turn < first->blocks || visit->ended + leeway >= first->ended);
}

/* The first row takes twice as long as the others, because the kernel reads ahead. */
static bool begins_in_step(const struct studied_visit *leader, const struct visit *visit)
{
	return visit->began <= leader->visit.began + 2 * leeway_of(leader);
}

static bool others_keep_step(const struct step_readers *readers, const struct studied_visit *leader)
{
	size_t others = 0, strays = 0;
	for (const struct studied_visit *one = leader;
	     one < readers->phase + readers->count && begins_in_step(leader, &one->visit); one++) {
		if (readers->taken[one - readers->phase] || one->visit.thread == leader->visit.thread)
			continue;
		others++;
		strays += !ends_in_step(leader, &one->visit);
	}
	return strays <= others / STRAY_PARTS;
}

static size_t take_companions(struct step_readers *readers, const struct studied_visit *leader)
{
	bool shared = others_keep_step(readers, leader);
	size_t count = 0;
	for (const struct studied_visit *one = leader; one < readers->phase + readers->count; one++) {
		bool *taken = &readers->taken[one - readers->phase];
		bool same_thread = one->visit.thread == leader->visit.thread &&
				   (one == leader || (one->visit.turn_blocks && leader->visit.turn_blocks));
		if (*taken || !(same_thread || (shared && begins_in_step(leader, &one->visit))))
			continue;
		*taken = true;
		readers->found[count++] = one;
	}
	return count;
}

static uint32_t median_turn(const struct studied_visit **visits, size_t count)
{
	uint32_t *turns = allocate((count + 1) * sizeof(*turns));
	for (size_t index = 0; index < count; index++)
		turns[index] = turn_of(&visits[index]->visit);
	sort_numbers(turns, count);
	uint32_t median = turns[count / 2];
	free(turns);
	return median;
}

bool readers_next(struct step_readers *readers, struct step_reader *reader)
{
	while (readers->next < readers->count && readers->taken[readers->next])
		readers->next++;
	if (readers->next == readers->count)
		return false;
	size_t count = take_companions(readers, &readers->phase[readers->next]);
	*reader = (struct step_reader){readers->found, 0, median_turn(readers->found, count)};
	for (size_t index = 0; index < count; index++) {
		uint64_t turn = turn_of(&readers->found[index]->visit);
		if (turn * PACE_FACTOR_MAX >= reader->turn_blocks &&
		    turn <= (uint64_t)reader->turn_blocks * PACE_FACTOR_MAX)
			reader->visits[reader->count++] = readers->found[index];
	}
	return true;
}
