/* Study 1: alternating reads of contiguous and striped files, by request size, readahead, number and distance. */
#include "workload.h"

#define COST_COLUMNS                                                           \
	{"seconds_per_gb", "seconds per GB", ROLE_Y, 1}, {"mb_per_s", "MB/s"}, \
		{"seeks_per_gb", "seeks per GB", ROLE_Y},                      \
	{                                                                      \
		"mean_seek_mb", "mean seek MB", ROLE_NOTE, 1                   \
	}

static const struct table by_request = {
	"alternate",
	"Study 1: two files read alternately, by request size and readahead",
	.columns = {{"layout", "layout", ROLE_SERIES},
		    {"readahead", "readahead", ROLE_SERIES},
		    {"request_bytes", "request", ROLE_X, AS_SIZE},
		    COST_COLUMNS},
};

static const struct table by_files = {
	"members",
	"Study 1: more files, and one of them read alone",
	.columns = {{"layout", "layout", ROLE_SERIES}, {"reading", "reading", ROLE_SERIES}, COST_COLUMNS},
};

static const struct table by_distance = {
	"distance",
	"Study 1: two contiguous files read alternately, by the distance between them",
	.columns = {{"readahead", "readahead", ROLE_SERIES},
		    {"request_bytes", "request", ROLE_SERIES, AS_SIZE},
		    {"distance_bytes", "distance", ROLE_X, AS_SIZE},
		    {"seconds_per_gb", "seconds per GB", ROLE_Y, 1},
		    {"mb_per_s", "MB/s"},
		    {"seeks_per_gb", "seeks per GB", ROLE_Y}},
};

/* The study saw the time drop where the request passes the readahead, so the sizes are dense there. */
static const uint64_t fixed_requests_kib[] = {32, 64, 120, 128, 136, 256, 937, 4096, 16384};
static const uint64_t automatic_requests_kib[] = {32, 128, 937, 16384};
static const char *const fixed_readaheads[] = {"120K", "128K", "136K"};

static void report_cost(const struct table *table, json_t *row, bool striped, struct outcome outcome)
{
	double gigabytes = (double)outcome.bytes / 1e9;
	json_object_update_new(row,
			       json_pack("{ss sf so so so}", "layout", striped ? "striped" : "contiguous",
					 "seconds_per_gb", outcome.meter.seconds / gigabytes, "mb_per_s",
					 rate_of(outcome), "seeks_per_gb", figure(outcome.meter.seeks / gigabytes),
					 "mean_seek_mb", figure(outcome.meter.seek_bytes / outcome.meter.seeks / 1e6)));
	report_row(table, row);
}

static void sweep_requests(struct reading reading, bool striped, const char *readahead, const uint64_t *requests_kib,
			   size_t count)
{
	if (target.platterfs)
		daemon_tune("readahead", readahead);
	for (size_t i = 0; i < count; i++) {
		progress("reading alternately", (double)i / (double)count);
		reading.request_bytes = requests_kib[i] * KIB;
		struct outcome outcome = measure_cold(read_in_turn, &reading);
		report_cost(&by_request,
			    json_pack("{ss sI}", "readahead", readahead, "request_bytes", reading.request_bytes),
			    striped, outcome);
	}
}

/* On platterfs the reads are direct, so that the only readahead is the daemon's. */
static void vary_requests(bool striped)
{
	struct files files = files_make(2, scaled(128 * MIB), striped ? CIPHERTEXT_BYTES : 0);
	struct reading brief = {&files, .direct = target.platterfs, .limit_seconds = scaled_seconds(0.3)};
	if (target.platterfs) {
		for (size_t i = 0; i < COUNT_OF(fixed_readaheads); i++)
			sweep_requests(brief, striped, fixed_readaheads[i], fixed_requests_kib,
				       COUNT_OF(fixed_requests_kib));
		/* To the end of the files: stopping early would charge for a large window that nobody used. */
		sweep_requests((struct reading){&files, .direct = true}, striped, "auto", automatic_requests_kib,
			       COUNT_OF(automatic_requests_kib));
		daemon_untune();
	} else {
		sweep_requests(brief, striped, "kernel", fixed_requests_kib, COUNT_OF(fixed_requests_kib));
	}
	files_discard(&files);
}

static void read_members(const struct files *files, unsigned count, bool striped)
{
	struct outcome outcome =
		measure_cold(read_in_turn, &(struct reading){files, .count = count, .request_bytes = CIPHERTEXT_BYTES});
	report_cost(&by_files, json_pack("{so}", "reading", json_sprintf("%u of %u", count, files->count)), striped,
		    outcome);
}

static void vary_files(unsigned count, uint64_t total_bytes, bool striped)
{
	struct files files = files_make(count, scaled(total_bytes / count), striped ? CIPHERTEXT_BYTES : 0);
	progress("reading", 0);
	read_members(&files, count, striped);
	read_members(&files, 1, striped);
	files_discard(&files);
}

void experiment_alternate(void)
{
	static const struct {
		unsigned count;
		uint64_t total_bytes;
	} sets[] = {{2, 256 * MIB}, {8, 256 * MIB}, {64, 512 * MIB}};
	target_open();
	vary_requests(false);
	if (target.platterfs)
		vary_requests(true);
	report_table(&by_request);

	for (size_t i = 0; i < COUNT_OF(sets); i++) {
		vary_files(sets[i].count, sets[i].total_bytes, false);
		if (target.platterfs)
			vary_files(sets[i].count, sets[i].total_bytes, true);
	}
	report_table(&by_files);
}

static void read_apart(struct reading reading, const char *readahead, uint64_t distance_bytes)
{
	if (target.platterfs)
		daemon_tune("readahead", readahead);
	reading.direct = target.platterfs;
	report_cost(&by_distance,
		    json_pack("{ss sI sI}", "readahead", target.platterfs ? readahead : "kernel", "request_bytes",
			      reading.request_bytes, "distance_bytes", distance_bytes),
		    false, measure_cold(read_in_turn, &reading));
}

void experiment_distance(void)
{
	target_open();
	uint64_t size = scaled(128 * MIB), farthest = MAX(settings.spread_bytes / 2, size);
	double limit = scaled_seconds(1.5);
	for (uint64_t distance = size; distance <= farthest; distance *= 4) {
		struct files files = files_make_apart(2, size, 0, distance);
		progress("reading alternately", (double)distance / (double)farthest);
		read_apart((struct reading){&files, .request_bytes = CIPHERTEXT_BYTES, .limit_seconds = limit}, "128K",
			   distance);
		read_apart((struct reading){&files, .request_bytes = 4 * MIB, .limit_seconds = limit}, "128K",
			   distance);
		if (target.platterfs)
			read_apart((struct reading){&files, .request_bytes = CIPHERTEXT_BYTES}, "auto", distance);
		files_discard(&files);
	}
	report_table(&by_distance);
}
