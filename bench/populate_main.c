/* For the benchmark of fsck: fills a new volume with files that have no data. See populate.h. */
#include "populate.h"

#include "base/text.h"
#include "disk/file.h"
#include "mount/mount.h"

#include <stdio.h>

static int fill(struct runtime *runtime, struct disk **disks, unsigned count, uint64_t files, uint64_t file_bytes,
		struct error *error)
{
	struct fs_options options = fs_options_default();
	struct fs *fs;
	options.cache.bytes = 64 * MIB;
	int result = fs_mount(runtime, disks, count, &options, &fs, error);
	if (result)
		return result;
	if (fs->meta.volume.inodes > 1)
		result = error_set(error, -EEXIST, "the volume holds files; name a new one");
	else if ((result = populate(fs, files, divide_up(file_bytes, BLOCK_BYTES))))
		error_set(error, result, "cannot make the files: %s", strerror(-result));
	int closed = fs_unmount(fs);
	return closed ? error_set(error, closed, "cannot write the volume: %s", strerror(-closed)) : result;
}

int main(int count, char **words)
{
	if (count < 4 || count > 3 + DEVICES_MAX) {
		(void)fputs("Usage: populate FILES FILE_SIZE IMAGE...\n", stderr);
		return 2;
	}
	struct runtime *runtime = runtime_create();
	struct disk *disks[DEVICES_MAX];
	struct error error;
	unsigned disk_count = (unsigned)count - 3;
	uint64_t files, file_bytes;
	bool failed =
		size_parse(words[1], &files, &error) || size_parse(words[2], &file_bytes, &error) ||
		file_disks_open(runtime, (const char *const *)words + 3, disk_count, FILE_READ_WRITE, disks, &error);
	runtime->lock(runtime);
	failed = failed || fill(runtime, disks, disk_count, files, file_bytes, &error);
	runtime->unlock(runtime);
	runtime_destroy(runtime);
	if (failed)
		(void)fprintf(stderr, "populate: %s\n", error.text);
	return failed;
}
