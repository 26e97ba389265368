/*
 * A trace has a line of MSR Cambridge CSV for each request to a disk. A service writes the file without the lock, so a
 * slow file never holds up the volume. Lines that it cannot keep up with are dropped, and the log says how many.
 */
#pragma once

#include "base/service.h"

/* Zero is off. */
struct trace {
	char *path; /* for reports; NULL while it is off */
	int descriptor;
	struct service writer;
	struct bytes lines; /* that wait for the writer */
	uint64_t dropped;
	int failure;
};

struct request;

/* Takes over the descriptor. The trace must be off. */
void trace_start(struct trace *trace, struct runtime *runtime, int descriptor, const char *path);
void trace_stop(struct trace *trace); /* sleeps until the file is complete; does nothing if the trace is off */
/* Never sleeps. `trace` may be off, or NULL. */
void trace_request(struct trace *trace, unsigned device, const struct request *request, nanos now);
