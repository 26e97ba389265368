/* What ordinary programs do, beside the streams and short requests of mix.c. Each adds its figures to one row. */
#include "small.h"

#include <fcntl.h>
#include <unistd.h>

static const struct table table = {
	"everyday",
	"Everyday work (more is better)",
	.transposed = true,
	.columns = {{"copy_mb_per_s", "copy MB/s", ROLE_Y},
		    {"overwrite_mb_per_s", "overwrite MB/s", ROLE_Y},
		    {"torrent_write_mb_per_s", "torrent written MB/s", ROLE_Y},
		    {"torrent_read_mb_per_s", "torrent read MB/s", ROLE_Y},
		    {"commits_per_s", "commits of 16 pages/s", ROLE_Y},
		    {"pages_per_s", "random pages written/s", ROLE_Y},
		    {"chunks_mb_per_s", "2 MiB chunks MB/s", ROLE_Y},
		    {"backward_mb_per_s", "backward MB/s", ROLE_Y},
		    {"columns_mb_per_s", "6 columns MB/s", ROLE_Y},
		    {"media_write_mb_per_s", "photos written MB/s", ROLE_Y},
		    {"media_read_mb_per_s", "photos read MB/s", ROLE_Y},
		    {"heads_per_s", "heads of photos/s", ROLE_Y},
		    {"in_step_per_s", "files of two trees/s", ROLE_Y},
		    {"by_name_per_s", "files by name/s", ROLE_Y}},
};

static void add_rate(json_t *row, const char *key, uint64_t bytes, double start)
{
	json_object_set_new(row, key, megabytes_per_second(bytes, seconds_now() - start));
}

static void add_count(json_t *row, const char *key, uint64_t count, double start)
{
	json_object_set_new(row, key, figure((double)count / (seconds_now() - start)));
}

static double start_cold(void)
{
	target_go_cold();
	return seconds_now();
}

static void read_range(const struct handle *handle, uint64_t offset, uint64_t end, uint64_t request_bytes)
{
	static uint8_t buffer[128 * KIB];
	for (; offset < end; offset += request_bytes)
		handle_read(handle, buffer, offset, MIN(request_bytes, end - offset));
}

static void copy_and_overwrite(json_t *row)
{
	struct files files = files_make(1, scaled(384 * MIB), 0), copies = files_name("copy", 1, files.size);
	double start = start_cold();
	struct handle from = handle_open(&files, 0, O_RDWR), to = handle_open(&copies, 0, O_WRONLY | O_CREAT);
	for (uint64_t offset = 0; offset < files.size; offset += 128 * KIB) {
		read_range(&from, offset, MIN(offset + 128 * KIB, files.size), 128 * KIB);
		handle_write(&to, offset, MIN(128 * KIB, files.size - offset));
	}
	handle_sync(&to);
	handle_close(&to);
	add_rate(row, "copy_mb_per_s", files.size, start);

	start = start_cold();
	handle_write(&from, 0, files.size);
	handle_sync(&from);
	handle_close(&from);
	add_rate(row, "overwrite_mb_per_s", files.size, start);
	files_discard(&copies);
	files_discard(&files);
}

/* Sparse files that are filled in random order, with a sync now and then, and then read. */
static void torrent(json_t *row)
{
	enum { FILES = 4, SYNC_EVERY = 256 };
	uint64_t piece = 256 * KIB, pieces = FILES * scaled_count(384), *order = shuffled_numbers(pieces);
	struct files files = files_name("download", FILES, pieces / FILES * piece);
	struct handle handles[FILES];
	double start = start_cold();
	for (unsigned i = 0; i < FILES; i++) {
		handles[i] = handle_open(&files, i, O_WRONLY | O_CREAT);
		if (ftruncate(handles[i].descriptor, (off_t)files.size))
			fail_system("extend", handles[i].path);
	}
	for (uint64_t done = 0; done < pieces; done++) {
		handle_write(&handles[order[done] % FILES], order[done] / FILES * piece, piece);
		for (unsigned i = 0; i < FILES && ((done + 1) % SYNC_EVERY == 0 || done + 1 == pieces); i++)
			handle_sync(&handles[i]);
	}
	for (unsigned i = 0; i < FILES; i++)
		handle_close(&handles[i]);
	add_rate(row, "torrent_write_mb_per_s", pieces * piece, start);
	struct reading reading = {&files, .request_bytes = 128 * KIB};
	json_object_set_new(row, "torrent_read_mb_per_s", rate_of(measure_cold(read_one_by_one, &reading)));
	free(order);
	files_discard(&files);
}

static void commit_pages(const struct handle *handle, uint64_t file_bytes, uint64_t pages, uint64_t *random)
{
	while (pages--)
		handle_write(handle, random_below(random, file_bytes / (8 * KIB)) * 8 * KIB, 8 * KIB);
	handle_sync(handle);
}

static void database(json_t *row)
{
	struct files files = files_make(1, scaled(512 * MIB), 0);
	struct handle handle = handle_open(&files, 0, O_WRONLY);
	uint64_t random = 1, commits = scaled_count(60), pages = scaled_count(3000);
	double start = start_cold();
	for (uint64_t done = 0; done < commits; done++)
		commit_pages(&handle, files.size, 16, &random);
	add_count(row, "commits_per_s", commits, start);
	start = seconds_now();
	commit_pages(&handle, files.size, pages, &random);
	add_count(row, "pages_per_s", pages, start);
	handle_close(&handle);
	files_discard(&files);
}

/* One file, read in shuffled chunks, from its end, and as several columns in turn. */
static void out_of_order(json_t *row)
{
	enum { COLUMNS = 6 };
	uint64_t chunk = 2 * MIB, chunks = COLUMNS * scaled_count(48), *order = shuffled_numbers(chunks);
	struct files files = files_make(1, chunks * chunk, 0);
	struct handle handle = handle_open(&files, 0, O_RDONLY);
	double start = start_cold();
	for (uint64_t done = 0; done < chunks / 3; done++)
		read_range(&handle, order[done] * chunk, (order[done] + 1) * chunk, 64 * KIB);
	add_rate(row, "chunks_mb_per_s", chunks / 3 * chunk, start);

	uint64_t column = files.size / COLUMNS;
	start = start_cold();
	for (uint64_t end = column; end; end -= 64 * KIB)
		read_range(&handle, end - 64 * KIB, end, 64 * KIB);
	add_rate(row, "backward_mb_per_s", column, start);

	start = start_cold();
	for (uint64_t offset = 0; offset < column; offset += 128 * KIB)
		for (uint64_t first = offset; first < files.size; first += column)
			read_range(&handle, first, first + 128 * KIB, 128 * KIB);
	add_rate(row, "columns_mb_per_s", files.size, start);
	handle_close(&handle);
	free(order);
	files_discard(&files);
}

/* Writes each photo, or reads at most so much of it. Returns the bytes. */
static uint64_t visit_photos(const struct files *files, bool writing, uint64_t most)
{
	uint64_t random = 1, total = 0;
	for (unsigned i = 0; i < files->count; i++) {
		uint64_t size = 2 * MIB + random_below(&random, 12 * MIB), bytes = MIN(size, most);
		struct handle handle = handle_open(files, i, writing ? O_WRONLY | O_CREAT : O_RDONLY);
		if (writing)
			handle_write(&handle, 0, bytes);
		else
			read_range(&handle, 0, bytes, bytes < size ? 32 * KIB : 128 * KIB);
		handle_close(&handle);
		total += bytes;
	}
	return total;
}

static void media(json_t *row)
{
	struct files files = files_name("photo", (unsigned)scaled_count(80), 0);
	double start = start_cold();
	uint64_t bytes = visit_photos(&files, true, UINT64_MAX);
	target_sync();
	add_rate(row, "media_write_mb_per_s", bytes, start);
	start = start_cold();
	add_rate(row, "media_read_mb_per_s", visit_photos(&files, false, UINT64_MAX), start);
	start = start_cold();
	visit_photos(&files, false, 512 * KIB);
	add_count(row, "heads_per_s", files.count, start);
	files_discard(&files);
}

/* Two trees read in step, as diff does; then one of them in another order than it was made in, folder by folder. */
static void walk(json_t *row)
{
	unsigned half = (unsigned)scaled_count(20) * FILES_PER_FOLDER;
	target_timing(false);
	struct files files = small_files_make(2 * half);
	target_remount();
	double start = seconds_now();
	for (unsigned i = 0; i < files.count; i++)
		small_file_read(&files, i / 2 + i % 2 * half);
	add_count(row, "in_step_per_s", files.count, start);

	uint64_t *folders = shuffled_numbers(half / FILES_PER_FOLDER), *names = shuffled_numbers(FILES_PER_FOLDER);
	target_remount();
	start = seconds_now();
	for (unsigned i = 0; i < half; i++)
		small_file_read(&files, (unsigned)(folders[i / FILES_PER_FOLDER] * FILES_PER_FOLDER +
						   names[i % FILES_PER_FOLDER]));
	add_count(row, "by_name_per_s", half, start);
	free(folders);
	free(names);
	files_discard(&files);
}

void experiment_everyday(void)
{
	static workload *const workloads[] = {copy_and_overwrite, torrent, database, out_of_order, media, walk};
	run_workloads(&table, workloads, COUNT_OF(workloads));
}
