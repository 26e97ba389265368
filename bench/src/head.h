/* Where the heads of a platterfs volume's disks are over time, by asking its daemon now and then. */
#pragma once

#include "workload.h"

/* Zero, with a name, is empty. */
struct head_track {
	const char *name;
	json_t *samples; /* each is the seconds of reading so far, and then each disk's offset in bytes */
	double seconds, interval_seconds;
};

/* Like measure_cold of read_in_turn. The track goes on where it ended. */
struct outcome head_follow(struct head_track *track, const struct reading *reading);

/* In chart.c: a panel for each, all on the same axes. */
void chart_draw_heads(const struct head_track *tracks, size_t count, const char *path);
