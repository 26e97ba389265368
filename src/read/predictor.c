#include "read/predictor.h"

/* With this decay a bin remembers about its last eight runs. */
static const float decay = 0.875F, forgotten = 0.05F;
/* Each wasted block must be paid off by this many that are read. That bounds the waste of guesses that keep failing. */
enum { GROWTH_PER_DEBT = 16 };
/* While a histogram is in debt, the cost of fetching too little is divided by this. */
enum { CAUTION_IN_DEBT = 3 };

static unsigned bin_of(uint64_t length)
{
	if (length < 4)
		return (unsigned)length;
	unsigned octave = 61U - (unsigned)__builtin_clzll(length);
	return MIN(4 * octave + (unsigned)(length >> octave), LENGTH_BINS - 1U);
}

static uint64_t bin_start(unsigned bin)
{
	return bin < 4 ? bin : (uint64_t)(4 + bin % 4) << (bin / 4 - 1);
}

static uint64_t name_of(struct run_key key, enum run_scope scope)
{
	return (scope == OF_PLACE ? key.place : key.thread) * RUN_KINDS + key.kind + 1;
}

static const struct histogram *histogram_find(const struct predictor *predictor, struct run_key key,
					      enum run_scope scope)
{
	static const struct histogram none;
	uint64_t name = name_of(key, scope);
	const struct histogram *histogram = &predictor->histograms[scope][hash_number(name) % HISTOGRAMS_KEPT];
	return histogram->name == name ? histogram : &none;
}

static struct histogram *histogram_get(struct predictor *predictor, struct run_key key, enum run_scope scope)
{
	uint64_t name = name_of(key, scope);
	struct histogram *histogram = &predictor->histograms[scope][hash_number(name) % HISTOGRAMS_KEPT];
	if (histogram->name != name)
		*histogram = (struct histogram){.name = name};
	return histogram;
}

static float decayed(float count)
{
	return count > forgotten ? count * decay : 0;
}

static void bin_count(struct length_bin *bin, bool ended)
{
	bin->passed = decayed(bin->passed) + (float)!ended;
	bin->ended = decayed(bin->ended) + (float)ended;
}

void predictor_note_growth(struct predictor *predictor, struct run_key key, uint64_t from, uint64_t to)
{
	for (unsigned scope = 0; scope < SCOPES; scope++) {
		struct histogram *histogram = histogram_get(predictor, key, scope);
		histogram->debt -= MIN(histogram->debt, to - from);
		for (unsigned bin = bin_of(from); bin < bin_of(to); bin++)
			bin_count(&histogram->bins[bin], false);
	}
}

void predictor_note_end(struct predictor *predictor, struct run_key key, uint64_t length)
{
	if (bin_of(length) == LENGTH_BINS - 1)
		return;
	for (unsigned scope = 0; scope < SCOPES; scope++) {
		struct length_bin *bin = &histogram_get(predictor, key, scope)->bins[bin_of(length)];
		bin->end = (uint32_t)(bin->ended > 0 && length < bin->end ? (bin->end + length) / 2 : length);
		bin_count(bin, true);
	}
}

void predictor_charge(struct predictor *predictor, struct run_key key, int64_t unused)
{
	for (unsigned scope = 0; unused && scope < SCOPES; scope++) {
		struct histogram *histogram = histogram_get(predictor, key, scope);
		histogram->debt = (uint64_t)MAX((int64_t)histogram->debt + GROWTH_PER_DEBT * unused, 0);
	}
}

/*
 * Walks the bins above the run's current length. It tracks the probability that the run is still going, and the
 * expected waste of having fetched that far. The forecast stops where that waste outweighs the expected cost of a miss.
 */
struct forecast predictor_forecast(const struct predictor *predictor, struct run_key key, uint64_t length,
				   double miss_cost)
{
	const struct histogram *thread = histogram_find(predictor, key, OF_THREAD);
	const struct histogram *place = histogram_find(predictor, key, OF_PLACE);
	struct forecast forecast = {length, NO_STOP, .trusted = !thread->debt && !place->debt};
	miss_cost /= forecast.trusted ? 1 : CAUTION_IN_DEBT;
	/* Similar runs differ by a request or so. A run just past the usual end has not shown yet that it goes on. */
	uint64_t from = length - MIN(length / 8, (uint64_t)miss_cost), at = length;
	double going = 1, waste = 0;
	for (unsigned bin = bin_of(from); bin < LENGTH_BINS - 1 && bin_start(bin) < forecast.stop; bin++) {
		const struct length_bin *one = &thread->bins[bin], *other = &place->bins[bin];
		double passed = one->passed + other->passed, ended = one->ended + other->ended;
		uint64_t end = MAX(one->ended > 0 ? one->end : 0, other->ended > 0 ? other->end : 0);
		if (forecast.known >= bin_start(bin))
			forecast.known = MAX(forecast.known, passed > 0 ? bin_start(bin + 1) : end);
		if (!end || end < from || end > forecast.stop)
			continue;
		waste += (1 - going) * (double)(MAX(end, at) - at);
		at = MAX(end, at);
		going *= passed / (passed + ended);
		forecast.stop = at + (uint64_t)(MAX(going * miss_cost - waste, 0) / (1 - going));
	}
	forecast.known = MIN(forecast.known, forecast.stop);
	return forecast;
}
