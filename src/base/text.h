/* Sizes, switches and durations as people type them, and file names as text. */
#pragma once

#include "base/base.h"

/*
 * Reads 959488, 937K, 1m, 1MiB, "1.5 GiB" or 80GB. K, M, G, T and P, alone or with "iB", are powers of 1024;
 * with "B" they are powers of 1000, as in dd(1). Letter case and surrounding space do not matter.
 */
MUST_USE int size_parse(const char *text, uint64_t *bytes, struct error *error);

/*
 * A size, rounded up to a multiple of `unit`; a switch that is off counts as the size 0.
 * Returns 1 for a size, 0 for "auto" or a switch that is on, or an error.
 */
MUST_USE int size_or_auto_parse(const char *text, uint64_t unit, uint64_t *bytes, struct error *error);
/* on, yes, true or 1; off, no, false, none or 0. */
MUST_USE int switch_parse(const char *text, bool *on, struct error *error);
/* 90, 90s, 1.5h, "15 min" or 1h30m. A number alone is seconds. */
MUST_USE int duration_parse(const char *text, double *seconds, struct error *error);

/* The index of `text` in a list like "outer|inner", whatever its letter case; or -EINVAL. */
int choice_parse(const char *choices, const char *text);
/* Whether the user has typed this name of a setting. Letter case does not matter, and a hyphen will do for "_". */
bool setting_is_named(const char *name, const char *typed);

struct setting_text {
	char text[32];
};

struct setting_text choice_show(const char *choices, unsigned index);
struct setting_text setting_print(const char *format, ...) PRINTF_LIKE(1);

struct setting_text duration_exact(uint64_t seconds); /* "36h": duration_parse gives the same number back */
struct setting_text size_exact(uint64_t bytes);	      /* "937K": size_parse gives the same number back */
struct setting_text size_rounded(uint64_t bytes);     /* "1.5 GiB" */

/*
 * A name as printable UTF-8: a backslash is doubled, and \xNN stands for each byte that is not valid UTF-8, or
 * belongs to a control character or one that hides or reorders text. The caller frees the result.
 */
char *name_escape(const char *name) __attribute__((returns_nonnull));
char *name_unescape(const char *text) __attribute__((returns_nonnull));
