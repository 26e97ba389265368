/* Proposes moves that might suit the reads in a study. verdict.h then decides whether each one pays. */
#pragma once

#include "learn/plan.h"

/* Appends plans for the visits from `first` on, in the order in which they should be tried. May sleep. */
void propose(struct study *study, size_t first, struct list *plans);
