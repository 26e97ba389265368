/* What readahead follows, and what it costs those whom it cannot help. All times are simulated. */
#include "jobs.h"
#include "place/groups.h"

#include <stdio.h>

static struct machine *start_with_cache(uint64_t cache_bytes)
{
	return machine_start((struct plan){.drive = "desktop", .disk_bytes = 400 * GIB, .cache_bytes = cache_bytes});
}

static double share_of_platter(const struct machine *machine, uint64_t bytes, nanos took)
{
	return (double)bytes * SECOND / (double)took / platter_rate(machine);
}

static uint64_t bytes_read(const struct machine *machine)
{
	return machine_counters(machine).blocks_read * BLOCK_BYTES;
}

TEST_EACH(many_streams_keep_most_of_the_platters_rate, 2)
{
	enum { STREAMS = 8 };
	const uint64_t length = 96 * MIB;
	struct machine *machine = start_with_cache(512 * MIB);
	struct load *jobs = jobs_create(STREAMS, length);
	for (unsigned i = 1; row && i < STREAMS; i++) {
		memcpy(jobs[i].path, "0", 2);
		jobs[i].start = i * length;
		jobs[i].end = (i + 1) * length;
	}
	jobs_prepare(machine, jobs, STREAMS);
	nanos took = jobs_run(machine, jobs, STREAMS, NEVER);
	EXPECT_BETWEEN(share_of_platter(machine, STREAMS * length, took), 0.75, 1);
	free(jobs);
	machine_stop(machine);
}

TEST(with_more_streams_than_the_cache_has_room_for_nothing_is_fetched_twice)
{
	enum { STREAMS = 48 };
	const uint64_t length = 8 * MIB;
	struct machine *machine = start_with_cache(16 * MIB);
	struct load *jobs = jobs_create(STREAMS, length);
	jobs_prepare(machine, jobs, STREAMS);
	uint64_t before = bytes_read(machine);
	jobs_run(machine, jobs, STREAMS, NEVER);
	/* The rest is metadata. */
	EXPECT_BETWEEN(bytes_read(machine) - before, STREAMS * length, STREAMS * length + 2 * MIB);
	EXPECT_EQUAL(machine->fs->cache.stats.readahead_wasted, 0);
	free(jobs);
	machine_stop(machine);
}

TEST_EACH(reads_at_a_steady_stride_are_foreseen, 2)
{
	struct machine *machine = start_with_cache(256 * MIB);
	struct load *job = jobs_create(1, 400 * MIB);
	job->request_bytes = 64 * KIB;
	job->skip_bytes = row ? 4 * MIB : 192 * KIB;
	job->period = row ? 20 * MILLISECOND : 2 * MILLISECOND;
	jobs_prepare(machine, job, 1);
	uint64_t before = bytes_read(machine);
	jobs_run(machine, job, 1, NEVER);
	EXPECT_BETWEEN(machine->fs->reader.stats.cache_misses * BLOCK_BYTES, 0, job->bytes / 10);
	/* Gaps that take longer than a seek are not read. */
	EXPECT_BETWEEN(bytes_read(machine) - before, job->bytes, row ? 2 * job->bytes : job->end + MIB);
	free(job);
	machine_stop(machine);
}

/* Pieces of 64 KiB to 24 MiB, two sizes for each doubling. */
TEST_EACH(a_random_reader_pays_little, 18)
{
	enum { SEEN = 12, MEASURED = 16 };
	struct machine *machine = start_with_cache(64 * MIB);
	struct load *job = jobs_create(1, 384 * MIB);
	job->piece_bytes = (row % 2 ? 96 * KIB : 64 * KIB) << row / 2;
	job->request_bytes = job->piece_bytes < 256 * KIB ? 32 * KIB : 128 * KIB;
	jobs_prepare(machine, job, 1);
	/* So that closing it between the two runs makes no difference. */
	struct inode *kept_open = file_open(machine, job->path);
	nanos piece_time = 8 * MILLISECOND + (nanos)((double)job->piece_bytes * SECOND / platter_rate(machine));
	jobs_run(machine, job, 1, SEEN * piece_time);
	uint64_t before = bytes_read(machine);
	jobs_run(machine, job, 1, MEASURED * piece_time);
	EXPECT_BETWEEN((double)(bytes_read(machine) - before) / (double)job->bytes, 0.6, 1.25);
	file_close(machine, kept_open);
	free(job);
	machine_stop(machine);
}

static struct inode *open_member(struct machine *machine, unsigned number)
{
	char path[16];
	snprintf(path, sizeof path, "%u", number);
	return file_open(machine, path);
}

static void open_members(struct machine *machine, struct inode **members, unsigned count)
{
	for (unsigned i = 0; i < count; i++)
		members[i] = open_member(machine, i);
}

/* One thread reads a ciphertext of each file in turn, and spends a little time on it. */
static const struct alternation {
	unsigned files, rows;
	bool striped;
	uint64_t cache_bytes, request_bytes;
	double share_min;
	unsigned seeks_max;
	bool opens_late; /* each file just before its first read */
} alternations[] = {
	{2, 256, true, 64 * MIB, MIB, 0.97, 10},      {32, 16, true, 64 * MIB, MIB, 0.97, 10},
	{64, 8, true, 32 * MIB, 128 * KIB, 0.97, 10}, {2, 400, false, GIB, MIB, 0.92, 40},
	{64, 26, false, GIB, MIB, 0.86, 140},	      {64, 26, false, GIB, 128 * KIB, 0.83, 150},
	{64, 26, false, GIB, MIB, 0.68, 260, true},   {16, 100, false, 128 * MIB, MIB, 0.83, 210},
	{64, 26, false, 128 * MIB, MIB, 0.55, 900},
};

static void discard(void *context, struct iovec *vectors, int count)
{
}

TEST_EACH(files_read_in_turn_keep_the_disk_streaming, COUNT_OF(alternations))
{
	enum { FILES_MAX = 64, UNIT_BLOCKS = 235 };
	const struct alternation *plan = &alternations[row];
	const uint64_t unit = UNIT_BLOCKS * BLOCK_BYTES;
	const uint64_t length = plan->rows * unit;
	struct machine *machine = start_with_cache(plan->cache_bytes);
	struct inode *files[FILES_MAX];
	open_members(machine, files, plan->files);
	if (plan->striped)
		EXPECT_OK(group_form(&machine->fs->placer, files, plan->files, UNIT_BLOCKS, false));
	for (unsigned i = 0; i < plan->files; i++) {
		EXPECT_OK(fs_fallocate(machine->fs, files[i], 0, 0, 128 * GIB / plan->files));
		pattern_write(machine, files[i], 0, 0, length);
		file_close(machine, files[i]);
	}
	machine_remount(machine);
	if (!plan->opens_late)
		open_members(machine, files, plan->files);
	uint64_t seeks = machine_counters(machine).seeks;
	nanos start = runtime_now(machine->runtime);
	for (uint64_t offset = 0; offset < length; offset += unit) {
		for (unsigned i = 0; i < plan->files; i++) {
			if (plan->opens_late && !offset)
				files[i] = open_member(machine, i);
			for (uint64_t done = 0; done < unit; done += plan->request_bytes)
				EXPECT(fs_read(machine->fs, &machine->caller, files[i], offset + done,
					       MIN(plan->request_bytes, unit - done), discard, NULL) > 0);
			runtime_pause(machine->runtime, 1500 * MICROSECOND);
		}
	}
	nanos took = runtime_now(machine->runtime) - start;
	EXPECT_BETWEEN(share_of_platter(machine, plan->files * length, took), plan->share_min, 1);
	EXPECT_BETWEEN(machine_counters(machine).seeks - seeks, 0, plan->seeks_max);
	for (unsigned i = 0; i < plan->files; i++)
		file_close(machine, files[i]);
	machine_stop(machine);
}

TEST(the_small_files_of_a_directory_are_read_in_few_commands)
{
	enum { FILES = 1000, FILE_BYTES = 20000 };
	struct machine *machine = start_with_cache(64 * MIB);
	char path[32];
	EXPECT_OK(path_create(machine, "small", S_IFDIR | 0755));
	for (unsigned i = 0; i < FILES; i++) {
		snprintf(path, sizeof path, "small/%u", i);
		file_make(machine, path, 1 + i, FILE_BYTES);
	}
	machine_remount(machine);
	struct medium_counters before = machine_counters(machine);
	for (unsigned i = 0; i < FILES; i++) {
		snprintf(path, sizeof path, "small/%u", i);
		file_expect(machine, path, 1 + i, FILE_BYTES);
	}
	EXPECT_BETWEEN(machine_counters(machine).reads - before.reads, 1, FILES / 5);
	EXPECT_BETWEEN(machine_counters(machine).seeks - before.seeks, 0, 20);
	machine_stop(machine);
}

TEST_EACH(a_fixed_window_is_exact, 5)
{
	static const uint64_t windows[] = {0, 4 * KIB, 120 * KIB, 136 * KIB, 3 * MIB};
	struct machine *machine = start_with_cache(64 * MIB);
	struct load *job = jobs_create(1, 16 * MIB);
	machine->options.readahead.window_bytes = windows[row];
	jobs_prepare(machine, job, 1);
	job->request_bytes = job->end = BLOCK_BYTES;
	struct inode *kept_open = file_open(machine, job->path);
	jobs_run(machine, job, 1, NEVER);
	runtime_pause(machine->runtime, SECOND);
	EXPECT_EQUAL(machine->fs->cache.stats.readahead_fetched, BLOCKS_IN(windows[row]));
	file_close(machine, kept_open);
	free(job);
	machine_stop(machine);
}

TEST(a_cold_cache_has_no_hits_however_much_is_read_ahead)
{
	struct machine *machine = start_with_cache(64 * MIB);
	struct load *job = jobs_create(1, 8 * MIB);
	jobs_prepare(machine, job, 1);
	const struct read_stats *stats = &machine->fs->reader.stats;
	jobs_run(machine, job, 1, NEVER);
	EXPECT_EQUAL(stats->cache_hits, 0);
	EXPECT_EQUAL(stats->readahead_hits + stats->cache_misses, BLOCKS_IN(job->end));
	EXPECT_BETWEEN(stats->cache_misses, 1, BLOCKS_IN(MIB));
	jobs_run(machine, job, 1, NEVER);
	EXPECT_EQUAL(stats->cache_hits, BLOCKS_IN(job->end));
	EXPECT_EQUAL(stats->readahead_hits + stats->cache_misses, BLOCKS_IN(job->end));
	free(job);
	machine_stop(machine);
}
