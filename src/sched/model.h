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

/* Estimates for a hard disk, between block numbers. */
nanos model_transfer(const struct model *model, uint64_t block, uint64_t blocks);
nanos model_access(const struct model *model, uint64_t from, uint64_t to);
nanos model_typical_access(const struct model *model); /* to an unrelated place */
nanos model_revolution(const struct model *model);
bool model_is_seek(const struct model *model, uint64_t from, uint64_t to); /* more than a track apart */
double model_rate(const struct model *model, uint64_t block);		   /* bytes a second */

void model_observe_stream(struct model *model, uint64_t block, uint64_t blocks, nanos took);
void model_observe_seek(struct model *model, uint64_t from, uint64_t to, uint64_t blocks, nanos took);

/*
 * A drive's write cache hides the cost of bulk writes until somebody's flush has to wait for them. The pacer estimates
 * how much work the cache holds, so that bulk writes can be held to the platter's rate. The duration of each flush
 * corrects the estimate.
 */
struct pacer {
	nanos drained;	 /* when a flush would end */
	nanos fed;	 /* the work put in since the last flush */
	double slowness; /* real time over modelled time; 0 until a flush has shown it */
	nanos history;	 /* how much work `slowness` has been learned from */
	nanos flush;	 /* what a flush costs beyond the writes that it waits for; 0 until one has shown it */
};

void pacer_wrote(struct pacer *pacer, nanos now, nanos modelled);
void pacer_flushed(struct pacer *pacer, nanos start, nanos end);
