#include "base/nearest.h"
#include "base/text.h"
#include "unit.h"

static const struct {
	const char *text;
	uint64_t bytes;
} sizes[] = {
	{"0", 0},
	{"959488", 959488},
	{"937K", 959488},
	{"937k", 959488},
	{"937KiB", 959488},
	{"0010", 10},
	{"512B", 512},
	{"1m", MIB},
	{"1MiB", MIB},
	{"1mib", MIB},
	{"2Gi", 2 * GIB},
	{"1MB", 1000000},
	{" 1.5 GiB\r\n", 3 * GIB / 2},
	{".5M", MIB / 2},
	{"0.1K", 103},
	{"80GB", 80000000000},
	{"20T", 20 * KIB *GIB},
	{"8191P", 8191 * MIB *GIB},
	{"9223372036854775807", INT64_MAX},
};

TEST_EACH(a_size_is_read_as_people_type_it, COUNT_OF(sizes))
{
	uint64_t bytes;
	struct error error;
	EXPECT_OK(size_parse(sizes[row].text, &bytes, &error));
	EXPECT_EQUAL(bytes, sizes[row].bytes);
}

static const struct {
	const char *text, *cause;
} bad_sizes[] = {
	{"", "not a size"},
	{"K", "not a size"},
	{".", "not a size"},
	{"-1", "not a size"},
	{"1X", "not a size"},
	{"1KK", "not a size"},
	{"1iB", "not a size"},
	{"1e6", "not a size"},
	{"0x10", "not a size"},
	{"1 000", "not a size"},
	{"1\n2", "'1\\x0a2'"},
	{"1,5M", "ambiguous"},
	{"1.5", "whole number"},
	{"8192P", "too large"},
	{"9223372036854775808", "too large"},
	{"340282366920938463463374607431768211457", "too large"},
};

TEST_EACH(a_bad_size_is_refused_with_its_cause, COUNT_OF(bad_sizes))
{
	uint64_t bytes = 7;
	struct error error;
	EXPECT(size_parse(bad_sizes[row].text, &bytes, &error) < 0);
	EXPECT(strstr(error.text, bad_sizes[row].cause));
	EXPECT_EQUAL(bytes, 7);
}

TEST(an_exact_size_reads_back)
{
	ck_assert_str_eq(size_exact(959488).text, "937K");
	ck_assert_str_eq(size_exact(0).text, "0");
	for (unsigned shift = 0; shift < 60; shift++)
		for (uint64_t odd = 1; odd < 8; odd += 2) {
			uint64_t bytes;
			struct error error;
			EXPECT_OK(size_parse(size_exact(odd << shift).text, &bytes, &error));
			EXPECT_EQUAL(bytes, odd << shift);
		}
}

TEST(a_rounded_size_has_one_decimal)
{
	ck_assert_str_eq(size_rounded(1023).text, "1023 B");
	ck_assert_str_eq(size_rounded(3 * GIB / 2).text, "1.5 GiB");
	ck_assert_str_eq(size_rounded(MIB - 1).text, "1.0 MiB");
	ck_assert_str_eq(size_rounded(UINT64_MAX).text, "16384.0 PiB");
}

static const struct {
	const char *name, *text;
} names[] = {
	{"plain name.txt", "plain name.txt"},
	{"caf\xc3\xa9 \xe6\x97\xa5 \xf0\x9f\x92\xbe", "caf\xc3\xa9 \xe6\x97\xa5 \xf0\x9f\x92\xbe"},
	{"a\\x41", "a\\\\x41"},
	{"\n\x1b\x7f", "\\x0a\\x1b\\x7f"},
	{"\xc2\x9b", "\\xc2\\x9b"},					/* a control character beyond ASCII */
	{"\xe2\x80\xae\xe2\x80\xac", "\\xe2\\x80\\xae\\xe2\\x80\\xac"}, /* right to left, and back */
	{"\xe2\x80\x8b", "\\xe2\\x80\\x8b"},				/* a space of no width */
	{"\xe2\x80\x8c", "\xe2\x80\x8c"},				/* a part of Persian spelling */
	{"caf\xe9", "caf\\xe9"},					/* Latin-1 */
	{"\xe6\x97", "\\xe6\\x97"},					/* cut short */
	{"\xc0\xaf", "\\xc0\\xaf"},					/* overlong */
	{"\xed\xa0\x80", "\\xed\\xa0\\x80"},				/* a surrogate */
	{"\xef\xbf\xbf", "\\xef\\xbf\\xbf"},				/* forbidden in XML */
	{"\xf4\x90\x80\x80", "\\xf4\\x90\\x80\\x80"},			/* past the last code point */
};

TEST_EACH(a_name_becomes_printable_text, COUNT_OF(names))
{
	char *text = name_escape(names[row].name);
	ck_assert_str_eq(text, names[row].text);
	free(text);
}

TEST(every_name_comes_back_from_its_text)
{
	static const char alphabet[] = "\\x0a4\n\x80\xbf\xc3\xe0\xed\xf0\xff";
	enum { LETTERS = sizeof alphabet - 1, LENGTH = 4 };
	for (unsigned number = 0; number < LETTERS * LETTERS * LETTERS * LETTERS; number++) {
		char name[LENGTH + 1] = {0};
		for (unsigned at = 0, rest = number; at < LENGTH; at++, rest /= LETTERS)
			name[at] = alphabet[rest % LETTERS];
		char *text = name_escape(name), *back = name_unescape(text);
		EXPECT(strcmp(back, name) == 0);
		free(text);
		free(back);
	}
}

static const struct {
	const char *text;
	double seconds; /* -1: refused */
} durations[] = {
	{"90", 90},	{" 90 S\n", 90}, {"1.5h", 5400}, {"1h30m", 5400}, {"1 hour 30 min", 5400},
	{"2d", 172800}, {"500ms", 0.5},	 {"", -1},	 {"h", -1},	  {"1h30", -1},
	{"1 2", -1},	{"1,5h", -1},	 {"1:30", -1},	 {"1h-5m", -1},	  {"nan", -1},
	{"1e999", -1},
};

TEST_EACH(a_time_is_read_as_people_type_it_or_refused, COUNT_OF(durations))
{
	double seconds = -1;
	struct error error;
	EXPECT_EQUAL(duration_parse(durations[row].text, &seconds, &error), durations[row].seconds < 0 ? -EINVAL : 0);
	EXPECT_BETWEEN(seconds, durations[row].seconds, durations[row].seconds);
}

static const struct {
	const char *typed, *meant;
} slips[] = {{"farg", "'frag'"},
	     {"defarg", "'defrag'"},
	     {"defragment", "'defrag'"},
	     {"STAT", "'stat'"},
	     {"strip", "'stripe'"},
	     {"turbo"},
	     {""}};

TEST_EACH(only_a_name_that_is_near_is_suggested, COUNT_OF(slips))
{
	static const char *const known[] = {"stripe", "frag", "defrag", "stat", "tune"};
	struct nearest nearest = {slips[row].typed};
	for (size_t index = 0; index < COUNT_OF(known); index++)
		nearest_consider(&nearest, known[index]);
	EXPECT(slips[row].meant ? strstr(nearest.hint, slips[row].meant) != NULL : !*nearest.hint);
}
