#include "maint/scrub_job.h"

#include "catalogue/keeper.h"

static void keep_findings(struct job *job, enum finding_kind kind, const struct bytes *found, size_t each_bytes)
{
	for (size_t at = 0; at < found->length; at += each_bytes) {
		struct finding finding = {kind};
		memcpy((char *)&finding + offsetof(struct finding, damage), found->data + at, each_bytes);
		bytes_append(&job->findings, &finding, sizeof(finding));
	}
}

static int step(struct job *job)
{
	struct scrub_job *scrubbing = CONTAINER_OF(job, struct scrub_job, job);
	struct scrub *scrub = scrubbing->scrub;
	scrub_step(scrub);
	keep_findings(job, FOUND_DAMAGE, &scrub->files, sizeof(struct file_damage));
	keep_findings(job, FOUND_BAD_COPY, &scrub->bad_copies, sizeof(struct bad_copy));
	keep_findings(job, FOUND_UNVERIFIED, &scrub->unverified, sizeof(struct unverified));
	keep_findings(job, FOUND_METADATA, &scrub->metadata, sizeof(struct metadata_damage));
	scrubbing->counts = scrub->counts;
	job->done_blocks =
		BLOCKS_IN(scrubbing->resumed_bytes + scrub->counts.data_bytes + scrub->counts.metadata_bytes);
	if (scrub->done)
		catalogues_verify(&job->fs->space, UINT64_MAX);
	return scrub->done ? 0 : JOB_MORE;
}

static void end(struct job *job)
{
	struct scrub *scrub = CONTAINER_OF(job, struct scrub_job, job)->scrub;
	if (scrub->recorded && !scrub->done)
		scrub_save(scrub);
	scrub_end(scrub);
}

struct job *scrub_job_start(struct fs *fs, bool restart)
{
	static const struct job_type type = {"scrub", step, end, .read_only = true};
	struct scrub_job *scrubbing = job_create(fs, &type, sizeof(*scrubbing));
	scrubbing->scrub = scrub_resume(fs, restart);
	scrubbing->resumed_bytes = scrubbing->scrub->before.read_bytes;
	scrubbing->job.done_blocks = BLOCKS_IN(scrubbing->resumed_bytes);
	scrubbing->job.total_blocks = BLOCKS_IN(scrubbing->scrub->total_bytes);
	scrubbing->job.restarts = restart;
	return &scrubbing->job;
}
