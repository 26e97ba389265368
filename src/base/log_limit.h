/*
 * Rate limiting, so that a failing disk does not flood the log. Each format string has its own token bucket, so a flood
 * of one message hides no other. The caller serialises the calls.
 */
#pragma once

#include "base/base.h"

enum { LOG_BURST = 20, LOG_KINDS = 128 };
#define LOG_INTERVAL (10 * SECOND) /* between lines, once the burst is used up */

/* Set `write`, and zero the rest. */
struct log_limit {
	void (*write)(const char *line);
	struct log_kind {
		const char *format;
		nanos refilled_at; /* when the whole burst is available again */
		uint64_t suppressed;
		char *last; /* the latest suppressed line */
	} kinds[LOG_KINDS];
};

/* Whether to write the line. If lines of its kind were suppressed, this first logs how many. */
bool log_limit_admits(struct log_limit *limit, const char *format, const char *line, nanos now);
void log_limit_flush(struct log_limit *limit); /* logs the number of suppressed lines of every kind */

/* If set, log_line asks it first. */
extern bool (*log_filter)(const char *format, const char *line);
