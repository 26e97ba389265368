/* What every request handler begins and ends with: taking the lock, getting the inode, and identifying the caller. */
#include "fs/acl.h"
#include "fuse/server.h"

#include <linux/capability.h>
#include <linux/ioprio.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#define PRIORITY_VALID (100 * MILLISECOND)

int errno_for_kernel(int64_t result)
{
	/* To a program, damage is an I/O error. The log says more. */
	if (result == -EUCLEAN)
		return EIO;
	return result < 0 ? (int)-result : 0;
}

void server_invalidate(struct server *server, uint64_t number, off_t offset, off_t length)
{
	/* The kernel waits for pages that are being read or written, so another thread must take those requests. */
	if (offset >= 0 && runtime_before_sleep)
		runtime_before_sleep();
	server->runtime->unlock(server->runtime);
	fuse_lowlevel_notify_inval_inode(server->session, number, offset, length);
	server->runtime->lock(server->runtime);
}

void server_invalidate_attributes(struct server *server, uint64_t number)
{
	/* A negative offset leaves the pages alone, so this never waits for another request. */
	server_invalidate(server, number, -1, 0);
}

dev_t server_device_at(int folder, const char *path)
{
	struct statx status;
	if (statx(folder, path, AT_EMPTY_PATH | AT_STATX_DONT_SYNC, 0, &status) < 0)
		return 0;
	return makedev(status.stx_dev_major, status.stx_dev_minor);
}

int call_begin(struct call *call, fuse_req_t request, fuse_ino_t number)
{
	const struct fuse_ctx *context = fuse_req_ctx(request);
	struct server *server = fuse_req_userdata(request);
	*call = (struct call){
		.request = request,
		.server = server,
		.fs = server->host.fs,
		.caller = {context->uid, context->gid, context->umask, {.thread = (uint32_t)context->pid}},
	};
	server->runtime->lock(server->runtime);
	causes_identify(server->runtime);
	return inode_get(&call->fs->meta, number, &call->inode);
}

bool call_end(struct call *call, int64_t result)
{
	inode_put(&call->fs->meta, call->inode);
	inode_put(&call->fs->meta, call->other);
	call->server->runtime->unlock(call->server->runtime);
	if (result < 0)
		fuse_reply_err(call->request, errno_for_kernel(result));
	return result >= 0;
}

void call_reply(struct call *call, int result)
{
	if (call_end(call, result))
		fuse_reply_err(call->request, 0);
}

static enum io_class class_of_thread(uint32_t thread)
{
	long priority = thread ? syscall(SYS_ioprio_get, IOPRIO_WHO_PROCESS, thread) : -1;
	if (priority < 0)
		return IO_CLASS_AUTO;
	switch (IOPRIO_PRIO_CLASS(priority)) {
	case IOPRIO_CLASS_IDLE:
		return IO_CLASS_IDLE;
	case IOPRIO_CLASS_RT:
		return IO_CLASS_SHORT;
	default:
		return IO_CLASS_AUTO;
	}
}

void call_learn_priority(struct call *call)
{
	/* Saves a system call for each read and write. The runtime's lock guards it. */
	static struct cached {
		struct requester reader;
		nanos until;
	} table[64];
	struct requester *reader = &call->caller.io;
	struct cached *cached = &table[reader->thread % COUNT_OF(table)];
	nanos now = runtime_now(call->server->runtime);
	if (cached->reader.thread != reader->thread || cached->until < now)
		*cached = (struct cached){{reader->thread, class_of_thread(reader->thread)}, now + PRIORITY_VALID};
	*reader = cached->reader;
}

bool call_may_keep_setgid(struct call *call, uint32_t gid)
{
	if (callers_is_capable(call, CAP_FSETID) || call->caller.gid == gid)
		return true;
	struct identity who = {0};
	callers_add_groups(&call->server->host, &call->caller, &who.groups);
	bool found = identity_has_group(&who, gid);
	bytes_free(&who.groups);
	return found;
}
