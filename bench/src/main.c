/* The command line. Commands and options are one table each, from which parsing and help follow. */
#include "report.h"
#include "script.h"
#include "simulator.h"

#include "base/nearest.h"

#include <getopt.h>
#include <limits.h>
#include <locale.h>
#include <sys/stat.h>
#include <unistd.h>

enum { EXIT_USAGE = 2 };

/* Which commands an option belongs to. */
enum {
	FHE = 1,
	STUDY = 2,
	SCALE = 4,
	SIMULATE = 8,
	ON_DIRECTORY = FHE | STUDY | SCALE,
	EVERY = ON_DIRECTORY | SIMULATE
};

struct settings settings = {.factor = 1, .disk = ANY_DISK};

static const struct subcommand {
	const char *name, *operand, *help;
	unsigned kind;
	void (*run)(void); /* NULL: suite.py does it */
} commands[] = {
	{"fhe", "DIR", "read large files alternately; on platterfs, in both layouts", FHE, experiment_fhe},
	{"alternate", "DIR", "study 1: layout, request size and readahead", STUDY, experiment_alternate},
	{"distance", "DIR", "study 1: the distance between two files, up to half of --spread", STUDY,
	 experiment_distance},
	{"apriori", "DIR", "study 1: mine real ciphertexts, with the layout left to learn", STUDY, experiment_apriori},
	{"online", "DIR", "study 2: short requests beside a batch job", STUDY, experiment_online},
	{"transactions", "DIR", "study 2: one to ten transactions, and slices of writes", STUDY,
	 experiment_transactions},
	{"simulate", "TRACE...", "study 3: service time under LRU and ATCA", SIMULATE, experiment_simulate},
	{"eviction", "DIR", "study 3: LRU and ATCA on a mount", STUDY, experiment_eviction},
	{"power", "DIR", "study 4: block size, fragments, queuing, threads, a player", STUDY, experiment_power},
	{"readers", "DIR", "study 5: one to ten concurrent readers", STUDY, experiment_readers},
	{"root", "DIR", "study 5: branches of a ROOT file, alone and beside readers", STUDY, experiment_root},
	{"mix", "DIR", "the workloads that `compare` runs", STUDY, experiment_mix},
	{"everyday", "DIR", "copies, a torrent, a database, photos and source trees", STUDY, experiment_everyday},
	{"prefetch", "DIR", "files and pages from a list, with and without declaring it", STUDY, experiment_prefetch},
	{"scale", "DIR", "a million files", SCALE, experiment_scale},
	{"cold", "DIR", "empty the cache of a platterfs daemon, for other benchmarks", 0, drop_daemon_cache},
	{"compare", "", "platterfs, ext4, XFS and btrfs on an emulated disk or a partition"},
	{"all", "[PART...]", "every experiment and the comparison, likewise"},
};

enum value_kind { FLAG, TEXT, TEXTS, COUNT, SIZE, FACTOR };

static const struct setting {
	const char *name, *argument, *help;
	unsigned commands;
	enum value_kind kind;
	void *value;
	uint64_t least, most;
} options[] = {
	{"files", "N", "how many files (default: 2)", FHE, COUNT, &settings.files, 1, 1000},
	{"files", "N", "how many files (default: 1000000)", SCALE, COUNT, &settings.files, 10, 1000000000},
	{"size", "SIZE", "of each file (default: 768M shared among them)", FHE, SIZE, &settings.size_bytes, 1,
	 GIB *MIB},
	{"request", "SIZE", "of each read, and the stripe unit (default: 937K)", FHE, SIZE, &settings.request_bytes, 1,
	 GIB},
	{"apriori", NULL, "read overlapping pairs and triples (of 8 files by default)", FHE, FLAG, &settings.apriori},
	{"spread", "SIZE", "reserve this much for each set of files, so that they lie far apart", FHE | STUDY, SIZE,
	 &settings.spread_bytes, 0, GIB *MIB},
	{"factor", "NUMBER", "multiply the default sizes and durations", ON_DIRECTORY, FACTOR, &settings.factor},
	{"control", "FILE", "of an emulated disk, to skip its timing during set-up; repeatable", ON_DIRECTORY, TEXTS,
	 &settings.controls},
	{"mount-command", "COMMAND", "mounts DIR again; allows unmounting it, and `scale` to kill its daemon",
	 STUDY | SCALE, TEXT, &settings.mount_command},
	{"keep", NULL, "leave the files in place", SCALE, FLAG, &settings.keep},
	{"depth", "N", "commands that the host keeps queued (default: 1)", SIMULATE, COUNT, &settings.depth, 1,
	 SIMULATED_DEPTH_MAX},
	{"cache", "SIZE", "a cache size to try; repeatable (default: 4M, doubling)", SIMULATE, TEXTS, &settings.caches},
	{"drive", "NAME", "desktop (default), laptop, nearline, budget or datacenter", SIMULATE, TEXT, &settings.drive},
	{"disk", "N", "which disk of a trace that covers several", SIMULATE, COUNT, &settings.disk, 0, UINT32_MAX},
	{"json", NULL, "print JSON instead of tables", EVERY, FLAG, &settings.json},
	{"output", "FOLDER", "also save each table there, as JSON, text and an SVG chart", EVERY, TEXT,
	 &settings.output},
	{"label", "NAME", "name this run; saved rows with other labels stay", EVERY, TEXT, &settings.label},
};

enum { OPTION_HELP = COUNT_OF(options) + 1 };

#define USAGE_ERROR(...) usage_error(text_of(__VA_ARGS__))

static _Noreturn void usage_error(char *message)
{
	char *line = name_escape(message);
	fprintf(stderr, "platterfs-bench: %s\n", line);
	free(line);
	free(message);
	exit(EXIT_USAGE);
}

static void print_help(void)
{
	puts("Usage: platterfs-bench COMMAND [OPTION...] OPERAND\n\nBenchmarks for platterfs and any other "
	     "filesystem.\n");
	for (const struct subcommand *command = commands; command < commands + COUNT_OF(commands); command++)
		printf("  %-12s %-9s  %s\n", command->name, command->operand, command->help);
	puts("\n  --help     show this; after a command, show its options\n  --version  show the version");
}

static void print_command_help(const struct subcommand *command)
{
	printf("Usage: platterfs-bench %s [OPTION...] %s\n\n%s\n\n", command->name, command->operand, command->help);
	for (const struct setting *option = options; option < options + COUNT_OF(options); option++)
		if (option->commands & command->kind)
			printf("  --%s %-*s %s\n", option->name, 21 - (int)strlen(option->name),
			       option->argument ? option->argument : "", option->help);
}

static uint64_t parse_count(const struct setting *option, const char *text)
{
	char *end;
	uint64_t count = strtoull(text, &end, 10);
	if (end == text || *end || count < option->least || count > option->most)
		USAGE_ERROR("--%s is \"%s\"; give a whole number from %" PRIu64 " to %" PRIu64, option->name, text,
			    option->least, option->most);
	return count;
}

static uint64_t parse_size(const struct setting *option, const char *text)
{
	uint64_t bytes;
	struct error error;
	if (size_parse(text, &bytes, &error))
		USAGE_ERROR("--%s: %s", option->name, error.text);
	if (bytes < option->least || bytes > option->most)
		USAGE_ERROR("--%s is %s; give a size from %s to %s", option->name, text, size_exact(option->least).text,
			    size_exact(option->most).text);
	return bytes;
}

static double parse_factor(const char *text)
{
	char *end;
	double factor = strtod(text, &end);
	if (*end || !(factor >= 0.001 && factor <= 1000))
		USAGE_ERROR("--factor is \"%s\"; give a number from 0.001 to 1000, such as 0.5", text);
	return factor;
}

static void add_word(struct words *words, const char *word)
{
	if (words->count == LIST_MAX)
		USAGE_ERROR("\"%s\" is one too many; the limit is %d", word, LIST_MAX);
	words->items[words->count++] = word;
}

static void apply(const struct setting *option, const char *text)
{
	switch (option->kind) {
	case FLAG:
		*(bool *)option->value = true;
		break;
	case TEXT:
		*(const char **)option->value = text;
		break;
	case TEXTS:
		add_word(option->value, text);
		break;
	case COUNT:
		*(uint64_t *)option->value = parse_count(option, text);
		break;
	case SIZE:
		*(uint64_t *)option->value = parse_size(option, text);
		break;
	case FACTOR:
		*(double *)option->value = parse_factor(text);
		break;
	}
}

static void parse_arguments(const struct subcommand *command, int count, char **arguments)
{
	struct option known[COUNT_OF(options) + 2] = {{"help", no_argument, NULL, OPTION_HELP}}, *last = known;
	for (size_t i = 0; i < COUNT_OF(options); i++)
		if (options[i].commands & command->kind)
			*++last = (struct option){options[i].name, options[i].argument != NULL, NULL, (int)i + 1};

	for (int found; (found = getopt_long(count, arguments, ":h", known, NULL)) != -1;) {
		if (found == OPTION_HELP || found == 'h') {
			print_command_help(command);
			exit(0);
		}
		if (found == ':' || found == '?')
			USAGE_ERROR("%s; see platterfs-bench %s --help", flag_problem(found, arguments, known).text,
				    command->name);
		apply(&options[found - 1], optarg);
	}
	if (settings.apriori && settings.files && settings.files < 3)
		USAGE_ERROR("--apriori reads triples; give --files 3 or more");
	while (optind < count)
		add_word(&settings.operands, arguments[optind++]);
	if (!settings.operands.count || (settings.operands.count > 1 && command->kind != SIMULATE))
		USAGE_ERROR("%s takes %s; see platterfs-bench %s --help", command->name,
			    command->kind == SIMULATE ? "a trace file" : "one directory", command->name);
}

static _Noreturn void run_suite(char **arguments)
{
	static char program[PATH_MAX];
	if (!realpath("/proc/self/exe", program))
		fail_system("find", "this program");
	setenv("PLATTERFS_BENCH", program, true);
	arguments[0] = script_path("suite.py");
	execv(arguments[0], arguments);
	fail_system("run", arguments[0]);
}

int main(int count, char **arguments)
{
	/* Our text is UTF-8 in any locale, and libsmartcols must be able to measure it. */
	setlocale(LC_CTYPE, "C.UTF-8");
	const char *name = count > 1 ? arguments[1] : "";
	if (strcmp(name, "--help") == 0 || strcmp(name, "-h") == 0) {
		print_help();
		return 0;
	}
	if (strcmp(name, "--version") == 0) {
		puts("platterfs-bench " PLATTERFS_VERSION);
		return 0;
	}
	const struct subcommand *command = commands;
	struct nearest nearest = {name};
	while (command < commands + COUNT_OF(commands) && strcmp(command->name, name) != 0)
		nearest_consider(&nearest, command++->name);
	if (count < 2)
		USAGE_ERROR("name a command; see platterfs-bench --help");
	if (command == commands + COUNT_OF(commands))
		USAGE_ERROR("there is no command \"%s\"%s; see platterfs-bench --help", name, nearest.hint);
	if (!command->run)
		run_suite(arguments);

	parse_arguments(command, count - 1, arguments + 1);
	if (settings.output && mkdir(settings.output, 0777) && errno != EEXIST)
		fail_system("create", settings.output);
	command->run();
	report_finish();
	return 0;
}
