/*
 * Disk traces, one request a line, in either of two formats:
 *   first sector, sectors, unused, number                          (Megiddo and Modha's; reads, with no times)
 *   time in 100 ns, host, disk, Read|Write, offset, bytes, latency  (MSR Cambridge's, which a mount also records)
 * Commas, semicolons, tabs or spaces separate fields. Empty lines, comments and a few lines of heading are skipped.
 */
#pragma once

#include "base/base.h"

#define TRACE_REQUEST_BYTES_MAX GIB

struct trace_request {
	uint64_t offset;
	double arrival_seconds;
	uint32_t bytes;
	bool write;
};

struct trace {
	struct trace_request *requests;
	size_t count;
};

/* Keeps the requests of one disk. Fails, naming the line, on one that is malformed or lies beyond `capacity`. */
struct trace trace_load(const char *path, uint64_t disk, uint64_t capacity);
