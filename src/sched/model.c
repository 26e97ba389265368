#include "sched/model.h"

#include <math.h>

static const uint64_t typical_capacity = 2000000000000;

static nanos to_nanos(double seconds)
{
	return (nanos)(seconds * (double)SECOND);
}

static bool plausible(const struct calibration *figures)
{
	return figures->inner_rate >= MIB && figures->outer_rate >= MIB && figures->outer_rate <= 100 * GIB &&
	       figures->inner_rate <= 100 * GIB && figures->revolution_ns >= MILLISECOND &&
	       figures->revolution_ns <= 100 * MILLISECOND && figures->seek_track_ns <= figures->seek_average_ns &&
	       figures->seek_average_ns <= figures->seek_full_ns && figures->seek_full_ns <= SECOND;
}

void model_init(struct model *model, const struct calibration *calibration, uint64_t blocks)
{
	*model = (struct model){.calibrated = plausible(calibration), .stream_factor = 1, .seek_factor = 1};
	if (model->calibrated)
		model->spec = (struct drive_spec){
			.capacity = blocks * BLOCK_BYTES,
			.revolution = to_seconds(calibration->revolution_ns),
			.outer_rate = (double)calibration->outer_rate,
			.inner_rate = (double)calibration->inner_rate,
			.seek_track = to_seconds(calibration->seek_track_ns),
			.seek_average = to_seconds(calibration->seek_average_ns),
			.seek_full = to_seconds(calibration->seek_full_ns),
		};
	else /* The middle of 7,200 rpm data sheets. A smaller device is taken for a partition at the front. */
		model->spec = (struct drive_spec){
			.capacity = MAX(blocks * BLOCK_BYTES, typical_capacity),
			.revolution = 60.0 / 7200,
			.outer_rate = 180e6,
			.inner_rate = 90e6,
			.seek_track = 1e-3,
			.seek_average = 9e-3,
			.seek_full = 19e-3,
		};
}

struct model model_uncorrected(const struct model *model)
{
	return (struct model){.spec = model->spec, .stream_factor = 1, .seek_factor = 1};
}

static uint64_t offset_of(const struct model *model, uint64_t block)
{
	return MIN(block, model->spec.capacity / BLOCK_BYTES) * BLOCK_BYTES;
}

static double nominal_transfer(const struct model *model, uint64_t block, uint64_t blocks)
{
	return (double)(blocks * BLOCK_BYTES) / drive_rate_at(&model->spec, offset_of(model, block + blocks / 2));
}

static double nominal_access(const struct model *model, uint64_t from, uint64_t to)
{
	return fmax(0, drive_access_time(&model->spec, offset_of(model, from), offset_of(model, to)));
}

/* Observations far outside a hard disk's range come from a cache or an SSD, and leave the estimates as they are. */
static double correction(double factor)
{
	return factor > 0.4 ? fmin(factor, 8) : 1;
}

nanos model_transfer(const struct model *model, uint64_t block, uint64_t blocks)
{
	return to_nanos(nominal_transfer(model, block, blocks) * correction(model->stream_factor));
}

nanos model_access(const struct model *model, uint64_t from, uint64_t to)
{
	if (model->solid_state || from == to)
		return 0;
	double factor = model_is_seek(model, from, to) ? model->seek_factor : model->stream_factor;
	return to_nanos(nominal_access(model, from, to) * correction(factor));
}

nanos model_typical_access(const struct model *model)
{
	return model_access(model, 0, BLOCKS_IN(model->spec.capacity) / 3);
}

nanos model_revolution(const struct model *model)
{
	return to_nanos(model->spec.revolution);
}

bool model_is_seek(const struct model *model, uint64_t from, uint64_t to)
{
	return !model->solid_state &&
	       nominal_transfer(model, from, from < to ? to - from : from - to) >= model->spec.revolution;
}

double model_rate(const struct model *model, uint64_t block)
{
	return drive_rate_at(&model->spec, offset_of(model, block)) / correction(model->stream_factor);
}

void model_observe_stream(struct model *model, uint64_t block, uint64_t blocks, nanos took)
{
	model->streamed_expected += nominal_transfer(model, block, blocks);
	model->streamed_observed += to_seconds(took);
	if (model->streamed_expected < 0.2)
		return;
	model->stream_factor = (model->stream_factor + 3 * model->streamed_observed / model->streamed_expected) / 4;
	model->streamed_expected = model->streamed_observed = 0;
}

void model_observe_seek(struct model *model, uint64_t from, uint64_t to, uint64_t blocks, nanos took)
{
	model->sought_expected += nominal_access(model, from, to);
	model->sought_observed += to_seconds(took - model_transfer(model, to, blocks));
	if (++model->seeks_observed < 32)
		return;
	model->seek_factor = (model->seek_factor + fmax(0, model->sought_observed / model->sought_expected)) / 2;
	model->sought_expected = model->sought_observed = 0;
	model->seeks_observed = 0;
}
