/*
 * Shared mappings. We never hear of a mapping or of a store to one, only of the later writeback. But a file can have
 * dirty pages only while it has a handle that was opened O_RDWR: the kernel releases that after the last writeback.
 */
#include "base/text.h"
#include "fuse/server.h"

#include <linux/mount.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

enum {
	/* Setting the mtime examines this much of a file in the kernel's cache. */
	SNAPSHOT_BYTES_MAX = 64 * MIB,
	SNAPSHOT_BLOCKS_TOTAL_MAX = 8 * MIB / sizeof(uint64_t),
	/* A page fault reads 64 KiB to either side, so steps of that length through uncached pages miss no store. */
	SNAPSHOT_STEP_BYTES = 64 * KIB,
};

/* The checksum of each block in the kernel's cache, as of the time that the mtime was set; 0 if it was not cached. */
struct snapshot {
	struct timespec mtime;
	uint64_t blocks, sums[];
};

static void snapshot_free(struct server *server, struct snapshot *snapshot)
{
	server->snapshot_blocks -= snapshot ? snapshot->blocks : 0;
	free(snapshot);
}

static struct snapshot *snapshot_take(struct server *server, const struct inode *inode)
{
	const struct kernel_inode *known = kernel_inode_find(server, inode->number);
	uint64_t blocks = divide_up(MIN(inode->size, SNAPSHOT_BYTES_MAX), BLOCK_BYTES);
	if (!known || !known->mappers || !blocks || server->snapshot_blocks + blocks > SNAPSHOT_BLOCKS_TOTAL_MAX)
		return NULL;
	struct snapshot *snapshot = allocate(sizeof *snapshot + blocks * sizeof *snapshot->sums);
	snapshot->blocks = blocks;
	server->snapshot_blocks += blocks;
	uint8_t *buffer = reallocate(NULL, RETRIEVE_BYTES_MAX);
	int64_t length = 0;
	for (uint64_t offset = 0, end = blocks * BLOCK_BYTES; offset < end && length >= 0;) {
		length = retrieve_pages(server, inode->number, offset, buffer, MIN(end - offset, RETRIEVE_BYTES_MAX));
		for (size_t at = 0; (int64_t)at < length; at += BLOCK_BYTES, offset += BLOCK_BYTES)
			snapshot->sums[offset / BLOCK_BYTES] =
				checksum_of(buffer + at, MIN((size_t)length - at, BLOCK_BYTES), 0);
		offset += length ? 0 : SNAPSHOT_STEP_BYTES;
	}
	free(buffer);
	return snapshot;
}

static bool snapshot_matches(const struct snapshot *snapshot, uint64_t offset, size_t size, const char *data)
{
	for (size_t at = 0; at < size; at += BLOCK_BYTES) {
		uint64_t block = (offset + at) / BLOCK_BYTES;
		if (block >= snapshot->blocks ||
		    snapshot->sums[block] != checksum_of(data + at, MIN(size - at, BLOCK_BYTES), 0))
			return false;
	}
	return true;
}

static void replace_snapshot(struct server *server, struct kernel_inode *known, struct snapshot *snapshot)
{
	snapshot_free(server, known->snapshot);
	known->snapshot = snapshot;
}

int mappings_setattr(struct server *server, struct inode *inode, const struct stat *attributes, unsigned which)
{
	bool sets_mtime = which & SET_MTIME && attributes->st_mtim.tv_nsec != UTIME_NOW;
	struct snapshot *snapshot = sets_mtime ? snapshot_take(server, inode) : NULL;
	int result = fs_setattr(server->host.fs, inode, attributes, which);
	if (result == 0 && which & SET_SIZE)
		holes_note_dropped(server, inode, (uint64_t)attributes->st_size, UINT64_MAX);
	if (snapshot)
		snapshot->mtime = attributes->st_mtim;
	struct kernel_inode *known = kernel_inode_find(server, inode->number);
	if (result == 0 && which & (SET_MTIME | SET_SIZE) && known && known->mappers)
		replace_snapshot(server, known, snapshot);
	else
		snapshot_free(server, snapshot);
	return result;
}

void mappings_note_change(struct server *server, struct handle *handle)
{
	replace_snapshot(server, handle->known, NULL);
}

int mappings_note_writeback(struct server *server, struct handle *handle, uint64_t offset, size_t size,
			    const char *data)
{
	const struct snapshot *snapshot = handle->known->snapshot;
	handle->known->had_writeback = true;
	if (snapshot && snapshot_matches(snapshot, offset, size, data))
		return fs_setattr(server->host.fs, handle->inode, &(struct stat){.st_mtim = snapshot->mtime},
				  SET_MTIME);
	mappings_note_change(server, handle);
	return 0;
}

/* A detached copy of our mount, or -1. Only root gets one. */
static int clone_mount(const struct server *server)
{
	int copy = (int)syscall(SYS_open_tree, AT_FDCWD, server->mount_point, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
	struct statx status;
	if (copy < 0 || (statx(copy, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, 0, &status) == 0 &&
			 makedev(status.stx_dev_major, status.stx_dev_minor) == server->mount_device))
		return copy;
	close(copy);
	return -1;
}

/* A copy of the mount does not make umount fail, but keeps the session alive until the last handle is released. */
static void update_pin(struct server *server)
{
	if (!server->umount_drops_writeback)
		return;
	gate_enter(server->runtime, &server->pinning);
	int pin = server->pin;
	bool wanted = server->mappers;
	server->runtime->unlock(server->runtime);
	if (wanted && pin < 0) {
		pin = clone_mount(server);
	} else if (!wanted && pin >= 0) {
		close(pin);
		pin = -1;
	}
	server->runtime->lock(server->runtime);
	server->pin = pin;
	gate_leave(server->runtime, &server->pinning);
}

void mappings_opened(struct server *server, struct handle *handle, bool drops_cache)
{
	if (drops_cache && !handle->known->mappers)
		holes_note_dropped(server, handle->inode, 0, UINT64_MAX);
	if (!handle->mappable)
		return;
	server->mappers++;
	if (!handle->known->mappers++ && holes_make_stat_unsure(server, handle->inode))
		server->host.inode_changed(&server->host, handle->inode->number);
	update_pin(server);
}

void mappings_closed(struct server *server, struct handle *handle)
{
	if (!handle->mappable)
		return;
	server->mappers--;
	if (!--handle->known->mappers) {
		replace_snapshot(server, handle->known, NULL);
		handle->known->had_writeback = false;
	}
	update_pin(server);
}

uint64_t mappings_queued_bytes_max(struct server *server)
{
	uint64_t memory = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)getpagesize(), total = 0;
	server->runtime->lock(server->runtime);
	/* A page can be queued, and a newer version of it behind that. */
	LIST_EACH (struct handle, handle, &server->handles, link)
		if (handle->mappable)
			total = MIN(total + 2 * MIN(handle->inode->size, memory), memory);
	server->runtime->unlock(server->runtime);
	return total;
}

void mappings_report_dropped(struct server *server)
{
	server->runtime->lock(server->runtime);
	LIST_EACH (struct handle, handle, &server->handles, link) {
		if (!server->umount_drops_writeback || !handle->known->had_writeback)
			continue;
		handle->known->had_writeback = false;
		char *path = fs_path(server->host.fs, handle->inode->number);
		char *shown = name_escape(path ? path : "a deleted file");
		log_line("%s may lack stores through a mapping: it was unmounted during their writeback; "
			 "call msync first",
			 shown);
		free(shown);
		free(path);
	}
	server->runtime->unlock(server->runtime);
}
