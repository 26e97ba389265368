#include "pool/logbook.h"

#include "disk/system.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <uuid/uuid.h>

enum { COMPANY_BYTES_MAX = DEVICES_MAX * (MEMBER_PATH_MAX + 1) };

struct folder {
	struct logbook logbook;
	struct runtime *runtime;
	int descriptor;
};

static struct folder *folder_of(struct logbook *logbook)
{
	return CONTAINER_OF(logbook, struct folder, logbook);
}

static size_t read_file(struct folder *folder, const char *name, void *data, size_t room)
{
	folder->runtime->unlock(folder->runtime);
	int file = openat(folder->descriptor, name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
	ssize_t length = file < 0 ? 0 : read(file, data, room);
	if (file >= 0)
		close(file);
	folder->runtime->lock(folder->runtime);
	return (size_t)MAX(length, 0);
}

/* If this fails it removes the file, whose old contents would mislead. */
static int write_file(struct folder *folder, const char *name, const void *data, size_t length)
{
	folder->runtime->unlock(folder->runtime);
	int file = openat(folder->descriptor, name, O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0644);
	int result = file < 0 ? -errno : 0;
	errno = ENOSPC; /* what a short write means */
	if (!result && (write(file, data, length) != (ssize_t)length || ftruncate(file, (off_t)length) || fsync(file)))
		result = -errno;
	if (file >= 0)
		close(file);
	if (result && unlinkat(folder->descriptor, name, 0) == 0)
		fsync(folder->descriptor);
	folder->runtime->lock(folder->runtime);
	return result;
}

/* A volume's file is named by its UUID, and has the form of a stamp. */
static bool recall(struct logbook *logbook, const uint8_t uuid[UUID_BYTES], struct stamp *stamp)
{
	char name[UUID_STR_LEN];
	uint8_t block[BLOCK_BYTES];
	uuid_unparse_lower(uuid, name);
	return read_file(folder_of(logbook), name, block, sizeof block) == sizeof block &&
	       !stamp_decode(uuid, stamp, block);
}

static void note(struct logbook *logbook, const uint8_t uuid[UUID_BYTES], const struct stamp *stamp)
{
	char name[UUID_STR_LEN];
	uint8_t block[BLOCK_BYTES];
	uuid_unparse_lower(uuid, name);
	stamp_encode(uuid, stamp, block);
	int result = write_file(folder_of(logbook), name, block, sizeof block);
	if (result)
		log_line("this machine cannot note the state of the volume (%s), so it will not know an outdated disk",
			 strerror(-result));
}

static bool choose_path(char path[PATH_MAX])
{
	const char *given = getenv("PLATTERFS_STATE_DIR"), *state = getenv("XDG_STATE_HOME"), *home = getenv("HOME");
	int length = given && *given   ? snprintf(path, PATH_MAX, "%s", given)
		     : geteuid() == 0  ? snprintf(path, PATH_MAX, "/var/lib/platterfs")
		     : state && *state ? snprintf(path, PATH_MAX, "%s/platterfs", state)
		     : home && *home   ? snprintf(path, PATH_MAX, "%s/.local/state/platterfs", home)
				       : 0;
	return length > 0 && length < PATH_MAX;
}

static void make_folders(char *path)
{
	for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
		*slash = 0;
		mkdir(path, 0755);
		*slash = '/';
	}
	mkdir(path, 0755);
}

struct logbook *logbook_open(struct runtime *runtime)
{
	char path[PATH_MAX];
	if (!choose_path(path))
		return NULL;
	make_folders(path);
	/* Root holds the folder through a detached mount, so that a shutdown can unmount /var before the volume. */
	unsigned detached = geteuid() == 0 ? OPEN_TREE_CLONE : 0;
	int tree = (int)syscall(SYS_open_tree, AT_FDCWD, path, detached | OPEN_TREE_CLOEXEC);
	if (tree < 0)
		return NULL;
	int descriptor = openat(tree, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	close(tree);
	if (descriptor < 0)
		return NULL;
	struct folder *folder = allocate(sizeof *folder);
	*folder = (struct folder){{recall, note}, runtime, descriptor};
	return &folder->logbook;
}

void logbook_close(struct logbook *logbook)
{
	if (!logbook)
		return;
	close(folder_of(logbook)->descriptor);
	free(folder_of(logbook));
}

struct company_name {
	char text[32];
};

static struct company_name company_name(const char *path)
{
	struct company_name name;
	char *real = realpath(path, NULL);
	(void)snprintf(name.text, sizeof name.text, "disk-%016" PRIx64,
		       checksum_of(real ? real : path, strlen(real ? real : path), 0));
	free(real);
	return name;
}

void logbook_note_company(struct logbook *logbook, const struct bytes *paths)
{
	char known[COMPANY_BYTES_MAX];
	if (!logbook || paths->length > sizeof known)
		return;
	PATHS_EACH (path, paths) {
		struct company_name name = company_name(path);
		size_t length = read_file(folder_of(logbook), name.text, known, sizeof known);
		bool alone = strlen(path) + 1 == paths->length;
		if ((length || !alone) && (length != paths->length || memcmp(known, paths->data, length) != 0))
			write_file(folder_of(logbook), name.text, paths->data, paths->length);
	}
}

void logbook_recall_company(struct logbook *logbook, const char *path, struct bytes *others)
{
	char known[COMPANY_BYTES_MAX + 1] = {0};
	size_t length = logbook ? read_file(folder_of(logbook), company_name(path).text, known, COMPANY_BYTES_MAX) : 0;
	for (const char *other = known; other < known + length; other += strlen(other) + 1)
		if (!file_is_same(other, path))
			bytes_append(others, other, strlen(other) + 1);
}
