#include "write/redirect.h"

#include "pool/failure.h"
#include "write/copies.h"

/*
 * Bad blocks come in clusters, and finding each one takes seconds. So each further failure of a batch retires four
 * times as many blocks. A disk that still fails it 20 MiB further on is taken to fail every write.
 */
enum { FIRST_REACH_BLOCKS = 64, REFUSALS_MAX = 5 };

static bool may_try_again(struct batch *batch, unsigned copy)
{
	struct pool *pool = batch->writer->store->pool;
	unsigned device = copy_device(&batch->copies, copy);
	if (!pool_member_works(pool, device) || batch->parts[copy].refusals <= REFUSALS_MAX)
		return true;
	return pool_survives_without(pool, device) && !pool_fail_member(pool, device, -EIO, "it fails every write");
}

static int find_blocks(struct batch *batch, unsigned copy, struct extent *extent)
{
	struct writer *writer = batch->writer;
	struct copies copies = {.first = batch->copies.first, .end = batch->copies.end};
	struct copy_order order = {.inode = batch->file->inode,
				   .hints = &batch->file->writes->hints,
				   .purpose = PLACE_WRITEBACK,
				   .maps = 1U << copy};
	int result = extents_devices(writer->meta, order.inode, ALL_MAPS & ~order.maps, copies.first, copies.end,
				     &order.taken);
	order.taken |= copies_devices(&batch->copies, ~order.maps);
	result = result ? result : credit_take(writer->store, &batch->credit, COST_SPLIT, ADMIT_OWNED);
	result = result ? result : copies_place(writer, &order, &copies);
	*extent = copies.extents[copy];
	return result ? result : order.placed ? 0 : -ENOSPC;
}

static bool redirect(struct batch *batch, unsigned copy)
{
	struct extent extent;
	if (!may_try_again(batch, copy) || find_blocks(batch, copy, &extent))
		return false;
	if (extent.length < batch_blocks(batch))
		batch_split(batch, extent.length);
	copies_release(batch->writer, &batch->copies, 1U << copy & ~batch->in_place);
	if (address_device(extent.start) != copy_device(&batch->copies, copy))
		batch->parts[copy].refusals = 0;
	batch_redirect(batch, &extent);
	return true;
}

/* A move is redirected only if its data must leave its place. A cached copy is expendable, and never is. */
bool redirect_if_failed(struct batch *batch)
{
	ASSERT_HELD(batch->writer->runtime, &batch->file->inode->mapping);
	EACH_COPY (copy, batch->copies.maps) {
		unsigned refusals = batch->parts[copy].refusals;
		batch_note_failure(batch, copy,
				   refusals ? (uint32_t)FIRST_REACH_BLOCKS << 2 * (MIN(refusals, REFUSALS_MAX - 1) - 1)
					    : 0);
	}
	EACH_COPY (copy, batch->may_stay ? 0 : batch_failed_maps(batch) & copies_durable(&batch->copies))
		if (redirect(batch, copy))
			return true;
	return false;
}
