/*
 * A list of files and ranges on standard input. Each line is PATH, or PATH OFFSET LENGTH with tabs, commas, semicolons,
 * bars or spaces between them. A heading may name the columns instead. It is read as it comes, so it may be endless.
 */
#pragma once

#include "base/base.h"

#define WHOLE_FILE ((uint64_t)INT64_MAX) /* as a length */

struct listed_range {
	char *path;
	uint64_t offset, bytes;
	uint64_t line; /* from 1; 0 for a file that was not in a list */
};

enum list_column { COLUMN_PATH, COLUMN_OFFSET, COLUMN_LENGTH, COLUMN_END, COLUMN_KINDS };

/* Set `null` and zero the rest. */
struct range_list {
	bool null; /* names end with NUL, and are taken as they are */
	struct bytes buffer;
	size_t taken; /* of the buffer */
	uint64_t line;
	bool ended;
	bool after_return;		/* the last line ended with CR, so an LF ends none */
	bool has_begun;			/* a line has named a file, so no more headings can come */
	char *heading;			/* the first line that was taken for one */
	char *checked;			/* the last path that was found to exist */
	char separator;			/* of the heading's columns, or else of the last range */
	unsigned column_count;		/* 0 if no heading has named them */
	unsigned columns[COLUMN_KINDS]; /* from 1; 0 if there is no such column */
};

enum list_event {
	LIST_RANGE, /* the caller frees its path */
	LIST_PAUSE, /* nothing has come for a moment */
	LIST_END,
	LIST_BAD,    /* `error` says what is wrong with this line; the others can still be read */
	LIST_BROKEN, /* `error` says why no more can be read */
};

enum list_event range_list_next(struct range_list *list, struct listed_range *range, struct error *error);
void range_list_free(struct range_list *list);
