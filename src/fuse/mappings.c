/*
 * Tracks which files may have dirty pages in a shared mapping. FUSE tells us nothing of a mapping or of a store into
 * one; we see only the later writeback. But a file can have dirty pages only while it has a handle that was opened
 * O_RDWR, because the kernel releases that handle after the last writeback.
 */
#include "fuse/server.h"

#include <linux/mount.h>
#include <sys/syscall.h>
#include <unistd.h>

/* A detached copy of our mount, or -1. Only root gets one. */
static int clone_mount(const struct server *server)
{
	int copy = (int)syscall(SYS_open_tree, AT_FDCWD, server->mount_point, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
	if (copy < 0 || server_device_at(copy, "") == server->mount_device)
		return copy;
	close(copy);
	return -1;
}

/*
 * Before Linux 6.16, unmounting a plain fuse mount discards the writeback that munmap has queued. So while any file is
 * mappable we hold a detached copy of the mount. That does not make umount fail, but keeps the session alive.
 */
static void update_pin(struct server *server)
{
	if (!server->umount_drops_writeback)
		return;
	mutex_lock(server->runtime, &server->pinning);
	int pin = server->pin;
	bool wanted = server->mappable_handles;
	server->runtime->unlock(server->runtime);
	if (wanted && pin < 0) {
		pin = clone_mount(server);
	} else if (!wanted && pin >= 0) {
		close(pin);
		pin = -1;
	}
	server->runtime->lock(server->runtime);
	server->pin = pin;
	mutex_unlock(server->runtime, &server->pinning);
}

void mappings_opened(struct server *server, struct handle *handle, bool drops_cache)
{
	if (drops_cache && !handle->kinode->mappable_handles)
		holes_note_dropped(server, handle->inode, 0, UINT64_MAX);
	if (!handle->mappable)
		return;
	server->mappable_handles++;
	if (!handle->kinode->mappable_handles++ && holes_make_stat_uncacheable(server, handle->inode))
		server_invalidate_attributes(server, handle->inode->number);
	update_pin(server);
}

void mappings_closed(struct server *server, struct handle *handle)
{
	if (!handle->mappable)
		return;
	server->mappable_handles--;
	if (!--handle->kinode->mappable_handles)
		handle->kinode->had_writeback = false;
	update_pin(server);
}

uint64_t mappings_queued_bytes_max(struct server *server)
{
	uint64_t memory = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)getpagesize(), total = 0;
	/* The queue can hold two versions of each page. */
	LIST_EACH (struct handle, handle, &server->handles, link)
		if (handle->mappable)
			total = MIN(total + 2 * MIN(handle->inode->size, memory), memory);
	return total;
}

void mappings_report_dropped(struct server *server)
{
	LIST_EACH (struct handle, handle, &server->handles, link) {
		if (!server->umount_drops_writeback || !handle->kinode->had_writeback)
			continue;
		handle->kinode->had_writeback = false;
		char *shown = fs_path_for_log(server->host.fs, handle->inode->number);
		log_line("%s may lack stores through a mapping: it was unmounted during their writeback; "
			 "call msync first",
			 shown);
		free(shown);
	}
}
