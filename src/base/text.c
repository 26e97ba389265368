#include "base/text.h"

#include <ctype.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <strings.h>

#define UNIT_LETTERS "KMGTP"
#define SIZE_MAX_BYTES ((uint64_t)INT64_MAX)
#define FRACTION_SCALE_MAX UINT64_C(1000000000000000000)

typedef unsigned __int128 wide;

static const char *skip_space(const char *text)
{
	while (isspace((unsigned char)*text))
		text++;
	return text;
}

/* 0 if the text is no unit. */
static uint64_t unit_bytes(const char *text)
{
	const char *letter = *text ? strchr(UNIT_LETTERS, toupper((unsigned char)*text)) : NULL;
	uint64_t base = KIB;
	if (letter)
		text++;
	if (letter && tolower((unsigned char)*text) == 'i') {
		text += tolower((unsigned char)text[1]) == 'b' ? 2 : 1;
	} else if (tolower((unsigned char)*text) == 'b') {
		text++;
		base = 1000;
	}
	if (*skip_space(text))
		return 0;
	uint64_t unit = 1;
	for (size_t powers = letter ? strlen(UNIT_LETTERS) - strlen(letter) + 1 : 0; powers; powers--)
		unit *= base;
	return unit;
}

static int refuse(const char *text, int code, const char *cause, struct error *error)
{
	char *shown = name_escape(text);
	error_set(error, code, "'%.64s' %s", shown, cause);
	free(shown);
	return code;
}

int size_parse(const char *text, uint64_t *bytes, struct error *error)
{
	const char *at = skip_space(text);
	wide whole = 0, fraction = 0, scale = 1;
	unsigned digits = 0;
	for (; isdigit((unsigned char)*at); at++, digits++)
		whole = MIN(whole * 10 + (unsigned)(*at - '0'), UINT64_MAX);
	if (*at == '.')
		for (at++; isdigit((unsigned char)*at); at++, digits++)
			if (scale < FRACTION_SCALE_MAX) {
				fraction = fraction * 10 + (unsigned)(*at - '0');
				scale *= 10;
			}
	if (digits && *at == ',')
		return refuse(text, -EINVAL, "is ambiguous; write a size without commas, such as 1500K or 1.5M", error);
	uint64_t unit = unit_bytes(skip_space(at));
	if (!digits || !unit)
		return refuse(text, -EINVAL, "is not a size; write one such as 4096, 937K or 1.5GiB", error);
	if (unit == 1 && scale > 1)
		return refuse(text, -EINVAL, "is not a whole number of bytes; add a unit such as K or M", error);
	wide total = whole * unit + (fraction * unit + scale - 1) / scale;
	if (total > SIZE_MAX_BYTES)
		return refuse(text, -ERANGE, "is too large; a size must be below 8192P", error);
	*bytes = (uint64_t)total;
	return 0;
}

/* Whether `text` is that word, ignoring letter case and surrounding space. */
static bool is_only(const char *text, const char *word)
{
	text = skip_space(text);
	return strncasecmp(text, word, strlen(word)) == 0 && !*skip_space(text + strlen(word));
}

int switch_parse(const char *text, bool *on, struct error *error)
{
	bool is_on = choice_parse("on|yes|true|1", text) >= 0;
	if (!is_on && choice_parse("off|no|false|none|0", text) < 0)
		return refuse(text, -EINVAL, "is not a switch; write on or off", error);
	*on = is_on;
	return 0;
}

struct setting_text setting_print(const char *format, ...)
{
	struct setting_text out;
	va_list values;
	va_start(values, format);
	vsnprintf(out.text, sizeof out.text, format, values);
	va_end(values);
	return out;
}

struct setting_text choice_show(const char *choices, unsigned index)
{
	for (; index && *choices; choices++)
		index -= *choices == '|';
	return setting_print("%.*s", (int)strcspn(choices, "|"), choices);
}

int choice_parse(const char *choices, const char *text)
{
	for (unsigned index = 0; *choice_show(choices, index).text; index++)
		if (is_only(text, choice_show(choices, index).text))
			return (int)index;
	return -EINVAL;
}

bool setting_is_named(const char *name, const char *typed)
{
	while (*name && *name == (*typed == '-' ? '_' : tolower((unsigned char)*typed))) {
		name++;
		typed++;
	}
	return !*name && !*typed;
}

int size_or_auto_parse(const char *text, uint64_t unit, uint64_t *bytes, struct error *error)
{
	bool on = true;
	struct error unheard;
	*bytes = 0;
	if (is_only(text, "auto") || (!is_only(text, "1") && switch_parse(text, &on, &unheard) == 0))
		return !on;
	int result = size_parse(text, bytes, error);
	*bytes = round_up(*bytes, unit);
	return result < 0 ? result : 1;
}

/* 0 if the text is no unit. */
static double unit_seconds(const char *text, size_t length)
{
	static const struct {
		double seconds;
		const char *names;
	} units[] = {
		{0.001, "ms|msec"},
		{1, "s|sec|secs|second|seconds"},
		{60, "m|min|mins|minute|minutes"},
		{3600, "h|hr|hrs|hour|hours"},
		{86400, "d|day|days"},
		{604800, "w|week|weeks"},
	};
	for (size_t unit = 0; unit < COUNT_OF(units); unit++)
		if (choice_parse(units[unit].names, setting_print("%.*s", (int)length, text).text) >= 0)
			return units[unit].seconds;
	return 0;
}

int duration_parse(const char *text, double *seconds, struct error *error)
{
	const char *at = skip_space(text);
	double total = 0;
	do {
		char *end;
		double number = strtod(at, &end);
		if (end != at && *end == ',')
			return refuse(text, -EINVAL, "is ambiguous; write a time without commas, such as 1.5h", error);
		const char *name = skip_space(end);
		size_t length = 0;
		while (isalpha((unsigned char)name[length]))
			length++;
		/* The 30 of 1h30 could be minutes or seconds. */
		double unit = at == skip_space(text) && !*name ? 1 : unit_seconds(name, length);
		total += number * unit;
		if (end == at || number < 0 || unit <= 0 || !isfinite(total))
			return refuse(text, -EINVAL, "is not a time; write one such as 90, 90s, 15m or 1h30m", error);
		at = skip_space(name + length);
	} while (*at);
	*seconds = total;
	return 0;
}

struct setting_text duration_exact(uint64_t seconds)
{
	static const struct {
		uint64_t seconds;
		char letter;
	} units[] = {{86400, 'd'}, {3600, 'h'}, {60, 'm'}, {1, 's'}};
	size_t unit = 0;
	while (seconds % units[unit].seconds)
		unit++;
	return setting_print("%" PRIu64 "%c", seconds / units[unit].seconds, units[unit].letter);
}

struct setting_text size_exact(uint64_t bytes)
{
	int powers = 0;
	for (; bytes && bytes % KIB == 0 && UNIT_LETTERS[powers]; powers++)
		bytes /= KIB;
	if (powers)
		return setting_print("%" PRIu64 "%c", bytes, UNIT_LETTERS[powers - 1]);
	return setting_print("%" PRIu64, bytes);
}

struct setting_text size_rounded(uint64_t bytes)
{
	double value = (double)bytes;
	int powers = 0;
	for (; value >= 1023.95 && UNIT_LETTERS[powers]; powers++)
		value /= 1024;
	if (powers)
		return setting_print("%.1f %ciB", value, UNIT_LETTERS[powers - 1]);
	return setting_print("%" PRIu64 " B", bytes);
}

/*
 * Characters with which one name can pass for another. The joiners U+200C and U+200D are allowed, since some scripts
 * need them.
 */
static bool hides_or_reorders(uint32_t code)
{
	static const struct {
		uint32_t first, last;
	} ranges[] = {{0xad, 0xad},	{0x61c, 0x61c},	  {0x180e, 0x180e}, {0x200b, 0x200b}, {0x200e, 0x200f},
		      {0x2028, 0x202e}, {0x2060, 0x206f}, {0xfeff, 0xfeff}, {0xfff9, 0xfffb}, {0xe0000, 0xe007f}};
	for (size_t index = 0; index < COUNT_OF(ranges) && code >= ranges[index].first; index++)
		if (code <= ranges[index].last)
			return true;
	return false;
}

/* U+FFFE and U+FFFF are valid UTF-8, but XML forbids them. */
static bool is_printable(uint32_t code)
{
	bool control = code < 0x20 || (code >= 0x7f && code < 0xa0);
	bool surrogate = code >= 0xd800 && code < 0xe000;
	return !control && !surrogate && code != 0xfffe && code != 0xffff && code <= 0x10ffff &&
	       !hides_or_reorders(code);
}

/* The length of the printable character at `text`, or 0. */
static size_t character_length(const uint8_t *text)
{
	static const uint32_t least_of_length[] = {0, 0, 0x80, 0x800, 0x10000};
	if (text[0] < 0x80)
		return is_printable(text[0]);
	if (text[0] < 0xc0 || text[0] >= 0xf8)
		return 0;
	size_t length = 2U + (text[0] >= 0xe0) + (text[0] >= 0xf0);
	uint32_t code = text[0] & (0x7fU >> length);
	for (size_t index = 1; index < length; index++) {
		if ((text[index] & 0xc0) != 0x80)
			return 0;
		code = code << 6 | (text[index] & 0x3fU);
	}
	return code >= least_of_length[length] && is_printable(code) ? length : 0;
}

char *name_escape(const char *name)
{
	char *text = allocate(4 * strlen(name) + 1), *out = text;
	for (const uint8_t *at = (const uint8_t *)name; *at;) {
		size_t length = character_length(at);
		if (*at == '\\')
			*out++ = '\\';
		if (length)
			out = mempcpy(out, at, length);
		else
			out += snprintf(out, sizeof "\\xff", "\\x%02x", *at);
		at += MAX(length, 1);
	}
	return text;
}

/* The byte that a \xNN at `text` stands for, or 0. */
static char escaped_byte(const char *text)
{
	if (text[0] != '\\' || text[1] != 'x' || !isxdigit((unsigned char)text[2]) || !isxdigit((unsigned char)text[3]))
		return 0;
	return (char)strtoul((char[]){text[2], text[3], 0}, NULL, 16);
}

char *name_unescape(const char *text)
{
	char *name = allocate(strlen(text) + 1);
	for (char *out = name; *text; out++) {
		*out = escaped_byte(text);
		if (*out) {
			text += strlen("\\xff");
		} else {
			*out = *text;
			text += text[0] == '\\' && text[1] == '\\' ? 2 : 1;
		}
	}
	return name;
}
