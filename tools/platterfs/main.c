/* platterfs: shows and steers a mounted volume. This file finds the subcommand and parses its flags. */
#include "command.h"
#include "output.h"

#include "base/nearest.h"
#include "base/text.h"

#include <getopt.h>
#include <locale.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>

static const struct subcommand *const commands[] = {
	&stripe_command,  &unstripe_command, &layout_command, &frag_command,  &map_command,    &defrag_command,
	&learned_command, &prefetch_command, &stat_command,   &top_command,   &tune_command,   &status_command,
	&usage_command,	  &protect_command,  &undo_command,   &scrub_command, &cancel_command, &label_command,
	&grow_command,	  &device_command,   &dump_command,   NULL,
};

enum { FIRST_LONG_FLAG = 256, HELP_COLUMN = 26 };

static volatile sig_atomic_t signalled;

static void note_signal(int number)
{
	signalled = 1;
}

void catch_interrupts(void)
{
	struct sigaction action = {.sa_handler = note_signal, .sa_flags = (int)(SA_RESETHAND | SA_RESTART)};
	sigaction(SIGINT, &action, NULL);
	sigaction(SIGTERM, &action, NULL);
}

bool interrupted(void)
{
	return signalled;
}

int complain(const char *path, const char *format, ...)
{
	progress_clear();
	fputs("platterfs: ", stderr);
	if (path) {
		char *name = name_escape(path);
		fprintf(stderr, "%s: ", name);
		free(name);
	}
	va_list values;
	va_start(values, format);
	vfprintf(stderr, format, values);
	va_end(values);
	fputc('\n', stderr);
	return EXIT_FAILURE;
}

int complain_of_usage(const struct invocation *invocation, const char *format, ...)
{
	char text[sizeof(struct error)];
	va_list values;
	va_start(values, format);
	vsnprintf(text, sizeof(text), format, values);
	va_end(values);
	const struct subcommand *command = invocation ? invocation->command : NULL;
	complain(NULL, "%s; see 'platterfs %s%s--help'", text, command ? command->name : "", command ? " " : "");
	return EXIT_USAGE;
}

static int complain_of_word(const struct invocation *invocation, const char *problem, const char *word,
			    const char *hint)
{
	char *text = name_escape(word);
	int status = complain_of_usage(invocation, "%s '%s'%s", problem, text, hint);
	free(text);
	return status;
}

static int flag_count(const struct subcommand *command)
{
	int count = 0;
	while (count < FLAGS_MAX && command->flags[count].name)
		count++;
	return count;
}

const char *flag_value(const struct invocation *invocation, const char *name)
{
	int index = 0, count = flag_count(invocation->command);
	while (index < count && strcmp(invocation->command->flags[index].name, name) != 0)
		index++;
	ASSERT(index < count);
	return invocation->values[index];
}

bool flag_given(const struct invocation *invocation, const char *name)
{
	return flag_value(invocation, name) != NULL;
}

bool flag_size(const struct invocation *invocation, const char *name, uint64_t *bytes)
{
	struct error error;
	const char *text = flag_value(invocation, name);
	if (!text || size_parse(text, bytes, &error) == 0)
		return true;
	complain(NULL, "--%s: %s", name, error.text);
	return false;
}

static void print_flag(const struct flag *flag)
{
	int width = flag->letter ? printf("  -%c, ", flag->letter) : printf("      ");
	width += printf("--%s%s%s", flag->name, flag->value ? " " : "", flag->value ? flag->value : "");
	printf("%*s%s\n", MAX(HELP_COLUMN - width, 2), "", flag->help);
}

static int print_command_help(const struct subcommand *command)
{
	printf("Usage: platterfs %s [OPTION...] %s\n%s.\n\nOptions:\n", command->name, command->operands,
	       command->summary);
	for (int index = 0; index < flag_count(command); index++)
		print_flag(&command->flags[index]);
	print_flag(&(struct flag){"help", 'h', NULL, "show this help"});
	if (command->explain)
		command->explain();
	return EXIT_SUCCESS;
}

static int print_help(void)
{
	puts("Usage: platterfs COMMAND [OPTION...] [ARGUMENT...]\nShow and steer a platterfs volume.\n\nCommands:");
	for (const struct subcommand *const *command = commands; *command; command++)
		printf("  %-8s %s\n", (*command)->name, (*command)->summary);
	puts("\nOptions:");
	print_flag(&(struct flag){"help", 'h', NULL, "show this help; after a command, its own"});
	print_flag(&(struct flag){"version", 'V', NULL, "show the version"});
	return EXIT_SUCCESS;
}

/* Fills getopt's two tables, which start as zeros. */
static void describe_flags(const struct subcommand *command, struct option *options, char *letters)
{
	letters = stpcpy(letters, ":h");
	*options++ = (struct option){"help", no_argument, NULL, 'h'};
	for (int index = 0; index < flag_count(command); index++) {
		const struct flag *flag = &command->flags[index];
		options[index] = (struct option){flag->name, flag->value ? required_argument : no_argument, NULL,
						 FIRST_LONG_FLAG + index};
		if (flag->letter)
			*letters++ = flag->letter;
		if (flag->letter && flag->value)
			*letters++ = ':';
	}
}

static int flag_index(const struct subcommand *command, int found)
{
	for (int index = 0; index < flag_count(command); index++)
		if (found == FIRST_LONG_FLAG + index || found == command->flags[index].letter)
			return index;
	return -1;
}

static int run_command(const struct subcommand *command, int count, char **words)
{
	struct invocation invocation = {.command = command};
	struct option options[FLAGS_MAX + 2] = {0};
	char letters[2 * FLAGS_MAX + 3] = {0};
	describe_flags(command, options, letters);
	for (int found; (found = getopt_long(count, words, letters, options, NULL)) != -1;) {
		if (found == 'h')
			return print_command_help(command);
		int index = flag_index(command, found);
		if (index < 0)
			return complain_of_usage(&invocation, "%s", flag_problem(found, words, options).text);
		invocation.values[index] = command->flags[index].value ? optarg : "";
	}
	invocation.operands = words + optind;
	invocation.operand_count = count - optind;
	if (invocation.operand_count < command->operands_min)
		return complain_of_usage(&invocation, "%s needs %s", command->name, command->operands);
	if (invocation.operand_count > command->operands_max)
		return complain_of_word(&invocation, "unexpected argument", invocation.operands[command->operands_max],
					"");
	return command->run(&invocation);
}

static int run(int count, char **words)
{
	if (count < 2)
		return complain_of_usage(NULL, "no command given");
	bool help = strcmp(words[1], "help") == 0 || strcmp(words[1], "--help") == 0 || strcmp(words[1], "-h") == 0;
	if (help && count == 2)
		return print_help();
	if (strcmp(words[1], "--version") == 0 || strcmp(words[1], "-V") == 0) {
		puts("platterfs " PLATTERFS_VERSION);
		return EXIT_SUCCESS;
	}
	const char *name = words[help ? 2 : 1];
	struct nearest nearest = {name};
	for (const struct subcommand *const *command = commands; *command; command++) {
		if (strcmp((*command)->name, name) == 0)
			return help ? print_command_help(*command) : run_command(*command, count - 1, words + 1);
		nearest_consider(&nearest, (*command)->name);
	}
	nearest_consider(&nearest, "--help");
	nearest_consider(&nearest, "--version");
	return complain_of_word(NULL, "unknown command", name, nearest.hint);
}

int main(int count, char **words)
{
	setlocale(LC_CTYPE, "");
	int status = run(count, words);
	progress_clear();
	if (fflush(stdout) != 0 || ferror(stdout))
		return complain(NULL, "cannot write the output: %s", strerror(errno));
	return status;
}
