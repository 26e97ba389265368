#include "base/base.h"

#include "base/log_limit.h"

#include <stdarg.h>
#include <stdio.h>

void (*log_sink)(const char *line);
bool (*log_filter)(const char *format, const char *line);

void assertion_failed(const char *condition, const char *file, int line)
{
	log_line("%s:%d: assertion failed: %s", file, line, condition);
	abort();
}

static void *needed(void *memory)
{
	if (!memory) {
		log_line("out of memory");
		abort();
	}
	return memory;
}

void *allocate(size_t bytes)
{
	return needed(calloc(1, MAX(bytes, 1)));
}

void *allocate_aligned(size_t bytes)
{
	return needed(aligned_alloc(4 * KIB, round_up(MAX(bytes, 1), 4 * KIB)));
}

void *reallocate(void *memory, size_t bytes)
{
	return needed(realloc(memory, MAX(bytes, 1)));
}

char *text_copy(const char *text)
{
	return needed(strdup(text));
}

void *memory_copy(const void *data, size_t bytes)
{
	return bytes ? memcpy(allocate(bytes), data, bytes) : allocate(0);
}

void *bytes_extend(struct bytes *bytes, size_t length)
{
	if (!bytes->data || bytes->length + length > bytes->capacity) {
		bytes->capacity = MAX(2 * bytes->capacity, bytes->length + length + 512);
		bytes->data = reallocate(bytes->data, bytes->capacity);
	}
	bytes->length += length;
	return bytes->data + bytes->length - length;
}

void bytes_append(struct bytes *bytes, const void *data, size_t length)
{
	if (length)
		memcpy(bytes_extend(bytes, length), data, length);
}

void bytes_free(struct bytes *bytes)
{
	free(bytes->data);
	*bytes = (struct bytes){0};
}

static int by_value(const void *one, const void *other)
{
	return COMPARE(*(const uint32_t *)one, *(const uint32_t *)other);
}

void sort_numbers(uint32_t *numbers, size_t count)
{
	qsort(numbers, count, sizeof *numbers, by_value);
}

int error_set(struct error *error, int code, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(error->text, sizeof error->text, format, arguments);
	va_end(arguments);
	return code;
}

void log_line(const char *format, ...)
{
	char line[8192];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(line, sizeof line, format, arguments);
	va_end(arguments);
	if (log_filter && !log_filter(format, line))
		return;
	if (log_sink)
		log_sink(line);
	else
		fprintf(stderr, "platterfs: %s\n", line);
}
