#include "place/growth.h"

/* A seek costs as much as 2.4 MB of transfer, so runs of 64 MiB read at 96% of the platter's rate. */
static const uint64_t stream_speculation = BLOCKS_IN(64 * MIB);
static const uint64_t packed_speculation = BLOCKS_IN(MIB);
static const uint64_t shuffled_span = BLOCKS_IN(256 * MIB);

uint64_t growth_speculation(const struct growth *growth, const struct policy *policy, uint64_t available)
{
	if (growth->sized || !growth->growing)
		return 0;
	if (policy->has_preallocation)
		return policy->preallocation_blocks;
	uint64_t wanted =
		growth->size <= PACKED_FILE_BLOCKS ? packed_speculation : MAX(stream_speculation, growth->size);
	return MIN(wanted, available / 8);
}

struct file_span growth_span(const struct growth *growth, uint64_t speculation, uint64_t reach)
{
	uint64_t end = MAX(growth->size, growth->logical + growth->count) + speculation;
	if (growth->in_order && !growth->sized)
		return (struct file_span){growth->logical, MIN(end, growth->logical + reach)};
	reach = MIN(reach, shuffled_span);
	uint64_t first = round_down(growth->logical, reach);
	return (struct file_span){first, MIN(end, first + reach)};
}
