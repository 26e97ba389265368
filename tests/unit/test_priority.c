/* What a file's io_class and a caller's ionice can take from others. All times are simulated. */
#include "jobs.h"

#include "fs/layout.h"

static void set_policy(struct machine *machine, const char *path, const char *setting)
{
	struct inode *inode = file_open(machine, path);
	EXPECT_OK(layout_set(machine->fs, inode, &setting, 1, &machine->error));
	file_close(machine, inode);
}

/* Rows: by the file's policy or by realtime ionice; reading or writing. */
TEST_EACH(bulk_work_that_asks_to_be_short_does_not_hold_up_a_sync, 4)
{
	enum { GREEDY = 4 };
	struct machine *machine =
		machine_start((struct plan){.drive = "desktop", .disk_bytes = 400 * GIB, .cache_bytes = 512 * MIB});
	struct load *jobs = jobs_create(GREEDY + 1, 256 * MIB), *syncer = &jobs[GREEDY];
	syncer->writes = syncer->syncs = true;
	syncer->request_bytes = 1000;
	syncer->period = 100 * MILLISECOND;
	for (unsigned index = 0; index < GREEDY; index++) {
		jobs[index].writes = row / 2;
		jobs[index].io_class = row % 2 ? IO_CLASS_SHORT : IO_CLASS_AUTO;
	}
	jobs_prepare(machine, jobs, GREEDY + 1);
	for (unsigned index = 0; index < GREEDY; index++) {
		set_policy(machine, jobs[index].path, "readahead=1G");
		set_policy(machine, jobs[index].path, row % 2 ? "io_class=auto" : "io_class=short");
	}
	jobs_run(machine, jobs, GREEDY + 1, 4 * SECOND);
	EXPECT_BETWEEN(job_wait(syncer, 0.9), 0, 150 * MILLISECOND);
	EXPECT_BETWEEN(job_wait(syncer, 1), 0, 400 * MILLISECOND);
	for (unsigned index = 0; index < GREEDY; index++)
		EXPECT_BETWEEN(jobs[index].bytes, 1, jobs[index].end);
	free(jobs);
	machine_stop(machine);
}

TEST_EACH(a_stream_that_asks_to_be_short_is_so_in_its_small_reads, 2)
{
	struct machine *machine = machine_start((struct plan){.disk_bytes = 400 * GIB});
	struct load *job = jobs_create(1, 16 * MIB);
	job->request_bytes = row ? MIB : 128 * KIB;
	jobs_prepare(machine, job, 1);
	set_policy(machine, job->path, "readahead=0");
	set_policy(machine, job->path, "io_class=short");
	jobs_run(machine, job, 1, NEVER);
	uint64_t long_bytes = pool_queue(machine->fs->pool, 0)->stats.classes[QUEUE_LONG].bytes;
	EXPECT_EQUAL(round_down(long_bytes, MIB), row ? job->end : 0); /* the rest is metadata */
	free(job);
	machine_stop(machine);
}

TEST(a_file_with_a_huge_window_leaves_other_streams_theirs)
{
	enum { STREAMS = 3 };
	struct machine *machine =
		machine_start((struct plan){.drive = "desktop", .disk_bytes = 400 * GIB, .cache_bytes = 256 * MIB});
	struct load *jobs = jobs_create(STREAMS + 1, 512 * MIB), *greedy = &jobs[STREAMS];
	greedy->period = 100 * MILLISECOND;
	jobs_prepare(machine, jobs, STREAMS + 1);
	double rates[2] = {0};
	for (unsigned run = 0; run < 2; run++) {
		set_policy(machine, greedy->path, run ? "readahead=1G" : "readahead=auto");
		machine_remount(machine);
		jobs_run(machine, jobs, STREAMS + 1, 6 * SECOND);
		for (unsigned index = 0; index < STREAMS; index++)
			rates[run] += job_rate(&jobs[index]);
	}
	EXPECT_BETWEEN(rates[1] / rates[0], 0.75, 1.1);
	free(jobs);
	machine_stop(machine);
}
