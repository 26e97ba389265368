/* What the command line asked for, the experiments, and how the program gives up. */
#pragma once

#include "base/text.h"

enum { LIST_MAX = 16 };

struct words {
	const char *items[LIST_MAX];
	unsigned count;
};

struct settings {
	struct words operands;
	bool json, keep, apriori;
	const char *output; /* folder for results and charts, or NULL */
	const char *label;  /* of this run's rows, or NULL */
	double factor;	    /* on every size and duration */
	struct words controls;
	const char *mount_command;

	uint64_t files, size_bytes, request_bytes, spread_bytes; /* 0: the experiment's own */

	uint64_t depth;
	struct words caches;
	const char *drive;
	uint64_t disk; /* ANY_DISK unless given */
};

#define ANY_DISK UINT64_MAX

extern struct settings settings;

void experiment_fhe(void);
void experiment_alternate(void);
void experiment_distance(void);
void experiment_apriori(void);
void experiment_online(void);
void experiment_transactions(void);
void experiment_simulate(void);
void experiment_eviction(void);
void experiment_power(void);
void experiment_readers(void);
void experiment_root(void);
void experiment_mix(void);
void experiment_everyday(void);
void experiment_prefetch(void);
void experiment_scale(void);
void drop_daemon_cache(void);

/* Prints one line, runs the exit handlers and exits with 1. Any thread may call it. */
_Noreturn void fail(const char *format, ...) PRINTF_LIKE(1);
/* The same, as "cannot ACTION NAME: " and the text of errno. */
_Noreturn void fail_system(const char *action, const char *name);
void stop_on_signals(void);
/* Long loops call this: it does not return after Ctrl-C, or once another thread has failed. */
void stop_if_asked(void);

double seconds_now(void);
void sleep_until(double seconds);
void compute(double seconds); /* of processor time */

char *text_of(const char *format, ...) PRINTF_LIKE(1); /* the caller frees it */
