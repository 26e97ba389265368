#include "place/moves.h"

#include "place/claims.h"

int moves_hold_at(struct placer *placer, const struct place_request *request, struct extent *extent)
{
	if (space_device_is_set_aside(placer->space, address_device(request->goal))) {
		extent->start = request->goal;
		extent->length = (uint32_t)MIN(request->blocks, REGION_BLOCKS);
		return space_hold(placer->space, extent);
	}
	uint64_t available = space_available_on(placer->space, address_device(request->goal));
	uint32_t blocks = (uint32_t)MIN(MIN(request->blocks, REGION_BLOCKS), available);
	int result = blocks ? space_reserve(placer->space, blocks, 1) : -ENOSPC;
	if (result)
		return result;
	extent->start = request->goal;
	extent->length = blocks;
	result = space_hold(placer->space, extent);
	space_unreserve(placer->space, blocks, 1);
	return result;
}

/* Overrides the claims if no unclaimed run is long enough. */
static int find_run(struct placer *placer, struct search search, struct extent *run)
{
	int result = space_find(placer->space, &search, &run->start);
	if (result == -ENOSPC && search.avoid && search.avoid->count) {
		search.avoid = NULL;
		result = space_find(placer->space, &search, &run->start);
	}
	run->length = result ? 0 : search.blocks;
	return result;
}

int moves_hold_zone(struct placer *placer, const struct place_request *request, struct extent *extent)
{
	struct search search = {.device = request->device,
				.blocks = (uint32_t)request->blocks,
				.from_end = request->inner,
				.for_zone = true,
				.avoid = &placer->claims_by_address,
				.first = request->first,
				.end = request->end};
	uint64_t reserved = space_device_is_set_aside(placer->space, request->device) ? 0 : search.blocks;
	if (space_available_on(placer->space, search.device) < reserved)
		return -ENOSPC;
	space_reserve_anyway(placer->space, reserved, 1);
	int result = find_run(placer, search, extent);
	result = result ? result : space_hold_zone(placer->space, extent);
	ASSERT(result || extent->length == search.blocks);
	space_unreserve(placer->space, reserved, 1);
	return result;
}

/* At each length, other owners' claims are overridden before a shorter run is tried. */
int moves_find_longest(struct placer *placer, const struct place_request *request, struct extent *run)
{
	struct search search = {
		.device = request->device, .from_end = request->inner, .first = request->first, .end = request->end};
	for (search.blocks = (uint32_t)MIN(request->blocks, REGION_BLOCKS); search.blocks;
	     search.blocks -= (uint32_t)divide_up(search.blocks, 4)) {
		search.avoid = request->purpose == PLACE_MIRROR ? NULL : &placer->claims_by_address;
		int result = find_run(placer, search, run);
		if (result != -ENOSPC)
			return result;
	}
	return -ENOSPC;
}

static int set_run(struct extent *run, uint64_t start, uint64_t blocks)
{
	run->start = start;
	run->length = (uint32_t)blocks;
	return 0;
}

int moves_find_clearing(struct placer *placer, const struct place_request *request, struct extent *run)
{
	if (!space_device_takes_pinned(placer->space, request->device))
		return -ENOSPC;
	uint64_t end = request->end ? request->end : pool_device_blocks(placer->meta->store->pool, request->device);
	while (end > request->blocks) {
		uint64_t first = end - request->blocks;
		uint64_t obstacle = space_first_fixed(placer->space, request->device, first, end);
		if (first / REGION_BLOCKS != (end - 1) / REGION_BLOCKS)
			obstacle = MIN(obstacle, round_down(end - 1, REGION_BLOCKS));
		if (obstacle == end)
			return set_run(run, address_of(request->device, first), request->blocks);
		end = obstacle;
	}
	return -ENOSPC;
}

/* The blocks fit neither at the goal nor behind the first fragment. Take a new run, or the room at the goal. */
static int join_elsewhere(struct placer *placer, struct place_request *request, uint64_t goal_room, struct extent *run)
{
	claims_set_for_job(placer, request->job, 0, 0);
	int result = moves_find_longest(placer, request, run);
	if (result && result != -ENOSPC)
		return result;
	int64_t room = result ? 0 : free_run_at(placer->space, run->start, request->blocks);
	if (room < 0)
		return (int)room;
	request->longest = (uint64_t)room;
	bool extends = goal_room >= request->front_blocks && request->longest < request->blocks &&
		       goal_room >= request->longest / 2;
	return extends ? set_run(run, request->goal, goal_room) : set_run(run, run->start, request->longest);
}

int moves_find_join(struct placer *placer, struct place_request *request, struct extent *run)
{
	uint64_t wanted = request->longest = request->blocks;
	uint64_t front = request->front_address, front_blocks = request->front_blocks;
	int64_t goal_room = request->goal ? free_run_at(placer->space, request->goal, wanted) : 0;
	int64_t own_room = front ? free_run_at(placer->space, front + front_blocks, wanted) : 0;
	if (goal_room < 0 || own_room < 0)
		return (int)MIN(goal_room, own_room);
	if ((uint64_t)goal_room == wanted)
		return set_run(run, request->goal, wanted);
	if (front && front_blocks + (uint64_t)own_room >= wanted)
		return set_run(run, front, wanted);
	return join_elsewhere(placer, request, (uint64_t)goal_room, run);
}
