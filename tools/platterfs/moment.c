#include "moment.h"

#include "base/text.h"

#include <ctype.h>
#include <stdio.h>
#include <strings.h>
#include <time.h>

#define LAST_SECOND (INT64_MAX / SECOND - 1)

static const char *skip_blanks(const char *text)
{
	return text + strspn(text, " \t\r\n");
}

/* Moves past the word, if it is next. */
static bool take_word(const char **text, const char *word)
{
	size_t length = strlen(word);
	if (strncasecmp(*text, word, length) != 0 || isalpha((unsigned char)(*text)[length]))
		return false;
	*text = skip_blanks(*text + length);
	return true;
}

static bool take_format(const char **text, const char *format, struct tm *time)
{
	struct tm parsed = *time;
	const char *end = strptime(*text, format, &parsed);
	if (end) {
		*text = end;
		*time = parsed;
	}
	return end;
}

static int64_t take_fraction(const char **text)
{
	int64_t nanoseconds = 0;
	if (**text != '.' && **text != ',')
		return 0;
	for (int64_t unit = SECOND / 10; isdigit((unsigned char)*++*text); unit /= 10)
		nanoseconds += (**text - '0') * unit;
	return nanoseconds;
}

static bool take_clock(const char **text, struct tm *time, int64_t *fraction)
{
	static const char *const formats[] = {"%I:%M:%S %p", "%I:%M %p", "%I %p", "%H:%M:%S", "%H:%M"};
	for (size_t index = 0; index < COUNT_OF(formats); index++) {
		if (take_format(text, formats[index], time)) {
			*fraction = strcmp(formats[index], "%H:%M:%S") == 0 ? take_fraction(text) : 0;
			return true;
		}
	}
	return false;
}

/* A time of day alone is its last occurrence. */
static bool parse_calendar(const char *text, int64_t now, int64_t *moment)
{
	time_t seconds = now / SECOND;
	struct tm time, zone = {0};
	int64_t fraction = 0;
	localtime_r(&seconds, &time);
	time.tm_hour = time.tm_min = time.tm_sec = 0;
	bool yesterday = take_word(&text, "yesterday");
	bool has_date = yesterday || take_word(&text, "today") || take_format(&text, "%Y-%m-%d", &time) ||
			take_format(&text, "%Y/%m/%d", &time);
	text = skip_blanks(text + (has_date && *text && strchr("Tt_,", *text)));
	take_word(&text, "at");
	bool has_clock = take_clock(&text, &time, &fraction);
	text = skip_blanks(text);
	bool has_zone =
		has_clock && (take_word(&text, "utc") || take_word(&text, "z") || take_format(&text, "%z", &zone));
	struct tm day = time;
	if (*skip_blanks(text) || !(has_date || has_clock) || time.tm_year < 70 ||
	    timegm(&day) > LAST_SECOND - SECONDS_PER_DAY || day.tm_mday != time.tm_mday)
		return false;
	for (int back = yesterday;; back++) {
		day = time;
		day.tm_mday -= back;
		day.tm_isdst = -1;
		*moment = (has_zone ? timegm(&day) - zone.tm_gmtoff : mktime(&day)) * SECOND + fraction;
		if (has_date || *moment <= now)
			return true;
	}
}

static bool parse_epoch(const char *text, int64_t *moment)
{
	char *end;
	if (*text != '@' || !isdigit((unsigned char)text[1]))
		return false;
	long long seconds = strtoll(text + 1, &end, 10);
	text = end;
	*moment = MIN(seconds, LAST_SECOND) * SECOND + take_fraction(&text);
	return !*skip_blanks(text);
}

/* A number alone could be seconds, minutes or a time of day. */
static bool parse_age(const char *text, int64_t now, int64_t *moment)
{
	char *age = text_copy(text + (*text == '-'));
	char *ago = strcasestr(age, "ago");
	double seconds = 0;
	struct error ignored;
	if (ago && !*skip_blanks(ago + strlen("ago")))
		*ago = 0;
	const char *rest = age;
	if (take_word(&rest, "an") || take_word(&rest, "a")) {
		memset(age, ' ', (size_t)(rest - age));
		*age = '1';
	}
	bool valid = age[strspn(age, " \t\r\n0123456789.")] && duration_parse(age, &seconds, &ignored) == 0;
	*moment = seconds < to_seconds(now) ? now - (int64_t)(seconds * (double)SECOND) : 0;
	free(age);
	return valid;
}

int moment_parse(const char *text, int64_t now, int64_t *moment, struct error *error)
{
	const char *rest = text = skip_blanks(text);
	*moment = now;
	if (!(take_word(&rest, "now") && !*rest) && !parse_epoch(text, moment) && !parse_calendar(text, now, moment) &&
	    !parse_age(text, now, moment))
		return error_set(error, -EINVAL, "give a time such as 10m, '2 hours ago', 14:00 or '2027-01-05 14:00'");
	*moment = MAX(*moment, 0);
	return *moment > now ? error_set(error, -EINVAL, "%s is in the future", moment_show(*moment).text) : 0;
}

struct moment_text moment_show(int64_t moment)
{
	struct moment_text shown = {""};
	time_t seconds = moment / SECOND;
	(void)strftime(shown.text, sizeof shown.text, "%F %T", localtime_r(&seconds, &(struct tm){0}));
	return shown;
}

struct moment_text moment_exact(int64_t moment)
{
	struct moment_text shown;
	(void)snprintf(shown.text, sizeof shown.text, "@%" PRId64 ".%09" PRId64, moment / SECOND, moment % SECOND);
	return shown;
}
