/* The subcommands of `platterfs`. Each is described by one structure, from which its parsing and --help follow. */
#pragma once

#include "base/base.h"

#include <limits.h>

enum { EXIT_USAGE = 2, EXIT_DAMAGED = 3, EXIT_INTERRUPTED = 130, FLAGS_MAX = 16, ANY_NUMBER = INT_MAX };

struct flag {
	const char *name;
	char letter;	   /* or 0 */
	const char *value; /* what --help calls it; NULL if it takes none */
	const char *help;
};

struct invocation {
	const struct subcommand *command;
	const char *values[FLAGS_MAX];
	char **operands;
	int operand_count;
};

struct subcommand {
	const char *name;
	const char *operands; /* as --help shows them */
	const char *summary;
	struct flag flags[FLAGS_MAX];
	int operands_min, operands_max;
	int (*run)(const struct invocation *); /* returns the exit status */
	void (*explain)(void);		       /* prints the end of --help; may be NULL */
};

/* NULL if it was not given; "" for a flag that takes no value. */
const char *flag_value(const struct invocation *invocation, const char *name);
bool flag_given(const struct invocation *invocation, const char *name);
/* Leaves `*bytes` alone if the flag was not given. False after it has complained. */
MUST_USE bool flag_size(const struct invocation *invocation, const char *name, uint64_t *bytes);

/* One line on standard error: "platterfs: PATH: ...". `path` is escaped, and may be NULL. Returns EXIT_FAILURE. */
int complain(const char *path, const char *format, ...) PRINTF_LIKE(2);
/* The same for a wrong command line, with a pointer to --help. Returns EXIT_USAGE. */
int complain_of_usage(const struct invocation *invocation, const char *format, ...) PRINTF_LIKE(2);

/* From now on the first SIGINT or SIGTERM only makes `interrupted` true, so that a job can stop between steps. */
void catch_interrupts(void);
bool interrupted(void);

extern const struct subcommand stripe_command;
extern const struct subcommand unstripe_command;
extern const struct subcommand layout_command;
extern const struct subcommand frag_command;
extern const struct subcommand map_command;
extern const struct subcommand defrag_command;
extern const struct subcommand learned_command;
extern const struct subcommand prefetch_command;
extern const struct subcommand stat_command;
extern const struct subcommand top_command;
extern const struct subcommand tune_command;
extern const struct subcommand usage_command;
extern const struct subcommand label_command;
extern const struct subcommand grow_command;
extern const struct subcommand device_command;

extern const struct subcommand cancel_command, dump_command, protect_command, scrub_command, status_command,
	undo_command;
