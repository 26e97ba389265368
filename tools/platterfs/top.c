/*
 * platterfs top: who uses the disks, and who woke them. Nothing stays open between samples, so it does not keep the
 * volume from being unmounted.
 */
#include "top.h"
#include "command.h"
#include "output.h"
#include "screen.h"

#include "base/text.h"

#include <ctype.h>
#include <unistd.h>

enum { FILES_EACH = 5, EVERY_ONE = 1 << 20 };

struct top {
	const char *path;
	double interval, sampled; /* in seconds */
	struct top_sample before, now;
	struct error error;

	/* What the flags and keys choose. */
	bool totals, all_files, wakeups_only;
	enum top_order order;
	int scrolled;
};

static bool take_sample(struct top *top)
{
	top_free_sample(&top->before);
	top->before = top->now;
	top->sampled = seconds_now();
	return top_take_sample(top->path, top->totals || !top->before.stat ? NULL : &top->before, &top->now,
			       &top->error);
}

static json_t *make_report(const struct top *top)
{
	return top_report(&top->now, top->totals || !top->before.stat ? NULL : &top->before, top->order);
}

static double time_to_sample(const struct top *top)
{
	return top->sampled + top->interval - seconds_now();
}

/* Plain text and JSON */

static void print_tables(const json_t *report)
{
	char *tables[] = {top_disks(report), top_processes(report, EVERY_ONE), top_wakeups(report, EVERY_ONE),
			  top_visitors(report, EVERY_ONE)};
	printf("Over %s:\n", duration_rounded(field_real(report, "seconds")).text);
	for (size_t index = 0; index < COUNT_OF(tables); index++) {
		if (*tables[index])
			printf("%s\n\n", tables[index]);
		free(tables[index]);
	}
}

static bool print_reports(struct top *top, bool json, bool watching)
{
	for (bool ready = top->totals; !interrupted(); ready = false) {
		while (!ready && !interrupted() && time_to_sample(top) > 0)
			usleep((useconds_t)(CLAMP(time_to_sample(top), 0, 0.5) * 1e6));
		if (!ready && !take_sample(top))
			return false;
		json_t *report = make_report(top);
		if (!json)
			print_tables(report);
		else if (watching)
			print_json_line(report);
		else
			print_json(json_incref(report));
		json_decref(report);
		if (!watching || fflush(stdout) != 0)
			break;
	}
	return true;
}

/* The screen */

static int count_lines(const char *text)
{
	int count = *text != 0;
	for (; (text = strchr(text, '\n')); text++)
		count++;
	return count;
}

/* Draws the heading at `line`, and the rows after `skipped` above `end`. Frees the text, and returns the next line. */
static int draw_table(char *text, int line, int end, int skipped)
{
	char *rest = *text ? text : NULL;
	for (int row = 0; rest && line < end; row++) {
		const char *shown = strsep(&rest, "\n");
		if (row == 0 || row > skipped)
			screen_line(line++, row ? SCREEN_PLAIN : SCREEN_HEADING, shown);
	}
	free(text);
	return line;
}

static void draw_scrolled(struct top *top, char *text, int line, int end)
{
	top->scrolled = CLAMP(top->scrolled, 0, MAX(count_lines(text) - (end - line), 0));
	draw_table(text, line, end, top->scrolled);
}

static void draw_title(const struct top *top, const json_t *report)
{
	char *path = name_escape(top->path), *title;
	ASSERT(asprintf(&title, "%s %s, by %s, on %s", top->totals || !top->before.stat ? "Totals of" : "The last",
			duration_rounded(field_real(report, "seconds")).text,
			top->order == TOP_BY_TIME ? "disk time" : "bytes", path) > 0);
	screen_line(0, SCREEN_BOLD, title);
	free(title);
	free(path);
}

/* The wake-ups get up to a third of the screen, or all of it. Returns the lines of a page. */
static int draw(struct top *top)
{
	json_t *report = make_report(top);
	int end = screen_begin() - 1, disks = (int)MAX(json_array_size(field_list(report, "devices")), 1);
	draw_title(top, report);
	int line = draw_table(top_disks(report), 1, end, 0) + 1;
	size_t each = top->wakeups_only ? EVERY_ONE : (size_t)MAX((end / 6 - 1) / disks, 1);
	char *wakeups = top_wakeups(report, each), *visitors = top_visitors(report, each);
	if (top->wakeups_only) {
		line = draw_table(visitors, line, MAX(end - count_lines(wakeups), (line + end) / 2), 0);
		draw_scrolled(top, wakeups, line, end);
	} else {
		int bottom = end - MIN(count_lines(wakeups) + count_lines(visitors), (end - line) / 2);
		char *processes = top_processes(report, top->all_files ? EVERY_ONE : FILES_EACH);
		if (!*processes)
			screen_line(line, SCREEN_PLAIN, "Nothing has used the disks in this time.");
		draw_scrolled(top, processes, line, bottom);
		draw_table(wakeups,
			   draw_table(visitors, bottom, MAX(end - count_lines(wakeups), (bottom + end) / 2), 0), end,
			   0);
	}
	screen_line(end, SCREEN_BOLD, "q quit  t totals  s sort  f all files  w wake-ups  arrows scroll");
	json_decref(report);
	return MAX(end / 2, 1);
}

/* Returns false for the key that quits. */
static bool obey(struct top *top, int key, int page)
{
	switch (key < 0 ? key : tolower(key)) {
	case 'q':
		return false;
	case 't':
		top->totals = !top->totals;
		top->sampled = top->totals ? -top->interval : top->sampled; /* the last sample lacks the idle rows */
		break;
	case 's':
		top->order = top->order == TOP_BY_TIME ? TOP_BY_BYTES : TOP_BY_TIME;
		break;
	case 'f':
		top->all_files = !top->all_files;
		break;
	case 'w':
		top->wakeups_only = !top->wakeups_only;
		top->scrolled = 0;
		break;
	case SCREEN_UP:
	case SCREEN_DOWN:
		top->scrolled += key == SCREEN_UP ? -1 : 1;
		break;
	case SCREEN_PAGE_UP:
	case SCREEN_PAGE_DOWN:
		top->scrolled += key == SCREEN_PAGE_UP ? -page : page;
		break;
	case SCREEN_HOME:
		top->scrolled = 0;
		break;
	default:
		break;
	}
	return true;
}

static bool run_screen(struct top *top)
{
	if (!screen_open()) {
		error_set(&top->error, -ENOTTY, "cannot draw on this terminal; set TERM, or use --watch");
		return false;
	}
	bool fine = true;
	while (fine && !interrupted() && isatty(STDIN_FILENO)) {
		int page = draw(top);
		if (!obey(top, screen_show(time_to_sample(top)), page))
			break;
		fine = time_to_sample(top) > 0 || take_sample(top);
	}
	screen_close();
	return fine;
}

static int run_top(const struct invocation *invocation)
{
	struct top top = {.path = invocation->operands[0], .interval = 1, .totals = flag_given(invocation, "totals")};
	const char *interval = flag_value(invocation, "interval");
	if (interval && duration_parse(interval, &top.interval, &top.error))
		return complain_of_usage(invocation, "--interval: %s", top.error.text);
	if (top.interval < 0.1)
		return complain_of_usage(invocation, "--interval: give 0.1 seconds or more");
	bool json = flag_given(invocation, "json"), watching = flag_given(invocation, "watch");
	bool on_screen = !json && !watching && isatty(STDIN_FILENO) && isatty(STDOUT_FILENO);
	catch_interrupts();
	bool fine = take_sample(&top) && (on_screen ? run_screen(&top) : print_reports(&top, json, watching));
	top_free_sample(&top.before);
	top_free_sample(&top.now);
	return fine ? EXIT_SUCCESS : complain(top.path, "%s", top.error.text);
}

static void explain_top(void)
{
	puts("\nOn a terminal it is a live screen. With --json, or in a pipe, it reports on one interval.\nIt wakes no "
	     "disk.");
}

const struct subcommand top_command = {
	.name = "top",
	.operands = "MOUNT",
	.summary = "Show which processes and files use the disks, and what woke them",
	.flags =
		{
			{"interval", 'd', "TIME", "the time between samples; a second if not given"},
			{"json", 0, NULL, "print JSON; with --watch, one object a line"},
			{"totals", 0, NULL, "show the time since the mount, or since stat --reset"},
			{"watch", 'w', NULL, "print a report for each interval, until interrupted"},
		},
	.operands_min = 1,
	.operands_max = 1,
	.run = run_top,
	.explain = explain_top,
};
