/* Mount options: one table, in option_table.c, for parsing, help, and `platterfs tune`. */
#pragma once

#include "base/text.h"
#include "fs/fs.h"

#include <stdio.h>

struct mount_options {
	struct fs_options fs;
	unsigned long kernel_flags; /* MS_NOSUID and its like; `fs` implies the ones for read-only, atime and dirsync */
	bool allow_other, allow_idmap, foreground, remount;
	char *trace_path;
	char *contexts[4];	    /* SELinux's, each as NAME="VALUE", or NULL */
	char *devices[DEVICES_MAX]; /* the members beyond the first */
	unsigned device_count;
	nanos device_wait; /* or WAIT_AUTO */
};

struct mount_option {
	const char *name;
	const char *argument; /* "SIZE" or "on|off"; NULL if it takes none */
	const char *help;     /* NULL: accepted for the sake of mount(8), and not advertised */
	int (*set)(const struct mount_option *, struct mount_options *, const char *value, struct error *);
	/* The value, as `set` takes it. Exactly the options that can be tuned while mounted have this. */
	struct setting_text (*show)(const struct mount_option *, const struct fs_options *);
	unsigned long constant;	    /* for `set` and `show`: mostly the offset of a field */
	uint64_t unit, least, most; /* of a size, in bytes */
};

extern const struct mount_option mount_option_table[]; /* ends with a NULL name */

struct mount_options mount_options_default(void);
void mount_options_free(struct mount_options *options);
/* Applies a list with commas, as after -o. `sloppy` skips unknown options. */
MUST_USE int mount_options_parse(struct mount_options *options, const char *list, bool sloppy, struct error *error);
/* Cuts the next item off such a list, and leaves NULL after the last. */
char *option_list_next(char **list);
void mount_options_help(FILE *out);

/* Applies one KEY=VALUE, and refuses what cannot be tuned. After an error `options` is unchanged. */
MUST_USE int option_tune(struct fs_options *options, const char *setting, struct error *error);
