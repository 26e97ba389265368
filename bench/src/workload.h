/* What experiments are made of. Every byte that is read is compared with what was written. */
#pragma once

#include "daemon.h"
#include "report.h"

#define CIPHERTEXT_BYTES (937 * KIB)

uint64_t scaled(uint64_t bytes); /* by --factor, in whole blocks */
double scaled_seconds(double seconds);
uint64_t scaled_count(uint64_t count);
json_t *megabytes_per_second(uint64_t bytes, double seconds);
uint64_t random_below(uint64_t *state, uint64_t limit);
uint64_t *shuffled_numbers(uint64_t count);			   /* those below `count`; the caller frees them */
double percentile(double *values, size_t count, unsigned percent); /* by nearest rank; it sorts them */

/* A whole experiment of workloads that each add their figures to the table's one row. */
typedef void workload(json_t *row);
void run_workloads(const struct table *table, workload *const *workloads, size_t count);

/* Calls `work` with each number below `count`, each in a thread, and waits for all. */
void in_threads(unsigned count, void (*work)(void *context, unsigned number), void *context);

/* Files of equal size in the workspace. Each has contents of its own. */
struct files {
	unsigned count;
	uint64_t size;
	char **paths;
};

struct files files_name(const char *prefix, unsigned count, uint64_t size);
/* Writes them, untimed: striped if `stripe_unit` is not 0, and as far apart as --spread asks. */
struct files files_make(unsigned count, uint64_t size, uint64_t stripe_unit);
struct files files_make_apart(unsigned count, uint64_t size, uint64_t stripe_unit, uint64_t distance_bytes);
/* Writes them in turn, untimed, 64 KiB at a time with open and close, and a sync now and then. */
void files_append_in_turn(const struct files *files);
void files_reserve(const struct files *files, uint64_t bytes, int fallocate_mode);
void files_discard(struct files *files); /* and all else in the workspace */

struct handle {
	int descriptor;
	unsigned number;
	const char *path;
};

struct handle handle_open(const struct files *files, unsigned number, int flags);
void handle_write(const struct handle *handle, uint64_t offset, uint64_t bytes);
void handle_read(const struct handle *handle, void *buffer, uint64_t offset, uint64_t bytes);
void handle_sync(const struct handle *handle);
void handle_close(const struct handle *handle);

/* One thread reads a request from each of `count` files in turn, from `first` on. Zero fields are defaults. */
struct reading {
	const struct files *files;
	unsigned first, count;
	uint64_t request_bytes;
	uint64_t skip_bytes; /* after each request */
	bool direct;	     /* past the kernel's cache and readahead */
	bool shows_progress;
	double limit_seconds;
	double compute_seconds; /* after each request */
};

uint64_t read_in_turn(const struct reading *reading);	 /* returns the bytes read */
uint64_t read_at_once(const struct reading *reading);	 /* with a thread for each file instead */
uint64_t read_one_by_one(const struct reading *reading); /* or each file to its end before the next */

struct outcome {
	uint64_t bytes;
	struct meter meter;
};

struct outcome measure_cold(uint64_t (*read)(const struct reading *), const struct reading *reading);
json_t *rate_of(struct outcome outcome);

/* Short requests at random times, ten a second, for as long as a batch job runs. */
struct contention {
	uint64_t count;
	double mean_seconds, p95_seconds;
	uint64_t batch_bytes;
	double batch_seconds;
};

/* 4 KiB reads of the last file, beside a reader for each of the others. */
struct contention contend_reading(const struct files *files, double limit_seconds);
/*
 * Synced 1,000-byte appends by so many `transactions`, each with its own file and ten a second, beside writers that
 * each write and sync `burst_bytes` at most twice a second.
 */
struct contention contend_writing(unsigned transactions, unsigned writers, uint64_t burst_bytes, double seconds);
