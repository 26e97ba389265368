#include "workload.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/uio.h>
#include <unistd.h>
#include <xxhash.h>

/* Contents are noise that repeats with a prime period, so that a misplaced block does not match. */
enum { NOISE_BYTES = 4194301, FILE_PHASE = 1000003 };

static uint8_t noise[NOISE_BYTES];

uint64_t scaled_count(uint64_t count)
{
	return MAX((uint64_t)((double)count * settings.factor), 1);
}

uint64_t scaled(uint64_t bytes)
{
	return round_up(scaled_count(bytes), 4 * KIB);
}

double scaled_seconds(double seconds)
{
	return seconds * settings.factor;
}

json_t *megabytes_per_second(uint64_t bytes, double seconds)
{
	return figure((double)bytes / seconds / 1e6);
}

uint64_t random_below(uint64_t *state, uint64_t limit)
{
	*state = XXH3_64bits(state, sizeof *state);
	return *state % limit;
}

uint64_t *shuffled_numbers(uint64_t count)
{
	uint64_t *numbers = allocate(count * sizeof *numbers), random = count;
	for (uint64_t i = 0; i < count; i++) {
		uint64_t other = random_below(&random, i + 1);
		numbers[i] = numbers[other];
		numbers[other] = i;
	}
	return numbers;
}

static int compare_values(const void *a, const void *b)
{
	double first = *(const double *)a, second = *(const double *)b;
	return (first > second) - (first < second);
}

double percentile(double *values, size_t count, unsigned percent)
{
	qsort(values, count, sizeof *values, compare_values);
	return values[MAX(divide_up(count * percent, 100), 1) - 1];
}

void run_workloads(const struct table *table, workload *const *workloads, size_t count)
{
	target_open();
	json_t *row = json_object();
	for (size_t i = 0; i < count; i++) {
		progress("running workloads", (double)i / (double)count);
		workloads[i](row);
	}
	report_row(table, row);
	report_table(table);
}

struct worker {
	pthread_t thread;
	void (*work)(void *, unsigned);
	void *context;
	unsigned number;
};

static void *run_worker(void *argument)
{
	const struct worker *worker = argument;
	worker->work(worker->context, worker->number);
	return NULL;
}

void in_threads(unsigned count, void (*work)(void *context, unsigned number), void *context)
{
	struct worker *workers = allocate(count * sizeof *workers);
	for (unsigned i = 0; i < count; i++) {
		workers[i] = (struct worker){.work = work, .context = context, .number = i};
		errno = pthread_create(&workers[i].thread, NULL, run_worker, &workers[i]);
		if (errno)
			fail_system("start", "a thread");
	}
	for (unsigned i = 0; i < count; i++)
		pthread_join(workers[i].thread, NULL);
	free(workers);
}

/* Contents */

static void make_noise(void)
{
	uint64_t state = 0;
	for (size_t i = 0; i < NOISE_BYTES; i++)
		noise[i] = (uint8_t)random_below(&state, UINT8_MAX + 1);
}

/* May shorten `*bytes`. */
static const uint8_t *contents(const struct handle *handle, uint64_t offset, uint64_t *bytes)
{
	uint64_t start = ((uint64_t)handle->number * FILE_PHASE + offset) % NOISE_BYTES;
	*bytes = MIN(*bytes, NOISE_BYTES - start);
	return noise + start;
}

struct handle handle_open(const struct files *files, unsigned number, int flags)
{
	struct handle handle = {open(files->paths[number], flags | O_CLOEXEC, 0644), number, files->paths[number]};
	if (handle.descriptor < 0)
		fail_system("open", handle.path);
	return handle;
}

void handle_write(const struct handle *handle, uint64_t offset, uint64_t bytes)
{
	for (uint64_t end = offset + bytes; offset < end;) {
		stop_if_asked();
		uint64_t wanted = MIN(end - offset, MIB), first = wanted;
		struct iovec parts[2] = {{(void *)contents(handle, offset, &first)}, {noise}};
		parts[0].iov_len = first;
		parts[1].iov_len = wanted - first;
		ssize_t written = pwritev(handle->descriptor, parts, 2, (off_t)offset);
		if (written < 0)
			fail_system("write", handle->path);
		offset += (uint64_t)written;
	}
}

static void check(const struct handle *handle, const uint8_t *found, uint64_t offset, uint64_t bytes)
{
	for (uint64_t done = 0, step; done < bytes; done += step) {
		step = bytes - done;
		const uint8_t *expected = contents(handle, offset + done, &step);
		if (memcmp(found + done, expected, step) != 0)
			fail("%s holds wrong data in the %" PRIu64 " bytes at offset %" PRIu64, handle->path, bytes,
			     offset);
	}
}

void handle_read(const struct handle *handle, void *buffer, uint64_t offset, uint64_t bytes)
{
	for (uint64_t end = offset + bytes; offset < end;) {
		stop_if_asked();
		ssize_t got = pread(handle->descriptor, buffer, end - offset, (off_t)offset);
		if (got < 0)
			fail_system("read", handle->path);
		if (got == 0)
			fail("%s ends early, at offset %" PRIu64, handle->path, offset);
		check(handle, buffer, offset, (uint64_t)got);
		offset += (uint64_t)got;
	}
}

void handle_sync(const struct handle *handle)
{
	if (fsync(handle->descriptor))
		fail_system("sync", handle->path);
}

void handle_close(const struct handle *handle)
{
	if (close(handle->descriptor))
		fail_system("close", handle->path);
}

/* Sets of files */

struct files files_name(const char *prefix, unsigned count, uint64_t size)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, make_noise);
	struct files files = {count, size, allocate(count * sizeof(char *))};
	for (unsigned i = 0; i < count; i++)
		files.paths[i] = text_of("%s/%s%u", target.workspace, prefix, i);
	return files;
}

void files_reserve(const struct files *files, uint64_t bytes, int fallocate_mode)
{
	for (unsigned i = 0; i < files->count; i++) {
		struct handle handle = handle_open(files, i, O_WRONLY | O_CREAT);
		if (fallocate(handle.descriptor, fallocate_mode, 0, (off_t)bytes) && errno != EOPNOTSUPP)
			fail_system("reserve space for", handle.path);
		handle_close(&handle);
	}
}

struct files files_make(unsigned count, uint64_t size, uint64_t stripe_unit)
{
	return files_make_apart(count, size, stripe_unit, settings.spread_bytes / count);
}

struct files files_make_apart(unsigned count, uint64_t size, uint64_t stripe_unit, uint64_t distance_bytes)
{
	static const uint64_t step = 16 * MIB;
	struct files files = files_name("file", count, size);
	uint64_t reserved = MAX(size, distance_bytes);
	target_timing(false);
	progress("writing", 0);
	if (stripe_unit)
		daemon_stripe(files.paths, count, stripe_unit, reserved);
	files_reserve(&files, reserved, 0);
	for (unsigned i = 0; i < count; i++) {
		struct handle handle = handle_open(&files, i, O_WRONLY);
		for (uint64_t offset = 0; offset < size; offset += step) {
			progress(NULL, (i + (double)offset / (double)size) / count);
			handle_write(&handle, offset, MIN(step, size - offset));
		}
		handle_sync(&handle);
		handle_close(&handle);
	}
	return files;
}

void files_append_in_turn(const struct files *files)
{
	static const uint64_t piece = 64 * KIB, sync_every = 8 * piece;
	target_timing(false);
	progress("appending", 0);
	for (uint64_t offset = 0; offset < files->size; offset += piece) {
		progress(NULL, (double)offset / (double)files->size);
		for (unsigned i = 0; i < files->count; i++) {
			struct handle handle = handle_open(files, i, O_WRONLY | O_CREAT);
			handle_write(&handle, offset, MIN(piece, files->size - offset));
			if ((offset + piece) % sync_every == 0)
				handle_sync(&handle);
			handle_close(&handle);
		}
	}
}

void files_discard(struct files *files)
{
	for (unsigned i = 0; i < files->count; i++)
		free(files->paths[i]);
	free(files->paths);
	*files = (struct files){0};
	target_clear();
	/* Until then the space is not free, and the next files would lie on slower tracks. */
	target_sync();
}

/* Reading */

uint64_t read_in_turn(const struct reading *reading)
{
	unsigned count = reading->count ? reading->count : reading->files->count;
	uint64_t size = reading->files->size, total = 0;
	struct handle *handles = allocate(count * sizeof *handles);
	for (unsigned i = 0; i < count; i++)
		handles[i] =
			handle_open(reading->files, reading->first + i, O_RDONLY | (reading->direct ? O_DIRECT : 0));
	void *buffer = allocate_aligned(round_up(MIN(reading->request_bytes, size), 4 * KIB));
	double deadline = seconds_now() + reading->limit_seconds;

	for (uint64_t offset = 0; offset < size; offset += reading->request_bytes + reading->skip_bytes) {
		uint64_t bytes = MIN(reading->request_bytes, size - offset);
		for (unsigned i = 0; i < count; i++) {
			handle_read(&handles[i], buffer, offset, bytes);
			if (reading->compute_seconds > 0)
				compute(reading->compute_seconds);
		}
		total += bytes * count;
		if (reading->shows_progress)
			progress(NULL, (double)offset / (double)size);
		if (reading->limit_seconds > 0 && seconds_now() > deadline)
			break;
	}
	for (unsigned i = 0; i < count; i++)
		handle_close(&handles[i]);
	free(handles);
	free(buffer);
	return total;
}

uint64_t read_one_by_one(const struct reading *reading)
{
	uint64_t bytes = 0;
	struct reading one = *reading;
	for (one.first = 0, one.count = 1; one.first < reading->files->count; one.first++)
		bytes += read_in_turn(&one);
	return bytes;
}

struct crowd {
	const struct reading *reading;
	_Atomic uint64_t bytes;
};

static void read_one(void *context, unsigned number)
{
	struct crowd *crowd = context;
	struct reading one = *crowd->reading;
	one.first += number;
	one.count = 1;
	crowd->bytes += read_in_turn(&one);
}

uint64_t read_at_once(const struct reading *reading)
{
	struct crowd crowd = {reading};
	in_threads(reading->count ? reading->count : reading->files->count, read_one, &crowd);
	return crowd.bytes;
}

struct outcome measure_cold(uint64_t (*read)(const struct reading *), const struct reading *reading)
{
	target_go_cold();
	struct meter start = meter_read();
	uint64_t bytes = read(reading);
	return (struct outcome){bytes, meter_since(&start)};
}

json_t *rate_of(struct outcome outcome)
{
	return megabytes_per_second(outcome.bytes, outcome.meter.seconds);
}
