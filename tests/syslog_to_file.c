/* The harness preloads this into every daemon, so that a test can read what the daemon would send to syslog. */
#undef _FORTIFY_SOURCE
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <syslog.h>
#include <unistd.h>

/* What a call of syslog becomes with _FORTIFY_SOURCE. */
__attribute__((format(printf, 3, 4))) void __syslog_chk(int priority, int flag, const char *format, ...);

__attribute__((format(printf, 1, 0))) static void append(const char *format, va_list arguments)
{
	const char *path = getenv("PLATTERFS_TEST_SYSLOG");
	int file = path ? open(path, O_WRONLY | O_APPEND | O_CLOEXEC) : -1;
	if (file < 0)
		return;
	char line[1024];
	vsnprintf(line, sizeof line, format, arguments);
	dprintf(file, "%s\n", line);
	close(file);
}

void syslog(int priority, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	append(format, arguments);
	va_end(arguments);
}

void __syslog_chk(int priority, int flag, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	append(format, arguments);
	va_end(arguments);
}
