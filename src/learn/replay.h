/*
 * What reads cost in a layout, by the drives' models. Each visit fetches a window at a time, as readahead would, when
 * its reader gets there. The members of a stripe group that are read together fetch their rows together. Within a phase
 * the disks work side by side.
 */
#pragma once

#include "learn/study.h"

enum replayed_layout {
	AS_IT_IS,
	AS_PLANNED, /* files that have planned extents lie there, and those with a unit are one group */
};

/* The visits are in order. May sleep; the result means nothing if the study was interrupted. */
nanos replay(struct study *study, const struct studied_visit *visits, size_t count, enum replayed_layout layout);
