/*
 * Threads that make system calls on a mount that this very process serves.
 *
 * A thread that waits in the kernel for a FUSE reply outlives SIGKILL until the connection ends, and the connection
 * ends only when /dev/fuse is closed. An ordinary thread keeps the process's descriptors open, so a killed daemon would
 * leave its mount hanging for ever. A client thread therefore has a descriptor table of its own.
 */
#include "fuse/server.h"

#include <limits.h>
#include <pthread.h>
#include <unistd.h>

int client_spawn(void *(*run)(void *), void *argument)
{
	pthread_t thread;
	int result = pthread_create(&thread, NULL, run, argument);
	return result ? -result : pthread_detach(thread);
}

int client_drop_descriptors(int kept)
{
	if (close_range((unsigned)(kept + 1), UINT_MAX, CLOSE_RANGE_UNSHARE) < 0)
		return -errno;
	return kept > 0 ? close_range(0, (unsigned)kept - 1, 0) : 0;
}
