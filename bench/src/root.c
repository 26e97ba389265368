/* Study 5: a few branches of a real ROOT file, read again and again, alone and beside readers of whole files. */
#include "script.h"
#include "workload.h"

#include <fcntl.h>
#include <stdatomic.h>

enum { OTHER_READERS = 3, REPEATS = 30, HEAD_START_MS_MAX = 300 };

static const struct table table = {
	"root",
	"Study 5: 3 of 24 branches of a ROOT file, read from a cold cache",
	.columns = {{"company", "company", ROLE_SERIES},
		    {"percentile", "percentile", ROLE_X},
		    {"read_ms", "read time ms", ROLE_Y},
		    {"repeats", "repeats"},
		    {"wanted_mb", "MB wanted", ROLE_NOTE, 1},
		    {"others_mb_per_s", "others' MB/s"}},
};

static const unsigned percentiles[] = {0, 10, 25, 50, 75, 90, 100};

struct scene {
	const struct files *others;
	double head_start_seconds; /* of the others, so that the analysis meets them at any point of their turns */
	atomic_bool over;
	double seconds, wanted_bytes;
	_Atomic uint64_t other_bytes;
	uint64_t bytes_meanwhile; /* of those, during the analysis */
};

static void analyse(struct scene *scene)
{
	sleep_until(seconds_now() + scene->head_start_seconds);
	uint64_t before = scene->other_bytes;
	json_t *answer = script_run();
	scene->over = true;
	scene->bytes_meanwhile = scene->other_bytes - before;
	scene->seconds = json_number_value(json_object_get(answer, "seconds"));
	scene->wanted_bytes = json_number_value(json_object_get(answer, "bytes"));
	json_decref(answer);
}

static void read_until_over(struct scene *scene, unsigned number)
{
	uint8_t buffer[16 * KIB];
	struct handle handle = handle_open(scene->others, number, O_RDONLY);
	for (uint64_t offset = 0; !scene->over && offset + sizeof buffer <= scene->others->size;
	     offset += sizeof buffer) {
		handle_read(&handle, buffer, offset, sizeof buffer);
		scene->other_bytes += sizeof buffer;
	}
	handle_close(&handle);
}

static void play_part(void *context, unsigned number)
{
	if (number == 0)
		analyse(context);
	else
		read_until_over(context, number - 1);
}

static void repeat(const struct files *others, unsigned readers)
{
	unsigned repeats = (unsigned)MAX(scaled_count(REPEATS), 2);
	double *times = allocate(repeats * sizeof *times), seconds = 0, wanted_bytes = 0;
	uint64_t random = 1, other_bytes = 0;
	for (unsigned i = 0; i < repeats; i++) {
		progress("reading branches", (double)i / repeats);
		double head_start = (double)random_below(&random, HEAD_START_MS_MAX) / 1e3;
		struct scene scene = {others, readers ? scaled_seconds(head_start) : 0};
		target_go_cold();
		in_threads(1 + readers, play_part, &scene);
		times[i] = scene.seconds;
		seconds += scene.seconds;
		other_bytes += scene.bytes_meanwhile;
		wanted_bytes = scene.wanted_bytes;
	}
	for (size_t i = 0; i < COUNT_OF(percentiles); i++)
		report_row(&table,
			   json_pack("{so si sf si sf so*}", "company",
				     readers ? json_sprintf("%u readers", readers) : json_string("alone"), "percentile",
				     percentiles[i], "read_ms", percentile(times, repeats, percentiles[i]) * 1e3,
				     "repeats", repeats, "wanted_mb", wanted_bytes / 1e6, "others_mb_per_s",
				     readers ? megabytes_per_second(other_bytes, seconds) : NULL));
	free(times);
}

void experiment_root(void)
{
	target_open();
	struct files others = files_make(OTHER_READERS, scaled(256 * MIB), 0), events = files_name("events", 1, 0);
	script_start("uproot==5.7.7", "events.py", scaled_count(8), events.paths, 1);
	repeat(&others, 0);
	repeat(&others, OTHER_READERS);
	report_table(&table);
	files_discard(&events);
	files_discard(&others);
}
