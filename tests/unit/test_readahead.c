/* What readahead follows, and what it costs those whom it cannot help. All times are simulated. */
#include "jobs.h"
#include "meta/group.h"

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
	struct job *jobs = jobs_create(STREAMS, length);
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
	struct job *jobs = jobs_create(STREAMS, length);
	jobs_prepare(machine, jobs, STREAMS);
	uint64_t before = bytes_read(machine);
	jobs_run(machine, jobs, STREAMS, NEVER);
	/* The rest is metadata. */
	EXPECT_BETWEEN(bytes_read(machine) - before, STREAMS * length, STREAMS * length + 2 * MIB);
	EXPECT_EQUAL(machine->fs->data.stats.readahead_wasted, 0);
	free(jobs);
	machine_stop(machine);
}

TEST_EACH(reads_at_a_steady_stride_are_foreseen, 2)
{
	struct machine *machine = start_with_cache(256 * MIB);
	struct job *job = jobs_create(1, 400 * MIB);
	job->request_bytes = 64 * KIB;
	job->skip_bytes = row ? 4 * MIB : 192 * KIB;
	job->period = row ? 20 * MILLISECOND : 2 * MILLISECOND;
	jobs_prepare(machine, job, 1);
	uint64_t before = bytes_read(machine);
	jobs_run(machine, job, 1, NEVER);
	const struct data_stats *stats = &machine->fs->data.stats;
	EXPECT_BETWEEN(stats->cache_misses * BLOCK_BYTES, 0, job->bytes / 10);
	/* Gaps that take longer than a seek are not read. */
	EXPECT_BETWEEN(bytes_read(machine) - before, job->bytes, row ? 2 * job->bytes : job->end + MIB);
	free(job);
	machine_stop(machine);
}

TEST_EACH(a_random_reader_pays_little, 3)
{
	static const uint64_t pieces[] = {128 * KIB, 256 * KIB, 640 * KIB};
	struct machine *machine = start_with_cache(64 * MIB);
	struct job *job = jobs_create(1, 512 * MIB);
	job->piece_bytes = pieces[row];
	job->request_bytes = row ? 128 * KIB : 32 * KIB;
	jobs_prepare(machine, job, 1);
	uint64_t before = bytes_read(machine);
	jobs_run(machine, job, 1, 2 * SECOND);
	EXPECT_BETWEEN((double)(bytes_read(machine) - before) / (double)job->bytes, 0.8, 2.5);
	free(job);
	machine_stop(machine);
}

static void open_members(struct machine *machine, struct inode **members, unsigned count)
{
	for (unsigned i = 0; i < count; i++) {
		char path[16];
		snprintf(path, sizeof path, "%u", i);
		members[i] = file_open(machine, path);
	}
}

TEST_EACH(a_stripe_group_is_read_as_one_stream, 2)
{
	enum { MEMBERS_MAX = 32, UNIT_BLOCKS = 235 };
	const unsigned count = row ? MEMBERS_MAX : 2;
	const uint64_t unit = UNIT_BLOCKS * BLOCK_BYTES;
	const uint64_t length = 512 / count * unit;
	struct machine *machine = start_with_cache(64 * MIB);
	struct inode *members[MEMBERS_MAX];
	open_members(machine, members, count);
	EXPECT_OK(group_form(&machine->fs->meta, members, count, UNIT_BLOCKS));
	for (unsigned i = 0; i < count; i++) {
		EXPECT_OK(fs_fallocate(machine->fs, members[i], 0, 0, length));
		pattern_write(machine, members[i], 0, 0, length);
		file_close(machine, members[i]);
	}
	machine_remount(machine);
	open_members(machine, members, count);
	uint64_t seeks = machine_counters(machine).seeks;
	nanos start = runtime_now(machine->runtime);
	for (uint64_t offset = 0; offset < length; offset += unit)
		for (unsigned i = 0; i < count; i++)
			pattern_expect(machine, members[i], 0, offset, unit);
	EXPECT_BETWEEN(share_of_platter(machine, count * length, runtime_now(machine->runtime) - start), 0.9, 1);
	EXPECT_BETWEEN(machine_counters(machine).seeks - seeks, 0, 30);
	for (unsigned i = 0; i < count; i++)
		file_close(machine, members[i]);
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
	struct job *job = jobs_create(1, 16 * MIB);
	machine->options.data.readahead_bytes = windows[row];
	jobs_prepare(machine, job, 1);
	job->request_bytes = job->end = BLOCK_BYTES;
	jobs_run(machine, job, 1, NEVER);
	runtime_pause(machine->runtime, SECOND);
	EXPECT_EQUAL(machine->fs->data.stats.readahead_fetched, BLOCKS_IN(windows[row]));
	free(job);
	machine_stop(machine);
}
