/* Tables, JSON and the progress bar. */
#pragma once

#include "base/base.h"

#include <jansson.h>
#include <libsmartcols/libsmartcols.h>

/* `headings` ends with NULL. A heading that starts with '>' is that of a column that is aligned to the right. */
struct libscols_table *table_new(const char *const *headings);
#define TABLE(...) table_new((const char *const[]){__VA_ARGS__, NULL})
/* Fills the next cell, and starts a row when the last is full. */
void table_cell(struct libscols_table *table, const char *format, ...) PRINTF_LIKE(2);
void table_name(struct libscols_table *table, const char *name); /* a file name, escaped */
void table_print(struct libscols_table *table);			 /* and frees it */

void print_json(json_t *value); /* and releases it */
void print_json_line(const json_t *value);
/* Sets "path". One that is not UTF-8 goes through name_escape, and "path_escaped" is then true. */
void set_json_path(json_t *object, const char *path);

char *shell_quote(const char *path); /* for a command that the user may paste; the caller frees it */

void print_assignments(json_t *settings); /* an object of strings, a NAME=VALUE a line */
void print_setting_help(const char *name, const char *values, const char *help);

struct duration_text {
	char text[32];
};

struct duration_text duration_rounded(double seconds); /* "12.5 ms", "3.2 s", "4 min 10 s" */
double seconds_now(void);			       /* on the monotonic clock */
unsigned terminal_columns(int descriptor);	       /* 80 if it is no terminal */

struct duration_text date_rounded(uint64_t seconds); /* since 1970, as local time: "2027-01-05 14:00" */
const char *plural(uint64_t count);		     /* "s" or "" */
void print_path(const char *path, bool raw);	     /* escaped on a line, or else as it is and with a NUL */

/* One line on standard error, if that is a terminal. Call it as often as you like. */
void progress_show(const char *label, uint64_t done_bytes, uint64_t total_bytes);
void progress_clear(void);
