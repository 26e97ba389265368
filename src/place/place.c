#include "place/place.h"

#include "place/claims.h"
#include "place/files.h"
#include "place/moves.h"
#include "place/siblings.h"
#include "place/ssd_cache.h"

/* A claim expires when it has not been used for this long. */
static const nanos claim_lifetime = 120 * SECOND;

void placer_open(struct placer *placer, struct meta *meta)
{
	*placer = (struct placer){.meta = meta, .space = meta->space};
}

void placer_close(struct placer *placer)
{
	claims_expire(placer, NEVER);
}

int place(struct placer *placer, struct place_request *request, struct extent *extent)
{
	runtime_may_sleep(placer->meta->runtime);
	*extent = (struct extent){.logical = request->logical, .copy = (uint8_t)request->copy};
	switch (request->purpose) {
	case PLACE_WRITEBACK:
	case PLACE_PREALLOCATION:
		if (!request->hints->marks[request->copy].next && !request->inode->record.copy_blocks[request->copy])
			siblings_load(placer, request->inode);
		return files_place(placer, request, extent);
	case PLACE_AT:
		return moves_hold_at(placer, request, extent);
	case PLACE_ZONE:
		return moves_hold_zone(placer, request, extent);
	case PLACE_CACHED:
		return ssd_cache_place(placer, request, extent);
	case PLACE_MOVE:
	case PLACE_MIRROR:
		return moves_find_longest(placer, request, extent);
	case PLACE_CLEARING:
		return moves_find_clearing(placer, request, extent);
	case PLACE_JOIN:
		return moves_find_join(placer, request, extent);
	}
	return -EINVAL;
}

void place_shorten(struct placer *placer, struct place_hints *hints, struct extent *extent, uint64_t end)
{
	if (end >= extent_end(extent))
		return;
	struct extent rest = extent_slice(extent, end, extent_end(extent));
	space_release(placer->space, &rest);
	*extent = extent_slice(extent, extent->logical, end);
	hints->marks[extent->copy] = (struct place_mark){end, extent_address(extent, extent->length - 1) + 1};
}

int place_home(struct placer *placer, const struct inode *inode, const struct place_hints *hints, unsigned copy,
	       uint64_t logical)
{
	if (hints->marks[copy].next)
		return (int)address_device(hints->marks[copy].next);
	struct extent near;
	int result = -ENOENT;
	if (inode->record.copy_blocks[copy])
		result = extents_find(placer->meta, inode->number, copy, logical - (logical > 0), &near);
	if (inode->record.copy_blocks[copy] && result == -ENOENT)
		result = extents_find(placer->meta, inode->number, copy, 0, &near);
	if (result != -ENOENT)
		return result ? result : (int)address_device(near.start);
	return !copy && inode->record.policy.has_device ? inode->record.policy.device : ANY_DEVICE;
}

void place_opened(struct place_hints *hints, const struct inode *inode)
{
	hints->writers++;
	hints->reopened = inode->size != 0;
}

/* A file that was written in one go is most likely complete, and the next one can lie right behind it. */
void place_closed(struct placer *placer, struct place_hints *hints, const struct inode *inode)
{
	if (!--hints->writers && hints->marks[0].next)
		siblings_note_size(placer, inode);
	if (!place_expects_growth(hints) && !inode->record.policy.has_preallocation)
		claims_trim_file(placer, inode->number, inode_size_blocks(inode));
}

void place_blocks_removed(struct place_hints *hints)
{
	memset(hints->marks, 0, sizeof hints->marks);
}

void place_forget(struct placer *placer, uint64_t inode)
{
	claims_trim_file(placer, inode, 0);
}

nanos place_expire(struct placer *placer, nanos now)
{
	nanos oldest = claims_expire(placer, now - claim_lifetime);
	return oldest == NEVER ? NEVER : oldest + claim_lifetime + SECOND;
}

bool place_awaits_size(struct placer *placer, const struct inode *inode, const struct place_hints *hints)
{
	if (!hints->writers || hints->marks[0].next || inode->record.blocks)
		return false;
	siblings_load(placer, inode);
	return hints->writers && siblings_await_size(placer, inode);
}

uint64_t place_foresee_devices(struct placer *placer, const struct inode *inode)
{
	const struct policy *policy = &inode->record.policy;
	if (inode->record.blocks)
		return devices_at_start(placer->meta, inode);
	if (policy->has_device)
		return UINT64_C(1) << policy->device;
	siblings_load(placer, inode);
	return siblings_stay_together(placer, inode, 0) ? siblings_devices(placer, inode) : 0;
}
