/* Study 3 on a mount: the same requests under each cache policy, over cache sizes. */
#include "workload.h"

#include <fcntl.h>

enum { RECORD_BYTES = 4 * KIB, OBJECT_BYTES = 256 * KIB, OBJECT_ONE_IN = 8, WRITE_ONE_IN = 10 };

static const struct table table = {
	"eviction",
	"Study 3 on a mount: small records that repeat, among large objects",
	.columns = {{"policy", "cache_policy", ROLE_SERIES},
		    {"cache_bytes", "cache", ROLE_X, AS_SIZE},
		    {"requests", "requests"},
		    {"seconds", "seconds", ROLE_Y, 1},
		    {"commands", "disk commands", ROLE_Y},
		    {"disk_mb", "MB from disk"}},
};

static const char *const policies[] = {"lru", "atca"};
static const uint64_t caches_mib[] = {4, 16, 64};

/* The first file has the records, evenly spaced. The requests are direct, so that only the daemon caches. */
static void serve(const struct files *files, uint64_t requests)
{
	struct handle records = handle_open(files, 0, O_RDONLY | O_DIRECT), written = handle_open(files, 0, O_WRONLY);
	struct handle objects = handle_open(files, 1, O_RDONLY | O_DIRECT);
	uint64_t random = 1, places = files->size / OBJECT_BYTES;
	void *buffer = allocate_aligned(OBJECT_BYTES);
	for (uint64_t done = 0; done < requests; done++) {
		progress(NULL, (double)done / (double)requests);
		uint64_t offset = random_below(&random, places) * OBJECT_BYTES;
		if (random_below(&random, OBJECT_ONE_IN) == 0)
			handle_read(&objects, buffer, offset, OBJECT_BYTES);
		else if (random_below(&random, WRITE_ONE_IN) == 0)
			handle_write(&written, offset, RECORD_BYTES);
		else
			handle_read(&records, buffer, offset, RECORD_BYTES);
	}
	handle_sync(&written);
	free(buffer);
	handle_close(&records);
	handle_close(&written);
	handle_close(&objects);
}

static void measure(const struct files *files, const char *policy, uint64_t cache_bytes)
{
	uint64_t requests = scaled_count(3000);
	daemon_tune("cache_policy", policy);
	daemon_tune("cache", size_exact(cache_bytes).text);
	progress(policy, 0);
	target_go_cold();
	struct meter start = meter_read();
	serve(files, requests);
	struct meter meter = meter_since(&start);
	report_row(&table,
		   json_pack("{ss sI sI sf sf sf}", "policy", policy, "cache_bytes", cache_bytes, "requests", requests,
			     "seconds", meter.seconds, "commands", meter.commands, "disk_mb", meter.bytes_read / 1e6));
}

void experiment_eviction(void)
{
	target_open();
	if (!target.platterfs)
		fail("%s is not on platterfs, whose cache policies this compares", target.directory);
	struct files files = files_make(2, scaled_count(600) * OBJECT_BYTES, 0);
	for (size_t policy = 0; policy < COUNT_OF(policies); policy++)
		for (size_t i = 0; i < COUNT_OF(caches_mib); i++)
			measure(&files, policies[policy], MAX(scaled(caches_mib[i] * MIB), 4 * MIB));
	report_table(&table);
	files_discard(&files);
}
