/* A disk as rows of cells, from the outer tracks to the inner, shown as text or as an SVG picture. */
#pragma once

#include "maint/chart.h"

#include <jansson.h>

enum { CELL_FREE = CHART_KINDS, CELL_KINDS };
enum { TEXT_ROWS = 16, TEXT_OFFSET_COLUMNS = 12, SVG_COLUMNS = 96, SVG_ROWS = 32 };

struct cell {
	uint64_t offset, size, bytes[CELL_KINDS];
	unsigned shade;
	size_t file; /* the named file that it stands for, if it holds any */
};

struct drawing {
	const json_t *disk;
	struct cell *cells; /* by offset; a row may start beyond the end of the last */
	size_t count, columns;
	uint64_t cell_bytes;
	/* The files that were named, escaped, and how much of each is drawn. Together they are CHART_CHOSEN. */
	char *const *names;
	uint64_t *file_bytes;
	size_t file_count;
};

uint64_t drawing_total(const struct drawing *drawing, unsigned kind); /* in bytes */
void drawing_print(const struct drawing *drawing);
void drawings_write_svg(FILE *out, const struct drawing *drawings, size_t count);
