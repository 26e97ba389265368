/* Mounting, recovery, memory and processor time with a tenth of the files, and with all. */
#include "workload.h"

#include <fcntl.h>
#include <math.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

/* Every tenth file goes into one large folder, and every sixteenth holds data. */
enum { LARGE_SHARE = 10, DATA_SHARE = 16, FILES_PER_FOLDER = 1000, CREATORS = 4, SAMPLES = 5000 };

static const struct table table = {
	"scale",
	"Scale: many files, a tenth of them in one directory",
	.transposed = true,
	.columns = {{"files", "files", ROLE_SERIES},
		    {"mount_s", "clean mount s", ROLE_Y, 2},
		    {"recovery_s", "recovery s", ROLE_Y, 2},
		    {"daemon_mib", "daemon MiB", ROLE_Y},
		    {"cache_mib", "cache MiB"},
		    {"create_us", "create, processor µs", ROLE_Y, 1},
		    {"stat_us", "stat in order, processor µs", ROLE_Y, 1},
		    {"scattered_stat_us", "scattered stat, processor µs", ROLE_Y, 1},
		    {"unlink_us", "unlink, processor µs", ROLE_Y, 1}},
};

static char *folder_path(uint64_t folder)
{
	return text_of("%s/%" PRIu64, target.workspace, folder);
}

static char *file_path(uint64_t number)
{
	uint64_t folder = number % LARGE_SHARE ? 1 + number / FILES_PER_FOLDER : 0;
	return text_of("%s/%" PRIu64 "/file%" PRIu64, target.workspace, folder, number);
}

static void create_file(uint64_t number)
{
	char *path = file_path(number);
	int descriptor = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
	if (descriptor < 0 || (number % DATA_SHARE == 0 && write(descriptor, &number, sizeof number) < 0))
		fail_system("create", path);
	/* The kernel never forgets an inode that has a cached page. */
	posix_fadvise(descriptor, 0, 0, POSIX_FADV_DONTNEED);
	if (close(descriptor))
		fail_system("create", path);
	free(path);
}

static void look_up_file(uint64_t number)
{
	char *path = file_path(number);
	struct stat attributes;
	if (stat(path, &attributes))
		fail_system("find", path);
	if ((size_t)attributes.st_size != (number % DATA_SHARE ? 0 : sizeof number))
		fail("%s has the wrong size", path);
	free(path);
}

static void remove_file(uint64_t number)
{
	char *path = file_path(number);
	if (unlink(path))
		fail_system("remove", path);
	free(path);
}

struct range {
	uint64_t first, end;
};

static void create_share(void *context, unsigned creator)
{
	const struct range *range = context;
	for (uint64_t number = range->first; number < range->end; number++) {
		if (number / FILES_PER_FOLDER % CREATORS != creator)
			continue;
		stop_if_asked();
		create_file(number);
		if (creator == 0)
			progress(NULL, (double)number / (double)range->end);
	}
}

static void make_folders(uint64_t files)
{
	for (uint64_t folder = 0; folder <= 1 + files / FILES_PER_FOLDER; folder++) {
		char *path = folder_path(folder);
		if (mkdir(path, 0755) && errno != EEXIST)
			fail_system("create", path);
		free(path);
	}
}

/* The daemon's, or for a filesystem in the kernel our own. */
static double processor_seconds(void)
{
	clockid_t clock = CLOCK_PROCESS_CPUTIME_ID;
	struct timespec time;
	if (target.platterfs && (!daemon_process() || clock_getcpuclockid(daemon_process(), &clock)))
		return NAN;
	return clock_gettime(clock, &time) ? NAN : (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

/* Up to the next sync, so that work which is put off counts too. */
static json_t *microseconds_each(void (*operate)(uint64_t), uint64_t first, uint64_t step, uint64_t count)
{
	target_timing(false);
	double start = processor_seconds();
	for (uint64_t i = 0; i < count; i++)
		operate(first + i * step);
	target_sync();
	return figure((processor_seconds() - start) * 1e6 / (double)count);
}

/* Takes root. The daemon hears of it a little later, and has finished when it uses the processor no more. */
static double memory_once_forgotten(void)
{
	static const double pause_seconds = 0.2, patience_seconds = 20;
	FILE *caches = target.platterfs ? fopen("/proc/sys/vm/drop_caches", "we") : NULL;
	if (!caches)
		return NAN;
	fputs("2", caches);
	fclose(caches);
	double deadline = seconds_now() + patience_seconds, used;
	do {
		used = processor_seconds();
		sleep_until(seconds_now() + pause_seconds);
	} while (processor_seconds() - used > pause_seconds / 50 && seconds_now() < deadline);
	return daemon_memory_bytes("VmRSS");
}

static void measure_at(struct range added)
{
	uint64_t files = added.end, samples = CLAMP(files / 10, 1, SAMPLES);
	target_timing(false);
	progress("creating files", 0);
	make_folders(files + samples);
	in_threads(CREATORS, create_share, &added);
	target_sync();

	json_t *row = json_pack("{sI so so}", "files", files, "daemon_mib", figure(memory_once_forgotten() / MIB),
				"cache_mib", figure(daemon_cache_bytes() / MIB));
	json_object_set_new(row, "create_us", microseconds_each(create_file, files, 1, samples));
	json_object_set_new(row, "stat_us", microseconds_each(look_up_file, files / 2, 1, samples));
	/* An odd step reaches files in the large folder and in the others. */
	uint64_t step = (files / samples - 1) | 1;
	json_object_set_new(row, "scattered_stat_us", microseconds_each(look_up_file, 0, step, samples));
	json_object_set_new(row, "unlink_us", microseconds_each(remove_file, files, 1, samples));
	json_object_set_new(row, "recovery_s", figure(target_crash_and_remount()));
	json_object_set_new(row, "mount_s", figure(target_remount()));
	look_up_file(files - 1);
	report_row(&table, row);
}

void experiment_scale(void)
{
	uint64_t files = MAX(settings.files ? settings.files : scaled_count(1000000), 10);
	target_open();
	measure_at((struct range){0, files / 10});
	measure_at((struct range){files / 10, files});
	report_table(&table);
}
