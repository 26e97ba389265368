/* The workloads on which filesystems are compared. Each adds its figures to one row. */
#include "small.h"

#include <fcntl.h>

enum { RECORD_BYTES = 1000, BATCH_JOBS = 4 };

static const struct table table = {
	"mix",
	"Common workloads (rates: more is better; waits in ms: less is better)",
	.transposed = true,
	.columns = {{"write_mb_per_s", "write MB/s", ROLE_Y},
		    {"read_mb_per_s", "read MB/s", ROLE_Y},
		    {"readers_mb_per_s", "10 readers MB/s", ROLE_Y},
		    {"appended_mb_per_s", "read appended MB/s", ROLE_Y},
		    {"short_read_ms", "short read wait ms", ROLE_Y, 1},
		    {"batch_read_mb_per_s", "batch read MB/s", ROLE_Y},
		    {"commits_per_s", "fsyncs/s", ROLE_Y},
		    {"short_write_ms", "short write wait ms", ROLE_Y, 1},
		    {"batch_write_mb_per_s", "batch write MB/s", ROLE_Y},
		    {"small_created_per_s", "small files made/s", ROLE_Y},
		    {"small_read_per_s", "small files read/s", ROLE_Y}},
};

static void stream(json_t *row)
{
	struct files files = files_name("stream", 1, scaled(384 * MIB));
	target_go_cold();
	double start = seconds_now();
	struct handle handle = handle_open(&files, 0, O_WRONLY | O_CREAT);
	handle_write(&handle, 0, files.size);
	handle_sync(&handle);
	handle_close(&handle);
	json_object_set_new(row, "write_mb_per_s", megabytes_per_second(files.size, seconds_now() - start));
	struct reading reading = {&files, .request_bytes = 128 * KIB};
	json_object_set_new(row, "read_mb_per_s", rate_of(measure_cold(read_in_turn, &reading)));
	files_discard(&files);
}

static void readers(json_t *row)
{
	struct files files = files_make(10, scaled(48 * MIB), 0);
	struct reading reading = {&files, .request_bytes = 4 * KIB};
	json_object_set_new(row, "readers_mb_per_s", rate_of(measure_cold(read_at_once, &reading)));
	files_discard(&files);
}

static void appended(json_t *row)
{
	struct files files = files_name("log", 8, scaled(32 * MIB));
	files_append_in_turn(&files);
	struct reading reading = {&files, .request_bytes = 128 * KIB};
	json_object_set_new(row, "appended_mb_per_s", rate_of(measure_cold(read_one_by_one, &reading)));
	files_discard(&files);
}

static void online_read(json_t *row)
{
	struct files files = files_make(BATCH_JOBS + 1, scaled(144 * MIB), 0);
	struct contention result = contend_reading(&files, scaled_seconds(6));
	json_object_set_new(row, "short_read_ms", figure(result.mean_seconds * 1e3));
	json_object_set_new(row, "batch_read_mb_per_s", megabytes_per_second(result.batch_bytes, result.batch_seconds));
	files_discard(&files);
}

static void online_write(json_t *row)
{
	struct contention result = contend_writing(1, BATCH_JOBS, scaled(160 * MIB), 0);
	json_object_set_new(row, "short_write_ms", figure(result.mean_seconds * 1e3));
	json_object_set_new(row, "batch_write_mb_per_s",
			    megabytes_per_second(result.batch_bytes, result.batch_seconds));
}

static void commits(json_t *row)
{
	struct files files = files_name("journal", 1, 0);
	uint64_t count = scaled_count(100);
	struct handle handle = handle_open(&files, 0, O_WRONLY | O_CREAT);
	target_go_cold();
	double start = seconds_now();
	for (uint64_t i = 0; i < count; i++) {
		handle_write(&handle, i * RECORD_BYTES, RECORD_BYTES);
		handle_sync(&handle);
	}
	json_object_set_new(row, "commits_per_s", figure((double)count / (seconds_now() - start)));
	handle_close(&handle);
	files_discard(&files);
}

static void small_files(json_t *row)
{
	target_go_cold();
	double start = seconds_now();
	struct files files = small_files_make((unsigned)scaled_count(4000));
	target_sync();
	json_object_set_new(row, "small_created_per_s", figure(files.count / (seconds_now() - start)));

	target_remount();
	start = seconds_now();
	for (unsigned i = 0; i < files.count; i++)
		small_file_read(&files, i);
	json_object_set_new(row, "small_read_per_s", figure(files.count / (seconds_now() - start)));
	files_discard(&files);
}

void experiment_mix(void)
{
	static workload *const workloads[] = {stream,  appended,     commits,	 small_files,
					      readers, online_write, online_read};
	run_workloads(&table, workloads, COUNT_OF(workloads));
}
