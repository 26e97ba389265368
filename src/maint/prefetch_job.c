#include "maint/prefetch_job.h"

struct prefetch_job {
	struct job job;
	struct prefetch prefetch;
};

static int step(struct job *job)
{
	struct prefetch *prefetch = &CONTAINER_OF(job, struct prefetch_job, job)->prefetch;
	bool more = prefetch_step(prefetch);
	job->done_blocks = prefetch->done_blocks;
	job->total_blocks = prefetch->agenda.end;
	return more ? JOB_MORE : 0;
}

static void end(struct job *job)
{
	prefetch_end(&CONTAINER_OF(job, struct prefetch_job, job)->prefetch);
}

static const struct job_type type = {.name = "prefetch", step, end, .read_only = true, .needs_watcher = true};

struct job *prefetch_job_start(struct fs *fs, uint32_t owner, enum queue_class class)
{
	struct prefetch_job *new = job_create(fs, &type, sizeof(*new));
	uint32_t user = owner == ANY_OWNER ? PREFETCH_FOR_ALL : owner;
	new->job.result = prefetch_begin(&new->prefetch, &fs->reader.prefetches, &fs->reader.readahead, user, class);
	if (new->job.result) {
		job_free(&new->job);
		return NULL;
	}
	new->job.result = JOB_MORE;
	return &new->job;
}

struct prefetch *prefetch_of(const struct job *job)
{
	bool running = job->type == &type && job->result == JOB_MORE && !job->cancelled;
	return running ? &CONTAINER_OF(job, struct prefetch_job, job)->prefetch : NULL;
}
