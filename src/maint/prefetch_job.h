/* The job that runs a prefetch (read/prefetch.h). It belongs to the one client that feeds it, and ends with that. */
#pragma once

#include "maint/job.h"

/* NULL if too many are running. `owner` is as in struct job. */
struct job *prefetch_job_start(struct fs *fs, uint32_t owner, enum queue_class class);
struct prefetch *prefetch_of(const struct job *job); /* NULL if it is another kind of job, or is ending */
