/*
 * Group commit for O_DSYNC writes that the kernel may not follow with FSYNC (see may_lack_fsync in files.c). Writes to
 * one file that arrive together, such as the pieces of one long write, share one fsync. No write is answered while the
 * group forms, so a group cannot grow for ever.
 */
#include "fuse/server.h"

#include <unistd.h>

/*
 * A WRITE of the maximum length may be a piece of a longer write, so the fsync waits for the next piece: briefly after
 * the first, since most writes have no second, and longer after that. A needless fsync costs several revolutions.
 */
static const nanos second_piece_wait = 2 * MILLISECOND, later_piece_wait = 8 * MILLISECOND;

int sync_inode(struct server *server, struct inode *inode)
{
	int result = fs_fsync(server->host.fs, inode);
	struct kernel_inode *kinode = kernel_inode_find(server, inode->number);
	if (result < 0 && kinode) {
		kinode->sync.failures++;
		kinode->sync.error = result;
	}
	return result;
}

uint64_t sync_begin_write(struct handle *handle)
{
	struct sync_state *sync = &handle->kinode->sync;
	sync->writes++;
	sync->copying++;
	return sync->failures;
}

int sync_end_write(struct server *server, struct handle *handle, size_t size, uint64_t failures)
{
	struct runtime *runtime = server->runtime;
	struct sync_state *sync = &handle->kinode->sync;
	if (size > TRANSFER_BYTES_MAX - (size_t)getpagesize())
		sync->next_piece_deadline =
			runtime_now(runtime) + (sync->writes > 1 ? later_piece_wait : second_piece_wait);
	sync->copying--;
	/* An fsync that is under way may have missed this write, so we need one that starts later. */
	for (uint64_t needed = sync->started + 1; sync->finished < needed;) {
		if (sync->copying || sync->finished < sync->started) {
			waitq_wait(runtime, &sync->changed, NEVER);
		} else if (runtime_now(runtime) < sync->next_piece_deadline) {
			waitq_wait(runtime, &sync->changed, sync->next_piece_deadline);
		} else {
			sync->started++;
			sync_inode(server, handle->inode);
			sync->finished++;
			waitq_wake(runtime, &sync->changed);
		}
	}
	sync->writes--;
	/* A write error is reported to one fsync only, which may have been another caller's. */
	return sync->failures == failures ? 0 : sync->error;
}
