/* Moves that might suit the reads of a study. Each follows from reads that occurred; verdict.h says if it pays. */
#pragma once

#include "learn/plan.h"

/* Appends plans for the visits from `first` on, in the order in which they should be tried. May sleep. */
void propose(struct study *study, size_t first, struct list *plans);
