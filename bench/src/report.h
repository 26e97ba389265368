/*
 * Results. An experiment describes a table once, and from that follow its text, its JSON and its chart.
 * With --output, rows from earlier runs under other labels stay, so that runs on several volumes make one table.
 */
#pragma once

#include "bench.h"

#include <jansson.h>

enum column_role {
	ROLE_NOTE,
	ROLE_SERIES, /* names the line, or the bar, that the row belongs to */
	ROLE_X,	     /* a table without one is drawn as bars */
	ROLE_Y,	     /* gets a panel of the chart */
};

enum { AS_SIZE = -1 };

struct column {
	const char *key, *heading;
	enum column_role role;
	int decimals; /* of a number, or AS_SIZE */
};

struct table {
	const char *name, *title;
	bool transposed; /* printed with a line for each column */
	struct column columns[LIST_MAX];
};

/* Takes the row. A figure that could not be measured is null or absent. */
void report_row(const struct table *table, json_t *row);
void report_table(const struct table *table); /* its rows are complete */
void report_finish(void);

json_t *figure(double value); /* null for NAN */
json_t *printable(const char *name);

/* Shows on a terminal what is going on. A NULL `activity` keeps the last. */
void progress(const char *activity, double share);

/* For chart.c */
extern const struct column label_column;
char *cell_text(const struct column *column, const json_t *row); /* NULL if there is no value; the caller frees it */
void chart_draw(const struct table *table, const json_t *rows, const char *path);
