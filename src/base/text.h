/* Sizes as people type them, and file names as text. */
#pragma once

#include "base/base.h"

/*
 * Reads 959488, 937K, 1m, 1MiB, "1.5 GiB" or 80GB. K, M, G, T and P, alone or with "iB", are powers of 1024;
 * with "B" they are powers of 1000, as in dd(1). Letter case and surrounding space do not matter.
 */
MUST_USE int size_parse(const char *text, uint64_t *bytes, struct error *error);

struct size_text {
	char text[24];
};

struct size_text size_exact(uint64_t bytes);   /* "937K": size_parse gives the same number back */
struct size_text size_rounded(uint64_t bytes); /* "1.5 GiB" */

/*
 * A name as printable UTF-8: a backslash is doubled, and a control character or a byte that is not part of valid
 * UTF-8 becomes \xNN. The caller frees the result.
 */
char *name_escape(const char *name) __attribute__((returns_nonnull));
char *name_unescape(const char *text) __attribute__((returns_nonnull));
