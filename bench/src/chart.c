/* A table as an SVG picture, drawn by gnuplot: one panel for each figure, with lines if there is an x axis, else bars.
 */
#include "head.h"
#include "process.h"
#include "report.h"

#include <fcntl.h>
#include <math.h>
#include <unistd.h>

/* Okabe and Ito's colours, which people with any kind of colour blindness can tell apart. */
static const char *const colours[] = {"#0072b2", "#d55e00", "#009e73", "#cc79a7",
				      "#e69f00", "#56b4e9", "#000000", "#999999"};

struct chart {
	const struct table *table;
	const json_t *rows;
	const struct column *x;
	json_t *series; /* from name to rows, in order of appearance */
	FILE *script;
};

/* Between single quotes gnuplot expands nothing. */
static void put_quoted(FILE *script, const char *text)
{
	fputc('\'', script);
	for (; *text; text++) {
		if (*text == '\'')
			fputc('\'', script);
		fputc(*text, script);
	}
	fputc('\'', script);
}

static void extend_name(char **name, const struct column *column, const json_t *row)
{
	char *part = cell_text(column, row);
	if (!part)
		return;
	char *longer = text_of("%s%s%s", *name, **name ? ", " : "", part);
	free(*name);
	free(part);
	*name = longer;
}

static void gather_series(struct chart *chart)
{
	size_t i;
	json_t *row;
	json_array_foreach (chart->rows, i, row) {
		char *name = allocate(1);
		extend_name(&name, &label_column, row);
		for (const struct column *column = chart->table->columns; column->key; column++)
			if (column->role == ROLE_SERIES)
				extend_name(&name, column, row);
		if (!json_object_get(chart->series, name))
			json_object_set_new(chart->series, name, json_array());
		json_array_append(json_object_get(chart->series, name), row);
		free(name);
	}
}

static double number_in(const json_t *row, const struct column *column)
{
	return json_number_value(json_object_get(row, column->key));
}

static bool has_number(const json_t *row, const struct column *column)
{
	return json_is_number(json_object_get(row, column->key));
}

static double largest(const json_t *rows, const struct column *column)
{
	double most = 0;
	for (size_t i = 0; i < json_array_size(rows); i++)
		most = MAX(most, number_in(json_array_get(rows, i), column));
	return most;
}

static void put_x_axis(const struct chart *chart)
{
	fprintf(chart->script, "set xlabel '%s'\nset grid lt 1 lc '#e0e0e0'\nset tics scale 0\nset yrange [*<0:*]\n",
		chart->x->heading);
	if (chart->x->decimals != AS_SIZE)
		return;
	fputs("set logscale x 2\nset xtics (", chart->script);
	double smallest = number_in(json_array_get(chart->rows, 0), chart->x);
	for (size_t i = 0; i < json_array_size(chart->rows); i++)
		smallest = MIN(smallest, number_in(json_array_get(chart->rows, i), chart->x));
	uint64_t step = largest(chart->rows, chart->x) > 4096 * smallest ? 16 : 4;
	for (uint64_t bytes = 1; bytes <= 16 * KIB * GIB; bytes *= step)
		fprintf(chart->script, "%s'%s' %" PRIu64, bytes > 1 ? ", " : "", size_exact(bytes).text, bytes);
	fprintf(chart->script, ")\nset xrange [%g:%g]\n", smallest / 1.2, largest(chart->rows, chart->x) * 1.2);
}

static size_t key_rows(const struct chart *chart)
{
	return divide_up(json_object_size(chart->series), 2);
}

static void put_lines(const struct chart *chart, const struct column *y, bool with_key)
{
	const char *name;
	json_t *rows, *row;
	size_t i = 0;
	fprintf(chart->script, "set title '%s' offset 0,-0.7\nunset key\n", y->heading);
	if (with_key)
		fprintf(chart->script, "set key at screen 0.5,0.01 center bottom vertical maxrows %zu Left reverse\n",
			key_rows(chart));
	fputs("plot", chart->script);
	json_object_foreach (chart->series, name, rows) {
		fprintf(chart->script, "%s '-' with linespoints lw 1.5 pt %zu ps 0.5 lc '%s' title ", i ? "," : "",
			5 + i % 5 * 2, colours[i % COUNT_OF(colours)]);
		put_quoted(chart->script, name);
		i++;
	}
	fputc('\n', chart->script);
	json_object_foreach (chart->series, name, rows) {
		json_array_foreach (rows, i, row) {
			if (has_number(row, chart->x) && has_number(row, y))
				fprintf(chart->script, "%.0f %g\n", number_in(row, chart->x), number_in(row, y));
		}
		fputs("e\n", chart->script);
	}
}

static void put_bars(const struct chart *chart, const struct column *y)
{
	const char *name;
	json_t *rows;
	size_t i = 0;
	fprintf(chart->script,
		"set title '%s' offset 0,-0.7\nunset key\nunset xtics\nunset label\nunset object\nset border 2\n"
		"set xrange [0:%g]\nset yrange [%zu-0.5:-0.5]\nset ytics scale 0 nomirror ('' -1)\n",
		y->heading, largest(chart->rows, y) * 1.3, json_object_size(chart->series));
	json_object_foreach (chart->series, name, rows) {
		const json_t *row = json_array_get(rows, 0);
		fputs("set ytics add (", chart->script);
		put_quoted(chart->script, name);
		fprintf(chart->script, " %zu)\n", i);
		if (has_number(row, y))
			fprintf(chart->script,
				"set object rect from 0,%zu-0.35 to %g,%zu+0.35 fc '%s' fs solid noborder\n"
				"set label '%.*f' at %g,%zu offset 0.5,0\n",
				i, number_in(row, y), i, colours[0], y->decimals, number_in(row, y), number_in(row, y),
				i);
		i++;
	}
	fputs("plot -9\n", chart->script);
}

static bool is_drawn(const struct chart *chart, const struct column *column)
{
	return column->role == ROLE_Y && largest(chart->rows, column) > 0;
}

static void put_script(const struct chart *chart, size_t panels)
{
	size_t series = json_object_size(chart->series);
	size_t across = MIN(panels, chart->x || panels > 4 ? 3U : 2U), down = divide_up(panels, across);
	size_t key_height = chart->x ? 72 + 18 * key_rows(chart) : 0;
	size_t height = 30 + key_height + down * (chart->x ? 260 : 55 + 22 * series);
	fprintf(chart->script, "set terminal svg size 860,%zu font 'sans,12' noenhanced background 'white'\n", height);
	fprintf(chart->script, "set multiplot layout %zu,%zu title ", down, across);
	put_quoted(chart->script, chart->table->title);
	if (chart->x) {
		fprintf(chart->script, " margins 0.07,0.97,%g,%g spacing 0.07\n", (double)key_height / (double)height,
			1 - 60 / (double)height);
		put_x_axis(chart);
	}
	fputc('\n', chart->script);
	for (const struct column *column = chart->table->columns; column->key; column++) {
		if (is_drawn(chart, column) && chart->x)
			put_lines(chart, column, --panels == 0);
		else if (is_drawn(chart, column))
			put_bars(chart, column);
	}
	fputs("unset multiplot\n", chart->script);
}

static FILE *open_script(const char *path)
{
	FILE *script = tmpfile();
	if (!script)
		fail_system("write", path);
	return script;
}

static void run_script(FILE *script, const char *path)
{
	int picture = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
	if (picture < 0)
		fail_system("write", path);
	rewind(script);
	process_finish(process_start(WORDS("gnuplot", "--default-settings"), fileno(script), picture), "gnuplot");
	close(picture);
	fclose(script);
}

void chart_draw(const struct table *table, const json_t *rows, const char *path)
{
	struct chart chart = {.table = table, .rows = rows};
	size_t panels = 0;
	for (const struct column *column = table->columns; column->key; column++) {
		panels += is_drawn(&chart, column);
		if (column->role == ROLE_X)
			chart.x = column;
	}
	if (!panels)
		return;
	chart.series = json_object();
	gather_series(&chart);
	/* One point makes no line. */
	if (json_object_size(chart.series) == json_array_size(rows))
		chart.x = NULL;

	chart.script = open_script(path);
	put_script(&chart, panels);
	run_script(chart.script, path);
	json_decref(chart.series);
}

/* The head's position */

static double sample_value(const json_t *sample, size_t index)
{
	return json_number_value(json_array_get(sample, index)) / (index ? MIB : 1);
}

static void put_head_axes(FILE *script, const struct head_track *tracks, size_t count)
{
	double seconds = 0, lowest = INFINITY, highest = 0;
	for (const struct head_track *track = tracks; track < tracks + count; track++) {
		size_t i;
		json_t *sample;
		json_array_foreach (track->samples, i, sample) {
			seconds = MAX(seconds, sample_value(sample, 0));
			for (size_t column = 1; column < json_array_size(sample); column++) {
				lowest = MIN(lowest, sample_value(sample, column));
				highest = MAX(highest, sample_value(sample, column));
			}
		}
	}
	double margin = MAX((highest - lowest) / 20, 1);
	fprintf(script,
		"set xlabel 'seconds'\nset ylabel 'MiB from the outer edge'\nset format y '%%.0f'\n"
		"set grid lt 1 lc '#e0e0e0'\nset tics scale 0\nset xrange [0:%f]\nset yrange [%f:%f]\n",
		seconds, lowest - margin, highest + margin);
}

static void put_head_track(FILE *script, const struct head_track *track)
{
	size_t columns = json_array_size(json_array_get(track->samples, 0)), i;
	json_t *sample;
	fprintf(script, "set title '%s' offset 0,-0.7\n%s key\nplot", track->name, columns > 2 ? "set" : "unset");
	for (size_t disk = 0; disk + 1 < columns; disk++)
		fprintf(script, "%s '-' with lines lw 1.5 lc '%s' title 'disk %zu'", disk ? "," : "",
			colours[disk % COUNT_OF(colours)], disk);
	fputc('\n', script);
	for (size_t column = 1; column < columns; column++) {
		json_array_foreach (track->samples, i, sample)
			fprintf(script, "%f %f\n", sample_value(sample, 0), sample_value(sample, column));
		fputs("e\n", script);
	}
}

void chart_draw_heads(const struct head_track *tracks, size_t count, const char *path)
{
	FILE *script = open_script(path);
	fprintf(script,
		"set terminal svg size 860,%zu font 'sans,12' noenhanced background 'white'\n"
		"set multiplot layout %zu,1 title 'Where the head is'\n",
		30 + 260 * count, count);
	put_head_axes(script, tracks, count);
	for (size_t i = 0; i < count; i++)
		put_head_track(script, &tracks[i]);
	fputs("unset multiplot\n", script);
	run_script(script, path);
}
