/*
 * What earlier runs say about the one that is being read. A habit counts, for each length, how many runs ended there
 * and how many went on, and it owes what was fetched for them in vain. A run counts for the habit of its thread and
 * for that of its place, a file or a directory, so that a new program profits from the one before. Pure.
 */
#pragma once

#include "format/format.h"

#define NO_STOP UINT64_MAX

/* Lengths are in blocks for the first four, and in steps for the others. */
enum run_kind { RUN_FROM_START, RUN_FROM_MIDDLE, RUN_BACKWARD, RUN_IN_TURN, RUN_OF_STRIDES, RUN_OF_FILES, RUN_KINDS };

/* Whose habits a run belongs to. */
struct run_key {
	enum run_kind kind;
	uint32_t thread;
	uint64_t place;
};

enum { HABIT_BINS = 96, HABITS_KEPT = 128 }; /* four bins for each doubling of the length */

struct habit {
	uint64_t name; /* 0: none */
	uint64_t debt;
	struct habit_bin {
		float passed, ended; /* fading counts */
		uint32_t end;	     /* about the longest of those that ended */
	} bins[HABIT_BINS];
};

/* Zero is no history. */
struct habits {
	struct habit of_threads[HABITS_KEPT], of_places[HABITS_KEPT];
};

struct forecast {
	uint64_t known; /* earlier runs went on up to this length */
	uint64_t stop;	/* fetching past this length is expected to lose time; or NO_STOP */
	bool trusted;	/* guesses have been paying, so bold ones are allowed */
};

/* A run grew. Its first read is no growth: no guess could have saved anything there. */
void habits_note_growth(struct habits *habits, struct run_key key, uint64_t from, uint64_t to);
void habits_note_end(struct habits *habits, struct run_key key, uint64_t length);
/* So much was fetched in vain. Later growth pays it off, slowly. */
void habits_charge(struct habits *habits, struct run_key key, uint64_t unused);
void habits_refund(struct habits *habits, struct run_key key, uint64_t unused); /* it was used after all */

/* `stake` is what it costs to come back for more, if the run outlasts what was fetched. */
struct forecast habits_forecast(const struct habits *habits, struct run_key key, uint64_t length, double stake);
