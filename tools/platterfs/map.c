/* platterfs map: asks what lies where on each disk, and chooses the stretches to draw. */
#include "client.h"
#include "command.h"
#include "drawing.h"
#include "moves.h"
#include "output.h"

#include "base/text.h"
#include "maint/walk.h"

#include <unistd.h>

enum { SHADE = CHART_KINDS /* its place among a cell's numbers */ };

struct stretch {
	uint64_t first, end; /* in bytes */
};

struct run {
	uint64_t device;
	struct stretch place;
	size_t file;
};

struct mapper {
	struct client client; /* of the first operand */
	size_t columns, rows;
	char **names; /* of the files named, escaped */
	size_t file_count;
	struct run *runs; /* of those files if they are several, by device and offset */
	size_t run_count;
};

/* The files named */

static bool fetch_runs(struct client *client, size_t file, struct bytes *runs)
{
	uint64_t next = 0;
	for (bool more = true; more;) {
		json_t *reply = client_call(client, "runs", json_pack("{s:I}", "next", (json_int_t)next)), *numbers;
		if (!reply)
			return false;
		size_t index;
		json_array_foreach (field_list(reply, "runs"), index, numbers) {
			uint64_t offset = item_number(numbers, 2);
			struct run run = {item_number(numbers, 0), {offset, offset + item_number(numbers, 3)}, file};
			bytes_append(runs, &run, sizeof run);
		}
		next = field_number(reply, "next");
		more = field_true(reply, "more");
		json_decref(reply);
	}
	return true;
}

static bool add_file(struct mapper *mapper, const char *path, struct number_set *seen, struct bytes *runs)
{
	struct client client;
	if (!client_open(&client, path))
		return false;
	bool fine = false;
	if (!S_ISREG(client.status.st_mode)) {
		complain(path, "is a directory; name one directory, or only files");
	} else if (client.status.st_dev != mapper->client.status.st_dev) {
		complain(path, "is on another volume than the first file; map one volume at a time");
	} else if (number_set_holds(seen, client.status.st_ino)) {
		fine = true;
	} else {
		number_set_add(seen, client.status.st_ino);
		fine = fetch_runs(&client, mapper->file_count, runs);
		mapper->names[mapper->file_count++] = name_escape(path);
	}
	client_close(&client);
	return fine;
}

static int by_place(const void *one, const void *other)
{
	const struct run *a = one, *b = other;
	return a->device != b->device ? COMPARE(a->device, b->device) : COMPARE(a->place.first, b->place.first);
}

static bool add_files(struct mapper *mapper, char **paths, size_t count)
{
	mapper->names = allocate(count * sizeof(*mapper->names));
	if (count == 1) {
		/* The daemon counts this one apart by itself. */
		if (S_ISREG(mapper->client.status.st_mode))
			mapper->names[mapper->file_count++] = name_escape(paths[0]);
		return true;
	}
	struct number_set seen = {0};
	struct bytes runs = {0};
	bool fine = true;
	for (size_t index = 0; fine && index < count; index++)
		fine = add_file(mapper, paths[index], &seen, &runs);
	number_set_free(&seen);
	mapper->runs = (void *)runs.data;
	mapper->run_count = runs.length / sizeof(*mapper->runs);
	if (mapper->run_count)
		qsort(mapper->runs, mapper->run_count, sizeof(*mapper->runs), by_place);
	return fine;
}

/*
 * Counts the named files apart from all others. A cell that several of them share goes to the one that has so far been
 * drawn least for its size, so that they take turns even if their stripes are narrower than a cell.
 */
static void mark_files(const struct mapper *mapper, struct drawing *drawing)
{
	uint64_t device = field_number(drawing->disk, "device");
	int64_t *owed = allocate(mapper->file_count * sizeof(*owed));
	size_t next = 0;
	for (struct cell *cell = drawing->cells; cell < drawing->cells + drawing->count; cell++) {
		uint64_t named = 0, end = cell->offset + cell->size;
		for (size_t index = next; index < mapper->run_count; index++) {
			const struct run *run = &mapper->runs[index];
			if (run->device > device || (run->device == device && run->place.first >= end))
				break;
			if (run->device < device || run->place.end <= cell->offset) {
				next += next == index;
				continue;
			}
			uint64_t bytes = MIN(run->place.end, end) - MAX(run->place.first, cell->offset);
			drawing->file_bytes[run->file] += bytes;
			owed[run->file] += (int64_t)bytes;
			if (!named || owed[run->file] > owed[cell->file])
				cell->file = run->file;
			named += bytes;
		}
		owed[cell->file] -= (int64_t)named;
		uint64_t all = cell->bytes[CHART_FILES] + cell->bytes[CHART_GROUPS] + cell->bytes[CHART_CHOSEN];
		cell->bytes[CHART_FILES] = all - MIN(named, all);
		cell->bytes[CHART_GROUPS] = 0;
		cell->bytes[CHART_CHOSEN] = named;
	}
	free(owed);
}

/* Cells */

static void take_cells(struct drawing *drawing, uint64_t offset, const json_t *cells)
{
	drawing->cells =
		reallocate(drawing->cells, (drawing->count + json_array_size(cells) + 1) * sizeof(*drawing->cells));
	for (size_t index = 0; index < json_array_size(cells); index++, offset += drawing->cell_bytes) {
		struct cell *cell = &drawing->cells[drawing->count++];
		const json_t *numbers = json_array_get(cells, index);
		*cell = (struct cell){offset, MIN(drawing->cell_bytes, field_number(drawing->disk, "size") - offset)};
		cell->shade = (unsigned)(item_number(numbers, SHADE) + 1) % 2;
		cell->bytes[CELL_FREE] = cell->size;
		for (size_t kind = 0; kind < CHART_KINDS; kind++) {
			cell->bytes[kind] = item_number(numbers, kind);
			cell->bytes[CELL_FREE] -= MIN(cell->bytes[kind], cell->bytes[CELL_FREE]);
		}
	}
}

static bool fetch_stretch(struct mapper *mapper, struct drawing *drawing, struct stretch stretch)
{
	uint64_t size = field_number(drawing->disk, "size");
	struct moves moves = {.label = "Mapping"};
	json_t *reply = moves_follow(&moves, &mapper->client, "chart_start",
				     json_pack("{s:I, s:I, s:I, s:I, s:I}", "device",
					       (json_int_t)field_number(drawing->disk, "device"), "cells",
					       (json_int_t)mapper->columns * (json_int_t)mapper->rows,
					       "cell_blocks_min", (json_int_t)BLOCKS_IN(drawing->cell_bytes),
					       "first_block", (json_int_t)BLOCKS_IN(stretch.first), "end_block",
					       (json_int_t)BLOCKS_IN(MIN(stretch.end, size))));
	if (moves.ended) {
		drawing->cell_bytes = field_number(reply, "cell_bytes");
		take_cells(drawing, stretch.first, field_list(reply, "cells"));
	}
	json_decref(reply);
	return moves.ended;
}

static bool fetch(struct mapper *mapper, struct drawing *drawing, const struct stretch *stretches, size_t count)
{
	drawing->count = 0;
	for (size_t index = 0; index < count; index++)
		if (!fetch_stretch(mapper, drawing, stretches[index]))
			return false;
	memset(drawing->file_bytes, 0, mapper->file_count * sizeof(*drawing->file_bytes));
	if (mapper->file_count > 1)
		mark_files(mapper, drawing);
	else if (mapper->file_count)
		drawing->file_bytes[0] = drawing_total(drawing, CHART_CHOSEN);
	return true;
}

/* Zooming */

/*
 * The stretches that hold the named files, or else any. Other files between them stay in the picture, unless they would
 * dwarf them: without its partners, a striped file would look contiguous.
 */
static size_t find_wanted(const struct drawing *drawing, struct stretch *wanted)
{
	uint64_t named = drawing_total(drawing, CHART_CHOSEN), used_between = 0;
	size_t count = 0;
	for (const struct cell *cell = drawing->cells; cell < drawing->cells + drawing->count; cell++) {
		uint64_t others = cell->bytes[CHART_FILES] + cell->bytes[CHART_GROUPS];
		if (!(named ? cell->bytes[CHART_CHOSEN] : others)) {
			used_between += others;
			continue;
		}
		uint64_t gap = count ? cell->offset - wanted[count - 1].end : UINT64_MAX;
		if (gap > named || gap > 2 * used_between)
			wanted[count++].first = cell->offset;
		wanted[count - 1].end = cell->offset + cell->size;
		used_between = 0;
	}
	return count;
}

/* Covers what is wanted with stretches of whole rows, and returns their number; 0 if the rows are too few. */
static size_t cover(const struct mapper *mapper, const struct stretch *wanted, size_t count, uint64_t cell_blocks,
		    struct stretch *shown)
{
	uint64_t row_bytes = mapper->columns * cell_blocks * BLOCK_BYTES, rows = 0, end = 0;
	size_t stretches = 0;
	for (size_t index = 0; index < count; index++) {
		if (wanted[index].end <= end)
			continue;
		if (!stretches || wanted[index].first > end)
			end = shown[stretches++].first = wanted[index].first;
		uint64_t more = divide_up(wanted[index].end - end, row_bytes);
		rows += more;
		if (rows > mapper->rows)
			return 0;
		end = shown[stretches - 1].end = end + more * row_bytes;
	}
	return stretches;
}

/* Chooses the smallest cells that still cover what is wanted. Returns 0 stretches if that would hardly enlarge it. */
static size_t narrow(const struct mapper *mapper, struct drawing *drawing, struct stretch *shown)
{
	struct stretch *wanted = allocate((drawing->count + 1) * sizeof(*wanted));
	size_t count = find_wanted(drawing, wanted);
	uint64_t too_small = 0, enough = BLOCKS_IN(drawing->cell_bytes) * 7 / 8;
	while (too_small + 1 < enough) {
		uint64_t middle = (too_small + enough) / 2;
		*(cover(mapper, wanted, count, middle, shown) ? &enough : &too_small) = middle;
	}
	size_t stretches = enough ? cover(mapper, wanted, count, enough, shown) : 0;
	if (stretches)
		drawing->cell_bytes = enough * BLOCK_BYTES;
	free(wanted);
	return stretches;
}

static bool draw(struct mapper *mapper, const json_t *disk, bool zoom, struct drawing *drawing)
{
	*drawing = (struct drawing){disk, .columns = mapper->columns, .names = mapper->names,
				    .file_count = mapper->file_count};
	drawing->file_bytes = allocate((mapper->file_count + 1) * sizeof(*drawing->file_bytes));
	struct stretch *shown = allocate((mapper->rows + 1) * sizeof(*shown));
	shown[0].end = field_number(disk, "size");
	bool fine = true;
	for (size_t count = 1; count; count = fine && zoom ? narrow(mapper, drawing, shown) : 0)
		fine = fetch(mapper, drawing, shown, count);
	free(shown);
	return fine;
}

/* The command */

static int write_svg(const char *path, const struct drawing *drawings, size_t count)
{
	FILE *out = strcmp(path, "-") == 0 ? stdout : fopen(path, "we");
	if (!out)
		return complain(path, "%s", strerror(errno));
	drawings_write_svg(out, drawings, count);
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

static int draw_disks(struct mapper *mapper, const char *svg, bool zoom)
{
	json_t *disks = client_disks(&mapper->client);
	size_t count = json_array_size(disks);
	struct drawing *drawings = allocate((count + 1) * sizeof(*drawings));
	bool fine = disks != NULL;
	for (size_t index = 0; fine && index < count; index++) {
		fine = draw(mapper, json_array_get(disks, index), zoom, &drawings[index]);
		if (fine && !svg) {
			fputs(index ? "\n" : "", stdout);
			drawing_print(&drawings[index]);
		}
	}
	int status = !fine ? EXIT_FAILURE : svg ? write_svg(svg, drawings, count) : EXIT_SUCCESS;
	for (size_t index = 0; index < count; index++) {
		free(drawings[index].cells);
		free(drawings[index].file_bytes);
	}
	free(drawings);
	json_decref(disks);
	return status;
}

static int run_map(const struct invocation *invocation)
{
	const char *svg = flag_value(invocation, "svg");
	size_t text_columns = terminal_columns(STDOUT_FILENO) >= 128 + TEXT_OFFSET_COLUMNS ? 128 : 64;
	struct mapper mapper = {.columns = svg ? SVG_COLUMNS : text_columns, .rows = svg ? SVG_ROWS : TEXT_ROWS};
	if ((svg && !may_overwrite(svg)) || !client_open(&mapper.client, invocation->operands[0]))
		return EXIT_FAILURE;
	int status = EXIT_FAILURE;
	if (add_files(&mapper, invocation->operands, (size_t)invocation->operand_count))
		status = draw_disks(&mapper, svg, flag_given(invocation, "zoom"));
	for (size_t file = 0; file < mapper.file_count; file++)
		free(mapper.names[file]);
	free(mapper.names);
	free(mapper.runs);
	client_close(&mapper.client);
	return status;
}

const struct subcommand map_command = {
	.name = "map",
	.operands = "PATH...",
	.summary = "Draw the disks; mark the place of each file named",
	.flags =
		{
			{"zoom", 'z', NULL, "draw only where the data lies, or those files"},
			{"svg", 0, "FILE", "write a picture instead; - is standard output"},
		},
	.operands_min = 1,
	.operands_max = ANY_NUMBER,
	.run = run_map,
};
