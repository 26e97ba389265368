#include "output.h"

#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

struct libscols_table *table_new(const char *const *headings)
{
	struct libscols_table *table = scols_new_table();
	ASSERT(table);
	/* Names are escaped already, and must not be cut or wrapped at the terminal's edge. */
	scols_table_enable_noencoding(table, true);
	scols_table_set_termforce(table, SCOLS_TERMFORCE_NEVER);
	scols_table_set_column_separator(table, "  ");
	for (; *headings; headings++) {
		bool right = **headings == '>';
		ASSERT(scols_table_new_column(table, *headings + right, 0, right ? SCOLS_FL_RIGHT : 0));
	}
	return table;
}

static struct libscols_cell *next_cell(struct libscols_table *table)
{
	size_t lines = scols_table_get_nlines(table);
	/* The newest line is found from the end: looking it up by number would walk the whole table. */
	struct libscols_iter *iterator = scols_new_iter(SCOLS_ITER_BACKWARD);
	struct libscols_line *line = NULL;
	if (lines)
		scols_table_next_line(table, iterator, &line);
	scols_free_iter(iterator);
	for (size_t column = 0; line && column < scols_table_get_ncols(table); column++)
		if (!scols_cell_get_data(scols_line_get_cell(line, column)))
			return scols_line_get_cell(line, column);
	return scols_line_get_cell(scols_table_new_line(table, NULL), 0);
}

void table_cell(struct libscols_table *table, const char *format, ...)
{
	char *text;
	va_list values;
	va_start(values, format);
	int length = vasprintf(&text, format, values);
	va_end(values);
	ASSERT(length >= 0);
	scols_cell_refer_data(next_cell(table), text);
}

void table_name(struct libscols_table *table, const char *name)
{
	scols_cell_refer_data(next_cell(table), name_escape(name));
}

void table_print(struct libscols_table *table)
{
	progress_clear();
	if (scols_table_get_nlines(table))
		scols_print_table(table);
	scols_unref_table(table);
}

void print_json(json_t *value)
{
	progress_clear();
	json_dumpf(value, stdout, JSON_INDENT(2) | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(9));
	putchar('\n');
	json_decref(value);
}

void print_json_line(const json_t *value)
{
	json_dumpf(value, stdout, JSON_COMPACT | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(9));
	putchar('\n');
}

void set_json_path(json_t *object, const char *path)
{
	if (json_object_set_new(object, "path", json_string(path)) == 0)
		return;
	char *text = name_escape(path);
	json_object_set_new(object, "path", json_string(text));
	json_object_set_new(object, "path_escaped", json_true());
	free(text);
}

char *shell_quote(const char *path)
{
	static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._-+";
	if (!path[strspn(path, plain)])
		return text_copy(path);
	struct bytes quoted = {0};
	char *escaped = name_escape(path);
	bytes_append(&quoted, "$'", 2);
	for (const char *at = escaped; *at; at++)
		bytes_append(&quoted, *at == '\'' ? "\\'" : at, *at == '\'' ? 2 : 1);
	bytes_append(&quoted, "'", 2);
	free(escaped);
	return (char *)quoted.data;
}

void print_assignments(json_t *settings)
{
	const char *name;
	json_t *value;
	json_object_foreach (settings, name, value)
		printf("%s=%s\n", name, json_string_value(value));
}

void print_setting_help(const char *name, const char *values, const char *help)
{
	const int help_column = 33;
	int width = printf("  %s=%s", name, values);
	printf("%*s%s\n", MAX(help_column - width, 2), "", help);
}

struct duration_text duration_rounded(double seconds)
{
	struct duration_text out;
	unsigned whole = (unsigned)CLAMP(seconds, 0, 1e9);
	if (seconds < 1)
		snprintf(out.text, sizeof(out.text), "%.1f ms", seconds * 1000);
	else if (whole < 120)
		snprintf(out.text, sizeof(out.text), "%.1f s", seconds);
	else if (whole < 7200)
		snprintf(out.text, sizeof(out.text), "%u min %u s", whole / 60, whole % 60);
	else
		snprintf(out.text, sizeof(out.text), "%u h %u min", whole / 3600, whole / 60 % 60);
	return out;
}

struct duration_text date_rounded(uint64_t seconds)
{
	struct duration_text out = {"an unknown time"};
	struct tm local;
	if (localtime_r(&(time_t){(time_t)seconds}, &local))
		(void)strftime(out.text, sizeof(out.text), "%F %R", &local);
	return out;
}

const char *plural(uint64_t count)
{
	return count == 1 ? "" : "s";
}

void print_path(const char *path, bool raw)
{
	char *shown = name_escape(path);
	printf("%s%c", raw ? path : shown, raw ? 0 : '\n');
	free(shown);
}

double seconds_now(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

unsigned terminal_columns(int descriptor)
{
	struct winsize size;
	return ioctl(descriptor, TIOCGWINSZ, &size) == 0 && size.ws_col ? size.ws_col : 80;
}

static bool progress_visible;

void progress_show(const char *label, uint64_t done_bytes, uint64_t total_bytes)
{
	static const char full[] = "########################";
	static double drawn;
	if ((progress_visible && seconds_now() - drawn < 0.1) || !isatty(STDERR_FILENO))
		return;
	const int width = sizeof(full) - 1;
	double share = total_bytes ? MIN((double)done_bytes / (double)total_bytes, 1) : 0;
	char line[256];
	snprintf(line, sizeof(line), "%s [%-*.*s] %3.0f%%  %s of %s", label, width, (int)(share * width), full,
		 share * 100, size_rounded(MIN(done_bytes, total_bytes)).text, size_rounded(total_bytes).text);
	fprintf(stderr, "\r%.*s\033[K", (int)terminal_columns(STDERR_FILENO) - 1, line);
	progress_visible = true;
	drawn = seconds_now();
}

void progress_clear(void)
{
	if (progress_visible)
		fputs("\r\033[K", stderr);
	progress_visible = false;
}
