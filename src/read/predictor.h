/*
 * Predicts how long a run will go on, from the lengths of earlier runs. A run is one pattern of reads from its start to
 * its end: a sequential stream, a series of strides, or a series of files. Pure.
 *
 * The predictor keeps a histogram of run lengths for each thread, and another for each file or directory, so that a new
 * program profits from the one before. Each histogram also has a debt, which grows with readahead that was never used,
 * and makes the following guesses cautious.
 */
#pragma once

#include "format/format.h"

#define NO_STOP UINT64_MAX

/* The length of a run is in blocks for the first four kinds, and in steps for the last two. */
enum run_kind {
	RUN_FROM_START,
	RUN_FROM_MIDDLE,
	RUN_BACKWARD,
	RUN_INTERLEAVED,
	RUN_OF_STRIDES,
	RUN_OF_FILES,
	RUN_KINDS
};

/* Selects the two histograms that a run counts for. `place` is the inode of a file or directory. */
struct run_key {
	enum run_kind kind;
	uint32_t thread;
	uint64_t place;
};

enum { LENGTH_BINS = 96, HISTOGRAMS_KEPT = 128 }; /* four bins for each doubling of the length */

struct histogram {
	uint64_t name; /* 0: none */
	uint64_t debt;
	struct length_bin {
		float passed, ended; /* runs that outgrew this bin, and that ended in it; both decay */
		uint32_t end;	     /* roughly the longest run that ended in this bin */
	} bins[LENGTH_BINS];
};

enum run_scope { OF_THREAD, OF_PLACE, SCOPES };

/* Zero is no history. */
struct predictor {
	struct histogram histograms[SCOPES][HISTOGRAMS_KEPT];
};

struct forecast {
	uint64_t known; /* earlier runs reached this length */
	uint64_t stop;	/* fetching past this length is expected to lose time; or NO_STOP */
	bool trusted;	/* there is no debt, so bold guesses are allowed */
};

/* The run grew from one length to another. Its first read does not count: no guess could have served that. */
void predictor_note_growth(struct predictor *predictor, struct run_key key, uint64_t from, uint64_t to);
void predictor_note_end(struct predictor *predictor, struct run_key key, uint64_t length);
/* Adds unused readahead to the debt, or refunds it if negative. Later growth of runs pays the debt off, slowly. */
void predictor_charge(struct predictor *predictor, struct run_key key, int64_t unused);

/* `miss_cost` is what another fetch costs if the run outlasts its readahead, in the unit of the run's length. */
struct forecast predictor_forecast(const struct predictor *predictor, struct run_key key, uint64_t length,
				   double miss_cost);
