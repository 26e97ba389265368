/* The main job: huge files of ciphertexts, read one ciphertext of each in turn. */
#include "workload.h"

static const struct table table = {
	"fhe",
	"FHE scan: files read alternately from a cold cache",
	.columns = {{"layout", "layout", ROLE_SERIES},
		    {"files", "files"},
		    {"file_bytes", "size", ROLE_NOTE, AS_SIZE},
		    {"request_bytes", "request", ROLE_NOTE, AS_SIZE},
		    {"seconds", "seconds", ROLE_NOTE, 2},
		    {"mb_per_s", "MB/s", ROLE_Y, 1},
		    {"seeks", "seeks"},
		    {"cache_mib", "cache MiB"},
		    {"daemon_peak_mib", "daemon peak MiB"}},
};

static void scan(const char *layout, bool striped)
{
	unsigned count = settings.files ? (unsigned)settings.files : 2;
	uint64_t size = settings.size_bytes ? settings.size_bytes : scaled(768 * MIB / MIN(count, 64U));
	uint64_t request = settings.request_bytes ? settings.request_bytes : CIPHERTEXT_BYTES;
	struct files files = files_make(count, size, striped ? request : 0);
	progress(striped ? "reading striped files" : "reading", 0);
	struct outcome outcome =
		measure_cold(read_in_turn, &(struct reading){&files, .request_bytes = request, .shows_progress = true});
	report_row(&table, json_pack("{ss si sI sI sI sf so so so so}", "layout", layout, "files", count, "file_bytes",
				     size, "request_bytes", request, "bytes_checked", outcome.bytes, "seconds",
				     outcome.meter.seconds, "mb_per_s", rate_of(outcome), "seeks",
				     figure(outcome.meter.seeks), "cache_mib", figure(daemon_cache_bytes() / MIB),
				     "daemon_peak_mib", figure(daemon_memory_bytes("VmHWM") / MIB)));
	files_discard(&files);
}

void experiment_fhe(void)
{
	target_open();
	scan("contiguous", false);
	if (target.platterfs && settings.files != 1)
		scan("striped", true);
	report_table(&table);
}
