/*
 * Group commit for the synchronous writes of one file that no FSYNC may follow. Those that arrive together, such as
 * the pieces of one long write, share one sync. None is answered meanwhile, so a group cannot grow for ever.
 */
#include "fuse/server.h"

#include <unistd.h>

/*
 * After a piece of full length, a sync waits for the next: briefly, since most writes have no second piece, and longer
 * once there was one. A sync too many costs several turns of the platter.
 */
static const nanos second_piece_wait = 2 * MILLISECOND, later_piece_wait = 8 * MILLISECOND;

int sync_inode(struct server *server, struct inode *inode)
{
	int result = fs_fsync(server->host.fs, inode);
	struct kernel_inode *known = kernel_inode_find(server, inode->number);
	if (result < 0 && known) {
		known->sync.failures++;
		known->sync.error = result;
	}
	return result;
}

uint64_t sync_begin_write(struct handle *handle)
{
	struct sync_state *sync = &handle->known->sync;
	sync->writes++;
	sync->copying++;
	return sync->failures;
}

int sync_end_write(struct server *server, struct handle *handle, size_t size, uint64_t failures)
{
	struct runtime *runtime = server->runtime;
	struct sync_state *sync = &handle->known->sync;
	if (size > TRANSFER_BYTES_MAX - (size_t)getpagesize())
		sync->next_piece_deadline =
			runtime_now(runtime) + (sync->writes > 1 ? later_piece_wait : second_piece_wait);
	sync->copying--;
	/* A sync that is under way may have missed this write. */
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
	/* Lost data fails only one sync, which may have been somebody else's. */
	return sync->failures == failures ? 0 : sync->error;
}
