/* The strided pattern: one thread's runs of reads begin at a steady distance. Pure; all sizes are in blocks. */
#pragma once

#include "read/stream.h"

/* Where one thread's last runs began. Zero is no history. */
struct stride {
	uint64_t origin, last, steps;
	const struct read_stream *run; /* the latest */
	uint64_t run_blocks;	       /* the length of the one before */
	uint64_t fetched_steps;
};

/* The runs that are `first_step` to `last_step` strides after the latest, as stride_run gives them. */
struct stride_plan {
	uint64_t first_step, last_step;
	uint64_t base, run_blocks;
	double distance;
};

/* A read continues no stream: call the first before a stream is begun for it, and the second after. */
void stride_end_run(struct stride *stride);
void stride_begin_run(struct stride *stride, const struct read_stream *run);

bool stride_is_steady(const struct stride *stride, const struct read_stream *run);
/* And that run is not growing into a stream. */
bool stride_predicts(const struct stride *stride, const struct read_stream *run);

/* False while more than half of the runs that `share` allows are fetched already. */
bool stride_plan(const struct stride *stride, uint64_t share, struct stride_plan *plan);
void stride_note_fetched(struct stride *stride, const struct stride_plan *plan);
struct block_range stride_run(const struct stride_plan *plan, uint64_t step);
