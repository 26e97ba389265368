/* The settings of a layout policy as text: one table for `platterfs layout`, its help, and the xattrs. Pure. */
#pragma once

#include "base/text.h"
#include "format/items.h"

enum { LAYOUT_WORD_BYTES = 64 }; /* room for a name or a value, and its terminator */

enum setting_kind {
	SETTING_CHOICE, /* a uint8_t: the index of one of the words in `values` */
	SETTING_SWITCH, /* the same for "off|on", but "yes", "0" and the like will do too */
	SETTING_SIZE,	/* a uint32_t of blocks, or "auto" */
	SETTING_NUMBER, /* a uint16_t, or "auto" */
	SETTING_TIME,	/* a uint32_t of seconds, or "off" */
};

struct layout_setting {
	const char *name;
	const char *values; /* as --help shows them; the first is the default */
	const char *help;
	enum setting_kind kind;
	size_t offset;	      /* in struct policy */
	uint64_t least, most; /* in bytes for a size */
	size_t given_offset;  /* of the flag that tells 0 from "auto"; only a setting whose `least` is 0 has one */
};

extern const struct layout_setting layout_settings[]; /* ends with a NULL name */

const struct layout_setting *layout_setting_named(const char *text, size_t length); /* NULL if there is none */
const struct layout_setting *layout_setting_of(const char *assignment);		    /* the same, for NAME=VALUE */
struct setting_text layout_show(const struct layout_setting *setting, const struct policy *policy);
/* Applies each NAME=VALUE, up to the first that is wrong. */
MUST_USE int layout_assign(struct policy *policy, const char *const *assignments, size_t count, struct error *error);
MUST_USE int keep_parse(const char *text, uint32_t *seconds, struct error *error); /* a value of `keep` */
/* Copies a name or value without the white space around it, as `echo` adds. False if it is too long or holds a NUL. */
bool layout_copy_word(char word[LAYOUT_WORD_BYTES], const char *text, size_t length);
