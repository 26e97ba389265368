#include "place/place.h"

#include "place/claims.h"
#include "place/files.h"
#include "place/moves.h"

/* A file that has not used its claim for this long has gone quiet. */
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
	*extent = (struct extent){.logical = request->logical};
	switch (request->purpose) {
	case PLACE_WRITEBACK:
	case PLACE_PREALLOCATION:
		return files_place(placer, request, extent);
	case PLACE_AT:
		return moves_hold_at(placer, request, extent);
	case PLACE_ZONE:
		return moves_hold_zone(placer, request, extent);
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

void place_opened(struct place_hints *hints, const struct inode *inode)
{
	hints->writers++;
	hints->reopened = inode->size != 0;
}

/* A file that was written in one go is most likely complete, and the next one can lie right behind it. */
void place_closed(struct placer *placer, struct place_hints *hints, const struct inode *inode)
{
	hints->writers--;
	if (!place_expects_growth(hints) && !inode->record.policy.has_preallocation)
		claims_trim(placer, inode->number, divide_up(inode->size, BLOCK_BYTES));
}

void place_blocks_removed(struct place_hints *hints)
{
	hints->end = hints->next = 0;
}

void place_forget(struct placer *placer, uint64_t inode)
{
	claims_trim(placer, inode, 0);
}

nanos place_expire(struct placer *placer, nanos now)
{
	nanos oldest = claims_expire(placer, now - claim_lifetime);
	return oldest == NEVER ? NEVER : oldest + claim_lifetime + SECOND;
}

void place_keep_for_job(struct placer *placer, uint64_t job, uint64_t address, uint64_t blocks)
{
	claims_set_for_job(placer, job, address, blocks);
}
