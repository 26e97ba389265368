#include "write/redirect.h"

#include "pool/failure.h"

/*
 * Bad blocks come in patches, and finding each takes seconds. So every further failure of a batch gives up four times
 * as much. A disk that still refuses it 20 MiB further on takes no writes at all.
 */
enum { FIRST_REACH_BLOCKS = 64, REFUSALS_MAX = 5 };

static bool may_try_again(struct batch *batch)
{
	struct pool *pool = batch->writer->store->pool;
	unsigned device = address_device(batch->extent.start);
	if (!pool_member_works(pool, device) || batch->refusals < REFUSALS_MAX)
		return true;
	return pool_can_spare(pool, device) && !pool_fail_member(pool, device, -EIO, "it fails every write");
}

static int find_blocks(struct batch *batch, struct extent *extent)
{
	struct writer *writer = batch->writer;
	int result = credit_take(writer->store, &batch->credit, COST_SPLIT, ADMIT_OWNED);
	struct place_request request = {.purpose = PLACE_WRITEBACK,
					.inode = batch->file->inode,
					.hints = &batch->file->writes->hints,
					.logical = batch->extent.logical,
					.blocks = MIN(batch->extent.length, space_available(writer->space))};
	result = result ? result : request.blocks ? space_reserve(writer->space, request.blocks) : -ENOSPC;
	if (result)
		return result;
	result = place(writer->placer, &request, extent);
	space_unreserve(writer->space, request.blocks);
	return result;
}

bool redirect_if_failed(struct batch *batch)
{
	struct extent extent;
	batch_note_failure(batch, batch->refusals ? FIRST_REACH_BLOCKS << 2 * (batch->refusals - 1) : 0);
	if (!batch->failed || batch->is_move || !may_try_again(batch) || find_blocks(batch, &extent))
		return false;
	if (extent.length < batch->extent.length)
		batch_split(batch, extent.length);
	if (!batch->in_place)
		space_release(batch->writer->space, &batch->extent);
	if (address_device(extent.start) != address_device(batch->extent.start))
		batch->refusals = 0;
	batch_redirect(batch, &extent);
	return true;
}
