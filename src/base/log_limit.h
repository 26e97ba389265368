/*
 * Keeps a failing disk from flooding the log. Each kind of line, that is each format, has an allowance of its own, so
 * that a flood of one kind hides no other. The caller serialises.
 */
#pragma once

#include "base/base.h"

enum { LOG_BURST = 20, LOG_KINDS = 128 };
#define LOG_INTERVAL (10 * SECOND) /* between lines, once the burst is spent */

/* Zero but for `write` is ready. */
struct log_limit {
	void (*write)(const char *line);
	struct log_kind {
		const char *format;
		nanos refilled_at; /* when it will have its whole burst again */
		uint64_t suppressed;
		char *last; /* of those */
	} kinds[LOG_KINDS];
};

/* Whether to write the line. Before one that follows a gap, it writes how many were left out. */
bool log_limit_admits(struct log_limit *limit, const char *format, const char *line, nanos now);
void log_limit_flush(struct log_limit *limit); /* writes that for every kind */

/* If set, log_line asks it first. */
extern bool (*log_filter)(const char *format, const char *line);
