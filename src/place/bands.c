#include "place/bands.h"

#include "meta/group.h"
#include "place/claims.h"
#include "place/devices.h"
#include "place/lane.h"

/* If free space is so fragmented that a row needs more bands than this, skip to the band that is needed now. */
enum { BANDS_PER_ROW_MAX = 8 };

struct banding {
	struct placer *placer;
	uint64_t group;
	struct lane lane;
	enum tracks tracks;
	uint64_t first; /* the virtual block of `band` */
	struct band_record band;
};

/* Prefers `goal`, behind the previous band. Else takes the first free run that is long enough, or a shorter one. */
static int find_run(struct banding *banding, uint64_t goal, uint64_t length, struct band_record *band)
{
	struct space *space = banding->placer->space;
	struct search search = {.device = banding->lane.device,
				.from_end = banding->tracks == TRACKS_INNER,
				.avoid = &banding->placer->claims_by_address};
	uint32_t free_blocks;
	if (goal && space_device_is_open(space, address_device(goal)) &&
	    !space_next_free(space, goal, &band->start, &free_blocks) && band->start == goal) {
		band->length = (uint32_t)MIN(MIN(length, free_blocks), claims_room_at(banding->placer, goal, 0));
		if (band->length)
			return 0;
	}
	for (search.blocks = (uint32_t)length; search.blocks; search.blocks /= 2) {
		band->length = search.blocks;
		if (!space_find(space, &search, &band->start))
			return 0;
		if (search.blocks < banding->lane.unit / 2)
			break;
	}
	return -ENOSPC;
}

static int add_band(struct banding *banding, uint64_t first, uint64_t end)
{
	struct meta *meta = banding->placer->meta;
	uint64_t before_first;
	struct band_record before;
	bool follows =
		first &&
		!group_find_band(meta, banding->group, banding->lane.number, first - 1, &before_first, &before) &&
		before_first < first;
	int result = find_run(banding, follows ? before.start + before.length : 0, MIN(end - first, REGION_BLOCKS),
			      &banding->band);
	if (result)
		return result;
	struct txn txn = {0};
	banding->first = first;
	TXN_PUT(&txn,
		item_key(ITEM_BAND, banding->group,
			 band_offset(banding->lane.number, first + banding->band.length - 1)),
		band, &banding->band);
	store_commit(meta->store, &txn);
	return 0;
}

/* Where to start making bands: at the target's row, or in the row before if that has bands for only a part. */
static uint64_t first_to_band(struct banding *banding, uint64_t target)
{
	uint64_t row = (uint64_t)banding->lane.unit * banding->lane.width, start = round_down(target, row), first;
	struct band_record band;
	bool begun = start &&
		     !group_find_band(banding->placer->meta, banding->group, banding->lane.number, start - row, &first,
				      &band) &&
		     first < start;
	return begun ? MAX(first, start - row) : start;
}

/* Sets `banding` to the band that holds the virtual block `target`. Makes missing bands, up to the block `end`. */
static int reach(struct banding *banding, uint64_t target, uint64_t end)
{
	struct placer *placer = banding->placer;
	uint64_t next = first_to_band(banding, target);
	for (unsigned step = 0; next <= target; step++) {
		next = step < 2 * BANDS_PER_ROW_MAX ? next : target;
		int result = group_find_band(placer->meta, banding->group, banding->lane.number, next, &banding->first,
					     &banding->band);
		if (result == -ENOENT || (!result && banding->first > next))
			result = add_band(banding, next, result ? end : MIN(end, banding->first));
		if (result)
			return result;
		uint64_t claimed = band_offset(banding->lane.number, banding->first);
		if (!claim_find(placer, banding->group, claimed))
			claim_make(placer, banding->group, claimed, banding->band.start, banding->band.length);
		next = banding->first + banding->band.length;
	}
	return 0;
}

int bands_place(struct placer *placer, const struct place_request *request, uint64_t expected_end,
		struct extent *extent)
{
	const struct inode *inode = request->inode;
	uint64_t logical = request->logical;
	*extent = (struct extent){0};
	if (!inode->record.group)
		return 0;
	mutex_lock(placer->meta->runtime, &placer->meta->grouping);
	struct banding banding = {
		.placer = placer, .group = inode->record.group, .tracks = inode->record.policy.tracks};
	struct group_record group;
	int result = group_get(placer->meta, banding.group, &group);
	if (!result) {
		banding.lane = lane_of_copy(&group, inode->record.column, request->copy);
		if (request->avoid >> banding.lane.device & 1)
			banding.lane.device = device_for_file(placer, inode, request->blocks, request->avoid);
		uint64_t end = round_up(CLAMP(expected_end, logical + 1, logical + REGION_BLOCKS), group.unit_blocks);
		result = lane_reaches(&banding.lane, end)
				 ? reach(&banding, lane_virtual(&banding.lane, logical), end * banding.lane.width)
				 : -ENOSPC;
	}
	if (!result && !(request->avoid >> address_device(banding.band.start) & 1)) {
		*extent = lane_extent(&banding.lane, logical, request->blocks, banding.first, &banding.band);
		result = space_hold(placer->space, extent);
	}
	mutex_unlock(placer->meta->runtime, &placer->meta->grouping);
	if (devices_barred(placer, &inode->record.policy) >> address_device(extent->start) & 1) {
		space_release(placer->space, extent);
		extent->length = 0;
	}
	return result == -ENOENT || result == -ENOSPC ? 0 : result;
}
