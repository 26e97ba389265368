/*
 * Simulates recorded reads on a layout, with the drives' cost models. Each visit fetches one window at a time, as
 * readahead would. Members of a stripe group that are read together fetch whole rows. Within a phase the disks work in
 * parallel, so the busiest disk gives its time.
 */
#pragma once

#include "learn/study.h"

enum replayed_layout {
	AS_IT_IS,
	AS_PLANNED, /* files with planned extents lie there, and those with a planned unit form one group */
};

/* Returns how long the visits, which are in order, would take; garbage if the study was interrupted. May sleep. */
nanos replay(struct study *study, const struct studied_visit *visits, size_t count, enum replayed_layout layout);
