#include "trace.h"

#include "bench.h"
#include "process.h"

#include "base/text.h"

#include <ctype.h>
#include <fcntl.h>
#include <strings.h>
#include <unistd.h>

enum { SECTOR_FIELDS = 4, MSR_FIELDS = 7, HEADING_LINES_MAX = 5, SECTOR_BYTES = 512, LINE_BYTES_MAX = 4096 };
enum { MSR_TIME, MSR_HOST, MSR_DISK, MSR_TYPE, MSR_OFFSET, MSR_SIZE };

static const double msr_tick_seconds = 100e-9;

struct parser {
	const char *path;
	uint64_t capacity, disk;
	bool disk_chosen;
	size_t line_number;
	unsigned format_fields; /* 0 until the first request */
	unsigned headings;
	uint64_t first_tick;
	struct bytes requests;
};

static char *trimmed(char *text)
{
	static const char padding[] = " \t\"";
	text += strspn(text, padding);
	size_t length = strlen(text);
	while (length && strchr(padding, text[length - 1]))
		text[--length] = 0;
	return text;
}

/* Returns how many fields there are, not counting empty ones at the end. */
static unsigned split(char *line, char *fields[MSR_FIELDS])
{
	const char *separator = strchr(line, ';') ? ";" : strchr(line, '\t') ? "\t" : strchr(line, ',') ? "," : " ";
	unsigned count = 0, filled = 0;
	for (char *field; (field = strsep(&line, separator));) {
		field = trimmed(field);
		if (!*field && *separator == ' ')
			continue;
		if (count < MSR_FIELDS)
			fields[count] = field;
		count++;
		if (*field)
			filled = count;
	}
	return filled;
}

static uint64_t number(const struct parser *parser, const char *field, const char *meaning)
{
	char *end;
	errno = 0;
	uint64_t value = strtoull(field, &end, 10);
	/* A spreadsheet's 1.28166E+17 has lost digits, and 4.096 may mean 4096, so both are refused. */
	if (!isdigit((unsigned char)*field) || (*end && strcmp(end, ".0") != 0) || errno)
		fail("%s, line %zu: the %s is \"%.40s\"; it must be a whole number in plain digits", parser->path,
		     parser->line_number, meaning, name_escape(field));
	return value;
}

static void add_request(struct parser *parser, struct trace_request request, uint64_t start, uint64_t length,
			uint64_t unit)
{
	if (length > TRACE_REQUEST_BYTES_MAX / unit)
		fail("%s, line %zu: the request is longer than the limit of 1 GiB", parser->path, parser->line_number);
	if (start > parser->capacity / unit - length)
		fail("%s, line %zu: the request lies beyond the end of the drive; the largest is --drive nearline",
		     parser->path, parser->line_number);
	request.offset = start * unit;
	request.bytes = (uint32_t)(length * unit);
	if (length)
		bytes_append(&parser->requests, &request, sizeof request);
}

static void parse_sectors(struct parser *parser, char **fields)
{
	uint64_t first = number(parser, fields[0], "first sector"), count = number(parser, fields[1], "sector count");
	number(parser, fields[2], "third field");
	number(parser, fields[3], "request number");
	add_request(parser, (struct trace_request){0}, first, count, SECTOR_BYTES);
}

static void parse_msr(struct parser *parser, char **fields)
{
	uint64_t tick = number(parser, fields[MSR_TIME], "time"), disk = number(parser, fields[MSR_DISK], "disk");
	uint64_t offset = number(parser, fields[MSR_OFFSET], "offset"), size = number(parser, fields[MSR_SIZE], "size");
	bool write = strcasecmp(fields[MSR_TYPE], "write") == 0;
	if (!write && strcasecmp(fields[MSR_TYPE], "read") != 0)
		fail("%s, line %zu: the type is \"%.40s\"; it must be Read or Write", parser->path, parser->line_number,
		     name_escape(fields[MSR_TYPE]));
	if (parser->disk == ANY_DISK)
		parser->disk = disk;
	if (disk != parser->disk && !parser->disk_chosen)
		fail("%s, line %zu: the trace covers disks %" PRIu64 " and %" PRIu64 "; choose one with --disk",
		     parser->path, parser->line_number, parser->disk, disk);
	if (disk != parser->disk)
		return;
	if (!parser->requests.length)
		parser->first_tick = tick;
	double arrival = (double)(MAX(tick, parser->first_tick) - parser->first_tick) * msr_tick_seconds;
	add_request(parser, (struct trace_request){.arrival_seconds = arrival, .write = write}, offset, size, 1);
}

/*
 * A heading has at most one number, in any notation, and may have a date and a time. A damaged first request has more,
 * and must not pass for one.
 */
static bool is_heading(const char *line)
{
	static const char separators[] = ",; \t\"'";
	unsigned numbers = 0, figures = 0;
	for (size_t length; *(line += strspn(line, separators)); line += length) {
		char *end;
		length = strcspn(line, separators);
		(void)strtod(line, &end);
		numbers += end == line + length;
		figures += isdigit((unsigned char)*line) != 0;
	}
	return numbers < 2 && figures < 3;
}

static void parse_line(struct parser *parser, char *line)
{
	static const char byte_order_mark[] = "\xef\xbb\xbf";
	if (strncmp(line, byte_order_mark, strlen(byte_order_mark)) == 0)
		line += strlen(byte_order_mark);
	bool heading = (!parser->format_fields || *line == '#') && is_heading(line);
	/* A spreadsheet's #N/A is no comment. */
	if (*line == '#' && (heading || line[1] == ' '))
		return;
	char *fields[MSR_FIELDS];
	unsigned count = split(line, fields);
	if (!count || (heading && parser->headings++ < HEADING_LINES_MAX))
		return;
	if (!parser->format_fields && count != SECTOR_FIELDS && count != MSR_FIELDS)
		fail("%s, line %zu: not a request; a trace has 4 fields (sector, sectors, 0, number) or the 7 of MSR "
		     "Cambridge CSV",
		     parser->path, parser->line_number);
	if (!parser->format_fields)
		parser->format_fields = count;
	if (count != parser->format_fields)
		fail("%s, line %zu: %u fields, but the lines before have %u", parser->path, parser->line_number, count,
		     parser->format_fields);
	(count == MSR_FIELDS ? parse_msr : parse_sectors)(parser, fields);
}

/* A line ends with LF, CR or both. */
static void parse_stream(struct parser *parser, FILE *stream)
{
	char line[LINE_BYTES_MAX];
	size_t length = 0;
	for (int next, last = 0; last != EOF; last = next) {
		next = getc_unlocked(stream);
		if (next == '\n' && last == '\r')
			continue;
		if (next == '\n' || next == '\r' || next == EOF) {
			line[length] = 0;
			length = 0;
			parser->line_number++;
			parse_line(parser, line);
		} else if (next && length < sizeof line - 1) {
			line[length++] = (char)next;
		} else {
			fail("%s, line %zu: too long, or not text; save the trace as UTF-8 with a request a line",
			     parser->path, parser->line_number + 1);
		}
	}
	if (ferror(stream))
		fail_system("read", parser->path);
}

static const char *decompressor_for(const char *path)
{
	const char *ending = strrchr(path, '.');
	if (ending && strcasecmp(ending, ".zst") == 0)
		return "zstd";
	return ending && strcasecmp(ending, ".gz") == 0 ? "gzip" : NULL;
}

static void parse_decompressed(struct parser *parser, FILE *file, const char *decompressor)
{
	int ends[2];
	if (pipe2(ends, O_CLOEXEC))
		fail_system("read", parser->path);
	pid_t process = process_start(WORDS(decompressor, "-dc"), fileno(file), ends[1]);
	close(ends[1]);
	FILE *text = fdopen(ends[0], "r");
	ASSERT(text);
	parse_stream(parser, text);
	fclose(text);
	process_finish(process, decompressor);
}

struct trace trace_load(const char *path, uint64_t disk, uint64_t capacity)
{
	struct parser parser = {.path = path, .capacity = capacity, .disk = disk, .disk_chosen = disk != ANY_DISK};
	FILE *file = fopen(strcmp(path, "-") == 0 ? "/dev/stdin" : path, "re");
	if (!file)
		fail_system("open", path);
	if (decompressor_for(path))
		parse_decompressed(&parser, file, decompressor_for(path));
	else
		parse_stream(&parser, file);
	fclose(file);
	if (!parser.requests.length)
		fail("%s holds no requests%s", path, parser.disk_chosen ? " for that disk" : "");
	return (struct trace){(void *)parser.requests.data, parser.requests.length / sizeof(struct trace_request)};
}
