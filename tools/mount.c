/* mount.platterfs: the helper of mount(8), which stays behind as the daemon. */
#include "base/log_limit.h"
#include "base/nearest.h"
#include "base/text.h"
#include "fuse/daemon.h"

#include <fcntl.h>
#include <getopt.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <syslog.h>
#include <unistd.h>

/* As mount(8) has them. */
enum { EXIT_USAGE = 1, EXIT_SYSTEM = 2, EXIT_MOUNT_FAILED = 32 };

struct arguments {
	const char *source, *mount_point;
	struct bytes option_list;
	bool sloppy, fake, verbose;
};

static int ready_pipe = -1;
static char *log_name;
static atomic_bool in_background;

static void print_help(void)
{
	puts("Usage: mount.platterfs DEVICE|IMAGE|LABEL=NAME|UUID=UUID DIR [-sfnv] [-o OPTION[,OPTION...]]\n"
	     "Mounts a platterfs volume, and returns when the mount is usable.\n"
	     "\n"
	     "  -o, --options OPTIONS       mount options, from the list below\n"
	     "  -r, --read-only             the same as -o ro\n"
	     "  -s, --sloppy                ignore unknown mount options\n"
	     "  -f, --fake                  check the options, and mount nothing\n"
	     "  -v, --verbose               say what was mounted\n"
	     "  -n, -t TYPE                 ignored; mount(8) passes them\n"
	     "  -h, --help                  show this help\n"
	     "  -V, --version               show the version\n"
	     "\n"
	     "Mount options (see platterfs(5)):");
	mount_options_help(stdout);
}

static int fail(int status, const char *text)
{
	fprintf(stderr, "mount.platterfs: %s\n", text);
	return status;
}

static void add_options(struct arguments *arguments, const char *list)
{
	bytes_append(&arguments->option_list, list, strlen(list));
	bytes_append(&arguments->option_list, ",", 1);
}

/* Returns the exit status, or -1 to go on. */
static int read_arguments(int count, char **words, struct arguments *arguments)
{
	static const struct option flags[] = {
		{"options", required_argument, NULL, 'o'}, {"read-only", no_argument, NULL, 'r'},
		{"sloppy", no_argument, NULL, 's'},	   {"fake", no_argument, NULL, 'f'},
		{"verbose", no_argument, NULL, 'v'},	   {"help", no_argument, NULL, 'h'},
		{"version", no_argument, NULL, 'V'},	   {NULL},
	};
	for (int flag; (flag = getopt_long(count, words, ":o:rsfvnt:N:hV", flags, NULL)) != -1;) {
		switch (flag) {
		case 'o':
			add_options(arguments, optarg);
			break;
		case 'r':
			add_options(arguments, "ro");
			break;
		case 's':
			arguments->sloppy = true;
			break;
		case 'f':
			arguments->fake = true;
			break;
		case 'v':
			arguments->verbose = true;
			break;
		case 'n':
		case 't':
			break;
		case 'N':
			return fail(EXIT_USAGE,
				    "-N is not supported; enter the namespace with nsenter, and mount there");
		case 'h':
			print_help();
			return EXIT_SUCCESS;
		case 'V':
			puts("mount.platterfs " PLATTERFS_VERSION);
			return EXIT_SUCCESS;
		default:
			return fail(EXIT_USAGE, flag_problem(flag, words, flags).text);
		}
	}
	if (count - optind != 2)
		return fail(EXIT_USAGE,
			    "name one device and a directory; further members are found, or go in -o device=DEVICE");
	arguments->source = words[optind];
	arguments->mount_point = words[optind + 1];
	bytes_append(&arguments->option_list, "", 1);
	return -1;
}

static void write_log(const char *line)
{
	if (in_background)
		syslog(LOG_WARNING, "%s: %s", log_name, line);
	else
		fprintf(stderr, "mount.platterfs: %s\n", line);
}

static struct log_limit log_limit = {write_log};
/* Recursive, because running out of memory is logged too. */
static pthread_mutex_t log_lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;

static bool admit_to_log(const char *format, const char *line)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	pthread_mutex_lock(&log_lock);
	bool admitted = log_limit_admits(&log_limit, format, line, now.tv_sec * SECOND + now.tv_nsec);
	pthread_mutex_unlock(&log_lock);
	return admitted;
}

/* Lets go of the caller's terminal and directory, and then lets the caller go, with that exit status. */
static void leave_caller(char status)
{
	if (ready_pipe < 0)
		return;
	openlog("platterfs", LOG_PID, LOG_DAEMON);
	in_background = true;
	setsid();
	ASSERT(chdir("/") == 0);
	int nothing = open("/dev/null", O_RDWR);
	for (int standard = STDIN_FILENO; standard <= STDERR_FILENO; standard++)
		dup2(nothing, standard);
	close(nothing);
	if (write(ready_pipe, &status, 1) < 0 && status == EXIT_SUCCESS)
		log_line("mounted, but the mount command had gone");
	close(ready_pipe);
	ready_pipe = -1;
}

static void report_ready(void)
{
	leave_caller(EXIT_SUCCESS);
}

static int run_daemon(const struct arguments *arguments, const struct mount_options *options)
{
	struct error error;
	int result = daemon_run(arguments->source, arguments->mount_point, options, report_ready, &error);
	pthread_mutex_lock(&log_lock);
	log_limit_flush(&log_limit);
	pthread_mutex_unlock(&log_lock);
	if (result == 0)
		return EXIT_SUCCESS;
	write_log(error.text);
	leave_caller(EXIT_MOUNT_FAILED); /* this process cannot end while it has a command on a hung disk */
	return EXIT_MOUNT_FAILED;
}

/* The fork comes first, because threads do not survive one. Returns in both processes. */
static int run_in_background(const struct arguments *arguments, const struct mount_options *options)
{
	int ends[2];
	pid_t child = pipe2(ends, O_CLOEXEC) < 0 ? -1 : fork();
	if (child < 0)
		return fail(EXIT_SYSTEM, strerror(errno));
	close(ends[child == 0 ? 0 : 1]);
	if (child == 0) {
		ready_pipe = ends[1];
		return run_daemon(arguments, options);
	}
	char status;
	if (read(ends[0], &status, 1) == 1) {
		if (arguments->verbose && status == EXIT_SUCCESS)
			printf("mount.platterfs: %s is mounted, and served by process %d\n", log_name, child);
		return status;
	}
	int ending = 0;
	waitpid(child, &ending, 0);
	return WIFSIGNALED(ending) ? fail(EXIT_MOUNT_FAILED, strsignal(WTERMSIG(ending))) : EXIT_MOUNT_FAILED;
}

/* The daemon keeps none of its caller's files open, and no device may get the number of a standard stream. */
static void tidy_descriptors(void)
{
	closefrom(STDERR_FILENO + 1);
	int filler = 0;
	while (filler >= 0 && filler <= STDERR_FILENO)
		filler = open("/dev/null", O_RDWR);
	close(filler);
}

static int carry_out(const struct arguments *arguments, struct mount_options *options)
{
	const char *list = (const char *)arguments->option_list.data;
	struct error error;
	if (mount_options_parse(options, list, arguments->sloppy, &error) < 0)
		return fail(EXIT_USAGE, error.text);
	if (arguments->fake)
		return EXIT_SUCCESS;
	if (options->remount)
		return daemon_remount(arguments->mount_point, list, arguments->sloppy, &error) < 0
			       ? fail(EXIT_MOUNT_FAILED, error.text)
			       : EXIT_SUCCESS;
	if (daemon_serves_by_another_name(arguments->mount_point, arguments->source))
		return fail(EXIT_SUCCESS, "the pool is already mounted there; nothing was changed");
	tidy_descriptors();
	log_name = name_escape(arguments->source);
	log_sink = write_log;
	log_filter = admit_to_log;
	return options->foreground ? run_daemon(arguments, options) : run_in_background(arguments, options);
}

int main(int count, char **words)
{
	struct arguments arguments = {0};
	struct mount_options options = mount_options_default();
	int status = read_arguments(count, words, &arguments);
	if (status < 0)
		status = carry_out(&arguments, &options);
	mount_options_free(&options);
	bytes_free(&arguments.option_list);
	return status;
}
