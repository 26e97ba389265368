#include "read/share.h"

void stream_count_add(struct stream_count *active, uint64_t *counted_in, nanos now)
{
	nanos age = now - active->period_start;
	if (age > STREAM_COUNT_PERIOD) {
		active->counted_before = age > 2 * STREAM_COUNT_PERIOD ? 0 : active->counted;
		active->counted = 0;
		active->period++;
		active->period_start = now;
	}
	active->counted += *counted_in != active->period;
	*counted_in = active->period;
}

void stream_count_remove(struct stream_count *active, uint64_t *counted_in)
{
	uint64_t *count = *counted_in == active->period ? &active->counted : &active->counted_before;
	if (*counted_in && *counted_in + 1 >= active->period)
		*count -= *count != 0;
	*counted_in = 0;
}

struct share share_of(const struct stream_count *active, uint64_t budget, uint64_t expected)
{
	uint64_t streams = MAX(stream_count_total(active), MAX(expected, 2));
	return (struct share){MAX(budget / streams, 1), streams};
}
