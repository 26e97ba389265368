/*
 * Unit tests on Check. The tests of test_NAME.c form the suite NAME, and register themselves:
 *
 *	TEST(an_empty_map_finds_nothing) { ... }
 *	TEST_SEEDS(a_map_agrees_with_an_array, 20) { ... `seed` is 0 to 19 ... }
 *	TEST_EACH(every_drive_is_measured, 3) { ... `row` is 0 to 2 ... }
 *
 * CK_RUN_SUITE and CK_RUN_CASE choose what runs, and CK_FORK=no suits a debugger. PLATTERFS_TEST_SCALE multiplies
 * the number of seeds, and below 1 that of rows too. PLATTERFS_TEST_SEED runs one alone, and PLATTERFS_TEST_LOG shows
 * the daemon's log. PLATTERFS_TEST_COMMANDS names a file that gets a digest of each test's disk commands.
 */
#pragma once

#include "simulation.h"

#include <check.h>

void unit_register(const TTest *test, unsigned count, bool seeded);
void unit_record_commands(const char *test, int iteration);

#define UNIT_TEST(name, count, seeded, parameter)                                  \
	static void name(unsigned parameter);                                      \
	static void name##_run(int iteration)                                      \
	{                                                                          \
		name((unsigned)iteration);                                         \
		unit_record_commands(#name, iteration);                            \
	}                                                                          \
	__attribute__((constructor)) static void name##_register(void)             \
	{                                                                          \
		static const TTest test = {#name, name##_run, __FILE__, __LINE__}; \
		unit_register(&test, count, seeded);                               \
	}                                                                          \
	static void name(unsigned parameter)

#define TEST(name) UNIT_TEST(name, 1, false, unused)
#define TEST_EACH(name, rows) UNIT_TEST(name, rows, false, row)
#define TEST_SEEDS(name, seeds) UNIT_TEST(name, seeds, true, seed)

/* Unlike ck_assert, these cost no system call when they hold, so they suit inner loops. */
#define EXPECT(condition) ((condition) ? (void)0 : unit_fail(__FILE__, __LINE__, "%s is false", #condition))
#define EXPECT_EQUAL(actual, expected) unit_equal((int64_t)(actual), (int64_t)(expected), #actual, __FILE__, __LINE__)
#define EXPECT_OK(call) EXPECT_EQUAL(call, 0)
#define EXPECT_BETWEEN(actual, low, high) \
	unit_between((double)(actual), (double)(low), (double)(high), #actual, __FILE__, __LINE__)
#define FAIL(...) unit_fail(__FILE__, __LINE__, __VA_ARGS__)

_Noreturn void unit_fail(const char *file, int line, const char *format, ...) PRINTF_LIKE(3);
void unit_equal(int64_t actual, int64_t expected, const char *what, const char *file, int line);
void unit_between(double actual, double low, double high, const char *what, const char *file, int line);

/* Whether an EXPECT or FAIL stops `run`, in a process of its own. */
bool unit_fails(void (*run)(void *), void *argument);

/* How many lines of the daemon's log, in this test, hold that text. */
unsigned unit_logged(const char *text);
