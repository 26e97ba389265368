#include "sched/costs.h"

static uint64_t blocks_in(const struct drive_spec *spec, double seconds)
{
	return MAX(BLOCKS_IN((uint64_t)(spec->outer_rate * seconds)), 1);
}

struct costs costs_of(const struct model *model)
{
	const struct drive_spec *spec = &model->spec;
	return (struct costs){.seek_blocks = blocks_in(spec, spec->seek_average + spec->revolution / 2),
			      .track_blocks = blocks_in(spec, spec->revolution),
			      .second_blocks = blocks_in(spec, 1)};
}

/* A SATA SSD transfers about 64 KiB in the tenth of a millisecond that a request takes. */
struct costs costs_of_request(const struct model *model)
{
	struct costs costs = costs_of(model);
	if (model->solid_state)
		costs.seek_blocks = costs.track_blocks = BLOCKS_IN(64 * KIB);
	return costs;
}
