#include "base/intervals.h"

static void append(struct interval *set, unsigned *count, uint64_t first, uint64_t end)
{
	if (first >= end)
		return;
	if (*count && set[*count - 1].end == first)
		set[*count - 1].end = end;
	else
		set[(*count)++] = (struct interval){first, end};
}

static void join_nearest(struct interval *set, unsigned *count)
{
	unsigned best = 1;
	for (unsigned at = 2; at < *count; at++)
		if (set[at].first - set[at - 1].end < set[best].first - set[best - 1].end)
			best = at;
	set[best - 1].end = set[best].end;
	memmove(set + best, set + best + 1, (--*count - best) * sizeof *set);
}

unsigned intervals_set(struct interval *set, unsigned count, unsigned most, struct interval changed, bool member)
{
	ASSERT(count <= most && most <= INTERVALS_MAX);
	struct interval result[INTERVALS_MAX + 1];
	unsigned length = 0;
	for (unsigned at = 0; at < count; at++)
		append(result, &length, set[at].first, MIN(set[at].end, changed.first));
	if (member)
		append(result, &length, changed.first, changed.end);
	for (unsigned at = 0; at < count; at++)
		append(result, &length, MAX(set[at].first, changed.end), set[at].end);
	if (length > most)
		join_nearest(result, &length);
	memcpy(set, result, length * sizeof *set);
	return length;
}
