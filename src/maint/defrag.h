/*
 * The defragmenter. It sweeps each file, or each lane of a stripe group, in reading order, and packs its small
 * fragments into the longest free runs. Every move joins whole fragments, or brings one to the device where it
 * belongs, so a job that is stopped has made nothing worse and the next goes on from there.
 */
#pragma once

#include "maint/job.h"

/* `thorough` also moves what would gain little. The job moves only the files of `owner`, unless that is ANY_OWNER. */
struct job *defrag_start(struct fs *fs, const uint64_t *inodes, size_t count, uint32_t owner, bool thorough);

/* Before a lane's data moves: its bands would lead new rows back to the place that it leaves. */
MUST_USE int forget_group_place(struct fs *fs, uint64_t group);
