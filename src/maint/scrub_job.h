/* A scrub as a job. It resumes from the progress saved on the volume. Its `findings` are `struct finding`s. */
#pragma once

#include "maint/job.h"
#include "repair/scrub.h"

struct finding {
	enum finding_kind { FOUND_DAMAGE, FOUND_BAD_COPY, FOUND_UNVERIFIED, FOUND_METADATA } kind;
	union {
		struct file_damage damage;
		struct bad_copy bad_copy;
		struct unverified unverified;
		struct metadata_damage metadata;
	};
};

struct scrub_job {
	struct job job;
	struct scrub *scrub; /* until the job has ended */
	struct scrub_counts counts;
	uint64_t resumed_bytes; /* that earlier jobs had read */
};

struct job *scrub_job_start(struct fs *fs, bool restart);
