#include "daemon.h"
#include "process.h"

#include <fcntl.h>
#include <ftw.h>
#include <math.h>
#include <signal.h>
#include <sys/sysmacros.h>
#include <time.h>
#include <unistd.h>

enum { OPEN_FOLDERS_MAX = 8 };

struct target target;

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
	return place->level > 0 && remove(path) && errno != ENOENT;
}

static void walk_workspace(int (*visit)(const char *, const struct stat *, int, struct FTW *), const char *action)
{
	if (nftw(target.workspace, visit, OPEN_FOLDERS_MAX, FTW_DEPTH | FTW_PHYS))
		fail_system(action, target.workspace);
}

static void tell_disks(const char *line)
{
	for (unsigned i = 0; i < settings.controls.count; i++) {
		int control = open(settings.controls.items[i], O_WRONLY | O_CLOEXEC);
		if (control < 0 || write(control, line, strlen(line)) < 0)
			fail_system("write to", settings.controls.items[i]);
		close(control);
	}
}

void target_timing(bool on)
{
	tell_disks(on ? "timing on" : "timing off");
}

static bool has_standby;

void target_standby(unsigned seconds)
{
	char *line = text_of("standby %u", seconds);
	has_standby = seconds;
	tell_disks(line);
	free(line);
}

void target_sync(void)
{
	/* Most kernels do not pass syncfs on to a FUSE daemon, so it is asked to sync as well. */
	int folder = open(target.workspace, O_RDONLY | O_CLOEXEC);
	if (folder < 0 || syncfs(folder))
		fail_system("sync", target.workspace);
	close(folder);
	daemon_sync();
}

void target_clear(void)
{
	target_timing(false);
	walk_workspace(remove_entry, "empty");
}

static void restore(void)
{
	if (!settings.keep) {
		target_clear();
		rmdir(target.workspace);
	}
	daemon_untune();
	if (has_standby)
		target_standby(0);
	target_timing(true);
}

static void find_target(void)
{
	target.directory = realpath(settings.operands.items[0], NULL);
	if (!target.directory)
		fail_system("find", settings.operands.items[0]);
	target.platterfs = daemon_serves(target.directory);
}

/* Control lines would ruin any other file. The emulator's is empty by its size, and yet has something to read. */
static void check_control(const char *path)
{
	struct stat status;
	char first;
	int control = open(path, O_RDWR | O_NONBLOCK | O_CLOEXEC);
	if (control < 0 || fstat(control, &status))
		fail_system("open", path);
	if (!S_ISREG(status.st_mode) || status.st_size || read(control, &first, 1) != 1 || first != '{')
		fail("%s is not the control file of an emulated disk; see --control in platterfs-bench(1)", path);
	close(control);
}

void target_open(void)
{
	find_target();
	for (unsigned i = 0; i < settings.controls.count; i++)
		check_control(settings.controls.items[i]);
	stop_on_signals();
	target.workspace = text_of("%s/platterfs-bench-XXXXXX", target.directory);
	if (!mkdtemp(target.workspace))
		fail_system("create a folder in", target.directory);
	atexit(restore);
}

void drop_daemon_cache(void)
{
	find_target();
	daemon_drop_cache();
}

static int drop_pages(const char *path, const struct stat *status, int kind, struct FTW *place)
{
	if (kind != FTW_F)
		return 0;
	int file = open(path, O_RDONLY | O_CLOEXEC);
	if (file < 0)
		return -1;
	posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED);
	return close(file);
}

void target_go_cold(void)
{
	target_timing(false);
	target_sync();
	walk_workspace(drop_pages, "drop the cached pages of");
	daemon_drop_cache();
	tell_disks("forget");
	target_timing(true);
}

static double mount_again(pid_t daemon)
{
	static const double patience_seconds = 30;
	process_run(WORDS("umount", target.directory));
	for (double deadline = seconds_now() + patience_seconds; daemon_is_running(daemon) && seconds_now() < deadline;)
		usleep(10000);
	tell_disks("forget");
	target_timing(true);
	double start = seconds_now();
	process_run(WORDS("sh", "-c", settings.mount_command));
	return seconds_now() - start;
}

double target_remount(void)
{
	target_go_cold();
	if (!settings.mount_command)
		return NAN;
	target_timing(false);
	return mount_again(daemon_process());
}

double target_crash_and_remount(void)
{
	pid_t daemon = settings.mount_command ? daemon_process() : 0;
	if (!daemon)
		return NAN;
	if (kill(daemon, SIGKILL))
		fail_system("kill", "the daemon");
	return mount_again(daemon);
}

/* See the kernel's Documentation/block/stat.rst. */
static struct meter block_device_meter(void)
{
	enum { READS, SECTORS_READ = 2, WRITES = 4, IN_FLIGHT = 8, BUSY_MS, FIELDS };
	struct meter meter = {NAN, NAN, NAN, NAN, NAN, NAN, NAN, .disks = 1};
	struct stat status;
	if (stat(target.directory, &status))
		fail_system("find", target.directory);
	char *path = text_of("/sys/dev/block/%u:%u/stat", major(status.st_dev), minor(status.st_dev)), line[512];
	FILE *counters = fopen(path, "re");
	free(path);
	if (!counters)
		return meter;
	char *rest = fgets(line, sizeof line, counters);
	fclose(counters);
	double fields[FIELDS];
	for (int i = 0; i < FIELDS; i++)
		fields[i] = rest ? strtod(rest, &rest) : NAN;
	meter.commands = fields[READS] + fields[WRITES];
	meter.bytes_read = fields[SECTORS_READ] * 512;
	meter.in_flight = fields[IN_FLIGHT];
	meter.busy_seconds = fields[BUSY_MS] / 1e3;
	return meter;
}

struct meter meter_read(void)
{
	struct meter meter = target.platterfs ? daemon_meter() : block_device_meter();
	struct timespec used;
	clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
	meter.processor_seconds += (double)used.tv_sec + (double)used.tv_nsec / 1e9;
	meter.seconds = seconds_now();
	return meter;
}

struct meter meter_since(const struct meter *start)
{
	struct meter meter = meter_read();
	meter.seconds -= start->seconds;
	meter.busy_seconds -= start->busy_seconds;
	meter.commands -= start->commands;
	meter.bytes_read -= start->bytes_read;
	meter.seeks -= start->seeks;
	meter.seek_bytes -= start->seek_bytes;
	meter.spin_ups -= start->spin_ups;
	meter.asleep_seconds -= start->asleep_seconds;
	meter.processor_seconds -= start->processor_seconds;
	return meter;
}
