/* Study 1: Apriori on real ciphertexts, again and again, while the volume is left to find a layout for it. */
#include "script.h"
#include "workload.h"

#include <math.h>

enum { ITEMS = 6, RUNS = 3 };

static const uint64_t record_bytes = 940 * KIB; /* as in tenseal/support.py */
static const double quiet_seconds = 12;		/* the learner begins after 9 */

static const struct table table = {
	"apriori",
	"Study 1: Apriori on encrypted baskets, with the layout left to learn",
	.columns = {{"run", "mining", ROLE_SERIES},
		    {"moves", "moves before it"},
		    {"frequent_sets", "frequent sets"},
		    {"largest_set", "largest"},
		    {"io_wait_s", "I/O wait s", ROLE_Y, 2},
		    {"compute_s", "computation s", ROLE_Y, 2},
		    {"seeks", "seeks", ROLE_Y},
		    {"disk_mb", "MB from disk", ROLE_Y}},
};

/* Other files keep the items apart. If these reserved the space themselves, the learner would have to move it all. */
static void reserve_apart(const struct files *items, const struct files *spacers)
{
	for (unsigned i = 0; i < items->count; i++) {
		files_reserve(&(struct files){1, .paths = items->paths + i}, items->size, 0);
		if (spacers->size)
			files_reserve(&(struct files){1, .paths = spacers->paths + i}, spacers->size, 0);
	}
}

static void wait_until_quiet(void)
{
	for (struct meter last = meter_read(); seconds_now() < last.seconds + quiet_seconds;) {
		sleep_until(seconds_now() + 1);
		struct meter now = meter_read();
		last = now.commands == last.commands ? last : now;
	}
}

static void mine(unsigned run)
{
	json_t *learned = daemon_learned();
	if (run > 1 && json_is_true(json_object_get(learned, "learning"))) {
		progress("resting", (double)(run - 1) / RUNS);
		wait_until_quiet();
		json_decref(learned);
		learned = daemon_learned();
	}
	double moves = learned ? (double)json_array_size(json_object_get(learned, "moves")) : NAN;
	json_decref(learned);

	progress("mining", (double)(run - 1) / RUNS);
	target_go_cold();
	struct meter start = meter_read();
	json_t *row = script_run();
	struct meter meter = meter_since(&start);
	json_object_update_new(row,
			       json_pack("{so so so so}", "run", json_sprintf("run %u", run), "moves", figure(moves),
					 "seeks", figure(meter.seeks), "disk_mb", figure(meter.bytes_read / 1e6)));
	report_row(&table, row);
}

void experiment_apriori(void)
{
	target_open();
	uint64_t ciphertexts = scaled_count(20);
	struct files items = files_name("item", ITEMS, ciphertexts * record_bytes);
	struct files spacers = files_name("spacer", ITEMS, settings.spread_bytes / ITEMS);
	/* Real data is far larger than any cache. */
	if (target.platterfs)
		daemon_tune("cache", size_exact(MAX(items.size * ITEMS / 4, 4 * MIB)).text);
	target_timing(false);
	progress("encrypting", 0);
	reserve_apart(&items, &spacers);
	script_start("tenseal==0.3.18", "apriori.py", ciphertexts, items.paths, ITEMS);
	for (unsigned run = 1; run <= RUNS; run++)
		mine(run);
	report_table(&table);
	files_discard(&items);
	files_discard(&spacers);
}
