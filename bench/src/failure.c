/* Giving up in good order: one message, and exit handlers that no other thread disturbs. */
#include "bench.h"

#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

static atomic_bool interrupted, failing;
static _Thread_local bool failing_here;

void fail(const char *format, ...)
{
	if (!failing_here && atomic_exchange(&failing, true))
		for (;;)
			pause();
	char line[2048];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(line, sizeof line, format, arguments);
	va_end(arguments);
	char *printable = name_escape(line);
	fprintf(stderr, "%splatterfs-bench: %s\n", isatty(STDERR_FILENO) ? "\r\033[K" : "", printable);
	free(printable);
	if (failing_here)
		_exit(1);
	failing_here = true;
	exit(1);
}

void fail_system(const char *action, const char *name)
{
	fail("cannot %s %s: %s%s", action, name, strerror(errno),
	     errno == ENOSPC ? "; free some space or ask for a smaller run" : "");
}

static void note_interrupt(int signal_number)
{
	interrupted = true;
}

void stop_on_signals(void)
{
	struct sigaction action = {.sa_handler = note_interrupt, .sa_flags = SA_RESTART};
	sigaction(SIGINT, &action, NULL);
	sigaction(SIGTERM, &action, NULL);
	sigaction(SIGHUP, &action, NULL);
}

void stop_if_asked(void)
{
	if ((interrupted || failing) && !failing_here)
		fail("interrupted");
}

char *text_of(const char *format, ...)
{
	char *text;
	va_list arguments;
	va_start(arguments, format);
	int length = vasprintf(&text, format, arguments);
	va_end(arguments);
	ASSERT(length >= 0);
	return text;
}
