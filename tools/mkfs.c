/* mkfs.platterfs. Every device is checked before any is written. */
#include "base/nearest.h"
#include "base/text.h"
#include "disk/file.h"
#include "fs/fs.h"
#include "fs/layout_settings.h"
#include "mount/mount.h"
#include "sched/calibrate.h"

#include <fcntl.h>
#include <getopt.h>
#include <stdio.h>
#include <unistd.h>
#include <uuid.h>

enum { EXIT_USAGE = 2 };

/* What the user says that a device is. */
struct override {
	const char *path;
	bool ssd;
};

struct job {
	struct runtime *runtime;
	const char *const *paths;
	unsigned count;
	bool force, quiet;
	uint64_t bytes; /* of each device; 0: all of it */
	struct format_settings format;
	struct override overrides[DEVICES_MAX];
	unsigned override_count;
	bool ssds[DEVICES_MAX];
	bool created[DEVICES_MAX]; /* images of our own making, which a failure removes */
	struct disk *disks[DEVICES_MAX];
};

static void print_help(void)
{
	puts("Usage: mkfs.platterfs [-f] [-L LABEL] [--size SIZE] [--copies N] [--keep TIME] DEVICE|IMAGE...\n"
	     "Makes one platterfs volume of the partitions or image files.\n"
	     "\n"
	     "  -f, --force        destroy a filesystem, partition table or other signature\n"
	     "  -L, --label LABEL  name the volume, in up to 63 bytes\n"
	     "      --size SIZE    use only so much of each device, such as 500G; creates or extends an image\n"
	     "      --copies N     keep file data on N disks, 1 to 3, unless a directory says otherwise\n"
	     "      --keep TIME    let 'platterfs undo' bring back what is deleted, for so long: 7d\n"
	     "      --ssd DEVICE   take that one of the devices for an SSD, whatever it says\n"
	     "      --hdd DEVICE   take it for a hard disk\n"
	     "  -q, --quiet        print only errors and warnings\n"
	     "  -h, --help         show this help\n"
	     "  -V, --version      show the version");
}

static int fail(int status, const struct error *error)
{
	fprintf(stderr, "mkfs.platterfs: %s\n", error->text);
	return status;
}

static int read_size(struct job *job, const char *text, struct error *error)
{
	struct error cause;
	if (size_parse(text, &job->bytes, &cause) < 0)
		return error_set(error, -EINVAL, "--size: %.400s", cause.text);
	if (job->bytes < DEVICE_BYTES_MIN)
		return error_set(error, -EINVAL, "--size: %s is too small; a volume needs at least 64 MiB",
				 size_rounded(job->bytes).text);
	if (BLOCKS_IN(job->bytes) > DEVICE_BLOCKS_MAX)
		return error_set(error, -EINVAL, "--size: %s is too large; a device holds at most 1 PiB",
				 size_rounded(job->bytes).text);
	return 0;
}

static int read_keep(struct job *job, const char *text, struct error *error)
{
	struct error cause;
	int result = keep_parse(text, &job->format.keep_seconds, &cause);
	return result ? error_set(error, result, "--keep: %s", cause.text) : 0;
}

static int read_copies(struct job *job, const char *text, struct error *error)
{
	if (strlen(text) != 1 || *text < '1' || *text > '0' + COPIES_MAX)
		return error_set(error, -EINVAL, "--copies: give 1, 2 or 3");
	job->format.copies = (unsigned)(*text - '0');
	return 0;
}

static bool names_device(const struct override *override, const char *path)
{
	return !strcmp(override->path, path) || file_is_same(override->path, path);
}

static int check_override(const struct job *job, const struct override *override, struct error *error)
{
	const char *problem = "is not among the devices to be formatted";
	for (unsigned index = 0; index < job->count; index++)
		problem = names_device(override, job->paths[index]) ? NULL : problem;
	for (const struct override *other = job->overrides; other < override; other++)
		if (other->ssd != override->ssd && names_device(other, override->path))
			problem = "cannot be both an SSD and a hard disk";
	if (!problem)
		return 0;
	char *shown = name_escape(override->path);
	error_set(error, -EINVAL, "--%s: %.300s %s", override->ssd ? "ssd" : "hdd", shown, problem);
	free(shown);
	return -EINVAL;
}

static bool is_ssd(const struct job *job, unsigned index)
{
	for (const struct override *override = job->overrides; override < job->overrides + job->override_count;
	     override++)
		if (names_device(override, job->paths[index]))
			return override->ssd;
	struct disk *disk = job->disks[index];
	disk->solid_state = system_is_solid_state(disk->number);
	if (calibrate_correct_class(job->runtime, disk) && !job->quiet)
		printf("%s says that it does not rotate, but it seeks like a hard disk; --ssd would overrule that.\n",
		       disk->name);
	return disk->solid_state;
}

static int check_job(const struct job *job, struct error *error)
{
	if (job->count == 0)
		return error_set(error, -EINVAL, "name a device or an image file; see mkfs.platterfs --help");
	if (job->count > DEVICES_MAX)
		return error_set(error, -EINVAL, "too many devices: a volume has at most %d", DEVICES_MAX);
	if (job->format.name && strlen(job->format.name) > VOLUME_NAME_MAX)
		return error_set(error, -EINVAL, "the label is too long: %zu bytes, and at most %d fit",
				 strlen(job->format.name), VOLUME_NAME_MAX);
	int result = 0;
	for (unsigned index = 0; index < job->override_count && result == 0; index++)
		result = check_override(job, &job->overrides[index], error);
	return result;
}

/* Returns the exit status, or -1 to go on. */
static int read_arguments(int count, char **words, struct job *job)
{
	static const struct option flags[] = {
		{"force", no_argument, NULL, 'f'},
		{"label", required_argument, NULL, 'L'},
		{"size", required_argument, NULL, 'S'},
		{"copies", required_argument, NULL, 'C'},
		{"ssd", required_argument, NULL, 'D'},
		{"hdd", required_argument, NULL, 'H'},
		{"quiet", no_argument, NULL, 'q'},
		{"help", no_argument, NULL, 'h'},
		{"version", no_argument, NULL, 'V'},
		{"keep", required_argument, NULL, 'K'},
		{NULL},
	};
	struct error error;
	for (int flag; (flag = getopt_long(count, words, ":fL:qhV", flags, NULL)) != -1;) {
		switch (flag) {
		case 'f':
			job->force = true;
			break;
		case 'L':
			job->format.name = optarg;
			break;
		case 'S':
			if (read_size(job, optarg, &error) < 0)
				return fail(EXIT_USAGE, &error);
			break;
		case 'C':
			if (read_copies(job, optarg, &error) < 0)
				return fail(EXIT_USAGE, &error);
			break;
		case 'K':
			if (read_keep(job, optarg, &error) < 0)
				return fail(EXIT_USAGE, &error);
			break;
		case 'D':
		case 'H':
			if (job->override_count == DEVICES_MAX)
				return fail(EXIT_USAGE, &(struct error){"--ssd and --hdd are given too often"});
			job->overrides[job->override_count++] = (struct override){optarg, flag == 'D'};
			break;
		case 'q':
			job->quiet = true;
			break;
		case 'h':
			print_help();
			return EXIT_SUCCESS;
		case 'V':
			puts("mkfs.platterfs " PLATTERFS_VERSION);
			return EXIT_SUCCESS;
		default:
			error_set(&error, -EINVAL, "%.400s; see mkfs.platterfs --help",
				  flag_problem(flag, words, flags).text);
			return fail(EXIT_USAGE, &error);
		}
	}
	job->paths = (const char *const *)words + optind;
	job->count = (unsigned)(count - optind);
	return check_job(job, &error) < 0 ? fail(EXIT_USAGE, &error) : -1;
}

static int create_image(struct job *job, unsigned index, struct error *error)
{
	const char *path = job->paths[index], *problem = NULL;
	if (access(path, F_OK) == 0 || errno != ENOENT)
		return 0;
	/* A mistyped device name must not become an image in memory. */
	if (strncmp(path, "/dev/", strlen("/dev/")) == 0 && strncmp(path, "/dev/shm/", strlen("/dev/shm/")) != 0) {
		problem = "there is no such device";
	} else if (!job->bytes) {
		problem = "No such file or directory; give --size to create an image";
	} else {
		int image = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, DEFFILEMODE);
		job->created[index] = image >= 0;
		if (image >= 0)
			return close(image);
		problem = strerror(errno);
	}
	char *shown = name_escape(path);
	error_set(error, -ENOENT, "%s: %s", shown, problem);
	free(shown);
	return -ENOENT;
}

static int check_disk(const struct job *job, struct disk *disk, struct error *error)
{
	uint64_t bytes = disk->blocks * BLOCK_BYTES;
	bool can_extend = job->bytes && !disk->number;
	if (!can_extend && bytes < DEVICE_BYTES_MIN)
		return error_set(error, -ENOSPC, "%s is too small: it has %s, and a volume needs at least 64 MiB",
				 disk->name, size_rounded(bytes).text);
	if (!can_extend && disk->blocks < BLOCKS_IN(job->bytes))
		return error_set(error, -ENOSPC, "%s is too small for --size: it has %s", disk->name,
				 size_exact(bytes).text);
	if (!job->bytes && disk->blocks > DEVICE_BLOCKS_MAX)
		return error_set(error, -EFBIG, "%s is too large; use --size 1P or less", disk->name);
	return job->force ? 0 : file_disk_check_blank(disk, error);
}

static int extend_image(const struct job *job, unsigned index, struct error *error)
{
	struct disk *disk = job->disks[index];
	if (disk->blocks >= BLOCKS_IN(job->bytes) || truncate(job->paths[index], (off_t)job->bytes) == 0)
		return 0;
	return error_set(error, -errno, "%s cannot be extended to %s: %s", disk->name, size_rounded(job->bytes).text,
			 strerror(errno));
}

static bool has_hard_disk(const struct job *job)
{
	for (unsigned index = 0; index < job->count; index++)
		if (!job->ssds[index])
			return true;
	return false;
}

static bool takes_data(const struct job *job, unsigned index)
{
	return !job->ssds[index] || !has_hard_disk(job);
}

static int check_copies(const struct job *job, struct error *error)
{
	unsigned disks = 0;
	uint64_t counted = 0;
	for (unsigned index = 0; index < job->count; index++) {
		if (!takes_data(job, index) || counted >> index & 1)
			continue;
		counted |= disks_failure_domain(job->disks, job->count, index);
		disks++;
	}
	if (job->format.copies <= disks)
		return 0;
	return error_set(error, -EINVAL, "%u copies need %u disks for file data, and there %s %u%s", job->format.copies,
			 job->format.copies, disks == 1 ? "is" : "are", disks,
			 disks < job->count
				 ? "; devices that share a drive count as one, and an SSD beside hard disks as none"
				 : "");
}

static int prepare_disks(struct job *job, struct error *error)
{
	int result = 0;
	for (unsigned index = 0; index < job->count && result == 0; index++)
		result = check_disk(job, job->disks[index], error);
	for (unsigned index = 0; index < job->count && result == 0; index++)
		job->disks[index]->solid_state = job->ssds[index] = is_ssd(job, index);
	result = result ? result : check_copies(job, error);
	for (unsigned index = 0; index < job->count && result == 0; index++)
		result = extend_image(job, index, error);
	for (unsigned index = 0; index < job->count && result == 0; index++) {
		if (file_disk_is_misaligned(job->disks[index]))
			fprintf(stderr,
				"mkfs.platterfs: warning: %s is misaligned, which makes writes slow on most disks; "
				"before you store anything, make the partition again at a multiple of 1 MiB and format "
				"that\n",
				job->disks[index]->name);
		if (job->disks[index]->ignores_flushes)
			fprintf(stderr, "mkfs.platterfs: warning: %s " IGNORES_FLUSHES_ADVICE "\n",
				job->disks[index]->name);
		result = file_disk_wipe(job->disks[index], error);
		if (job->bytes)
			job->disks[index]->blocks = BLOCKS_IN(job->bytes);
	}
	return result;
}

static void print_roles(const struct job *job)
{
	for (unsigned index = 0; index < job->count; index++) {
		char *name = name_escape(job->paths[index]);
		printf("  %s: %s\n", name,
		       !job->ssds[index]    ? "a hard disk, for file data"
		       : has_hard_disk(job) ? "an SSD, for metadata and a spare copy of small files"
					    : "an SSD, for file data too, since there is no hard disk");
		free(name);
	}
}

static void print_summary(const struct job *job, uint64_t bytes)
{
	char uuid[UUID_STR_LEN], *first = name_escape(job->paths[0]);
	char *label = name_escape(job->format.name ? job->format.name : "");
	uuid_unparse(job->format.volume, uuid);
	printf("Made a platterfs volume of %s on %s", size_rounded(bytes).text, first);
	if (job->count > 1)
		printf(" and %u more", job->count - 1);
	printf(", UUID %s%s%s\n", uuid, *label ? ", label " : "", label);
	print_roles(job);
	if (job->format.copies > 1)
		printf("Files have %u copies, each on another disk.\n", job->format.copies);
	free(first);
	free(label);
}

static int format(struct job *job, struct error *error)
{
	struct runtime *runtime = job->runtime;
	int result = 0;
	for (unsigned index = 0; index < job->count && result == 0; index++)
		result = create_image(job, index, error);
	if (result == 0)
		result = file_disks_open(runtime, job->paths, job->count, FILE_FORMAT, job->disks, error);
	if (result < 0)
		return result;
	result = prepare_disks(job, error);
	if (result < 0) {
		disks_close(job->disks, job->count);
		return result;
	}
	uint64_t bytes = 0;
	for (unsigned index = 0; index < job->count; index++)
		bytes += takes_data(job, index) ? job->disks[index]->blocks * BLOCK_BYTES : 0;
	uuid_generate(job->format.volume);
	struct caller owner = {.uid = getuid(), .gid = getgid()};
	result = fs_format(runtime, job->disks, job->count, &job->format, &owner, error);
	if (result == 0 && !job->quiet)
		print_summary(job, bytes);
	return result;
}

int main(int count, char **words)
{
	struct job job = {.format.calibrate = true};
	int status = read_arguments(count, words, &job);
	if (status >= 0)
		return status;
	struct error error;
	struct runtime *runtime = job.runtime = runtime_create();
	runtime->lock(runtime);
	int result = format(&job, &error);
	runtime->unlock(runtime);
	runtime_destroy(runtime);
	if (result == 0)
		return EXIT_SUCCESS;
	for (unsigned index = 0; index < job.count; index++)
		if (job.created[index])
			unlink(job.paths[index]);
	return fail(EXIT_FAILURE, &error);
}
