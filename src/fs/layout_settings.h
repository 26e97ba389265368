/* The settings of a layout policy as text: one table for `platterfs layout`, its help, and the xattrs. Pure. */
#pragma once

#include "format/items.h"

enum { LAYOUT_WORD_BYTES = 64 }; /* room for a name or a value, and its terminator */

struct layout_text {
	char text[32];
};

struct layout_setting {
	const char *name;
	const char *values;
	const char *initial; /* the value that stands for "not set" */
	const char *help;
	int (*set)(struct policy *, const char *value, struct error *);
	struct layout_text (*show)(const struct policy *);
};

extern const struct layout_setting layout_settings[]; /* ends with a NULL name */

/* Letter case does not matter, and a hyphen will do for an underscore. NULL if there is none. */
const struct layout_setting *layout_setting_named(const char *text, size_t length);
/* Applies each NAME=VALUE, up to the first that is wrong. */
MUST_USE int layout_assign(struct policy *policy, const char *const *assignments, size_t count, struct error *error);
/* Leaves out the space around it, which a value from `echo` or a file has. False if it is too long, or holds a NUL. */
bool layout_copy_word(char word[LAYOUT_WORD_BYTES], const char *text, size_t length);
