/* platterfs map: draws each disk as rows of cells, from the outer tracks to the inner. */
#include "client.h"
#include "command.h"
#include "output.h"

#include "base/text.h"
#include "maint/chart.h"

#include <unistd.h>

enum { FREE = CHART_KINDS, KINDS, SHADE = CHART_KINDS /* its place among a cell's numbers */ };
enum { TERMINAL_ROWS = 16, OFFSET_COLUMNS = 12 };
enum {
	SVG_COLUMNS = 96,
	SVG_ROWS = 32,
	CELL = 8,
	LEFT = 76,
	MARGIN = 16,
	HEADING = 34,
	LEGEND = 44,
	LEGEND_ITEM = 150
};

/* The colours tell apart under the common kinds of colour blindness. Neighbouring files take turns with the two. */
static const struct look {
	const char *name;
	char letter;
	const char *ansi, *colours[2];
} looks[KINDS] = {
	[CHART_FILES] = {"files", '#', "34", {"#0072b2", "#56b4e9"}},
	[CHART_GROUPS] = {"stripe groups", 'S', "33", {"#d55e00", "#e69f00"}},
	[CHART_CHOSEN] = {"this file", '@', "1;32", {"#009e73", "#009e73"}},
	[CHART_METADATA] = {"metadata", 'M', "35", {"#882255", "#882255"}},
	[FREE] = {"free", '.', "2", {"#e6e6e6", "#e6e6e6"}},
};

struct cell {
	uint64_t bytes[KINDS], size;
	unsigned shade;
};

struct drawing {
	const json_t *disk;
	uint64_t first, end; /* the bytes of it that are shown */
	struct cell *cells;
	size_t count;
	uint64_t cell_bytes, totals[KINDS];
};

static uint64_t offset_of(const struct drawing *drawing, size_t cell)
{
	return drawing->first + cell * drawing->cell_bytes;
}

static void take_cells(struct drawing *drawing, const json_t *reply)
{
	const json_t *cells = json_object_get(reply, "cells");
	drawing->count = json_array_size(cells);
	drawing->cell_bytes = field_number(reply, "cell_bytes");
	drawing->cells = allocate((drawing->count + 1) * sizeof(*drawing->cells));
	for (size_t index = 0; index < drawing->count; index++) {
		struct cell *cell = &drawing->cells[index];
		const json_t *numbers = json_array_get(cells, index);
		cell->size = MIN(drawing->cell_bytes, field_number(drawing->disk, "size") - offset_of(drawing, index));
		cell->shade = (unsigned)(json_integer_value(json_array_get(numbers, SHADE)) + 1) % 2;
		cell->bytes[FREE] = cell->size;
		for (size_t kind = 0; kind < CHART_KINDS; kind++) {
			cell->bytes[kind] = (uint64_t)json_integer_value(json_array_get(numbers, kind));
			cell->bytes[FREE] -= MIN(cell->bytes[kind], cell->bytes[FREE]);
		}
		for (size_t kind = 0; kind < KINDS; kind++)
			drawing->totals[kind] += cell->bytes[kind];
	}
}

static bool fetch(struct client *client, unsigned cells, struct drawing *drawing)
{
	json_t *reply =
		client_call(client, "chart_start",
			    json_pack("{s:O, s:i, s:I, s:I}", "device", json_object_get(drawing->disk, "device"),
				      "cells", cells, "first_block", (json_int_t)BLOCKS_IN(drawing->first), "end_block",
				      (json_int_t)BLOCKS_IN(drawing->end)));
	for (bool more = reply; more; more = field_true(reply, "more")) {
		progress_show("Mapping", field_number(reply, "done"), field_number(drawing->disk, "size"));
		json_decref(reply);
		reply = client_call(client, "chart_step", NULL);
	}
	progress_clear();
	take_cells(drawing, reply);
	json_decref(reply);
	return reply != NULL;
}

/* Narrows the drawing to the cells that hold the chosen file, or else any. False if that would hardly enlarge it. */
static bool narrow(struct drawing *drawing)
{
	size_t first = drawing->count, end = 0;
	for (size_t index = 0; index < drawing->count; index++) {
		const uint64_t *bytes = drawing->cells[index].bytes;
		if (drawing->totals[CHART_CHOSEN] ? bytes[CHART_CHOSEN] : bytes[CHART_FILES] + bytes[CHART_GROUPS]) {
			first = MIN(first, index);
			end = index + 1;
		}
	}
	if (!end || end - first > drawing->count - drawing->count / 8)
		return false;
	free(drawing->cells);
	*drawing =
		(struct drawing){drawing->disk, offset_of(drawing, first), MIN(offset_of(drawing, end), drawing->end)};
	return true;
}

/* What most of a cell's used part is. The file that was asked for shows however small it is. */
static unsigned main_kind(const struct cell *cell)
{
	unsigned main = CHART_FILES;
	for (unsigned kind = 0; kind < CHART_KINDS; kind++)
		main = cell->bytes[kind] > cell->bytes[main] ? kind : main;
	return cell->bytes[CHART_CHOSEN] ? CHART_CHOSEN : cell->bytes[main] ? main : FREE;
}

static void print_letter(unsigned kind, bool sparse, bool coloured)
{
	char letter = looks[kind].letter;
	if (sparse && (kind == CHART_FILES || kind == CHART_GROUPS))
		letter = kind == CHART_FILES ? '+' : 's';
	if (coloured)
		printf("\033[%sm%c\033[m", looks[kind].ansi, letter);
	else
		putchar(letter);
}

static void print_drawing(const struct drawing *drawing, unsigned columns)
{
	bool coloured = isatty(STDOUT_FILENO) && !getenv("NO_COLOR");
	printf("Device %" PRIu64 " (%s): %s, outer tracks first; a character is %s",
	       field_number(drawing->disk, "device"), field_text(drawing->disk, "name"),
	       size_rounded(field_number(drawing->disk, "size")).text, size_rounded(drawing->cell_bytes).text);
	for (size_t index = 0; index < drawing->count; index++) {
		const struct cell *cell = &drawing->cells[index];
		if (index % columns == 0)
			printf("\n%*s ", OFFSET_COLUMNS - 1, size_rounded(offset_of(drawing, index)).text);
		print_letter(main_kind(cell), cell->bytes[FREE] > cell->size / 4, coloured);
	}
	putchar('\n');
	for (unsigned kind = 0; kind < KINDS; kind++) {
		if (kind == CHART_CHOSEN && !drawing->totals[kind])
			continue;
		fputs(kind ? "  " : "", stdout);
		print_letter(kind, false, coloured);
		printf(" %s %s", looks[kind].name, size_rounded(drawing->totals[kind]).text);
	}
	puts("\n+ and s are files and stripe groups in a place that is over a quarter free.");
}

/* `text` is printable UTF-8 already. */
static void write_xml_text(FILE *out, const char *text)
{
	for (; *text; text++) {
		if (strncmp(text, "\xef\xbf\xbe", 3) == 0 || strncmp(text, "\xef\xbf\xbf", 3) == 0) {
			fprintf(out, "\\xef\\xbf\\x%02x", (unsigned char)text[2]); /* XML forbids these two */
			text += 2;
		} else if (strchr("<>&", *text)) {
			fprintf(out, "&#%d;", *text);
		} else {
			fputc(*text, out);
		}
	}
}

static void write_box(FILE *out, size_t x, size_t y, size_t width, size_t height, const char *colour)
{
	fprintf(out, "<rect x='%zu' y='%zu' width='%zu' height='%zu' fill='%s'/>\n", x, y, width, height, colour);
}

/* A cell is filled from below, as far as it is used. */
static size_t filled_height(const struct cell *cell)
{
	return divide_up((cell->size - cell->bytes[FREE]) * CELL, cell->size);
}

static const char *colour_of(const struct cell *cell)
{
	return looks[main_kind(cell)].colours[cell->shade];
}

static void write_row(FILE *out, const struct cell *cells, size_t count, size_t y)
{
	write_box(out, LEFT, y, count * CELL, CELL, looks[FREE].colours[0]);
	for (size_t first = 0, end; first < count; first = end) {
		size_t height = filled_height(&cells[first]);
		for (end = first + 1; end < count && filled_height(&cells[end]) == height &&
				      colour_of(&cells[end]) == colour_of(&cells[first]);)
			end++;
		if (height)
			write_box(out, LEFT + first * CELL, y + CELL - height, (end - first) * CELL, height,
				  colour_of(&cells[first]));
	}
}

static void write_legend(FILE *out, const struct drawing *drawing, size_t y)
{
	size_t x = LEFT;
	for (unsigned kind = 0; kind < KINDS; kind++) {
		if (kind == CHART_CHOSEN && !drawing->totals[kind])
			continue;
		for (size_t shade = 0; shade < 2; shade++)
			write_box(out, x + shade * CELL, y, CELL, (size_t)2 * CELL, looks[kind].colours[shade]);
		fprintf(out, "<text x='%zu' y='%zu'>%s, %s</text>\n", x + 21, y + 12, looks[kind].name,
			size_rounded(drawing->totals[kind]).text);
		x += LEGEND_ITEM + (kind == CHART_GROUPS ? 32U : 0);
	}
}

static size_t drawing_height(void)
{
	return HEADING + SVG_ROWS * (CELL + 1) + LEGEND;
}

static void write_drawing(FILE *out, const struct drawing *drawing, size_t top)
{
	fprintf(out, "<text x='%d' y='%zu' font-size='14'>Device %" PRIu64 " (", LEFT, top + HEADING - 10,
		field_number(drawing->disk, "device"));
	write_xml_text(out, field_text(drawing->disk, "name"));
	fprintf(out, "): %s, from the fast outer tracks to the inner</text>\n",
		size_rounded(field_number(drawing->disk, "size")).text);
	for (size_t row = 0; row * SVG_COLUMNS < drawing->count; row++) {
		size_t y = top + HEADING + row * (CELL + 1), first = row * SVG_COLUMNS;
		write_row(out, drawing->cells + first, MIN((size_t)SVG_COLUMNS, drawing->count - first), y);
		if (row % 4 == 0)
			fprintf(out, "<text x='%d' y='%zu' text-anchor='end'>%s</text>\n", LEFT - 6, y + CELL,
				size_rounded(offset_of(drawing, first)).text);
	}
	write_legend(out, drawing, top + drawing_height() - LEGEND + 10);
}

static int write_svg(const char *path, const struct drawing *drawings, size_t count)
{
	FILE *out = strcmp(path, "-") == 0 ? stdout : fopen(path, "we");
	if (!out)
		return complain(path, "%s", strerror(errno));
	size_t width = LEFT + SVG_COLUMNS * CELL + MARGIN, height = count * drawing_height();
	fprintf(out,
		"<svg xmlns='http://www.w3.org/2000/svg' width='%zu' height='%zu' viewBox='0 0 %zu %zu' "
		"font-family='sans-serif' font-size='12' shape-rendering='crispEdges'>\n",
		width, height, width, height);
	write_box(out, 0, 0, width, height, "#ffffff");
	for (size_t index = 0; index < count; index++)
		write_drawing(out, &drawings[index], index * drawing_height());
	fputs("</svg>\n", out);
	bool failed = ferror(out);
	failed |= out != stdout && fclose(out) != 0;
	return failed ? complain(path, "cannot write it: %s", strerror(errno)) : EXIT_SUCCESS;
}

/* `map --svg *.ct` names a data file where the picture should go. */
static bool may_overwrite(const char *path)
{
	struct stat status;
	if (strcmp(path, "-") == 0 || stat(path, &status) != 0 || !(S_ISBLK(status.st_mode) || status.st_size))
		return true;
	char start[1024] = "";
	FILE *old = fopen(path, "re");
	if (old) {
		start[fread(start, 1, sizeof start - 1, old)] = 0;
		fclose(old);
	}
	bool is_svg = start[0] == '<' && strstr(start, "<svg");
	if (!is_svg)
		complain(path, "exists and is not an SVG picture; give --svg the name of a new file");
	return is_svg;
}

static int run_map(const struct invocation *invocation)
{
	const char *svg = flag_value(invocation, "svg");
	struct client client;
	if ((svg && !may_overwrite(svg)) || !client_open(&client, invocation->operands[0]))
		return EXIT_FAILURE;
	unsigned columns = terminal_columns(STDOUT_FILENO) >= 128 + OFFSET_COLUMNS ? 128 : 64;
	json_t *reply = client_call(&client, "disks", NULL);
	size_t count = json_array_size(json_object_get(reply, "disks"));
	struct drawing *drawings = allocate((count + 1) * sizeof(*drawings));
	bool fine = reply != NULL;
	for (size_t index = 0; fine && index < count; index++) {
		drawings[index].disk = json_array_get(json_object_get(reply, "disks"), index);
		drawings[index].end = field_number(drawings[index].disk, "size");
		do
			fine = fetch(&client, svg ? SVG_COLUMNS * SVG_ROWS : columns * TERMINAL_ROWS, &drawings[index]);
		while (fine && flag_given(invocation, "zoom") && narrow(&drawings[index]));
		if (fine && !svg) {
			fputs(index ? "\n" : "", stdout);
			print_drawing(&drawings[index], columns);
		}
	}
	int status = !fine ? EXIT_FAILURE : svg ? write_svg(svg, drawings, count) : EXIT_SUCCESS;
	for (size_t index = 0; index < count; index++)
		free(drawings[index].cells);
	free(drawings);
	json_decref(reply);
	client_close(&client);
	return status;
}

const struct subcommand map_command = {
	.name = "map",
	.operands = "PATH",
	.summary = "Draw the disks; if PATH is a file, mark its place",
	.flags =
		{
			{"zoom", 'z', NULL, "draw only where the data lies, or that file"},
			{"svg", 0, "FILE", "write a picture instead; - is standard output"},
		},
	.operands_min = 1,
	.operands_max = 1,
	.run = run_map,
};
