/* For a mistyped word, the known one that was probably meant. */
#pragma once

#include "base/base.h"

struct option;

/* Set `typed`, zero the rest, and pass every known word to nearest_consider. */
struct nearest {
	const char *typed;
	unsigned distance;
	char hint[80]; /* " (did you mean 'NAME'?)", or empty while none is near */
};

void nearest_consider(struct nearest *nearest, const char *name);

/* Why getopt_long has just returned `found`, which is '?' or ':'. Its list of letters must start with a colon. */
struct error flag_problem(int found, char *const *words, const struct option *flags);
