#include "pool/wake.h"

#include "sched/standby.h"

static void free_probe(struct request *probe)
{
	free(probe->buffer);
	free(probe);
}

void probe_disk(struct queue *queue, uint64_t block, enum effort effort)
{
	struct request probe = {DISK_READ,   QUEUE_SHORT,      .block = block,
				.blocks = 1, .effort = effort, .done = free_probe};
	probe.buffer = allocate_aligned(BLOCK_BYTES);
	queue_submit(queue, memory_copy(&probe, sizeof probe));
}

/* The log's last block is rarely read, so the drive is unlikely to answer from its cache. */
void pool_wake(struct pool *pool, uint64_t devices)
{
	EACH_DEVICE (device, devices) {
		if (pool_member_works(pool, device) && standby_may_sleep(pool_queue(pool, device)))
			probe_disk(pool_queue(pool, device), label_first_free_block(&pool->label) - 1, EFFORT_LEAST);
	}
}
