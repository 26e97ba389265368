/* Study 3: a trace's total service time under LRU and under the access-time-aware cache, over cache sizes. */
#include "report.h"
#include "simulator.h"

enum { DEFAULT_DEPTH = 1 };

static const struct table traces = {
	"traces",
	"The traces",
	.columns = {{"trace", "trace", ROLE_SERIES},
		    {"requests", "requests"},
		    {"random_percent", "random %"},
		    {"write_percent", "writes %"},
		    {"mean_kib", "mean KiB", ROLE_NOTE, 1}},
};

static const struct table times = {
	"simulate",
	"Study 3: total service time under LRU and ATCA (simulated)",
	.columns = {{"trace", "trace", ROLE_SERIES},
		    {"cache_bytes", "cache", ROLE_X, AS_SIZE},
		    {"lru_s", "LRU s", ROLE_Y, 3},
		    {"atca_s", "ATCA s", ROLE_NOTE, 3},
		    {"gain_percent", "gain %", ROLE_Y, 1},
		    {"lru_hit_percent", "LRU hits %", ROLE_NOTE, 1},
		    {"atca_hit_percent", "ATCA hits %", ROLE_NOTE, 1}},
};

static json_t *percent(double part, double whole)
{
	return figure(whole > 0 ? 100 * part / whole : 0);
}

static void describe(const char *name, const struct trace *trace)
{
	double random = 0, writes = 0, bytes = 0, count = (double)trace->count;
	uint64_t end = UINT64_MAX;
	for (const struct trace_request *request = trace->requests; request < trace->requests + trace->count;
	     request++) {
		random += request->offset != end;
		writes += request->write;
		bytes += request->bytes;
		end = request->offset + request->bytes;
	}
	report_row(&traces, json_pack("{so sI so so sf}", "trace", printable(name), "requests", trace->count,
				      "random_percent", percent(random, count), "write_percent", percent(writes, count),
				      "mean_kib", bytes / count / KIB));
}

/* Returns whether the cache was too small for the whole trace. */
static bool compare_policies(const char *name, const struct trace *trace, struct simulation simulation)
{
	simulation.policy = CACHE_LRU;
	struct simulated lru = simulate(&simulation, trace);
	simulation.policy = CACHE_ATCA;
	struct simulated atca = simulate(&simulation, trace);
	report_row(&times,
		   json_pack("{so sI sf sf so so so sI sI}", "trace", printable(name), "cache_bytes",
			     simulation.cache_bytes, "lru_s", lru.service_seconds, "atca_s", atca.service_seconds,
			     "gain_percent", percent(lru.service_seconds - atca.service_seconds, lru.service_seconds),
			     "lru_hit_percent", percent((double)lru.hits, (double)lru.blocks_read), "atca_hit_percent",
			     percent((double)atca.hits, (double)atca.blocks_read), "lru_commands", lru.commands,
			     "atca_commands", atca.commands));
	return lru.evictions > 0;
}

static uint64_t cache_size(const char *text)
{
	uint64_t bytes;
	struct error error;
	if (size_parse(text, &bytes, &error))
		fail("--cache: %s", error.text);
	if (bytes < 4 * KIB)
		fail("--cache %s is less than one block; give at least 4K", text);
	return bytes;
}

static void run_trace(const char *path, struct simulation simulation)
{
	static const unsigned default_sizes = 9;
	const char *name = basename(path);
	struct trace trace = trace_load(path, settings.disk, simulation.drive->capacity);
	describe(name, &trace);
	unsigned sizes = settings.caches.count ? settings.caches.count : default_sizes;
	for (unsigned i = 0; i < sizes; i++) {
		progress("simulating", (double)i / sizes);
		simulation.cache_bytes = settings.caches.count ? cache_size(settings.caches.items[i]) : 4 * MIB << i;
		if (!compare_policies(name, &trace, simulation) && !settings.caches.count)
			break;
	}
	free(trace.requests);
}

void experiment_simulate(void)
{
	struct simulation simulation = {
		.drive = drive_spec_named(settings.drive ? settings.drive : "desktop"),
		.depth = settings.depth ? (unsigned)settings.depth : DEFAULT_DEPTH,
	};
	if (!simulation.drive)
		fail("there is no drive \"%s\"; choose desktop, laptop, nearline, budget or datacenter",
		     settings.drive);
	for (unsigned i = 0; i < settings.operands.count; i++)
		run_trace(settings.operands.items[i], simulation);
	report_table(&traces);
	report_table(&times);
}
