/*
 * Copies pages out of the kernel's cache, dirty or not, with NOTIFY_RETRIEVE. holes.c uses this to see stores into a
 * mapping without forcing them to the disk.
 */
#include "fuse/server.h"

/* The pages arrive as a request, and all workers may be busy or stopping. */
static const nanos reply_timeout = 5 * SECOND;

struct retrieval {
	struct map_node node; /* by cookie */
	uint8_t *buffer;
	size_t size;
	int64_t result;
	struct waitq done;
};

int64_t retrieve_pages(struct server *server, uint64_t number, uint64_t offset, void *buffer, size_t size)
{
	struct runtime *runtime = server->runtime;
	struct retrieval retrieval = {.buffer = buffer, .size = size, .result = -ETIMEDOUT};
	uintptr_t cookie = ++server->last_retrieval;
	map_insert(&server->retrievals, &retrieval.node, (struct key){0, cookie});
	runtime->unlock(runtime);
	int result = fuse_lowlevel_notify_retrieve(server->session, number, size, (off_t)offset, (void *)cookie);
	runtime->lock(runtime);
	nanos deadline = runtime_now(runtime) + reply_timeout;
	while (result == 0 && retrieval.result < 0 && runtime_now(runtime) < deadline)
		waitq_wait(runtime, &retrieval.done, deadline);
	map_remove(&server->retrievals, &retrieval.node);
	return result < 0 ? result : retrieval.result;
}

static void on_retrieve_reply(fuse_req_t request, void *cookie, fuse_ino_t number, off_t offset,
			      struct fuse_bufvec *pages)
{
	struct server *server = fuse_req_userdata(request);
	server->runtime->lock(server->runtime);
	struct retrieval *retrieval =
		HOLDER(map_find(&server->retrievals, (struct key){0, (uintptr_t)cookie}), struct retrieval, node);
	if (retrieval) {
		size_t size = MIN(pages->buf[0].size, retrieval->size);
		memcpy(retrieval->buffer, pages->buf[0].mem, size);
		retrieval->result = (int64_t)size;
		waitq_wake(server->runtime, &retrieval->done);
	}
	server->runtime->unlock(server->runtime);
	fuse_reply_none(request);
}

void retrieve_register(struct fuse_lowlevel_ops *operations)
{
	operations->retrieve_reply = on_retrieve_reply;
}
