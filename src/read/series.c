#include "read/series.h"

enum { STEADY_STEPS = 2 };
/* The miss cost, in files. A miss loses only the time between two files, which is little beside a seek. */
static const double miss_cost = 0.25;

bool series_goes_on(const struct series *series, uint64_t directory, uint64_t number)
{
	if (directory != series->directory)
		return false;
	return series->expected ? number == series->expected
				: number > series->last && number - series->last <= SERIES_NEAR_INODES;
}

void series_note_start(struct series *series, uint64_t directory, uint64_t number, uint32_t thread, uint64_t id)
{
	bool goes_on = series_goes_on(series, directory, number);
	*series = (struct series){.directory = directory,
				  .thread = thread,
				  .last = number,
				  .steps = goes_on ? series->steps + 1 : 0,
				  .id = goes_on && series->fetched ? series->id : id};
}

struct run_key series_key(const struct series *series)
{
	return (struct run_key){RUN_OF_FILES, series->thread, series->directory};
}

bool series_is_steady(const struct series *series)
{
	return series->steps >= STEADY_STEPS;
}

bool series_predicts(const struct series *series, const struct predictor *predictor)
{
	return series->expected && series_is_steady(series) &&
	       predictor_forecast(predictor, series_key(series), series->steps, miss_cost).stop > series->steps;
}
