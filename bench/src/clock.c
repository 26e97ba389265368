/* Time, in seconds. */
#include "bench.h"

#include <time.h>

static double clock_seconds(clockid_t clock)
{
	struct timespec time;
	clock_gettime(clock, &time);
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

double seconds_now(void)
{
	return clock_seconds(CLOCK_MONOTONIC);
}

void sleep_until(double seconds)
{
	struct timespec time = {(time_t)seconds, (long)((seconds - (double)(time_t)seconds) * 1e9)};
	clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &time, NULL);
	stop_if_asked();
}

void compute(double seconds)
{
	double end = clock_seconds(CLOCK_THREAD_CPUTIME_ID) + seconds;
	while (clock_seconds(CLOCK_THREAD_CPUTIME_ID) < end)
		continue;
}
