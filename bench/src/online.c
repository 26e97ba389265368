/* Study 2: what short requests wait beside a batch job, and what serving them first costs that job. */
#include "workload.h"

#include <fcntl.h>

enum { BATCH_READERS = 4 };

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

/* The study's three shares of the disk's time, and all of it. */
static const int loads_percent[] = {16, 28, 53, 100};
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

static void vary_load(const char *sched, double rate)
{
	double seconds = scaled_seconds(4);
	if (target.platterfs)
		daemon_tune("sched", sched);
	for (size_t i = 0; i < COUNT_OF(loads_percent); i++) {
		progress("writing beside a batch job", (double)i / COUNT_OF(loads_percent));
		uint64_t burst = round_up((uint64_t)(rate * MIN(0.5, seconds) * loads_percent[i] / 100) + 1, 4 * KIB);
		report_waits(&by_load,
			     json_pack("{ss si sf}", "sched", sched, "load_percent", loads_percent[i], "burst_mb",
				       (double)burst / 1e6),
			     contend_writing(1, burst, seconds));
	}
}

static void read_with(const struct files *files, const char *sched, const char *slice)
{
	if (target.platterfs)
		daemon_tune("sched", sched);
	if (slice)
		daemon_tune("slice", slice);
	report_waits(&by_slice, json_pack("{ss ss?}", "sched", sched, "slice", slice),
		     contend_reading(files, scaled_seconds(6)));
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
	read_with(&files, baseline, NULL);
	for (size_t i = 0; target.platterfs && i < COUNT_OF(slices); i++) {
		progress("reading beside a batch job", (double)i / COUNT_OF(slices));
		read_with(&files, "priority", slices[i]);
	}
	report_table(&by_slice);
	files_discard(&files);
}
