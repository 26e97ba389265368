#include "medium.h"
#include "unit.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

enum { TIMEOUT_SECONDS = 300, LOG_BYTES_MAX = 1 << 20, EXIT_EXPECTED_FAILURE = 42 };

struct registration {
	const TTest *test;
	unsigned count;
	bool seeded;
};

static struct bytes registrations;
static struct bytes logged;
static bool failure_expected;

void unit_register(const TTest *test, unsigned count, bool seeded)
{
	bytes_append(&registrations, &(struct registration){test, count, seeded}, sizeof(struct registration));
}

void unit_record_commands(const char *test, int iteration)
{
	const char *path = getenv("PLATTERFS_TEST_COMMANDS");
	if (!path || !command_digest.commands)
		return;
	FILE *file = fopen(path, "a");
	EXPECT(file);
	fprintf(file, "%s %d: %" PRIu64 " commands, %016" PRIx64 "\n", test, iteration, command_digest.commands,
		command_digest.hash);
	EXPECT_OK(fclose(file));
}

void unit_fail(const char *file, int line, const char *format, ...)
{
	char message[1024];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(message, sizeof message, format, arguments);
	va_end(arguments);
	if (failure_expected) {
		log_line("as expected: %s:%d: %s", basename(file), line, message);
		_exit(EXIT_EXPECTED_FAILURE);
	}
	ck_abort_msg("%s:%d: %s", basename(file), line, message);
	abort();
}

bool unit_fails(void (*run)(void *), void *argument)
{
	pid_t child = fork();
	if (child == 0) {
		failure_expected = true;
		run(argument);
		_exit(EXIT_SUCCESS);
	}
	int status;
	EXPECT_EQUAL(waitpid(child, &status, 0), child);
	EXPECT(WIFEXITED(status));
	return WEXITSTATUS(status) == EXIT_EXPECTED_FAILURE;
}

void unit_equal(int64_t actual, int64_t expected, const char *what, const char *file, int line)
{
	if (actual != expected)
		unit_fail(file, line, "%s is %" PRId64 ", not %" PRId64, what, actual, expected);
}

void unit_between(double actual, double low, double high, const char *what, const char *file, int line)
{
	if (getenv("PLATTERFS_TEST_LOG"))
		fprintf(stderr, "%s:%d: %s is %g\n", basename(file), line, what, actual);
	if (!(low <= actual && actual <= high))
		unit_fail(file, line, "%s is %g, not between %g and %g", what, actual, low, high);
}

/* Tests provoke many complaints, so only the last words of a process are shown unasked. */
static void keep_log_line(const char *line)
{
	if (getenv("PLATTERFS_TEST_LOG") || strstr(line, "assertion failed") || strstr(line, "deadlock") ||
	    strstr(line, "without sleeping"))
		fprintf(stderr, "platterfs: %s\n", line);
	if (logged.length < LOG_BYTES_MAX)
		bytes_append(&logged, line, strlen(line) + 1);
}

static void forget_log(void)
{
	bytes_free(&logged);
}

unsigned unit_logged(const char *text)
{
	unsigned count = 0;
	for (size_t at = 0; at < logged.length; at += strlen((char *)logged.data + at) + 1)
		count += strstr((char *)logged.data + at, text) != NULL;
	return count;
}

static TCase *make_case(const struct registration *registration)
{
	const char *scale = getenv("PLATTERFS_TEST_SCALE");
	const char *seed = getenv("PLATTERFS_TEST_SEED");
	int first = 0;
	int end = (int)registration->count;
	if (registration->seeded && seed) {
		first = (int)strtol(seed, NULL, 10);
		end = first + 1;
	} else if (registration->seeded && scale) {
		end = (int)fmax(1, ceil(end * strtod(scale, NULL)));
	}
	TCase *test_case = tcase_create(registration->test->name);
	tcase_set_timeout(test_case, TIMEOUT_SECONDS);
	tcase_add_checked_fixture(test_case, NULL, forget_log);
	/* The rows of a table differ, so a share of them is spread over all. */
	int stride = !registration->seeded && scale ? (int)fmax(1, 1 / strtod(scale, NULL)) : 1;
	for (int row = first; row < end; row += stride)
		tcase_add_loop_test(test_case, registration->test, row, row + 1);
	return test_case;
}

int main(void)
{
	log_sink = keep_log_line;
	SRunner *runner = srunner_create(NULL);
	const struct registration *all = (const struct registration *)(void *)registrations.data;
	size_t count = registrations.length / sizeof *all;
	static char names[256][64];
	size_t suites = 0;
	Suite *suite = NULL;
	for (size_t i = 0; i < count; i++) {
		if (i == 0 || strcmp(all[i].test->file, all[i - 1].test->file) != 0) {
			ASSERT(suites < COUNT_OF(names));
			ASSERT(sscanf(basename(all[i].test->file), "test_%63[^.]", names[suites]) == 1);
			suite = suite_create(names[suites++]);
			srunner_add_suite(runner, suite);
		}
		suite_add_tcase(suite, make_case(&all[i]));
	}
	srunner_run_all(runner, CK_ENV);
	bool passed = srunner_ntests_run(runner) > 0 && srunner_ntests_failed(runner) == 0;
	srunner_free(runner);
	return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
