/* The main job: huge files of ciphertexts, read one ciphertext of each in turn. */
#include "head.h"

static const struct table table = {
	"fhe",
	"FHE scan: files read alternately from a cold cache",
	.columns = {{"layout", "layout", ROLE_SERIES},
		    {"files", "files"},
		    {"sets", "pairs and triples"},
		    {"file_bytes", "size", ROLE_NOTE, AS_SIZE},
		    {"request_bytes", "request", ROLE_NOTE, AS_SIZE},
		    {"seconds", "seconds", ROLE_NOTE, 2},
		    {"mb_per_s", "MB/s", ROLE_Y, 1},
		    {"seeks", "seeks"},
		    {"cache_mib", "cache MiB"},
		    {"daemon_peak_mib", "daemon peak MiB"}},
};

static bool draws_heads(void)
{
	return target.platterfs && settings.output;
}

/* From a cold cache, as if the files were too large for it. */
static void read_set(const struct reading *reading, struct head_track *track, struct outcome *total)
{
	struct outcome outcome = draws_heads() ? head_follow(track, reading) : measure_cold(read_in_turn, reading);
	total->bytes += outcome.bytes;
	total->meter.seconds += outcome.meter.seconds;
	total->meter.seeks += outcome.meter.seeks;
}

/* Apriori counts pairs and then triples, which overlap. Here they are neighbours. Returns their number. */
static unsigned read_pairs_and_triples(struct reading reading, struct head_track *track, struct outcome *total)
{
	unsigned sets = 0;
	for (reading.count = 2; reading.count <= 3; reading.count++)
		for (reading.first = 0; reading.first + reading.count <= reading.files->count; reading.first++, sets++)
			read_set(&reading, track, total);
	return sets;
}

static void scan(struct head_track *track, bool striped)
{
	unsigned count = settings.files ? (unsigned)settings.files : settings.apriori ? 8 : 2;
	uint64_t size = settings.size_bytes ? settings.size_bytes : scaled(768 * MIB / MIN(count, 64U));
	uint64_t request = settings.request_bytes ? settings.request_bytes : CIPHERTEXT_BYTES;
	struct files files = files_make(count, size, striped ? request : 0);
	progress(striped ? "reading striped files" : "reading", 0);
	struct reading reading = {&files, .request_bytes = request, .shows_progress = true};
	struct outcome outcome = {0};
	json_t *sets = NULL;
	if (settings.apriori)
		sets = json_integer(read_pairs_and_triples(reading, track, &outcome));
	else
		read_set(&reading, track, &outcome);
	report_row(&table,
		   json_pack("{ss si so* sI sI sI sf so so so so}", "layout", track->name, "files", count, "sets", sets,
			     "file_bytes", size, "request_bytes", request, "bytes_checked", outcome.bytes, "seconds",
			     outcome.meter.seconds, "mb_per_s", rate_of(outcome), "seeks", figure(outcome.meter.seeks),
			     "cache_mib", figure(daemon_cache_bytes() / MIB), "daemon_peak_mib",
			     figure(daemon_memory_bytes("VmHWM") / MIB)));
	files_discard(&files);
}

void experiment_fhe(void)
{
	struct head_track tracks[] = {{"contiguous"}, {"striped"}};
	target_open();
	size_t layouts = target.platterfs && settings.files != 1 ? 2 : 1;
	for (size_t i = 0; i < layouts; i++)
		scan(&tracks[i], i == 1);
	report_table(&table);
	if (draws_heads()) {
		char *path = text_of("%s/%s-head.svg", settings.output, table.name);
		chart_draw_heads(tracks, layouts, path);
		free(path);
	}
	for (size_t i = 0; i < layouts; i++)
		json_decref(tracks[i].samples);
}
