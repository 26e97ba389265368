#include "drawing.h"
#include "client.h"

#include "base/text.h"

#include <unistd.h>

enum { CELL = 8, GAP = 8, LEFT = 76, MARGIN = 16, HEADING = 34, WIDTH = SVG_COLUMNS * CELL };
enum { LEGEND_LINE = 20, LEGEND_INDENT = 21, LEGEND_CHARACTER = 7, SIZE_CHARACTERS = 12 };
enum { HEADING_CHARACTER = 8, HEADING_CHARACTERS = 60 /* besides the disk's name */ };

struct look {
	const char *name;
	char letter;
	char ansi[16];
	uint32_t colours[2]; /* neighbouring files take turns with the two */
};

/* The colours tell apart under the common kinds of colour blindness. */
static const struct look looks[CELL_KINDS] = {
	[CHART_FILES] = {"files", '#', "34", {0x0072b2, 0x56b4e9}},
	[CHART_GROUPS] = {"stripe groups", 'S', "33", {0xd55e00, 0xe69f00}},
	[CHART_CHOSEN] = {"this file", '@', "1;32", {0x009e73, 0x009e73}},
	[CHART_METADATA] = {"metadata", 'M', "35", {0x882255, 0x882255}},
	[CELL_FREE] = {"free", '.', "2", {0xe6e6e6, 0xe6e6e6}},
};

/* Beside several named files, which need the colours. */
static const struct look other_files = {"other files", '#', "2", {0x8c8c8c, 0xa6a6a6}};

/* Okabe and Ito's colours, and then long strides through a cube of 5 x 5 x 5, past its greys. */
static uint32_t file_colour(size_t file)
{
	static const uint32_t first[] = {0x0072b2, 0xe69f00, 0x009e73, 0xcc79a7, 0x56b4e9, 0xd55e00, 0xf0e442};
	enum { LEVELS = 5, STEP = 0x33, DARKEST = 0x141414, GREY_EVERY = 31, COLOURS = 120, STRIDE = 43 };
	if (file < COUNT_OF(first))
		return first[file];
	uint32_t point = (uint32_t)(file * STRIDE % COLOURS);
	point += 1 + point / (GREY_EVERY - 1);
	return DARKEST + STEP * (point / LEVELS / LEVELS << 16 | point / LEVELS % LEVELS << 8 | point % LEVELS);
}

/* The nearest in a terminal's cube of 6 x 6 x 6. */
static unsigned terminal_colour(uint32_t colour)
{
	unsigned point = 0;
	for (int shift = 16; shift >= 0; shift -= 8)
		point = point * 6 + ((colour >> shift & 0xff) * 5 + 127) / 255;
	return 16 + point;
}

static bool names_several(const struct drawing *drawing)
{
	return drawing->file_count > 1;
}

static struct look look_of(const struct drawing *drawing, unsigned kind, size_t file)
{
	static const char letters[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLNOPQRSTUVWXYZ0123456789@%&";
	if (!names_several(drawing) || (kind != CHART_CHOSEN && kind != CHART_FILES))
		return looks[kind];
	if (kind == CHART_FILES)
		return other_files;
	uint32_t colour = file_colour(file);
	struct look look = {drawing->names[file], letters[file % strlen(letters)], "", {colour, colour}};
	snprintf(look.ansi, sizeof look.ansi, "38;5;%u", terminal_colour(colour));
	return look;
}

uint64_t drawing_total(const struct drawing *drawing, unsigned kind)
{
	uint64_t total = 0;
	for (size_t index = 0; index < drawing->count; index++)
		total += drawing->cells[index].bytes[kind];
	return total;
}

/* What most of a cell's used part is. A file that was named shows however small it is. */
static unsigned main_kind(const struct cell *cell)
{
	unsigned main = CHART_FILES;
	for (unsigned kind = 0; kind < CHART_KINDS; kind++)
		main = cell->bytes[kind] > cell->bytes[main] ? kind : main;
	return cell->bytes[CHART_CHOSEN] ? CHART_CHOSEN : cell->bytes[main] ? main : CELL_FREE;
}

static bool follows_gap(const struct drawing *drawing, size_t index)
{
	return index && drawing->cells[index].offset > drawing->cells[index - 1].offset + drawing->cell_bytes;
}

/* Text */

static void print_letter(struct look look, bool coloured)
{
	if (coloured)
		printf("\033[%sm%c\033[m", look.ansi, look.letter);
	else
		putchar(look.letter);
}

static void print_legend(const struct drawing *drawing, bool coloured)
{
	bool several = names_several(drawing);
	for (size_t file = 0; several && file < drawing->file_count; file++) {
		if (!drawing->file_bytes[file])
			continue;
		print_letter(look_of(drawing, CHART_CHOSEN, file), coloured);
		printf(" %9s %s\n", size_rounded(drawing->file_bytes[file]).text, drawing->names[file]);
	}
	for (unsigned kind = 0; kind < CELL_KINDS; kind++) {
		uint64_t total = drawing_total(drawing, kind);
		if (kind == CHART_CHOSEN ? several || !total : kind == CHART_GROUPS && several)
			continue;
		struct look look = look_of(drawing, kind, 0);
		fputs(kind ? "  " : "", stdout);
		print_letter(look, coloured);
		printf(" %s %s", look.name, size_rounded(total).text);
	}
	printf("\n%s in a place that is over a quarter free.\n",
	       several ? "+ is other files" : "+ and s are files and stripe groups");
}

void drawing_print(const struct drawing *drawing)
{
	bool coloured = isatty(STDOUT_FILENO) && !getenv("NO_COLOR");
	printf("Device %" PRIu64 " (%s): %s, outer tracks first; a character is %s",
	       field_number(drawing->disk, "device"), field_text(drawing->disk, "name"),
	       size_rounded(field_number(drawing->disk, "size")).text, size_rounded(drawing->cell_bytes).text);
	for (size_t index = 0; index < drawing->count; index++) {
		const struct cell *cell = &drawing->cells[index];
		if (follows_gap(drawing, index))
			printf("\n%*s", TEXT_OFFSET_COLUMNS - 1, "...");
		if (index % drawing->columns == 0)
			printf("\n%*s ", TEXT_OFFSET_COLUMNS - 1, size_rounded(cell->offset).text);
		unsigned kind = main_kind(cell);
		struct look look = look_of(drawing, kind, cell->file);
		if (cell->bytes[CELL_FREE] > cell->size / 4 && (kind == CHART_FILES || kind == CHART_GROUPS))
			look.letter = kind == CHART_FILES ? '+' : 's';
		print_letter(look, coloured);
	}
	putchar('\n');
	print_legend(drawing, coloured);
}

/* SVG */

/* Where the next thing goes, and how far to the right anything has reached. */
struct canvas {
	FILE *out;
	size_t x, y, right;
};

/* `text` has been through name_escape, which leaves nothing that XML forbids. */
static void write_xml_text(FILE *out, const char *text)
{
	for (; *text; text++) {
		if (strchr("<>&", *text))
			fprintf(out, "&#%d;", *text);
		else
			fputc(*text, out);
	}
}

static void write_box(FILE *out, size_t x, size_t y, size_t width, size_t height, uint32_t colour)
{
	fprintf(out, "<rect x='%zu' y='%zu' width='%zu' height='%zu' fill='#%06" PRIx32 "'/>\n", x, y, width, height,
		colour);
}

/* A cell is filled from below, as far as it is used. */
static size_t filled_height(const struct cell *cell)
{
	return divide_up((cell->size - cell->bytes[CELL_FREE]) * CELL, cell->size);
}

static uint32_t colour_of(const struct drawing *drawing, const struct cell *cell)
{
	struct look look = look_of(drawing, main_kind(cell), cell->file);
	return look.colours[cell->shade];
}

static void write_row(const struct canvas *canvas, const struct drawing *drawing, const struct cell *cells,
		      size_t count)
{
	write_box(canvas->out, LEFT, canvas->y, count * CELL, CELL, looks[CELL_FREE].colours[0]);
	for (size_t first = 0, end; first < count; first = end) {
		size_t height = filled_height(&cells[first]);
		uint32_t colour = colour_of(drawing, &cells[first]);
		for (end = first + 1;
		     end < count && filled_height(&cells[end]) == height && colour_of(drawing, &cells[end]) == colour;)
			end++;
		if (height)
			write_box(canvas->out, LEFT + first * CELL, canvas->y + CELL - height, (end - first) * CELL,
				  height, colour);
	}
}

static void end_line(struct canvas *canvas)
{
	canvas->y += canvas->x > LEFT ? LEGEND_LINE : 0;
	canvas->x = LEFT;
}

/* An estimate. A wide character has three bytes, and so gets room enough. */
static size_t entry_width(const char *name)
{
	return LEGEND_INDENT + (strlen(name) + SIZE_CHARACTERS) * LEGEND_CHARACTER;
}

static void write_entry(struct canvas *canvas, struct look look, uint64_t bytes, size_t width)
{
	if (canvas->x + width > LEFT + WIDTH)
		end_line(canvas);
	for (size_t shade = 0; shade < 2; shade++)
		write_box(canvas->out, canvas->x + shade * CELL, canvas->y, CELL, (size_t)2 * CELL,
			  look.colours[shade]);
	fprintf(canvas->out, "<text x='%zu' y='%zu'>", canvas->x + LEGEND_INDENT, canvas->y + 12);
	write_xml_text(canvas->out, look.name);
	fprintf(canvas->out, ", %s</text>\n", size_rounded(bytes).text);
	canvas->x += width;
	canvas->right = MAX(canvas->right, canvas->x);
}

static void write_legend(struct canvas *canvas, const struct drawing *drawing)
{
	size_t width = 0;
	for (size_t file = 0; file < drawing->file_count; file++)
		width = MAX(width, entry_width(drawing->names[file]));
	for (size_t file = 0; file < drawing->file_count; file++) {
		struct look look = look_of(drawing, CHART_CHOSEN, file);
		look.name = drawing->names[file];
		if (drawing->file_bytes[file])
			write_entry(canvas, look, drawing->file_bytes[file], width);
	}
	end_line(canvas);
	for (unsigned kind = 0; kind < CELL_KINDS; kind++) {
		struct look look = look_of(drawing, kind, 0);
		if (kind != CHART_CHOSEN && !(kind == CHART_GROUPS && names_several(drawing)))
			write_entry(canvas, look, drawing_total(drawing, kind), entry_width(look.name));
	}
	end_line(canvas);
}

static void write_drawing(struct canvas *canvas, const struct drawing *drawing)
{
	FILE *out = canvas->out;
	canvas->y += HEADING;
	fprintf(out, "<text x='%d' y='%zu' font-size='14'>Device %" PRIu64 " (", LEFT, canvas->y - 10,
		field_number(drawing->disk, "device"));
	write_xml_text(out, field_text(drawing->disk, "name"));
	fprintf(out, "): %s, outer tracks first; a square is %s</text>\n",
		size_rounded(field_number(drawing->disk, "size")).text, size_rounded(drawing->cell_bytes).text);
	size_t characters = strlen(field_text(drawing->disk, "name")) + HEADING_CHARACTERS;
	canvas->right = MAX(canvas->right, LEFT + characters * HEADING_CHARACTER);
	for (size_t first = 0, row = 0; first < drawing->count; first += drawing->columns, row++) {
		if (follows_gap(drawing, first)) {
			fprintf(out, "<path d='M%d %zuh%d' stroke='#666666' stroke-dasharray='2 4'/>\n", LEFT,
				canvas->y + GAP / 2, WIDTH);
			canvas->y += GAP;
			row = 0;
		}
		write_row(canvas, drawing, drawing->cells + first, MIN(drawing->columns, drawing->count - first));
		if (row % 4 == 0)
			fprintf(out, "<text x='%d' y='%zu' text-anchor='end'>%s</text>\n", LEFT - 6, canvas->y + CELL,
				size_rounded(drawing->cells[first].offset).text);
		canvas->y += CELL + 1;
	}
	canvas->y += 10;
	write_legend(canvas, drawing);
}

void drawings_write_svg(FILE *out, const struct drawing *drawings, size_t count)
{
	/* The picture's size comes first in the file, and is known last. */
	char *body;
	size_t length;
	struct canvas canvas = {open_memstream(&body, &length), .x = LEFT, .right = LEFT + WIDTH};
	ASSERT(canvas.out);
	for (size_t index = 0; index < count; index++)
		write_drawing(&canvas, &drawings[index]);
	fclose(canvas.out);
	size_t width = canvas.right + MARGIN, height = canvas.y + MARGIN;
	fprintf(out,
		"<svg xmlns='http://www.w3.org/2000/svg' width='%zu' height='%zu' viewBox='0 0 %zu %zu' "
		"font-family='sans-serif' font-size='12' shape-rendering='crispEdges'>\n",
		width, height, width, height);
	write_box(out, 0, 0, width, height, 0xffffff);
	fprintf(out, "%s</svg>\n", body);
	free(body);
}
