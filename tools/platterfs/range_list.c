#include "range_list.h"

#include "base/text.h"

#include <ctype.h>
#include <limits.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

enum { PAUSE_MILLISECONDS = 100, READ_BYTES = 64 * KIB, LINE_BYTES_MAX = 2 * PATH_MAX, HEADING_LINES_MAX = 8 };

#define SEPARATORS "\t;,| "
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* Lines */

static enum list_event read_more(struct range_list *list, struct error *error)
{
	struct bytes *buffer = &list->buffer;
	if (list->taken)
		memmove(buffer->data, buffer->data + list->taken, buffer->length -= list->taken);
	list->taken = 0;
	if (poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, PAUSE_MILLISECONDS) <= 0)
		return LIST_PAUSE;
	ssize_t got = read(STDIN_FILENO, bytes_extend(buffer, READ_BYTES), READ_BYTES);
	buffer->length -= READ_BYTES - (size_t)MAX(got, 0);
	if (got < 0) {
		error_set(error, -errno, "cannot read the list: %s", strerror(errno));
		return LIST_BROKEN;
	}
	list->ended = got == 0;
	if (list->ended && buffer->length)
		bytes_append(buffer, list->null ? "" : "\n", 1);
	return LIST_RANGE;
}

/* With LIST_RANGE, `*line` is valid until the next call. */
static enum list_event next_line(struct range_list *list, char **line, struct error *error)
{
	for (enum list_event event = LIST_RANGE;; event = read_more(list, error)) {
		if (event != LIST_RANGE)
			return event;
		char *text = (char *)list->buffer.data;
		if (list->after_return && list->taken < list->buffer.length) {
			list->taken += text[list->taken] == '\n';
			list->after_return = false;
		}
		size_t end = list->taken;
		while (end < list->buffer.length && text[end] && (list->null || !strchr("\r\n", text[end])))
			end++;
		if (end - list->taken > LINE_BYTES_MAX) {
			error_set(error, -EINVAL, "line %" PRIu64 " of the list is longer than any path",
				  list->line + 1);
			return LIST_BROKEN;
		}
		if (end == list->buffer.length && list->ended)
			return LIST_END;
		if (end == list->buffer.length)
			continue;
		if (!list->null && !text[end]) {
			error_set(error, -EINVAL,
				  "the list holds NUL bytes; give -0 if they end its names, or save it as UTF-8");
			return LIST_BROKEN;
		}
		list->after_return = text[end] == '\r';
		text[end] = 0;
		*line = text + list->taken;
		list->taken = end + 1;
		list->line++;
		return LIST_RANGE;
	}
}

/* Fields. All of these change the text in place. */

static char *trim(char *text, const char *from_end)
{
	text += strspn(text, " \t");
	for (size_t length = strlen(text); length && strchr(from_end, text[length - 1]); length--)
		text[length - 1] = 0;
	return text;
}

/* As in CSV: within quotes, two stand for one. */
static char *unquote(char *field)
{
	field = trim(field, " \t");
	size_t length = strlen(field);
	char quote = *field, *out = field;
	if (length < 2 || (quote != '"' && quote != '\'') || field[length - 1] != quote)
		return field;
	for (size_t at = 1; at < length - 1; at++) {
		at += field[at] == quote && field[at + 1] == quote && at + 2 < length;
		*out++ = field[at];
	}
	*out = 0;
	return field;
}

/* Cuts the last field off, or returns NULL. Between spaces, a unit belongs to the number before it. */
static char *cut_field(char *text, char separator)
{
	char *cut = strrchr(trim(text, " "), separator);
	if (cut && separator == ' ' && isalpha((unsigned char)cut[1]))
		cut = memrchr(text, ' ', (size_t)(cut - text));
	if (cut)
		*cut = 0;
	return cut ? unquote(cut + 1) : NULL;
}

static bool exists(struct range_list *list, const char *path)
{
	struct stat status;
	if (list->checked && strcmp(list->checked, path) == 0)
		return true;
	if (stat(path, &status) != 0 && errno != EACCES)
		return false;
	free(list->checked);
	list->checked = text_copy(path);
	return true;
}

/* Cuts the first field off, and leaves `*rest` NULL after the last. */
static char *next_field(char **rest, char separator)
{
	char *field = *rest, *at = field;
	for (bool quoted = false; *at && (quoted || *at != separator); at++)
		quoted ^= *at == '"' && field[strspn(field, " ")] == '"';
	*rest = *at ? at + 1 : NULL;
	*at = 0;
	return unquote(field);
}

/* A table that has been through floating point has 4096.0 or 1e+05. But 4.000 may be four thousand. */
static int parse_size(char *field, uint64_t *bytes, struct error *error)
{
	char *point = strchr(field, '.'), *end;
	double number = strtod(field, &end);
	if (strcasestr(field, "e+") && !*end && number >= 0 && number < (double)WHOLE_FILE) {
		*bytes = (uint64_t)number;
		return 0;
	}
	if (point && (strcmp(point, ".0") == 0 || strcmp(point, ".00") == 0))
		*point = 0;
	return size_parse(field, bytes, error);
}

static bool is_number(const char *field)
{
	return field && isdigit((unsigned char)field[*field == '-']);
}

/*
 * Returns 1 for a range, 0 if the line is none with that separator, or an error. Names can hold anything, so a line is
 * a range only if what comes before the numbers exists, unless tabs have set them apart.
 */
static int split_range(struct range_list *list, const char *line, char separator, struct listed_range *range,
		       struct error *error)
{
	char *text = text_copy(line), *length = cut_field(text, separator);
	char *offset = length ? cut_field(text, separator) : NULL, *path = unquote(text);
	int result = (is_number(offset) || is_number(length)) && (separator == '\t' || exists(list, path));
	if (result && !offset)
		result = error_set(error, -EINVAL, "a range needs an offset and a length");
	if (result > 0 && (parse_size(offset, &range->offset, error) || parse_size(length, &range->bytes, error)))
		result = -EINVAL;
	if (result > 0)
		range->path = text_copy(path);
	free(text);
	return result;
}

/* Lists with a heading */

static bool find_columns(struct range_list *list, const char *line, char separator)
{
	static const char *const names[COLUMN_KINDS] = {
		"path|file|name|filename|filepath|file_name|file_path|file name", "offset|start|position",
		"length|len|size|bytes", "end|stop"};
	char *text = text_copy(line), *rest = text;
	unsigned count = 0;
	trim(text, SEPARATORS);
	memset(list->columns, 0, sizeof(list->columns));
	while (rest) {
		const char *field = next_field(&rest, separator);
		count += *field || separator != ' ';
		for (unsigned kind = 0; kind < COLUMN_KINDS; kind++)
			if (!list->columns[kind] && choice_parse(names[kind], field) >= 0)
				list->columns[kind] = count;
	}
	free(text);
	/* Between spaces only the usual columns can be told apart, as they are without a heading. */
	const unsigned *at = list->columns;
	bool usual = count == 3 && at[COLUMN_PATH] == 1 && at[COLUMN_OFFSET] == 2 && at[COLUMN_LENGTH] == 3;
	if (separator == ' ')
		return usual || (count == 1 && at[COLUMN_PATH]);
	list->separator = separator;
	list->column_count = count > 1 && at[COLUMN_PATH] ? count : 0;
	return list->column_count;
}

/* Any other line at the top is a title, unless it shows that the columns mean something that we would misread. */
static enum list_event take_heading(struct range_list *list, char *line, struct error *error)
{
	bool known = false;
	for (const char *separator = SEPARATORS; *separator && !known; separator++)
		known = find_columns(list, line, *separator);
	const unsigned *at = list->columns;
	if (list->column_count ? at[COLUMN_OFFSET] && !at[COLUMN_LENGTH] && !at[COLUMN_END]
			       : !known && at[COLUMN_PATH] && at[COLUMN_OFFSET]) {
		error_set(error, -EINVAL, "line %" PRIu64 " of the list: the columns must be path, offset and length",
			  list->line);
		return LIST_BROKEN;
	}
	if (!known && !list->heading)
		list->heading = text_copy(line);
	list->has_begun = known;
	return LIST_PAUSE;
}

static enum list_event parse_row(struct range_list *list, char *line, struct listed_range *range, struct error *error)
{
	char *fields[COLUMN_KINDS] = {0}, *rest = trim(line, SEPARATORS);
	unsigned count = 0;
	if (!*rest || *rest == '#')
		return LIST_PAUSE;
	for (rest = line; rest;) {
		char *field = next_field(&rest, list->separator);
		count++;
		for (unsigned kind = 0; kind < COLUMN_KINDS; kind++)
			fields[kind] = list->columns[kind] == count ? field : fields[kind];
	}
	uint64_t numbers[COLUMN_KINDS] = {[COLUMN_LENGTH] = WHOLE_FILE};
	int result = count > list->column_count ? error_set(error, -EINVAL, "there are more fields than headings") : 0;
	for (unsigned kind = 0; kind < COLUMN_KINDS && !result; kind++) {
		if (list->columns[kind] && (!fields[kind] || !*fields[kind]))
			result = error_set(error, -EINVAL, "field %u is empty", list->columns[kind]);
		else if (list->columns[kind] && kind != COLUMN_PATH)
			result = parse_size(fields[kind], &numbers[kind], error);
	}
	bool by_end = fields[COLUMN_END] && !fields[COLUMN_LENGTH];
	if (!result && by_end && numbers[COLUMN_END] < numbers[COLUMN_OFFSET])
		result = error_set(error, -EINVAL, "the range ends before it starts");
	if (result)
		return LIST_BAD;
	*range = (struct listed_range){text_copy(fields[COLUMN_PATH]), numbers[COLUMN_OFFSET],
				       by_end ? numbers[COLUMN_END] - numbers[COLUMN_OFFSET] : numbers[COLUMN_LENGTH],
				       list->line};
	return LIST_RANGE;
}

/* Lists without one */

/* LIST_PAUSE: the line names nothing. */
static enum list_event parse(struct range_list *list, char *line, struct listed_range *range, struct error *error)
{
	char *copy = text_copy(line), *text = trim(copy, SEPARATORS);
	enum list_event event = *text ? LIST_RANGE : LIST_PAUSE;
	int result = *text && list->separator ? split_range(list, text, list->separator, range, error) : 0;
	for (const char *separator = SEPARATORS; *text && *separator && result <= 0; separator++) {
		int outcome = *separator == list->separator ? 0 : split_range(list, text, *separator, range, error);
		result = outcome ? outcome : result;
		if (outcome > 0)
			list->separator = *separator;
	}
	if (*text && result <= 0) {
		/* Most lines are plain paths. They are not looked up here, so that that can be done in a better order.
		 */
		char *path = unquote(text);
		bool doubtful = result < 0 || strcmp(path, line) != 0 || *path == '#' || !list->has_begun;
		if (!doubtful || exists(list, line))
			*range = (struct listed_range){text_copy(line), 0, WHOLE_FILE, list->line};
		else if (result < 0)
			event = LIST_BAD;
		else if (*path == '#' && !exists(list, path))
			event = LIST_PAUSE;
		else if (!list->has_begun && list->line <= HEADING_LINES_MAX && !strchr(path, '/') &&
			 !exists(list, path))
			event = take_heading(list, line, error);
		else
			*range = (struct listed_range){text_copy(path), 0, WHOLE_FILE, list->line};
	}
	free(copy);
	return event;
}

enum list_event range_list_next(struct range_list *list, struct listed_range *range, struct error *error)
{
	enum list_event event;
	for (char *line; (event = next_line(list, &line, error)) == LIST_RANGE;) {
		*range = (struct listed_range){NULL, 0, WHOLE_FILE, list->line};
		if (list->null && *line) {
			range->path = text_copy(line);
			return LIST_RANGE;
		}
		if (list->line == 1 && strncmp(line, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
			line += strlen(BYTE_ORDER_MARK);
		event = (list->column_count ? parse_row : parse)(list, line, range, error);
		list->has_begun |= event != LIST_PAUSE;
		if (event != LIST_PAUSE)
			return event;
	}
	if (event != LIST_END || list->has_begun || !list->heading)
		return event;
	/* With nothing below it, that was no heading, but the name of a file that is missing. */
	*range = (struct listed_range){list->heading, 0, WHOLE_FILE};
	list->heading = NULL;
	return LIST_RANGE;
}

void range_list_free(struct range_list *list)
{
	bytes_free(&list->buffer);
	free(list->heading);
	free(list->checked);
}
