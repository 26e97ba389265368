#include "read/share.h"

void census_count(struct census *census, uint64_t *counted_in, nanos now)
{
	nanos age = now - census->period_start;
	if (age > CENSUS_PERIOD) {
		census->counted_before = age > 2 * CENSUS_PERIOD ? 0 : census->counted;
		census->counted = 0;
		census->period++;
		census->period_start = now;
	}
	census->counted += *counted_in != census->period;
	*counted_in = census->period;
}

void census_remove(struct census *census, uint64_t *counted_in)
{
	uint64_t *count = *counted_in == census->period ? &census->counted : &census->counted_before;
	if (*counted_in && *counted_in + 1 >= census->period)
		*count -= *count != 0;
	*counted_in = 0;
}

/* An eighth of the clean pages stays for data that is read again. */
uint64_t share_budget(uint64_t cache_pages, uint64_t unwritten_pages)
{
	uint64_t clean = cache_pages - MIN(unwritten_pages, cache_pages / 2);
	return clean - clean / 8;
}

struct share share_of(const struct census *census, uint64_t budget, uint64_t expected)
{
	uint64_t streams = MAX(MAX(census->counted, census->counted_before), MAX(expected, 2));
	return (struct share){MAX(budget / streams, 1), streams};
}
