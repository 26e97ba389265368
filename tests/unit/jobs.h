/* Readers and writers that run side by side in simulated time, as programs would through the kernel. */
#pragma once

#include "machine.h"

enum { JOB_WAITS_MAX = 4096 };

/* It moves `request_bytes` at a time within [start, end) of a file, until that or the run is over. */
struct load {
	char path[32];
	uint64_t start, end;
	uint64_t request_bytes; /* 0: 128 KiB, the least that kernels send */
	uint64_t skip_bytes;	/* between requests */
	uint64_t piece_bytes;	/* if not 0, it jumps to a random place after so many bytes */
	nanos period;		/* if not 0, it starts a request this often */
	bool writes, syncs;
	bool leads; /* the run is over when this job is */
	enum io_class io_class;

	/* The outcome. */
	uint64_t bytes;
	nanos took;
	unsigned count;
	nanos waits[JOB_WAITS_MAX]; /* of its first requests, shortest first */
};

struct load *jobs_create(unsigned count, uint64_t file_bytes); /* sequential readers of the files "0", "1", ... */
/* Makes the files that the jobs read, one after the other and far apart, and remounts. */
void jobs_prepare(struct machine *machine, const struct load *jobs, unsigned count);
nanos jobs_run(struct machine *machine, struct load *jobs, unsigned count, nanos limit); /* returns the time taken */

double job_rate(const struct load *job); /* bytes a second */
nanos job_wait(const struct load *job, double share);
double platter_rate(const struct machine *machine); /* at its outer edge */
