#include "base/text.h"

#include <ctype.h>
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

static int refuse_size(const char *text, int code, const char *cause, struct error *error)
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
		return refuse_size(text, -EINVAL, "is ambiguous; write a size without commas, such as 1500K or 1.5M",
				   error);
	uint64_t unit = unit_bytes(skip_space(at));
	if (!digits || !unit)
		return refuse_size(text, -EINVAL, "is not a size; write one such as 4096, 937K or 1.5GiB", error);
	if (unit == 1 && scale > 1)
		return refuse_size(text, -EINVAL, "is not a whole number of bytes; add a unit such as K or M", error);
	wide total = whole * unit + (fraction * unit + scale - 1) / scale;
	if (total > SIZE_MAX_BYTES)
		return refuse_size(text, -ERANGE, "is too large; a size must be below 8192P", error);
	*bytes = (uint64_t)total;
	return 0;
}

struct size_text size_exact(uint64_t bytes)
{
	struct size_text size;
	int powers = 0;
	for (; bytes && bytes % KIB == 0 && UNIT_LETTERS[powers]; powers++)
		bytes /= KIB;
	snprintf(size.text, sizeof size.text, "%" PRIu64 "%.1s", bytes, powers ? &UNIT_LETTERS[powers - 1] : "");
	return size;
}

struct size_text size_rounded(uint64_t bytes)
{
	struct size_text size;
	double value = (double)bytes;
	int powers = 0;
	for (; value >= 1023.95 && UNIT_LETTERS[powers]; powers++)
		value /= 1024;
	if (powers)
		snprintf(size.text, sizeof size.text, "%.1f %ciB", value, UNIT_LETTERS[powers - 1]);
	else
		snprintf(size.text, sizeof size.text, "%" PRIu64 " B", bytes);
	return size;
}

/* U+FFFE and U+FFFF are valid UTF-8, but XML forbids them. */
static bool is_printable(uint32_t code)
{
	bool control = code < 0x20 || (code >= 0x7f && code < 0xa0);
	bool surrogate = code >= 0xd800 && code < 0xe000;
	return !control && !surrogate && code != 0xfffe && code != 0xffff && code <= 0x10ffff;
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
