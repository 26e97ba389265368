/* Rebuilding copies beside other work, on drives that take their time. */
#include "copies.h"
#include "jobs.h"
#include "pool/failure.h"

#include <fcntl.h>

#define READ_FILE_BYTES (32 * MIB)

struct setting {
	const char *drive;
	uint64_t gap_bytes; /* between the files that are read */
	unsigned readers;
	nanos period;
	bool streams;
	unsigned share;
};

struct outcome {
	double rebuilt, read; /* bytes a second */
	nanos mean_wait, long_wait;
};

/* Half of a mirror is replaced. The files that are read meanwhile have one copy, on the other half. */
static struct machine *start_rebuilding(const struct setting *setting, const struct load *jobs)
{
	struct machine *machine = machine_start(
		(struct plan){.disks = 2, .disk_bytes = 2000 * GIB, .drive = setting->drive, .cache_bytes = 256 * MIB});
	make_on(machine, "large", 0, 0, BLOCK_BYTES);
	set_copies(machine, "large", 2);
	file_make(machine, "large", 0, 512 * MIB);
	for (unsigned index = 0; index < setting->readers; index++) {
		make_on(machine, jobs[index].path, 0, 0, BLOCK_BYTES);
		struct inode *inode = file_open(machine, jobs[index].path);
		EXPECT_OK(
			fs_fallocate(machine->fs, inode, FALLOC_FL_KEEP_SIZE, 0, jobs[index].end + setting->gap_bytes));
		pattern_write(machine, inode, 0, 0, jobs[index].end);
		file_close(machine, inode);
	}
	machine->options.sched.rebuild_share = setting->share;
	machine_remount(machine);
	EXPECT_OK(pool_fail_member(machine->fs->pool, 1, -EIO, "it is told to"));
	plug_in(machine, 2000 * GIB)->drive = machine->media[0]->drive;
	EXPECT_EQUAL(add_disk(machine, 2), 2);
	EXPECT_OK(device_remove_missing(machine->fs, &machine->error));
	return machine;
}

static struct outcome measure(struct setting setting)
{
	struct load *jobs = jobs_create(setting.readers, setting.streams ? 256 * MIB : READ_FILE_BYTES);
	for (struct load *job = jobs; job < jobs + setting.readers && !setting.streams; job++) {
		job->request_bytes = job->piece_bytes = BLOCK_BYTES;
		job->period = setting.period;
	}
	struct machine *machine = start_rebuilding(&setting, jobs);
	runtime_pause(machine->runtime, 100 * MILLISECOND);
	uint64_t before = machine->media[2]->counters.blocks_written;
	nanos took = jobs_run(machine, jobs, setting.readers, 2 * SECOND);
	EXPECT(machine->fs->meta.backlog.inodes);
	struct outcome outcome = {
		.rebuilt = (double)((machine->media[2]->counters.blocks_written - before) * BLOCK_BYTES) *
			   (double)SECOND / (double)took};
	for (const struct load *job = jobs; job < jobs + setting.readers; job++) {
		for (unsigned index = 0; index < job->count; index++)
			outcome.mean_wait += job->waits[index] / job->count / setting.readers;
		outcome.long_wait = MAX(outcome.long_wait, job_wait(job, 0.9));
		outcome.read += job_rate(job);
	}
	log_line("test: rebuilt %.0f MB/s; read %.1f MB/s, waiting %.1f ms on average, and nine in ten %.1f ms",
		 outcome.rebuilt / 1e6, outcome.read / 1e6, (double)outcome.mean_wait / 1e6,
		 (double)outcome.long_wait / 1e6);
	free(jobs);
	machine_stop(machine);
	return outcome;
}

static unsigned default_share(void)
{
	return fs_options_default().sched.rebuild_share;
}

TEST_EACH(a_rebuild_beside_two_random_readers_gets_80_MB_a_second, 2)
{
	struct outcome outcome = measure((struct setting){"desktop", row ? 500 * GIB : 0, 2, .share = default_share()});
	EXPECT_BETWEEN(outcome.rebuilt, 80e6, 200e6);
	EXPECT_BETWEEN(row ? outcome.mean_wait : outcome.long_wait, 0, 60 * MILLISECOND);
}

TEST(five_reads_a_second_hardly_notice_a_rebuild)
{
	struct outcome outcome =
		measure((struct setting){"desktop", 0, 1, .period = 200 * MILLISECOND, .share = default_share()});
	EXPECT_BETWEEN(outcome.rebuilt, 150e6, 200e6);
	EXPECT_BETWEEN(outcome.long_wait, 0, 25 * MILLISECOND);
}

TEST_EACH(the_share_of_a_rebuild_can_be_tuned, 2)
{
	static const unsigned shares[] = {20, 75};
	struct outcome outcome = measure((struct setting){"desktop", 0, 2, .share = shares[row]});
	EXPECT_BETWEEN(outcome.rebuilt / 200e6 * 100, 0.75 * shares[row], shares[row] + 8);
}

TEST(a_rebuild_and_a_stream_share_a_disk_without_losing_much_to_seeks)
{
	struct outcome outcome = measure((struct setting){"desktop", 0, 1, .streams = true, .share = default_share()});
	EXPECT_BETWEEN(outcome.rebuilt, 80e6, 120e6);
	EXPECT_BETWEEN(outcome.read, 70e6, 120e6);
}
