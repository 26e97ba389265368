#include "read/series.h"

enum { STEADY_STEPS = 2 };
/* In files. Asking for one only when it is due loses the time between two files, which is little beside its seek. */
static const double stake = 0.25;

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

bool series_predicts(const struct series *series, const struct habits *habits)
{
	return series->expected && series_is_steady(series) &&
	       habits_forecast(habits, series_key(series), series->steps, stake).stop > series->steps;
}
