#include "place/growth.h"

/* A seek costs as much as 2.4 MB of transfer, so pieces of 64 MiB read at 96% of the platter's rate. */
static const uint64_t stream_speculation = BLOCKS_IN(64 * MIB);
static const uint64_t small_speculation = BLOCKS_IN(MIB);
static const uint64_t shuffled_window = BLOCKS_IN(256 * MIB);

uint64_t growth_speculation(const struct growth *growth, const struct policy *policy, uint64_t available)
{
	if (growth->sized || !growth->growing)
		return 0;
	if (policy->has_preallocation)
		return policy->preallocation_blocks;
	uint64_t wanted = growth->size <= SMALL_FILE_BLOCKS ? small_speculation : MAX(stream_speculation, growth->size);
	return MIN(wanted, available / 8);
}

struct window growth_window(const struct growth *growth, uint64_t speculation, uint64_t reach)
{
	uint64_t end = MAX(growth->size, growth->logical + growth->count) + speculation;
	if (growth->in_order && !growth->sized)
		return (struct window){growth->logical, MIN(end, growth->logical + reach)};
	reach = MIN(reach, shuffled_window);
	uint64_t first = round_down(growth->logical, reach);
	return (struct window){first, MIN(end, first + reach)};
}

unsigned device_choose(const struct device_offer *offers, unsigned count, uint64_t blocks)
{
	unsigned best = 0;
	double best_score = -2;
	for (unsigned device = 0; device < count; device++) {
		const struct device_offer *offer = &offers[device];
		double score = (double)offer->free / ((1 + offer->load) * (1 + offer->load));
		if (offer->free < blocks)
			score = (double)offer->free / (double)blocks - 1;
		if (offer->open && score > best_score) {
			best = device;
			best_score = score;
		}
	}
	return best;
}
