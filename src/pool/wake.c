#include "pool/wake.h"

#include "sched/standby.h"

struct wakeup {
	struct request request;
	uint8_t *buffer;
};

static void wakeup_done(struct request *request)
{
	struct wakeup *wakeup = CONTAINER_OF(request, struct wakeup, request);
	free(wakeup->buffer);
	free(wakeup);
}

void pool_wake(struct pool *pool, uint64_t devices)
{
	EACH_DEVICE (device, devices) {
		if (!pool_member_works(pool, device) || !standby_may_sleep(pool_queue(pool, device)))
			continue;
		struct wakeup *wakeup = allocate(sizeof *wakeup);
		wakeup->buffer = allocate_aligned(BLOCK_BYTES);
		/* The log's last block is rarely read, so the drive is unlikely to answer from its cache. */
		wakeup->request = (struct request){.op = DISK_READ,
						   .class = QUEUE_SHORT,
						   .block = label_first_free_block(&pool->label) - 1,
						   .blocks = 1,
						   .buffers = &wakeup->buffer,
						   .effort = EFFORT_LEAST,
						   .done = wakeup_done};
		queue_submit(pool_queue(pool, device), &wakeup->request);
	}
}
