/* Study 2: what short requests wait beside a batch job, and what serving them first costs that job. */
#include "workload.h"

#include <fcntl.h>

enum { BATCH_READERS = 4, BATCH_WRITERS = 4 };

#define WAIT_COLUMNS                                                                  \
	{"short_requests", "requests"}, {"short_mean_ms", "mean wait ms", ROLE_Y, 1}, \
		{"short_p95_ms", "p95 wait ms", ROLE_Y, 1},                           \
	{                                                                             \
		"batch_mb_per_s", "batch MB/s", ROLE_Y                                \
	}

static const struct table by_load = {
	"online",
	"Study 2: synced 1,000-byte writes beside bursts of batch writes",
	.columns = {{"sched", "sched", ROLE_SERIES},
		    {"load_percent", "load %", ROLE_X},
		    {"burst_mb", "burst MB", ROLE_NOTE, 1},
		    WAIT_COLUMNS},
};

static const struct table by_slice = {
	"slices",
	"Study 2: 4 KiB reads beside four batch readers, by slice size",
	.columns = {{"sched", "sched", ROLE_SERIES}, {"slice", "slice", ROLE_SERIES}, WAIT_COLUMNS},
};

static const struct table by_transactions = {
	"transactions",
	"Study 2: concurrent transactions beside a batch job that takes 53% of the disk's time",
	.columns = {{"sched", "sched", ROLE_SERIES}, {"transactions", "transactions", ROLE_X}, WAIT_COLUMNS},
};

static const struct table by_write_slice = {
	"write_slices",
	"Study 2: synced 1,000-byte writes beside four batch writers, by slice size",
	.columns = {{"sched", "sched", ROLE_SERIES}, {"slice", "slice", ROLE_SERIES}, WAIT_COLUMNS},
};

/* The study's three shares of the disk's time, and all of it. */
static const int loads_percent[] = {16, 28, 53, 100};
static const int heavy_load_percent = 53;
static const unsigned crowds[] = {1, 2, 5, 10};
static const char *const slices[] = {"64K", "256K", "512K", "1M", "2M", "4M", "auto"};

static void report_waits(const struct table *table, json_t *row, struct contention result)
{
	json_object_update_new(row, json_pack("{sI sf sf so}", "short_requests", result.count, "short_mean_ms",
					      result.mean_seconds * 1e3, "short_p95_ms", result.p95_seconds * 1e3,
					      "batch_mb_per_s",
					      megabytes_per_second(result.batch_bytes, result.batch_seconds)));
	report_row(table, row);
}

static double write_rate(void)
{
	struct files files = files_name("probe", 1, scaled(128 * MIB));
	target_go_cold();
	struct handle handle = handle_open(&files, 0, O_WRONLY | O_CREAT);
	double start = seconds_now();
	handle_write(&handle, 0, files.size);
	handle_sync(&handle);
	double rate = (double)files.size / (seconds_now() - start);
	handle_close(&handle);
	files_discard(&files);
	return rate;
}

static uint64_t burst_bytes(double rate, double seconds, int load_percent)
{
	return round_up((uint64_t)(rate * MIN(0.5, seconds) * load_percent / 100) + 1, 4 * KIB);
}

static void vary_load(const char *sched, double rate)
{
	double seconds = scaled_seconds(4);
	if (target.platterfs)
		daemon_tune("sched", sched);
	for (size_t i = 0; i < COUNT_OF(loads_percent); i++) {
		progress("writing beside a batch job", (double)i / COUNT_OF(loads_percent));
		uint64_t burst = burst_bytes(rate, seconds, loads_percent[i]);
		report_waits(&by_load,
			     json_pack("{ss si sf}", "sched", sched, "load_percent", loads_percent[i], "burst_mb",
				       (double)burst / 1e6),
			     contend_writing(1, 1, burst, seconds));
	}
}

static void vary_transactions(const char *sched, double rate)
{
	double seconds = scaled_seconds(5);
	if (target.platterfs)
		daemon_tune("sched", sched);
	for (size_t i = 0; i < COUNT_OF(crowds); i++) {
		progress("writing beside a batch job", (double)i / COUNT_OF(crowds));
		report_waits(&by_transactions, json_pack("{ss si}", "sched", sched, "transactions", crowds[i]),
			     contend_writing(crowds[i], 1, burst_bytes(rate, seconds, heavy_load_percent), seconds));
	}
}

/* The batch job reads `files`, or writes if that is NULL. */
static void contend_with(const struct files *files, const char *sched, const char *slice)
{
	if (target.platterfs)
		daemon_tune("sched", sched);
	if (slice)
		daemon_tune("slice", slice);
	report_waits(files ? &by_slice : &by_write_slice, json_pack("{ss ss?}", "sched", sched, "slice", slice),
		     files ? contend_reading(files, scaled_seconds(6))
			   : contend_writing(1, BATCH_WRITERS, scaled(160 * MIB), 0));
}

static void vary_slice(const struct files *files, const char *baseline)
{
	contend_with(files, baseline, NULL);
	for (size_t i = 0; target.platterfs && i < COUNT_OF(slices); i++) {
		progress("trying slices", (double)i / COUNT_OF(slices));
		contend_with(files, "priority", slices[i]);
	}
}

void experiment_online(void)
{
	target_open();
	const char *baseline = target.platterfs ? "fifo" : "kernel";
	double rate = write_rate();
	vary_load(baseline, rate);
	if (target.platterfs)
		vary_load("priority", rate);
	report_table(&by_load);

	struct files files = files_make(BATCH_READERS + 1, scaled(144 * MIB), 0);
	vary_slice(&files, baseline);
	report_table(&by_slice);
	files_discard(&files);
}

void experiment_transactions(void)
{
	target_open();
	const char *baseline = target.platterfs ? "fifo" : "kernel";
	double rate = write_rate();
	vary_transactions(baseline, rate);
	if (target.platterfs)
		vary_transactions("priority", rate);
	report_table(&by_transactions);

	vary_slice(NULL, baseline);
	report_table(&by_write_slice);
}
