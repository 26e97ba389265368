#include "report.h"

#include <libsmartcols.h>
#include <math.h>
#include <sys/stat.h>
#include <unistd.h>

enum { BAR_WIDTH = 30 };

const struct column label_column = {"label", "run", ROLE_SERIES};

static json_t *results;

json_t *figure(double value)
{
	return isfinite(value) ? json_real(value) : json_null();
}

json_t *printable(const char *name)
{
	char *text = name_escape(name);
	json_t *string = json_string(text);
	free(text);
	return string;
}

void progress(const char *activity, double share)
{
	static char shown_activity[40];
	static int shown_percent;
	int percent = (int)(CLAMP(share, 0, 1) * 100);
	if (!activity && percent == shown_percent)
		return;
	if (activity)
		snprintf(shown_activity, sizeof shown_activity, "%s", activity);
	shown_percent = percent;
	if (!isatty(STDERR_FILENO))
		return;
	char bar[BAR_WIDTH + 1] = "";
	memset(bar, '#', (size_t)(percent * BAR_WIDTH / 100));
	fprintf(stderr, "\r\033[K[%-*s] %3d%% %s", BAR_WIDTH, bar, percent, shown_activity);
}

char *cell_text(const struct column *column, const json_t *row)
{
	const json_t *value = json_object_get(row, column->key);
	if (json_is_string(value))
		return text_of("%s", json_string_value(value));
	if (!json_is_number(value))
		return NULL;
	if (column->decimals == AS_SIZE)
		return text_of("%s", size_exact((uint64_t)json_number_value(value)).text);
	double number = json_number_value(value);
	bool rounds_to_zero = fabs(number) * pow(10, column->decimals) < 0.5; /* or it would show as -0.0 */
	return text_of("%.*f", column->decimals, rounds_to_zero ? 0 : number);
}

static bool has_values(const struct column *column, const json_t *rows)
{
	for (size_t i = 0; i < json_array_size(rows); i++) {
		const json_t *value = json_object_get(json_array_get(rows, i), column->key);
		if (value && !json_is_null(value))
			return true;
	}
	return false;
}

static void set_cell(struct libscols_line *line, size_t position, const struct column *column, const json_t *row)
{
	char *text = cell_text(column, row);
	scols_line_set_data(line, position, text ? text : "-");
	free(text);
}

static void fill_upright(struct libscols_table *text, const struct column **columns, size_t count, const json_t *rows)
{
	for (size_t i = 0; i < count; i++) {
		bool words = json_is_string(json_object_get(json_array_get(rows, 0), columns[i]->key));
		scols_table_new_column(text, columns[i]->heading, 0, words ? 0 : SCOLS_FL_RIGHT);
	}
	for (size_t row = 0; row < json_array_size(rows); row++) {
		struct libscols_line *line = scols_table_new_line(text, NULL);
		for (size_t i = 0; i < count; i++)
			set_cell(line, i, columns[i], json_array_get(rows, row));
	}
}

static void fill_transposed(struct libscols_table *text, const struct column **columns, size_t count,
			    const json_t *rows)
{
	scols_table_enable_noheadings(text, true);
	for (size_t i = 0; i <= json_array_size(rows); i++)
		scols_table_new_column(text, "", 0, i ? SCOLS_FL_RIGHT : 0);
	for (size_t i = 0; i < count; i++) {
		struct libscols_line *line = scols_table_new_line(text, NULL);
		scols_line_set_data(line, 0, columns[i]->heading);
		for (size_t row = 0; row < json_array_size(rows); row++)
			set_cell(line, row + 1, columns[i], json_array_get(rows, row));
	}
}

static void print_table(const struct table *table, const json_t *rows, FILE *stream)
{
	const struct column *columns[LIST_MAX + 1];
	size_t count = 0;
	if (has_values(&label_column, rows))
		columns[count++] = &label_column;
	for (const struct column *column = table->columns; column->key; column++)
		if (has_values(column, rows))
			columns[count++] = column;

	struct libscols_table *text = scols_new_table();
	ASSERT(text);
	scols_table_set_stream(text, stream);
	scols_table_set_termforce(text, SCOLS_TERMFORCE_NEVER);
	scols_table_set_column_separator(text, "  ");
	scols_table_enable_noencoding(text, true);
	(table->transposed ? fill_transposed : fill_upright)(text, columns, count, rows);
	fprintf(stream, "%s\n", table->title);
	scols_print_table(text);
	scols_unref_table(text);
}

static json_t *rows_of(const struct table *table)
{
	if (!results)
		results = json_object();
	if (!json_object_get(results, table->name))
		json_object_set_new(results, table->name, json_array());
	return json_object_get(results, table->name);
}

void report_row(const struct table *table, json_t *row)
{
	ASSERT(row);
	if (settings.label)
		json_object_set_new(row, label_column.key, printable(settings.label));
	json_array_append_new(rows_of(table), row);
}

static json_t *rows_of_other_runs(const struct table *table, const char *path)
{
	json_t *kept = json_array();
	if (!settings.label)
		return kept;
	json_t *earlier = json_load_file(path, 0, NULL), *label = printable(settings.label), *row;
	size_t i;
	json_array_foreach (json_object_get(earlier, table->name), i, row) {
		json_t *its = json_object_get(row, label_column.key);
		if (its && !json_equal(its, label))
			json_array_append(kept, row);
	}
	json_decref(label);
	json_decref(earlier);
	return kept;
}

static const size_t json_style = JSON_INDENT(1) | JSON_REAL_PRECISION(6);

static void save_table(const struct table *table)
{
	char *json_path = text_of("%s/%s.json", settings.output, table->name);
	json_t *rows = rows_of_other_runs(table, json_path);
	json_array_extend(rows, rows_of(table));
	json_t *saved = json_pack("{so}", table->name, rows);
	if (json_dump_file(saved, json_path, json_style))
		fail_system("write", json_path);

	char *text_path = text_of("%s/%s.txt", settings.output, table->name);
	FILE *text = fopen(text_path, "we");
	if (text)
		print_table(table, rows, text);
	if (!text || fclose(text))
		fail_system("write", text_path);

	char *chart_path = text_of("%s/%s.svg", settings.output, table->name);
	chart_draw(table, rows, chart_path);
	json_decref(saved);
	free(json_path);
	free(text_path);
	free(chart_path);
}

void report_table(const struct table *table)
{
	if (isatty(STDERR_FILENO))
		fputs("\r\033[K", stderr);
	if (!settings.json) {
		print_table(table, rows_of(table), stdout);
		putchar('\n');
		fflush(stdout);
	}
	if (settings.output)
		save_table(table);
}

void report_finish(void)
{
	if (settings.json) {
		json_dumpf(results, stdout, json_style);
		putchar('\n');
	}
	if (fflush(stdout) || ferror(stdout))
		fail_system("write", "the results");
}
