/* Transfers that a task waits for, cut into requests. */
#include "base/bitmap.h"
#include "sched/queue.h"

struct transfer {
	struct request request;
	struct transfers *transfers;
	unsigned device;
};

static void note_failure(struct transfers *transfers, const struct request *request)
{
	transfers->result = transfers->result ? transfers->result : request->result;
	transfers->outage |= request->outage;
	for (uint32_t index = 0; transfers->failed && index < request->blocks; index++) {
		uint64_t at = BLOCKS_IN((uint64_t)(request->buffer - transfers->buffer)) + index;
		bitmap_fill(transfers->failed, at, at + 1, bitmap_test(request->failed, index));
	}
}

static void transfer_done(struct request *request)
{
	struct transfer *transfer = CONTAINER_OF(request, struct transfer, request);
	struct transfers *transfers = transfer->transfers;
	if (request->result) {
		note_failure(transfers, request);
		transfers->failed_devices |= UINT64_C(1) << transfer->device;
	}
	if (!--transfers->pending)
		waitq_wake(transfers->runtime, &transfers->idle);
	free(transfer);
}

static void submit(struct transfers *transfers, struct queue *queue, struct request request)
{
	if (!queue || request.block + request.blocks > queue->disk->blocks) {
		request.result = -EIO;
		request.outage = true;
		bitmap_fill(request.failed, 0, request.blocks, true);
		note_failure(transfers, &request);
		transfers->failed_devices |= queue ? UINT64_C(1) << queue->device : 0;
		return;
	}
	struct transfer *transfer = allocate(sizeof *transfer);
	request.class = transfers->class;
	request.stream = transfers->stream;
	request.awaited = true;
	request.patient = transfers->patient;
	request.whole = transfers->whole;
	request.effort = transfers->effort;
	request.done = transfer_done;
	*transfer = (struct transfer){request, transfers, queue->device};
	transfers->pending++;
	queue_submit(queue, &transfer->request);
}

void transfers_add(struct transfers *transfers, struct queue *queue, enum disk_op op, uint64_t block, uint64_t blocks,
		   void *buffer)
{
	if (op == DISK_FLUSH)
		submit(transfers, queue, (struct request){.op = op});
	for (uint64_t done = 0; done < blocks; done += REQUEST_BLOCKS_MAX)
		submit(transfers, queue,
		       (struct request){.op = op,
					.block = block + done,
					.blocks = (uint32_t)MIN(blocks - done, REQUEST_BLOCKS_MAX),
					.buffer = (uint8_t *)buffer + done * BLOCK_BYTES});
}

void transfers_add_durable(struct transfers *transfers, struct queue *queue, uint64_t block, uint32_t blocks,
			   void *buffer)
{
	submit(transfers, queue,
	       (struct request){
		       .op = DISK_WRITE, .block = block, .blocks = blocks, .buffer = buffer, .then_flush = true});
}

void transfers_add_flush(struct transfers *transfers, struct queue *queue, uint64_t written)
{
	if (!queue || queue->durable < written)
		transfers_add(transfers, queue, DISK_FLUSH, 0, 0, NULL);
}

int transfers_wait(struct transfers *transfers)
{
	while (transfers->pending)
		waitq_wait(transfers->runtime, &transfers->idle, NEVER);
	return transfers->result;
}

int queue_transfer(struct queue *queue, enum queue_class class, enum disk_op op, uint64_t block, uint64_t blocks,
		   void *buffer)
{
	if (!queue)
		return -EIO;
	struct transfers transfers = {.runtime = queue->runtime, .class = class, .stream = STREAM_METADATA};
	transfers_add(&transfers, queue, op, block, blocks, buffer);
	return transfers_wait(&transfers);
}
