#include "read/habit.h"

/* A bin remembers about its last eight runs. */
static const float fading = 0.875F, forgotten = 0.05F;
/* So bold guesses that keep failing waste one part in this many. */
enum { GROWTH_PER_DEBT = 16 };
/* A few runs say little. Where they have misled, coming back counts for so many times less. */
enum { CAUTION_IN_DEBT = 3 };

static unsigned bin_of(uint64_t length)
{
	if (length < 4)
		return (unsigned)length;
	unsigned octave = 61U - (unsigned)__builtin_clzll(length);
	return MIN(4 * octave + (unsigned)(length >> octave), HABIT_BINS - 1U);
}

static uint64_t bin_start(unsigned bin)
{
	return bin < 4 ? bin : (uint64_t)(4 + bin % 4) << (bin / 4 - 1);
}

static uint64_t name_of(enum run_kind kind, uint64_t id)
{
	return id * RUN_KINDS + kind + 1;
}

static size_t slot_of(uint64_t name)
{
	return hash_number(name) % HABITS_KEPT;
}

static const struct habit *habit_find(const struct habit *table, uint64_t name)
{
	static const struct habit none;
	return table[slot_of(name)].name == name ? &table[slot_of(name)] : &none;
}

static struct habit *habit_get(struct habit *table, uint64_t name)
{
	struct habit *habit = &table[slot_of(name)];
	if (habit->name != name)
		*habit = (struct habit){.name = name};
	return habit;
}

enum { SCOPES = 2 };

static struct habit *habit_in_scope(struct habits *habits, struct run_key key, unsigned scope)
{
	return scope ? habit_get(habits->of_places, name_of(key.kind, key.place))
		     : habit_get(habits->of_threads, name_of(key.kind, key.thread));
}

static float faded(float count)
{
	return count > forgotten ? count * fading : 0;
}

static void bin_count(struct habit_bin *bin, bool ended)
{
	bin->passed = faded(bin->passed) + (float)!ended;
	bin->ended = faded(bin->ended) + (float)ended;
}

void habits_note_growth(struct habits *habits, struct run_key key, uint64_t from, uint64_t to)
{
	for (unsigned scope = 0; scope < SCOPES; scope++) {
		struct habit *habit = habit_in_scope(habits, key, scope);
		habit->debt -= MIN(habit->debt, to - from);
		for (unsigned bin = bin_of(from); bin < bin_of(to); bin++)
			bin_count(&habit->bins[bin], false);
	}
}

void habits_note_end(struct habits *habits, struct run_key key, uint64_t length)
{
	if (bin_of(length) == HABIT_BINS - 1)
		return;
	for (unsigned scope = 0; scope < SCOPES; scope++) {
		struct habit_bin *bin = &habit_in_scope(habits, key, scope)->bins[bin_of(length)];
		bin->end = (uint32_t)(bin->ended > 0 && length < bin->end ? (bin->end + length) / 2 : length);
		bin_count(bin, true);
	}
}

void habits_charge(struct habits *habits, struct run_key key, uint64_t unused)
{
	for (unsigned scope = 0; unused && scope < SCOPES; scope++)
		habit_in_scope(habits, key, scope)->debt += GROWTH_PER_DEBT * unused;
}

void habits_refund(struct habits *habits, struct run_key key, uint64_t unused)
{
	for (unsigned scope = 0; unused && scope < SCOPES; scope++) {
		struct habit *habit = habit_in_scope(habits, key, scope);
		habit->debt -= MIN(habit->debt, GROWTH_PER_DEBT * unused);
	}
}

/*
 * Goes through the lengths to come, with the chance that the run is still going and the waste to be expected from
 * having fetched so far. It stops where that waste outweighs the chance of having to come back.
 */
struct forecast habits_forecast(const struct habits *habits, struct run_key key, uint64_t length, double stake)
{
	const struct habit *thread = habit_find(habits->of_threads, name_of(key.kind, key.thread));
	const struct habit *place = habit_find(habits->of_places, name_of(key.kind, key.place));
	struct forecast forecast = {length, NO_STOP, .trusted = !thread->debt && !place->debt};
	stake /= forecast.trusted ? 1 : CAUTION_IN_DEBT;
	/* Runs of one size differ by a request or so; one that is just past the usual end has not outlasted it yet. */
	uint64_t from = length - MIN(length / 8, (uint64_t)stake), at = length;
	double going = 1, waste = 0;
	for (unsigned bin = bin_of(from); bin < HABIT_BINS - 1 && bin_start(bin) < forecast.stop; bin++) {
		const struct habit_bin *one = &thread->bins[bin], *other = &place->bins[bin];
		double passed = one->passed + other->passed, ended = one->ended + other->ended;
		uint64_t end = MAX(one->ended > 0 ? one->end : 0, other->ended > 0 ? other->end : 0);
		if (forecast.known >= bin_start(bin))
			forecast.known = MAX(forecast.known, passed > 0 ? bin_start(bin + 1) : end);
		if (!end || end < from || end > forecast.stop)
			continue;
		waste += (1 - going) * (double)(MAX(end, at) - at);
		at = MAX(end, at);
		going *= passed / (passed + ended);
		forecast.stop = at + (uint64_t)(MAX(going * stake - waste, 0) / (1 - going));
	}
	forecast.known = MIN(forecast.known, forecast.stop);
	return forecast;
}
