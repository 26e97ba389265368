#include "jobs.h"

#include <fcntl.h>
#include <stdio.h>

static const nanos round_trip = 30 * MICROSECOND;

struct run {
	struct load *jobs;
	nanos end;
};

struct load *jobs_create(unsigned count, uint64_t file_bytes)
{
	struct load *jobs = allocate(count * sizeof *jobs);
	for (unsigned i = 0; i < count; i++) {
		snprintf(jobs[i].path, sizeof jobs[i].path, "%u", i);
		jobs[i].end = file_bytes;
	}
	return jobs;
}

void jobs_prepare(struct machine *machine, const struct load *jobs, unsigned count)
{
	for (const struct load *job = jobs; job < jobs + count; job++) {
		struct inode *inode = file_open(machine, job->path);
		if (!job->writes && inode->size < job->end) {
			EXPECT_OK(fs_fallocate(machine->fs, inode, FALLOC_FL_KEEP_SIZE, 0, job->end + GIB));
			pattern_write(machine, inode, 0, inode->size, job->end - inode->size);
		}
		file_close(machine, inode);
	}
	machine_remount(machine);
}

static void discard(void *context, struct iovec *vectors, int count)
{
}

static void transfer(struct machine *machine, const struct load *job, const struct caller *caller, struct inode *inode,
		     uint64_t offset, uint64_t bytes)
{
	static uint8_t zeros[TRANSFER_BYTES_MAX];
	EXPECT_EQUAL(job->writes ? fs_write(machine->fs, caller, inode, offset, bytes, zeros)
				 : fs_read(machine->fs, caller, inode, offset, bytes, discard, NULL),
		     bytes);
	if (job->syncs)
		EXPECT_OK(fs_fsync(machine->fs, inode));
}

static int compare_waits(const void *one, const void *other)
{
	return (*(const nanos *)one > *(const nanos *)other) - (*(const nanos *)one < *(const nanos *)other);
}

static void run_job(struct machine *machine, unsigned index, void *context)
{
	struct run *run = context;
	struct load *job = &run->jobs[index];
	struct runtime *runtime = machine->runtime;
	struct caller caller = {.io = {100 + index, job->io_class}};
	struct inode *inode = file_open(machine, job->path);
	uint64_t request = job->request_bytes ? job->request_bytes : 128 * KIB;
	nanos start = runtime_now(runtime);
	job->bytes = job->count = 0;
	for (uint64_t offset = job->start; runtime_now(runtime) < run->end; offset += request + job->skip_bytes) {
		if (job->piece_bytes && job->bytes % job->piece_bytes == 0)
			offset = job->start +
				 round_down(dice_below(&machine->dice, job->end - job->start - job->piece_bytes),
					    BLOCK_BYTES);
		if (offset >= job->end)
			break;
		nanos asked = runtime_now(runtime);
		transfer(machine, job, &caller, inode, offset, MIN(request, job->end - offset));
		job->bytes += MIN(request, job->end - offset);
		if (job->count < JOB_WAITS_MAX)
			job->waits[job->count++] = runtime_now(runtime) - asked;
		runtime_pause(runtime, MAX(round_trip, asked + job->period - runtime_now(runtime)));
	}
	if (job->leads && job->writes)
		EXPECT_OK(fs_fsync(machine->fs, inode));
	job->took = runtime_now(runtime) - start;
	if (job->leads)
		run->end = runtime_now(runtime);
	qsort(job->waits, job->count, sizeof *job->waits, compare_waits);
	file_close(machine, inode);
}

nanos jobs_run(struct machine *machine, struct load *jobs, unsigned count, nanos limit)
{
	nanos start = runtime_now(machine->runtime);
	machine_run(machine, count, run_job, &(struct run){jobs, limit == NEVER ? NEVER : start + limit});
	return runtime_now(machine->runtime) - start;
}

double job_rate(const struct load *job)
{
	return (double)job->bytes * (double)SECOND / (double)job->took;
}

nanos job_wait(const struct load *job, double share)
{
	EXPECT(job->count);
	return job->waits[MIN((unsigned)(share * job->count), job->count - 1)];
}

double platter_rate(const struct machine *machine)
{
	return machine->media[0]->drive->outer_rate;
}
