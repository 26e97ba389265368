/* What every file uses: units, assertions, allocation and messages. */
#pragma once

#include <errno.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define MUST_USE __attribute__((warn_unused_result))
#define PRINTF_LIKE(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

/*
 * These evaluate each argument once, and so are no constant expressions. The result has the type of `a + b`. Each use
 * numbers its variables, so that nested uses shadow nothing.
 */
#undef MIN
#undef MAX
#define MIN(a, b) EXTREME(a, <, b, __COUNTER__)
#define MAX(a, b) EXTREME(a, >, b, __COUNTER__)
#define CLAMP(value, low, high) MIN(MAX(value, low), high)
#define EXTREME(a, beats, b, counter) EXTREME_NUMBERED(a, beats, b, counter)
#define EXTREME_NUMBERED(a, beats, b, n)                                 \
	({                                                               \
		__typeof__((a) + (b)) first_##n = (a), second_##n = (b); \
		first_##n beats second_##n ? first_##n : second_##n;     \
	})

#define COUNT_OF(array) ((size_t)(sizeof(array) / sizeof((array)[0])))
#define CONTAINER_OF(pointer, type, member) ((type *)(void *)((char *)(pointer)-offsetof(type, member)))

#define KIB UINT64_C(1024)
#define MIB (KIB * KIB)
#define GIB (KIB * MIB)

/* Times and spans on the monotonic clock. */
typedef int64_t nanos;
#define MICROSECOND INT64_C(1000)
#define MILLISECOND INT64_C(1000000)
#define SECOND INT64_C(1000000000)
#define NEVER INT64_MAX
enum { SECONDS_PER_DAY = 24 * 60 * 60 };

static inline double to_seconds(nanos time)
{
	return (double)time / (double)SECOND;
}

/* For what the program itself promised, never for input. Stays on in release builds. */
#define ASSERT(condition) ((condition) ? (void)0 : assertion_failed(#condition, __FILE__, __LINE__))
_Noreturn void assertion_failed(const char *condition, const char *file, int line);

static inline uint64_t divide_up(uint64_t value, uint64_t unit)
{
	return value / unit + (value % unit != 0);
}

static inline uint64_t round_down(uint64_t value, uint64_t unit)
{
	return value - value % unit;
}

static inline uint64_t round_up(uint64_t value, uint64_t unit)
{
	return divide_up(value, unit) * unit;
}

/* For hash tables that are keyed by an integer: consecutive numbers fall far apart. */
static inline uint64_t hash_number(uint64_t number)
{
	return number * 0x9e3779b97f4a7c15U >> 32;
}

/* The machine's memory, or less if the process's control group is limited. The two paths are parameters for tests. */
uint64_t memory_limit_under(const char *membership, const char *cgroups);

static inline uint64_t memory_limit(void)
{
	return memory_limit_under("/proc/self/cgroup", "/sys/fs/cgroup");
}

/* These abort when memory runs out. To the volume that is a crash, which it recovers from. */
void *allocate(size_t bytes) __attribute__((malloc, returns_nonnull));	       /* zeroed */
void *allocate_aligned(size_t bytes) __attribute__((malloc, returns_nonnull)); /* fit for O_DIRECT; not zeroed */
void *reallocate(void *memory, size_t bytes) __attribute__((returns_nonnull));
char *text_copy(const char *text) __attribute__((malloc, returns_nonnull));
void *memory_copy(const void *data, size_t bytes)
	__attribute__((returns_nonnull)); /* of no bytes, `data` may be NULL */

/* A growable byte buffer. All zeros is an empty one. */
struct bytes {
	uint8_t *data;
	size_t length, capacity;
};

void *bytes_extend(struct bytes *bytes, size_t length); /* returns the new part, not zeroed */
void bytes_append(struct bytes *bytes, const void *data, size_t length);
void bytes_free(struct bytes *bytes);

/* A `struct bytes` as an array. */
#define ARRAY_COUNT(type, array) ((array)->length / sizeof(type))
#define ARRAY_AT(type, array, index) ((type *)(void *)(array)->data + (index))
#define ARRAY_LAST(type, array) ((array)->length ? ARRAY_AT(type, array, ARRAY_COUNT(type, array) - 1) : NULL)
#define ARRAY_EACH(type, item, array)                    \
	for (type *item = (type *)(void *)(array)->data; \
	     item && item < ARRAY_AT(type, array, ARRAY_COUNT(type, array)); item++)
#define ARRAY_SORT(type, array, compare) \
	((array)->length ? qsort((array)->data, ARRAY_COUNT(type, array), sizeof(type), compare) : (void)0)

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))
void sort_numbers(uint32_t *numbers, size_t count); /* in ascending order */

/* Why something failed, in one line for the user. */
struct error {
	char text[512];
};

/* Returns `code`, a negative errno. */
int error_set(struct error *error, int code, const char *format, ...) PRINTF_LIKE(3);

/* One line to the daemon's log: standard error, unless `log_sink` is set. */
void log_line(const char *format, ...) PRINTF_LIKE(1);
extern void (*log_sink)(const char *line);
