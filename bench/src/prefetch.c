/* A program that reads a list in its order: by itself, beside `platterfs prefetch`, and after advising the kernel. */
#include "process.h"
#include "workload.h"

#include <fcntl.h>
#include <math.h>
#include <stdatomic.h>
#include <unistd.h>

static const struct table table = {
	"prefetch",
	"A list that is known beforehand",
	.columns = {{"list", "list", ROLE_SERIES},
		    {"plain_s", "one by one, s", ROLE_NOTE, 1},
		    {"declared_s", "declared, s", ROLE_NOTE, 1},
		    {"times", "times as fast", ROLE_Y, 1},
		    {"short_mean_ms", "short read beside it, ms", ROLE_NOTE, 1},
		    {"short_p95_ms", "95th percentile", ROLE_NOTE, 1}},
};

enum { PAGE_BYTES = 8 * KIB, FILE_BYTES = 100000, WAITS_MAX = 4096 };

/* Pieces of equal size, of one file or one of each. */
struct pieces {
	struct files files;
	uint64_t count, bytes, *order;
	const struct files *other; /* for short reads beside them */
	atomic_bool done;
	double waits[WAITS_MAX];
	size_t wait_count;
};

static unsigned file_of(const struct pieces *pieces, uint64_t index)
{
	return pieces->files.count > 1 ? (unsigned)pieces->order[index] : 0;
}

static uint64_t offset_of(const struct pieces *pieces, uint64_t index)
{
	return pieces->files.count > 1 ? 0 : pieces->order[index] * pieces->bytes;
}

static void read_pieces(const struct pieces *pieces)
{
	static uint8_t buffer[FILE_BYTES];
	for (uint64_t index = 0; index < pieces->count; index++) {
		progress(NULL, (double)index / (double)pieces->count);
		struct handle handle = handle_open(&pieces->files, file_of(pieces, index), O_RDONLY | O_NOATIME);
		handle_read(&handle, buffer, offset_of(pieces, index), pieces->bytes);
		handle_close(&handle);
	}
}

/* The command and the program start together. */
static void read_beside_prefetch(const struct pieces *pieces)
{
	FILE *list = tmpfile(), *output = tmpfile();
	if (!list || !output)
		fail_system("create", "a temporary file");
	for (uint64_t index = 0; index < pieces->count; index++)
		fprintf(list, "%s\t%" PRIu64 "\t%" PRIu64 "\n", pieces->files.paths[file_of(pieces, index)],
			offset_of(pieces, index), pieces->bytes);
	rewind(list);
	pid_t command = process_start(WORDS("platterfs", "prefetch", "--timeout=2"), fileno(list), fileno(output));
	read_pieces(pieces);
	process_finish(command, "platterfs prefetch");
	fclose(list);
	fclose(output);
}

static void read_after_advice(const struct pieces *pieces)
{
	struct handle handle = handle_open(&pieces->files, 0, O_RDONLY | O_NOATIME);
	for (uint64_t index = 0; index < pieces->count; index++)
		posix_fadvise(handle.descriptor, (off_t)offset_of(pieces, index), PAGE_BYTES, POSIX_FADV_WILLNEED);
	read_pieces(pieces);
	handle_close(&handle);
}

static double time_cold(void (*read)(const struct pieces *), const struct pieces *pieces)
{
	target_go_cold();
	progress("reading", 0);
	double start = seconds_now();
	read(pieces);
	return seconds_now() - start;
}

static void advise_or_compete(void *context, unsigned number)
{
	struct pieces *pieces = context;
	if (number == 0) {
		read_after_advice(pieces);
		pieces->done = true;
		return;
	}
	uint8_t buffer[4 * KIB];
	uint64_t random = 1;
	struct handle handle = handle_open(pieces->other, 0, O_RDONLY | O_NOATIME);
	do {
		sleep_until(seconds_now() + 0.1);
		double start = seconds_now();
		handle_read(&handle, buffer, random_below(&random, pieces->other->size / sizeof buffer) * sizeof buffer,
			    sizeof buffer);
		pieces->waits[pieces->wait_count++] = seconds_now() - start;
	} while (!pieces->done && pieces->wait_count < WAITS_MAX);
	handle_close(&handle);
}

static json_t *compare(const char *name, double plain, double declared)
{
	return json_pack("{s:s, s:o, s:o, s:o}", "list", name, "plain_s", figure(plain), "declared_s", figure(declared),
			 "times", figure(plain / declared));
}

static void compare_prefetch(const char *name, const struct pieces *pieces)
{
	double plain = time_cold(read_pieces, pieces);
	report_row(&table, compare(name, plain, target.platterfs ? time_cold(read_beside_prefetch, pieces) : NAN));
}

static void compare_advice(struct pieces *pieces)
{
	struct files other = files_name("other", 1, scaled(256 * MIB));
	target_timing(false);
	struct handle handle = handle_open(&other, 0, O_WRONLY | O_CREAT);
	handle_write(&handle, 0, other.size);
	handle_close(&handle);
	pieces->other = &other;
	double plain = time_cold(read_pieces, pieces), sum = 0;
	json_t *row = compare("pages, WILLNEED", plain, time_cold(read_after_advice, pieces));
	target_go_cold();
	in_threads(2, advise_or_compete, pieces);
	for (size_t index = 0; index < pieces->wait_count; index++)
		sum += pieces->waits[index];
	json_object_set_new(row, "short_mean_ms", figure(1000 * sum / (double)pieces->wait_count));
	json_object_set_new(row, "short_p95_ms", figure(1000 * percentile(pieces->waits, pieces->wait_count, 95)));
	report_row(&table, row);
	pieces->other = NULL;
	files_discard(&other);
}

void experiment_prefetch(void)
{
	static struct pieces pieces;
	target_open();
	pieces.count = MAX(scaled_count(5000), 2);
	pieces.bytes = FILE_BYTES;
	pieces.files = files_make((unsigned)pieces.count, FILE_BYTES, 0);
	pieces.order = shuffled_numbers(pieces.count);
	compare_prefetch("files, prefetch", &pieces);
	files_discard(&pieces.files);
	free(pieces.order);

	pieces.count = scaled_count(20000);
	pieces.bytes = PAGE_BYTES;
	pieces.files = files_make(1, MAX(scaled(2 * GIB), PAGE_BYTES), 0);
	pieces.order = shuffled_numbers(pieces.files.size / PAGE_BYTES);
	compare_prefetch("pages, prefetch", &pieces);
	pieces.count = scaled_count(2000);
	compare_advice(&pieces);
	files_discard(&pieces.files);
	free(pieces.order);
	report_table(&table);
}
