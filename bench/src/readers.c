/* Study 5: up to ten programs that each read a file of their own, whole or selectively. */
#include "workload.h"

enum { READERS_MAX = 10 };

static const struct table table = {
	"readers",
	"Study 5: concurrent readers, each with a file of its own",
	.columns = {{"reading", "reading", ROLE_SERIES},
		    {"readers", "readers", ROLE_X},
		    {"mb_per_s", "MB/s in all", ROLE_Y, 1},
		    {"seeks", "seeks", ROLE_Y},
		    {"disk_mb", "MB from disk"}},
};

static const unsigned crowds[] = {1, 2, 4, 7, READERS_MAX};

/* A selective reader takes one branch in four of a ROOT file: a basket, then a skip. */
static const struct {
	const char *name;
	uint64_t request_bytes, skip_bytes;
} manners[] = {{"whole", 16 * KIB, 0}, {"selective", 64 * KIB, 192 * KIB}};

void experiment_readers(void)
{
	target_open();
	struct files files = files_make(READERS_MAX, scaled(32 * MIB), 0);
	for (size_t manner = 0; manner < COUNT_OF(manners); manner++) {
		for (size_t i = 0; i < COUNT_OF(crowds); i++) {
			progress("reading at once", (double)i / COUNT_OF(crowds));
			struct outcome outcome = measure_cold(
				read_at_once, &(struct reading){&files, 0, crowds[i], manners[manner].request_bytes,
								manners[manner].skip_bytes});
			report_row(&table, json_pack("{ss si sI so so so}", "reading", manners[manner].name, "readers",
						     crowds[i], "bytes_checked", outcome.bytes, "mb_per_s",
						     rate_of(outcome), "seeks", figure(outcome.meter.seeks), "disk_mb",
						     figure(outcome.meter.bytes_read / 1e6)));
		}
	}
	report_table(&table);
	files_discard(&files);
}
