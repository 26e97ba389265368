/* Who gets the disk, and when it may rest. All times are simulated. */
#include "jobs.h"

static const char *const drives[] = {"desktop", "laptop", "nearline"};

static struct machine *start_on(const char *drive)
{
	return machine_start((struct plan){.drive = drive, .disk_bytes = 400 * GIB, .cache_bytes = 256 * MIB});
}

static void make_sparse_reader(struct load *job, nanos period)
{
	job->request_bytes = job->piece_bytes = BLOCK_BYTES;
	job->period = period;
}

TEST(cold_reads_stay_quick_while_a_large_file_is_copied_in)
{
	struct machine *machine = start_on("desktop");
	struct load *jobs = jobs_create(2, 256 * MIB);
	make_sparse_reader(&jobs[0], 100 * MILLISECOND);
	jobs[1].end = 4 * GIB;
	jobs[1].request_bytes = MIB;
	jobs[1].writes = jobs[1].leads = true;
	jobs_prepare(machine, jobs, 2);
	jobs_run(machine, jobs, 2, NEVER);
	EXPECT_BETWEEN(job_wait(&jobs[0], 0.99), 0, 100 * MILLISECOND);
	EXPECT_BETWEEN(job_rate(&jobs[1]) / platter_rate(machine), 0.65, 1);
	free(jobs);
	machine_stop(machine);
}

TEST_EACH(a_reader_keeps_its_speed_beside_an_idle_job_that_still_ends, 2)
{
	struct machine *machine = start_on("laptop");
	struct load *jobs = jobs_create(2, 400 * MIB);
	jobs[0].leads = true;
	jobs[1].io_class = IO_CLASS_IDLE;
	jobs[1].writes = row;
	jobs_prepare(machine, jobs, 2);
	jobs_run(machine, jobs, 1, NEVER);
	double alone = job_rate(&jobs[0]);
	machine_remount(machine);
	jobs_run(machine, jobs, 2, NEVER);
	EXPECT_BETWEEN(job_rate(&jobs[0]) / alone, 0.8, 1.05);

	machine_remount(machine);
	jobs[0].leads = false;
	jobs[1].leads = true;
	jobs[1].end = 8 * MIB;
	jobs_run(machine, jobs, 2, NEVER);
	EXPECT_EQUAL(jobs[1].bytes, jobs[1].end);
	EXPECT_BETWEEN(jobs[0].bytes, 1, jobs[0].end - 1);
	free(jobs);
	machine_stop(machine);
}

TEST(an_idle_job_has_an_idle_disk_to_itself)
{
	struct machine *machine = start_on("laptop");
	struct load *job = jobs_create(1, 128 * MIB);
	job->io_class = IO_CLASS_IDLE;
	jobs_prepare(machine, job, 1);
	jobs_run(machine, job, 1, NEVER);
	EXPECT_BETWEEN(job_rate(job) / platter_rate(machine), 0.85, 1);
	free(job);
	machine_stop(machine);
}

TEST_EACH(equal_streams_get_equal_shares_and_a_short_read_takes_one_seek, COUNT_OF(drives))
{
	enum { STREAMS = 4 };
	struct machine *machine = start_on(drives[row]);
	struct load *jobs = jobs_create(STREAMS + 1, round_up((uint64_t)(1.5 * platter_rate(machine)), MIB));
	jobs[0].leads = true;
	make_sparse_reader(&jobs[STREAMS], 200 * MILLISECOND);
	jobs_prepare(machine, jobs, STREAMS + 1);
	jobs_run(machine, jobs, STREAMS + 1, NEVER);
	double total = 0;
	for (unsigned i = 0; i < STREAMS; i++)
		total += job_rate(&jobs[i]);
	for (unsigned i = 0; i < STREAMS; i++)
		EXPECT_BETWEEN(job_rate(&jobs[i]) * STREAMS / total, 0.85, 1.15);
	EXPECT_BETWEEN(total / platter_rate(machine), 0.78, 1);
	const struct drive_spec *drive = machine->media[0]->drive;
	EXPECT_BETWEEN((double)job_wait(&jobs[STREAMS], 0.5) / SECOND, 0, drive->seek_average + drive->revolution);
	free(jobs);
	machine_stop(machine);
}

TEST(a_flood_of_short_reads_does_not_starve_a_stream)
{
	enum { JOBS = 17 };
	struct machine *machine = start_on("desktop");
	struct load *jobs = jobs_create(JOBS, 512 * MIB);
	for (unsigned i = 1; i < JOBS; i++) {
		memcpy(jobs[i].path, "1", 2);
		make_sparse_reader(&jobs[i], 0);
	}
	jobs_prepare(machine, jobs, JOBS);
	jobs_run(machine, jobs, JOBS, 5 * SECOND);
	EXPECT_BETWEEN(job_rate(&jobs[0]) / platter_rate(machine), 0.05, 0.6);
	for (unsigned i = 0; i < JOBS; i++)
		EXPECT_BETWEEN(job_wait(&jobs[i], 1), 0, 2 * SECOND);
	free(jobs);
	machine_stop(machine);
}

static void forget_calibration(struct machine *machine)
{
	struct queue *queue = pool_queue(machine->fs->pool, 0);
	model_init(&queue->sched.model, &(struct calibration){0}, queue->disk->blocks);
}

TEST_EACH(a_synced_write_does_not_pay_for_the_batch_writers, 2 * COUNT_OF(drives))
{
	enum { WRITERS = 4 };
	struct machine *machine =
		machine_start((struct plan){.drive = drives[row / 2], .disk_bytes = 400 * GIB, .cache_bytes = GIB});
	struct load *jobs = jobs_create(WRITERS + 1, 100 * GIB);
	for (unsigned i = 0; i <= WRITERS; i++)
		jobs[i].writes = true;
	jobs[WRITERS].syncs = true;
	jobs[WRITERS].request_bytes = 1000;
	jobs[WRITERS].period = 200 * MILLISECOND;
	jobs_prepare(machine, jobs, WRITERS + 1);
	if (row % 2)
		forget_calibration(machine);
	uint64_t before = machine_counters(machine).blocks_written;
	nanos took = jobs_run(machine, jobs, WRITERS + 1, 8 * SECOND);
	uint64_t written = (machine_counters(machine).blocks_written - before) * BLOCK_BYTES;
	EXPECT_BETWEEN(job_wait(&jobs[WRITERS], 0.5), 0, 4 * machine->media[0]->drive->revolution * SECOND);
	EXPECT_BETWEEN(job_wait(&jobs[WRITERS], 0.9), 0, 7 * machine->media[0]->drive->revolution * SECOND);
	EXPECT_BETWEEN((double)written * SECOND / (double)took / platter_rate(machine), 0.85, 1);
	free(jobs);
	machine_stop(machine);
}

TEST(a_writer_that_starts_right_after_a_mount_is_not_held_back)
{
	struct machine *machine = start_on("nearline");
	struct load *job = jobs_create(1, 400 * MIB);
	job->request_bytes = MIB;
	job->writes = job->leads = true;
	jobs_prepare(machine, job, 1);
	forget_calibration(machine);
	jobs_run(machine, job, 1, NEVER);
	EXPECT_BETWEEN(job_rate(job) / platter_rate(machine), 0.94, 1);
	free(job);
	machine_stop(machine);
}

TEST_EACH(a_small_sync_is_one_write_and_one_flush_and_far_less_than_a_revolution, COUNT_OF(drives))
{
	struct machine *machine = start_on(drives[row]);
	struct load *job = jobs_create(1, UINT64_C(200) * 1000);
	job->writes = job->syncs = true;
	job->request_bytes = 1000;
	jobs_prepare(machine, job, 1);
	struct medium_counters before = machine_counters(machine);
	nanos took = jobs_run(machine, job, 1, NEVER);
	EXPECT_BETWEEN(machine_counters(machine).flushes - before.flushes, 200, 210);
	EXPECT_BETWEEN(machine_counters(machine).writes - before.writes, 200, 210);
	EXPECT_BETWEEN(took / 200, 0, machine->media[0]->drive->revolution * SECOND / 4);
	free(job);
	machine_stop(machine);
}

static uint64_t commands_so_far(const struct machine *machine)
{
	struct medium_counters counters = machine_counters(machine);
	return counters.reads + counters.writes + counters.flushes;
}

static void expect_rest(struct machine *machine)
{
	runtime_pause(machine->runtime, 10 * SECOND);
	uint64_t commands = commands_so_far(machine);
	runtime_pause(machine->runtime, 86400 * SECOND);
	EXPECT_EQUAL(commands_so_far(machine), commands);
}

TEST_EACH(an_idle_mount_does_no_io, 2)
{
	struct machine *machine =
		machine_start((struct plan){.disks = row ? 3 : 1, .drive = "desktop", .disk_bytes = 9 * GIB});
	expect_rest(machine);
	file_make(machine, "large", 1, 20 * MIB);
	struct inode *journal = file_open(machine, "journal");
	pattern_write(machine, journal, 2, 0, 1000);
	EXPECT_OK(fs_fsync(machine->fs, journal));
	expect_rest(machine);
	file_make(machine, "large", 3, MIB);
	pattern_write(machine, journal, 2, 1000, 1000);
	expect_rest(machine);
	file_close(machine, journal);
	machine_remount(machine);
	file_expect(machine, "journal", 2, 2000);
	expect_rest(machine);
	EXPECT_OK(path_remove(machine, "large"));
	expect_rest(machine);
	machine_stop(machine);
}

TEST_EACH(unsynced_data_is_durable_within_the_commit_time, 3)
{
	static const uint64_t commit_seconds[] = {0, 1, 30};
	struct machine *machine = machine_create((struct plan){.drive = "desktop", .disk_bytes = 9 * GIB});
	machine->options.commit_seconds = commit_seconds[row];
	machine_format(machine);
	machine_mount(machine);
	file_make(machine, "closed", 1, 3 * MIB);
	struct inode *open = file_open(machine, "open");
	pattern_write(machine, open, 2, 0, 100);
	/* Later writes must not put it off. */
	for (uint64_t tenth = 0; tenth < 10 * (row ? commit_seconds[row] : 5); tenth++) {
		file_make(machine, "busy", 3 + tenth, 100);
		runtime_pause(machine->runtime, SECOND / 10);
	}
	struct machine *after = machine_copy(machine);
	medium_lose_cache(after->media[0]);
	machine_mount(after);
	file_expect(after, "closed", 1, 3 * MIB);
	file_expect(after, "open", 2, 100);
	machine_stop(after);
	file_close(machine, open);
	machine_stop(machine);
}

TEST(a_slow_player_wakes_a_saving_disk_at_most_twice)
{
	struct machine *machine = start_on("laptop");
	struct load *player = jobs_create(1, 60000000);
	player->period = (nanos)(128 * KIB) * SECOND / 40000;
	machine->options.cache.power_save = true;
	jobs_prepare(machine, player, 1);
	runtime_pause(machine->runtime, 3600 * SECOND);
	struct medium_counters before = machine_counters(machine);
	jobs_run(machine, player, 1, NEVER);
	nanos awake = machine_counters(machine).awake - before.awake;
	EXPECT_BETWEEN(machine_counters(machine).wakeups - before.wakeups, 1, 2);
	EXPECT_BETWEEN(awake, 0, 60 * SECOND);
	free(player);
	machine_stop(machine);
}

TEST(a_read_that_skips_a_bad_area_is_not_counted_as_a_command)
{
	struct machine *machine = start_on("desktop");
	struct queue *queue = pool_queue(machine->fs->pool, 0);
	uint64_t block = BLOCKS_IN(100 * GIB), reads = queue->stats.reads, seeks = queue->stats.seeks;
	for (uint64_t failed = block - 8; failed <= block; failed++)
		bad_areas_note(&queue->bad_areas, DISK_READ, failed, 1, true, runtime_now(machine->runtime));
	uint8_t bytes[BLOCK_BYTES];
	struct transfers read = {.runtime = machine->runtime, .effort = EFFORT_LEAST};
	transfers_add(&read, queue, DISK_READ, block, 1, bytes);
	EXPECT_EQUAL(transfers_wait(&read), -EIO);
	EXPECT_EQUAL(queue->stats.reads, reads);
	EXPECT_EQUAL(queue->stats.seeks, seeks);
	machine_stop(machine);
}

TEST(a_long_write_that_lies_within_another_is_not_left_behind)
{
	struct machine *machine = start_on("desktop");
	struct queue *queue = pool_queue(machine->fs->pool, 0);
	uint8_t *bytes = memset(allocate_aligned(2 * BLOCK_BYTES), 0, 2 * BLOCK_BYTES);
	struct transfers writes = {.runtime = machine->runtime, .class = QUEUE_LONG, .stream = STREAM_METADATA};
	transfers_add(&writes, queue, DISK_WRITE, BLOCKS_IN(100 * GIB), 2, bytes);
	transfers_add(&writes, queue, DISK_WRITE, BLOCKS_IN(100 * GIB) + 1, 1, bytes);
	EXPECT_OK(transfers_wait(&writes));
	free(bytes);
	machine_stop(machine);
}
