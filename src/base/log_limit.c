#include "base/log_limit.h"

#include <stdio.h>

static void report_suppressed(struct log_limit *limit, struct log_kind *kind)
{
	char *line;
	if (kind->suppressed &&
	    asprintf(&line, "%" PRIu64 " lines like this one were left out: %s", kind->suppressed, kind->last) > 0) {
		limit->write(line);
		free(line);
	}
	free(kind->last);
	kind->last = NULL;
	kind->suppressed = 0;
}

bool log_limit_admits(struct log_limit *limit, const char *format, const char *line, nanos now)
{
	/* If the table is full, all further formats share its last entry. */
	struct log_kind *kind = limit->kinds;
	while (kind < limit->kinds + LOG_KINDS - 1 && kind->format && kind->format != format)
		kind++;
	kind->format = format;
	if (kind->refilled_at - now > (LOG_BURST - 1) * LOG_INTERVAL) {
		free(kind->last);
		kind->last = text_copy(line);
		kind->suppressed++;
		return false;
	}
	kind->refilled_at = MAX(kind->refilled_at, now) + LOG_INTERVAL;
	report_suppressed(limit, kind);
	return true;
}

void log_limit_flush(struct log_limit *limit)
{
	for (struct log_kind *kind = limit->kinds; kind < limit->kinds + LOG_KINDS; kind++)
		report_suppressed(limit, kind);
}
