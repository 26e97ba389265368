/* Starts the saved jobs again (job.h), when a volume becomes writable. */
#pragma once

#include "maint/job.h"

/* A job that cannot be read is logged and left out. The caller may hold `retuning`. */
void jobs_resume(struct fs *fs);
