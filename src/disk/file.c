/*
 * Opening and locking.
 *
 * The lock consists of OFD read locks on two bytes; a write lock would need a writable file. A program locks both
 * bytes, and owns the disk if nobody else holds OWNER_BYTE. A daemon releases ACTIVE_BYTE when it starts to shut down,
 * which tells the next program that waiting is worthwhile.
 */
#include "base/text.h"
#include "disk/file_private.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/fs.h>
#include <linux/loop.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

enum { OWNER_BYTE, ACTIVE_BYTE, LOCK_BYTES };
enum { COMMAND_BLOCKS_MAX = 1024, SECTOR_BYTES = 512 };

/* After umount of an image, the daemon needs a moment to notice, and then time to write its dirty data. */
#define NOTICE_WAIT (1500 * MILLISECOND)
#define FINISH_WAIT (600 * SECOND)
#define CLAIM_WAIT (500 * MILLISECOND)

static int refuse(const struct file_disk *file, int code, struct error *error)
{
	return error_set(error, code, "%s: %s", file->disk.name, strerror(-code));
}

/* The length is random, so that two programs that collide do not collide again. */
static void pause_briefly(struct file_disk *file)
{
	usleep((useconds_t)(2000 + file->runtime->random(file->runtime) % 4000));
}

static int lock_set(const struct file_lock *lock, short type, off_t first, off_t count)
{
	struct flock range = {.l_type = type, .l_start = lock->offset + first, .l_len = count};
	return fcntl(lock->descriptor, F_OFD_SETLK, &range) < 0 ? -errno : 0;
}

static bool lock_has_other(const struct file_lock *lock, off_t byte)
{
	struct flock range = {.l_type = F_WRLCK, .l_start = lock->offset + byte, .l_len = 1};
	return fcntl(lock->descriptor, F_OFD_GETLK, &range) < 0 || range.l_type != F_UNLCK;
}

static int lock_take(struct file_disk *file, const struct file_lock *lock, struct error *error)
{
	nanos start = runtime_now(file->runtime);
	for (nanos last_closing = start;; pause_briefly(file)) {
		int result = lock_set(lock, F_RDLCK, OWNER_BYTE, LOCK_BYTES);
		if (result < 0 && result != -EAGAIN)
			return error_set(error, result, "%s cannot be locked: %s", file->disk.name, strerror(-result));
		if (result == 0 && !lock_has_other(lock, OWNER_BYTE))
			return 0;
		lock_set(lock, F_UNLCK, OWNER_BYTE, LOCK_BYTES);

		nanos now = runtime_now(file->runtime);
		if (!lock_has_other(lock, ACTIVE_BYTE))
			last_closing = now;
		if (now - last_closing > NOTICE_WAIT)
			return error_set(error, -EBUSY,
					 "%s is in use: it is already mounted, or another program is working on it; "
					 "unmount it first",
					 file->disk.name);
		if (now - start > FINISH_WAIT)
			return error_set(error, -EBUSY,
					 "%s is in use: its last mount is still writing; leave it connected, and try "
					 "again later",
					 file->disk.name);
	}
}

/* An image and the loop devices over it hold one volume, so they share a lock. */
static struct file_lock lock_behind_loop(const struct file_disk *file)
{
	char path[PATH_MAX];
	struct loop_info64 loop;
	struct stat image;
	if (!system_read_attribute(file->disk.number, "loop/backing_file", path, sizeof path) ||
	    ioctl(file->descriptor, LOOP_GET_STATUS64, &loop) < 0 || stat(path, &image) < 0 ||
	    image.st_ino != loop.lo_inode || image.st_dev != loop.lo_device)
		return (struct file_lock){.descriptor = -1};
	return (struct file_lock){open(path, O_RDONLY | O_CLOEXEC), (off_t)loop.lo_offset};
}

static int open_again(const struct file_disk *file, int flags)
{
	char path[32];
	snprintf(path, sizeof path, "/proc/self/fd/%d", file->descriptor);
	return open(path, flags | O_CLOEXEC);
}

static void close_once(int *descriptor)
{
	if (*descriptor >= 0)
		close(*descriptor);
	*descriptor = -1;
}

int file_disk_claim(struct disk *disk, bool claimed)
{
	struct file_disk *file = file_of(disk);
	close_once(&file->claim);
	if (!claimed || !file->disk.number)
		return 0;
	file->claim = open_again(file, O_RDONLY | O_EXCL);
	return file->claim < 0 ? -errno : 0;
}

static int claim_with_retries(struct file_disk *file, const char *path, struct error *error)
{
	nanos deadline = runtime_now(file->runtime) + CLAIM_WAIT;
	while ((file->claim = open(path, O_RDONLY | O_EXCL | O_CLOEXEC)) < 0) {
		if (errno != EBUSY)
			return refuse(file, -errno, error);
		if (runtime_now(file->runtime) > deadline)
			return file_refuse_busy(file, error);
		pause_briefly(file);
	}
	return 0;
}

/*
 * The kernel keeps the descriptor of a command open until the command returns, even after the process has ended. A lock
 * on that descriptor so keeps the next program out for as long as a write may still land.
 */
static void lock_transfers(const struct file_disk *file)
{
	lock_set(&(struct file_lock){file->descriptor}, F_RDLCK, OWNER_BYTE, 1);
}

static int take_ownership(struct file_disk *file, const char *path, struct error *error)
{
	file->locks[0].descriptor = open(path, O_RDONLY | O_CLOEXEC);
	if (file->locks[0].descriptor < 0)
		return refuse(file, -errno, error);
	int result = lock_take(file, &file->locks[0], error);
	if (result == 0)
		lock_transfers(file);
	if (result < 0 || !file->disk.number)
		return result;
	file->locks[1] = lock_behind_loop(file);
	if (file->locks[1].descriptor >= 0)
		result = lock_take(file, &file->locks[1], error);
	return result < 0 ? result : claim_with_retries(file, path, error);
}

void file_disk_announce_closing(struct disk *disk)
{
	struct file_disk *file = file_of(disk);
	for (size_t index = 0; index < COUNT_OF(file->locks); index++)
		if (file->locks[index].descriptor >= 0)
			lock_set(&file->locks[index], F_UNLCK, ACTIVE_BYTE, 1);
}

static bool is_write_protected(const struct file_disk *file)
{
	int protected = 0;
	return file->disk.number && ioctl(file->descriptor, BLKROGET, &protected) == 0 && protected;
}

static int refuse_writing(const struct file_disk *file, int cause, struct error *error)
{
	if (cause == EBUSY)
		return file_refuse_busy(file, error);
	return error_set(error, -EROFS, "%s is read-only (%s)", file->disk.name,
			 cause == EROFS ? "write-protected" : strerror(cause));
}

static int open_for_transfers(struct file_disk *file, const char *path, struct error *error)
{
	file->descriptor = open(path, (file->disk.read_only ? O_RDONLY : O_RDWR) | O_CLOEXEC);
	if (file->descriptor < 0) {
		int cause = errno;
		bool readable = !file->disk.read_only && eaccess(path, R_OK) == 0;
		bool only_writing = cause == EROFS || cause == EACCES || cause == EPERM || cause == EBUSY;
		return readable && only_writing ? refuse_writing(file, cause, error) : refuse(file, -cause, error);
	}
	if (!file->disk.read_only && is_write_protected(file))
		return refuse_writing(file, EROFS, error);
	/* An image on a filesystem that has no O_DIRECT goes through the page cache. */
	if (fcntl(file->descriptor, F_SETFL, O_DIRECT) < 0 && file->disk.number)
		return refuse(file, -errno, error);
	return 0;
}

int file_disk_make_writable(struct disk *disk, struct error *error)
{
	struct file_disk *file = file_of(disk);
	if (!disk->read_only)
		return 0;
	if (is_write_protected(file))
		return refuse_writing(file, EROFS, error);
	int writable = open_again(file, O_RDWR | (fcntl(file->descriptor, F_GETFL) & O_DIRECT));
	if (writable < 0)
		return refuse_writing(file, errno, error);
	int result = dup3(writable, file->descriptor, O_CLOEXEC) < 0 ? refuse(file, -errno, error) : 0;
	close(writable);
	if (file->locks[0].descriptor >= 0)
		lock_transfers(file);
	disk->read_only = result < 0;
	return result;
}

static int measure(struct disk *disk)
{
	off_t bytes = lseek(file_of(disk)->descriptor, 0, SEEK_END);
	if (bytes < 0)
		return -errno;
	disk->blocks = BLOCKS_IN((uint64_t)bytes);
	return 0;
}

static int discard(struct disk *disk, uint64_t block, uint64_t blocks)
{
	struct file_disk *file = file_of(disk);
	uint64_t range[] = {block * BLOCK_BYTES, blocks * BLOCK_BYTES};
	file->runtime->unlock(file->runtime);
	int result = file->disk.number ? ioctl(file->descriptor, BLKDISCARD, range)
				       : fallocate(file->descriptor, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
						   (off_t)range[0], (off_t)range[1]);
	result = result < 0 ? -errno : 0;
	file->runtime->lock(file->runtime);
	return result;
}

static int read_geometry(struct file_disk *file, struct error *error)
{
	int sector_bytes = SECTOR_BYTES;
	unsigned optimal_bytes = 0;
	unsigned short command_sectors = COMMAND_BLOCKS_MAX * BLOCK_BYTES / SECTOR_BYTES;
	if (file->disk.number && (ioctl(file->descriptor, BLKSSZGET, &sector_bytes) < 0 ||
				  ioctl(file->descriptor, BLKIOOPT, &optimal_bytes) < 0 ||
				  ioctl(file->descriptor, BLKSECTGET, &command_sectors) < 0))
		return refuse(file, -errno, error);
	if (sector_bytes > (int)BLOCK_BYTES)
		return error_set(error, -EINVAL, "%s has sectors of %d bytes; platterfs needs 4096 or fewer",
				 file->disk.name, sector_bytes);
	file->disk.command_blocks_max =
		(uint32_t)CLAMP(BLOCKS_IN((uint64_t)command_sectors * SECTOR_BYTES), 1, COMMAND_BLOCKS_MAX);
	/* Some USB bridges report 65,535 sectors, which means nothing. */
	file->disk.optimal_blocks = optimal_bytes % BLOCK_BYTES ? 0 : (uint32_t)BLOCKS_IN(optimal_bytes);
	int result = measure(&file->disk);
	return result < 0 ? refuse(file, result, error) : 0;
}

static bool has_vanished(const struct disk *disk)
{
	return !system_has_device(disk->number);
}

/* An absolute path is kept as given: /dev/disk/by-id/X identifies a disk better than the /dev/sdX behind it. */
static void read_names(struct disk *disk, const char *path)
{
	char *real = *path == '/' ? NULL : realpath(path, NULL);
	(void)snprintf(disk->path, sizeof disk->path, "%s", real ? real : path);
	free(real);
	if (!disk->number)
		return;
	disk->has_vanished = system_has_device(disk->number) ? has_vanished : NULL; /* /sys may not be mounted */
	system_read_serial(disk->number, disk->serial);
	dev_t drives[DRIVES_MAX];
	disk->drives.count = system_list_drives(disk->number, drives);
	for (unsigned index = 0; index < disk->drives.count; index++)
		disk->drives.ids[index] = system_drive_id(drives[index]);
}

static int attach(struct file_disk *file, const char *path, enum file_access access, struct error *error)
{
	struct stat status;
	if (stat(path, &status) < 0)
		return refuse(file, -errno, error);
	file->identity = file_identify(path);
	file->disk.number = S_ISBLK(status.st_mode) ? status.st_rdev : 0;
	read_names(&file->disk, path);
	if (!file->disk.number && !S_ISREG(status.st_mode))
		return error_set(error, -ENOTBLK, "%s is neither a block device nor an image file", file->disk.name);
	if (file->disk.number && !file->disk.read_only && system_is_host_managed(file->disk.number))
		return error_set(error, -EOPNOTSUPP,
				 "%s is a host-managed shingled (SMR) disk, which cannot be overwritten in place; use "
				 "a conventional one",
				 file->disk.name);
	int result = open_for_transfers(file, path, error);
	if (result == 0 && access != FILE_PEEK)
		result = take_ownership(file, path, error);
	result = result ? result : read_geometry(file, error);
	result = result ? result : file_check_not_raid_leg(file, access == FILE_FORMAT, error);
	if (result == 0 && access != FILE_PEEK && file->disk.number)
		file_find_hidden_caches(file);
	return result;
}

static void close_disk(struct disk *disk)
{
	struct file_disk *file = file_of(disk);
	file_io_stop(file);
	for (unsigned index = 0; index < file->hidden_cache_count; index++)
		close(file->hidden_caches[index]);
	close_once(&file->descriptor);
	close_once(&file->claim);
	close_once(&file->locks[1].descriptor);
	close_once(&file->locks[0].descriptor);
	free((char *)disk->name);
	free(file);
}

int file_disk_open(struct runtime *runtime, const char *path, enum file_access access, struct disk **disk,
		   struct error *error)
{
	struct file_disk *file = allocate(sizeof *file);
	*file = (struct file_disk){
		.disk = {.name = name_escape(path),
			 .read_only = access == FILE_READ_ONLY || access == FILE_PEEK,
			 .identity = file->identity.text,
			 .ask_power = file_ask_power,
			 .spin_down = file_spin_down,
			 .discard = discard,
			 .measure = measure,
			 .close = close_disk},
		.runtime = runtime,
		.descriptor = -1,
		.claim = -1,
		.wakeup = -1,
		.locks = {{.descriptor = -1}, {.descriptor = -1}},
	};
	int result = attach(file, path, access, error);
	if (result < 0) {
		close_disk(&file->disk);
		return result;
	}
	file_io_start(file);
	*disk = &file->disk;
	return 0;
}

int file_disks_open(struct runtime *runtime, const char *const *paths, unsigned count, enum file_access access,
		    struct disk **disks, struct error *error)
{
	for (unsigned index = 0; index < count; index++) {
		int result = 0;
		for (unsigned earlier = 0; earlier < index && result == 0; earlier++)
			if (file_is_same(paths[earlier], paths[index]))
				result = error_set(error, -EINVAL, "%s is repeated; name each device once",
						   disks[earlier]->name);
		if (result == 0)
			result = file_disk_open(runtime, paths[index], access, &disks[index], error);
		if (result == -EROFS && access == FILE_WRITE_IF_POSSIBLE)
			result = file_disk_open(runtime, paths[index], FILE_READ_ONLY, &disks[index], error);
		if (result < 0) {
			disks_close(disks, index);
			return result;
		}
	}
	return 0;
}

bool file_disk_is_misaligned(struct disk *disk)
{
	int offset = 0;
	if (disk->number && ioctl(file_of(disk)->descriptor, BLKALIGNOFF, &offset) == 0 && offset)
		return true;
	/* Some drives and USB bridges hide their large sectors, so the partition's start counts as well. */
	return system_partition_start(disk->number) % BLOCK_BYTES;
}
