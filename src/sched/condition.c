#include "sched/condition.h"

#include <math.h>

static const nanos failure_memory = SECONDS_PER_DAY * SECOND;

/* A command is late only if it took several times its modelled time, and more than a busy host could explain. */
enum { LATE_FACTOR = 4, EXCESS_SAMPLES = 8 };
static const nanos host_noise = 50 * MILLISECOND;
static const nanos sample_max = 30 * SECOND, excess_half_life = 10 * SECOND;

void condition_note_failure(struct condition *condition, enum disk_op op, uint64_t block, uint32_t blocks, nanos now)
{
	struct failed_place *oldest = condition->failures;
	for (struct failed_place *place = condition->failures; place < condition->failures + SICK_FAILURES; place++) {
		if (place->op == op && block < place->end && block + blocks > place->first) {
			place->time = now;
			return;
		}
		if (oldest->end && (!place->end || place->time < oldest->time))
			oldest = place;
	}
	*oldest = (struct failed_place){op, block, block + blocks, now};
}

bool condition_is_sick(const struct condition *condition, nanos now)
{
	for (unsigned index = 0; index < SICK_FAILURES; index++)
		if (!condition->failures[index].end || now - condition->failures[index].time > failure_memory)
			return condition->condemned;
	return true;
}

void condition_note_slow(struct condition *condition, nanos now)
{
	condition->slow_until = now + failure_memory;
}

bool condition_was_slow_lately(const struct condition *condition, nanos now)
{
	return now < condition->slow_until;
}

static nanos faded_excess(const struct condition *condition, nanos now)
{
	double half_lives = (double)(now - condition->excess_at) / (double)excess_half_life;
	return condition->excess ? (nanos)((double)condition->excess * exp2(-half_lives)) : 0;
}

void condition_note_time(struct condition *condition, nanos took, nanos expected, nanos now)
{
	nanos sample = took > MAX(LATE_FACTOR * expected, host_noise) ? MIN(took - expected, sample_max) : 0;
	nanos excess = faded_excess(condition, now);
	condition->excess = excess + (sample - excess) / EXCESS_SAMPLES;
	condition->excess_at = now;
}

nanos condition_excess(const struct condition *condition, nanos now)
{
	nanos excess = faded_excess(condition, now);
	return excess < host_noise / 2 ? 0 : excess;
}
