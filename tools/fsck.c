/* fsck.platterfs: checks a volume that is not mounted, and repairs it. */
#include "base/nearest.h"
#include "base/text.h"
#include "check/check.h"
#include "disk/file.h"
#include "pool/find.h"
#include "sched/policy.h"

#include <getopt.h>
#include <stdio.h>
#include <unistd.h>

/* As fsck(8) defines them. */
enum { EXIT_CLEAN = 0, EXIT_REPAIRED = 1, EXIT_DAMAGED = 4, EXIT_TROUBLE = 8, EXIT_USAGE = 16 };

enum mode { MODE_ASK, MODE_LOOK = 'n', MODE_PREEN = 'p', MODE_REPAIR = 'y' };

struct job {
	enum mode mode;
	bool force, degraded, take_back, unverified;
	const char *blank; /* the path of --add, or NULL */
	bool only_looks;   /* although the mode is MODE_PREEN */
	uint64_t memory_bytes;
	const char *const *paths;
	unsigned count;
};

static const char help[] =
	"Usage: fsck.platterfs [-n | -p | -y] [-f] [OPTION]... DEVICE...\n"
	"Check a platterfs volume, and repair it. Name any of its devices, LABEL=NAME or UUID=UUID.\n"
	"With none of -n, -p and -y it checks, and on a terminal asks before it repairs.\n"
	"\n"
	"Options:\n"
	"  -n, --no       check everything, and change nothing\n"
	"  -p, --preen    skip a clean volume; repair only if that loses nothing\n"
	"  -a             the same as -p\n"
	"  -y, --yes      check and repair everything, giving up what cannot be saved\n"
	"  -f, --force    with -p, check a clean volume too\n"
	"      --degraded\n"
	"                 check although members are missing\n"
	"      --add DISK with all disks of the metadata lost: put it on this blank disk\n"
	"      --unverified\n"
	"                 with all of them lost: keep data that no checksum or catalogue vouches for\n"
	"      --take-back\n"
	"                 also if another filesystem was made over a disk; a repair destroys that\n"
	"      --memory SIZE\n"
	"                 use about so much memory (1G); the rest goes to $TMPDIR or /var/tmp\n"
	"  -h, --help     show this help\n"
	"  -V, --version  show the version\n"
	"\n"
	"Exit status: 0 clean, 1 repaired, 4 damage is left, 8 could not check, 16 wrong usage.\n";

static void print_problem(void *context, const char *name, const char *line)
{
	printf("[%s] %s\n", name, line);
}

/* Restoring a label from its copy destroys whatever was made on the device since. */
static int check_not_reused(struct disk *disk, struct error *error)
{
	struct error found;
	int status = file_disk_check_reused(disk, &found);
	return status ? error_set(error, status,
				  "%.350s; if that was made over a platterfs disk by mistake, and you need nothing on "
				  "it, give --take-back",
				  found.text)
		      : 0;
}

static int open_blank(struct runtime *runtime, const char *path, enum file_access access, struct disk **disk,
		      struct error *error)
{
	int status = file_disk_open(runtime, path, access, disk, error);
	if (status)
		*disk = NULL;
	else if ((status = file_disk_check_blank(*disk, error)) == -EEXIST)
		error_set(error, status, "%s is not blank; if you need nothing on it, erase it with wipefs --all",
			  (*disk)->name);
	return status;
}

static int run_check(const struct job *job, struct check_result *result, struct error *error)
{
	struct check_settings settings = {.repair = (job->mode == MODE_PREEN && !job->only_looks) ||
						    job->mode == MODE_REPAIR,
					  .unverified = job->unverified,
					  .trust_clean = job->mode == MODE_PREEN && !job->force,
					  .safe_only = job->mode == MODE_PREEN,
					  .degraded = job->degraded,
					  .memory_bytes = job->memory_bytes,
					  .report = print_problem};
	struct runtime *runtime = runtime_create();
	struct disk *disks[DEVICES_MAX];
	struct member_paths found;
	runtime->lock(runtime);
	struct member_search search = {job->paths,
				       job->count,
				       .wait = job->degraded ? 0 : WAIT_AUTO,
				       .timeout = DISK_TIMEOUT_DEFAULT,
				       .ignores_lost = true,
				       .may_lack = job->mode == MODE_PREEN};
	int status = members_find(runtime, &search, &found, error);
	runtime->unlock(runtime);
	enum file_access access = settings.repair ? FILE_READ_WRITE : FILE_READ_ONLY;
	if (!status && job->blank)
		status = open_blank(runtime, job->blank, access, &settings.blank, error);
	if (!status)
		status = file_disks_open(runtime, found.paths, found.count, access, disks, error);
	if (!status) {
		for (unsigned index = 0; index < found.count && !status && !job->take_back; index++)
			status = check_not_reused(disks[index], error);
		settings.uuid = found.has_uuid ? found.uuid : NULL;
		runtime->lock(runtime);
		status = status ? status : check_volume(runtime, disks, found.count, &settings, result, error);
		for (unsigned index = 0;
		     index < found.count && !status && job->take_back && settings.repair && result->found; index++)
			status = file_disk_erase_foreign(disks[index], error);
		disks_close(disks, found.count);
		runtime->unlock(runtime);
	}
	runtime->lock(runtime);
	disks_close(&settings.blank, settings.blank != NULL);
	runtime->unlock(runtime);
	bytes_free(&found.text);
	runtime_destroy(runtime);
	return status;
}

static const char *advice(const struct check_result *result)
{
	if (!result->needs_consent)
		return "run fsck.platterfs -y to repair; that loses nothing";
	if (result->unmountable && !result->incomplete)
		return "the volume mounts only after a repair, which cannot be undone.\nIf a disk is failing, first "
		       "copy "
		       "it with ddrescue; then run fsck.platterfs again with -y";
	if (result->incomplete)
		return "a missing disk may hold a good copy of what is damaged, and a repair without it gives that up "
		       "for good.\nConnect it and check again. Only if it is gone for good, copy what you need from a "
		       "mount with -o ro,degraded, and then run fsck.platterfs -y --degraded";
	return "the repair cannot be undone, and may give up what the lines above name.\nFirst copy what you need from "
	       "a "
	       "mount with -o ro, and copy a failing disk with ddrescue; then run fsck.platterfs -y to repair";
}

static void print_summary(const struct job *job, const struct check_result *result)
{
	char *name = name_escape(job->paths[0]);
	const char *plural = result->found == 1 ? "" : "s";
	printf("%s: ", name);
	free(name);
	if (result->left)
		printf("%" PRIu64 " problem%s, not repaired; %s\n", result->found, plural, advice(result));
	else if (result->found)
		printf("%" PRIu64 " problem%s repaired\n", result->found, plural);
	else if (result->skipped)
		puts("clean");
	else
		printf("clean, %" PRIu64 " inode%s, %s of %s in files%s\n", result->inodes,
		       result->inodes == 1 ? "" : "s", size_rounded(result->blocks_used * BLOCK_BYTES).text,
		       size_rounded(result->blocks * BLOCK_BYTES).text,
		       result->was_clean ? "" : "; the next mount will recover it");
}

static int check(const struct job *job)
{
	struct check_result result = {0};
	struct error error;
	int status = run_check(job, &result, &error);
	/* At boot a member that is missing or read-only must not stop the mount, which judges for itself. */
	if (job->mode == MODE_PREEN && (status == -ENXIO || status == -EROFS)) {
		struct job looking = *job;
		looking.degraded = looking.only_looks = true;
		printf("%s\nChecking without changing anything.\n", error.text);
		status = run_check(&looking, &result, &error);
	}
	if (status) {
		(void)fflush(stdout);
		(void)fprintf(stderr, "fsck.platterfs: %s\n", error.text);
		return EXIT_TROUBLE | (result.left || status == -EUCLEAN ? EXIT_DAMAGED : 0);
	}
	print_summary(job, &result);
	return result.left ? EXIT_DAMAGED : result.found ? EXIT_REPAIRED : EXIT_CLEAN;
}

static bool user_agrees(void)
{
	char answer[16];
	printf("Repair now? [y/N] ");
	(void)fflush(stdout);
	return fgets(answer, sizeof(answer), stdin) && rpmatch(answer) == 1;
}

static int refuse(const char *problem)
{
	(void)fprintf(stderr, "fsck.platterfs: %s; see 'fsck.platterfs --help'\n", problem);
	return EXIT_USAGE;
}

static int parse_memory(const char *text, uint64_t *bytes)
{
	struct error error;
	if (size_parse(text, bytes, &error))
		return refuse(error.text);
	return *bytes < MIB ? refuse("--memory must be at least 1M") : 0;
}

int main(int count, char **words)
{
	static const struct option options[] = {
		{"no", no_argument, NULL, 'n'},		  {"preen", no_argument, NULL, 'p'},
		{"yes", no_argument, NULL, 'y'},	  {"force", no_argument, NULL, 'f'},
		{"degraded", no_argument, NULL, 'D'},	  {"take-back", no_argument, NULL, 'T'},
		{"help", no_argument, NULL, 'h'},	  {"version", no_argument, NULL, 'V'},
		{"memory", required_argument, NULL, 'M'}, {"add", required_argument, NULL, 'A'},
		{"unverified", no_argument, NULL, 'U'},	  {0}};
	struct job job = {0};
	for (int letter; (letter = getopt_long(count, words, ":npayfhV", options, NULL)) != -1;) {
		enum mode mode = letter == 'a' ? MODE_PREEN : (enum mode)letter;
		if (letter == 'h' || letter == 'V')
			return fputs(letter == 'h' ? help : "fsck.platterfs " PLATTERFS_VERSION "\n", stdout) < 0
				       ? EXIT_TROUBLE
				       : EXIT_CLEAN;
		if (letter == '?' || letter == ':')
			return refuse(flag_problem(letter, words, options).text);
		if (letter == 'M') {
			if (parse_memory(optarg, &job.memory_bytes))
				return EXIT_USAGE;
		} else if (letter == 'f') {
			job.force = true;
		} else if (letter == 'D') {
			job.degraded = true;
		} else if (letter == 'A') {
			job.blank = optarg;
		} else if (letter == 'U') {
			job.unverified = true;
		} else if (letter == 'T') {
			job.take_back = true;
		} else if (job.mode && job.mode != mode) {
			return refuse("give only one of -n, -p and -y");
		} else {
			job.mode = mode;
		}
	}
	if (job.take_back && job.mode == MODE_PREEN)
		return refuse("--take-back needs consent, so it does not go with -p");
	if ((job.blank || job.unverified) && (!job.degraded || job.mode == MODE_PREEN))
		return refuse("--add and --unverified need --degraded, and do not go with -p");
	job.paths = (const char *const *)words + optind;
	job.count = (unsigned)(count - optind);
	if (!job.count || job.count > DEVICES_MAX)
		return refuse(job.count ? "more devices than a volume can have" : "no device given");

	int status = check(&job);
	if (status == EXIT_DAMAGED && job.mode == MODE_ASK && isatty(STDIN_FILENO) && user_agrees()) {
		job.mode = MODE_REPAIR;
		status = check(&job);
	}
	return status;
}
