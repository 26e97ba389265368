/* The scheduler's model of a drive: its calibration, or a typical hard disk's, corrected by observed times. */
#pragma once

#include "disk/drive.h"
#include "format/format.h"

struct model {
	struct drive_spec spec;
	bool calibrated;
	bool solid_state; /* no seeks; `spec` then serves only for size thresholds */
	/* Sequential reads, and far seeks, since the last correction. */
	double streamed_expected, streamed_observed;
	double sought_expected, sought_observed;
	unsigned seeks_observed;
	/* Observed time over the time that `spec` gives. Far below 1 for a device that is no hard disk. */
	double stream_factor, seek_factor;
};

void model_init(struct model *model, const struct calibration *calibration, uint64_t blocks);

/* By the calibration alone, whatever has been observed since. */
struct model model_uncorrected(const struct model *model);

/* Estimates for a hard disk, between block numbers. */
nanos model_transfer(const struct model *model, uint64_t block, uint64_t blocks);
nanos model_access(const struct model *model, uint64_t from, uint64_t to);
nanos model_typical_access(const struct model *model); /* to an unrelated place */
nanos model_revolution(const struct model *model);
bool model_is_seek(const struct model *model, uint64_t from, uint64_t to); /* more than a track apart */
double model_rate(const struct model *model, uint64_t block);		   /* bytes a second */

void model_observe_stream(struct model *model, uint64_t block, uint64_t blocks, nanos took);
void model_observe_seek(struct model *model, uint64_t from, uint64_t to, uint64_t blocks, nanos took);
