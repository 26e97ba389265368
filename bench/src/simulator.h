/*
 * The simulator of Arfan, Kim and Kwon: a cache, a queue and the mechanics, here with the daemon's own eviction
 * policy and the project's model of a drive. The cache holds 4 KiB blocks and writes through. The queue merges
 * adjacent requests up to 32 sectors, serves the shortest access time first, and promotes what has waited too long.
 */
#pragma once

#include "cache/evict.h"
#include "mechanism.h"
#include "trace.h"

enum { SIMULATED_DEPTH_MAX = 256 };

struct simulation {
	const struct drive_spec *drive;
	enum cache_policy policy;
	uint64_t cache_bytes;
	unsigned depth; /* the host waits while this many commands are queued */
};

struct simulated {
	double service_seconds; /* positioning and transfer */
	uint64_t commands, blocks_read, hits, evictions;
};

struct simulated simulate(const struct simulation *simulation, const struct trace *trace);
