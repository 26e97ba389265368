/* The harness of the unit tests, without Check: a failed expectation is a crash for the fuzzer to report. */
#include "../unit/unit.h"

#include <stdarg.h>
#include <stdio.h>

void unit_fail(const char *file, int line, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	(void)fprintf(stderr, "%s:%d: ", file, line);
	(void)vfprintf(stderr, format, arguments);
	(void)fputc('\n', stderr);
	va_end(arguments);
	abort();
}

void unit_equal(int64_t actual, int64_t expected, const char *what, const char *file, int line)
{
	if (actual != expected)
		unit_fail(file, line, "%s is %" PRId64 ", not %" PRId64, what, actual, expected);
}

static void discard(const char *line)
{
}

__attribute__((constructor)) static void silence_log(void)
{
	log_sink = discard;
}
