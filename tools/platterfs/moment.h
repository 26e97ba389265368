/* Points in time as people type and read them. A moment counts nanoseconds since 1970. */
#pragma once

#include "base/base.h"

/* 10m, "2 hours ago", 14:00, "yesterday 14:00", 2027-01-05, "2027-01-05 14:00:30" or @SECONDS, in local time. */
MUST_USE int moment_parse(const char *text, int64_t now, int64_t *moment, struct error *error);

struct moment_text {
	char text[40];
};

struct moment_text moment_show(int64_t moment);	 /* to the second */
struct moment_text moment_exact(int64_t moment); /* moment_parse gives the same number back */
