/* Online requests beside a batch job. */
#include "workload.h"

#include <fcntl.h>
#include <stdatomic.h>

enum { SHORT_READ_BYTES = 4096, SHORT_WRITE_BYTES = 1000, GAP_MS_MAX = 200 };

static const double burst_period_seconds = 0.5;

/* Each job has a file and a thread. The batch jobs come first. */
struct scene {
	const struct files *files;
	unsigned batch_jobs;
	bool writing;
	uint64_t burst_bytes;
	double start, seconds;
	_Atomic unsigned batch_jobs_left;
	_Atomic uint64_t batch_bytes, batch_microseconds;
	struct bytes *waits; /* of each job */
};

static void short_request(struct scene *scene, const struct handle *handle, uint64_t *random)
{
	struct bytes *waits = &scene->waits[handle->number];
	char buffer[SHORT_READ_BYTES];
	double start = seconds_now();
	if (scene->writing) {
		handle_write(handle, waits->length / sizeof start * SHORT_WRITE_BYTES, SHORT_WRITE_BYTES);
		handle_sync(handle);
	} else {
		uint64_t block = random_below(random, scene->files->size / sizeof buffer);
		handle_read(handle, buffer, block * sizeof buffer, sizeof buffer);
	}
	double wait = seconds_now() - start;
	bytes_append(waits, &wait, sizeof wait);
}

/* Requests are due by a schedule of their own, so that they do not fall in step with the batch job. */
static void run_online(struct scene *scene, unsigned number)
{
	struct handle handle = handle_open(scene->files, number, scene->writing ? O_WRONLY | O_CREAT : O_RDONLY);
	uint64_t random = 1 + number - scene->batch_jobs;
	double due = scene->start;
	for (;;) {
		due += (double)random_below(&random, GAP_MS_MAX) / 1e3;
		sleep_until(due);
		if (!scene->batch_jobs_left && scene->waits[number].length)
			break;
		short_request(scene, &handle, &random);
	}
	handle_close(&handle);
}

static void write_bursts(struct scene *scene, unsigned number)
{
	struct handle handle = handle_open(scene->files, number, O_WRONLY | O_CREAT);
	uint64_t offset = 0;
	do {
		double start = seconds_now();
		handle_write(&handle, offset, scene->burst_bytes);
		handle_sync(&handle);
		offset += scene->burst_bytes;
		scene->batch_microseconds += (uint64_t)((seconds_now() - start) * 1e6);
		sleep_until(MIN(start + burst_period_seconds, scene->start + scene->seconds));
	} while (seconds_now() < scene->start + scene->seconds);
	scene->batch_bytes += offset;
	handle_close(&handle);
}

static void play_part(void *context, unsigned number)
{
	struct scene *scene = context;
	if (number >= scene->batch_jobs) {
		run_online(scene, number);
		return;
	}
	if (scene->writing)
		write_bursts(scene, number);
	else
		scene->batch_bytes +=
			read_in_turn(&(struct reading){scene->files, number, 1, MIB, .limit_seconds = scene->seconds});
	/* Several jobs count from start to end. One writer counts only its bursts. */
	if (--scene->batch_jobs_left == 0 && (!scene->writing || scene->batch_jobs > 1))
		scene->batch_microseconds = (uint64_t)((seconds_now() - scene->start) * 1e6);
}

static struct contention play(struct scene *scene)
{
	target_go_cold();
	scene->start = seconds_now();
	scene->batch_jobs_left = scene->batch_jobs;
	scene->waits = allocate(scene->files->count * sizeof *scene->waits);
	in_threads(scene->files->count, play_part, scene);

	struct bytes all = {0};
	for (unsigned job = scene->batch_jobs; job < scene->files->count; job++) {
		bytes_append(&all, scene->waits[job].data, scene->waits[job].length);
		bytes_free(&scene->waits[job]);
	}
	free(scene->waits);
	double *waits = (void *)all.data, sum = 0;
	size_t count = all.length / sizeof *waits;
	for (size_t i = 0; i < count; i++)
		sum += waits[i];
	struct contention result = {count, sum / (double)count, percentile(waits, count, 95), scene->batch_bytes,
				    (double)scene->batch_microseconds / 1e6};
	bytes_free(&all);
	return result;
}

struct contention contend_reading(const struct files *files, double limit_seconds)
{
	return play(&(struct scene){files, files->count - 1, .seconds = limit_seconds});
}

struct contention contend_writing(unsigned transactions, unsigned writers, uint64_t burst_bytes, double seconds)
{
	struct files files = files_name("written", writers + transactions, 0);
	struct contention result = play(&(struct scene){&files, writers, true, burst_bytes, .seconds = seconds});
	files_discard(&files);
	return result;
}
