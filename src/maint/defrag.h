/*
 * The defragmenter. It goes through each file in reading order, and packs its small fragments into the longest free
 * runs. The members of a stripe group that share a disk (a lane) count as one file. Every move joins whole fragments,
 * or brings one to the device where it belongs. So a job that is stopped has made nothing worse, and the next job
 * continues from there.
 */
#pragma once

#include "maint/job.h"

/* `thorough` also moves what would gain little. The job moves only the files of `owner`, unless that is ANY_OWNER. */
struct job *defrag_start(struct fs *fs, const uint64_t *inodes, size_t count, uint32_t owner, bool thorough);
/* Before the first step: move only these blocks of each file, which must be whole rows of a stripe group. */
void defrag_limit(struct job *job, uint64_t first, uint64_t end);
