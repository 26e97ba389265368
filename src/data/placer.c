#include "data/placer.h"

#include "place/growth.h"

enum { CURSORS = 1024 };

/* A directory starts in a run of this length, and claims as much once others have got in its way. */
static const uint32_t directory_run = BLOCKS_IN(2 * MIB);
/* Rather than cut a file into pieces shorter than this, the claims of others are overridden. */
static const uint64_t decent_piece = BLOCKS_IN(4 * MIB);
/* How far to look for blocks of a shuffled file that say where the rest of its window lies. */
static const uint64_t neighbourhood = BLOCKS_IN(256 * MIB);
/*
 * Tiny pieces with holes between them leave free space in crumbs that no tree node fits. They keep their distances only
 * before the last so-manyth of a device, where the metadata zones grow; when that is full they are packed.
 */
static const uint64_t zone_share = 6;

struct placer {
	struct cursor {
		uint64_t directory, next;
	} cursors[CURSORS];
	double chosen[DEVICES_MAX]; /* large files given to each device; the latest count most */
};

struct placing {
	struct data *data;
	struct inode *inode;
	struct growth growth;
	uint64_t speculation;
	uint64_t goal; /* the address that would keep the file in order, or 0 */
	bool has_blocks, crumb;
	unsigned device; /* if it has */
	struct extent *extent;
};

struct placer *placer_create(void)
{
	return allocate(sizeof(struct placer));
}

void placer_destroy(struct placer *placer)
{
	free(placer);
}

/* A pin to a device that has gone, or is being drained, counts for nothing. */
static bool is_pinned(const struct data *data, const struct policy *policy)
{
	return policy->has_device && !data->space->devices[policy->device].closed;
}

unsigned data_choose_device(struct data *data, const struct inode *inode, uint64_t blocks)
{
	const struct policy *policy = &inode->record.policy;
	struct placer *placer = data->placer;
	if (is_pinned(data, policy) && space_device_free(data->space, policy->device))
		return policy->device;
	struct device_offer offers[DEVICES_MAX];
	unsigned count = MIN(data->store->state.member_count, DEVICES_MAX);
	for (unsigned device = 0; device < count; device++) {
		const struct queue *queue = store_queue(data->store, device);
		offers[device] = (struct device_offer){
			.open = queue && !data->space->devices[device].closed,
			.free = space_device_free(data->space, device),
			.load = placer->chosen[device] + (queue ? (double)queue->sched.turns[QUEUE_LONG].count / 4 : 0),
		};
	}
	unsigned best = device_choose(offers, count, blocks);
	for (unsigned device = 0; device < count && blocks > SMALL_FILE_BLOCKS; device++)
		placer->chosen[device] = placer->chosen[device] * 0.7 + (device == best);
	return best;
}

/* The block before which the piece has to start on that device, or 0 if there is no such limit. */
static uint64_t frontier(const struct placing *placing, unsigned device)
{
	uint64_t blocks = placing->crumb ? placing->data->store->state.members[device].blocks : 0;
	return blocks - blocks / zone_share;
}

static int hold_at(struct placing *placing, uint64_t address, uint64_t limit)
{
	if (placing->crumb && address_block(address) >= frontier(placing, address_device(address)))
		return 0;
	*placing->extent = (struct extent){
		.logical = placing->growth.logical,
		.start = address,
		.length = (uint32_t)MIN(placing->growth.count, limit),
	};
	return space_hold(placing->data->space, placing->extent);
}

/* How many blocks from `address` on are claimed by nobody but `owner`. */
static uint64_t unclaimed(const struct space *space, uint64_t address, uint64_t owner)
{
	const struct claim *claim = claim_from(space, address);
	if (claim && claim->owner == owner)
		return claim->start + claim->length - address;
	return claim ? claim->start - MIN(claim->start, address) : UINT64_MAX;
}

static int try_claim(struct placing *placing)
{
	struct space *space = placing->data->space;
	uint64_t logical = placing->growth.logical;
	const struct claim *claim = claim_find(space, placing->inode->number, logical);
	if (!claim)
		return 0;
	uint64_t offset = logical - claim->logical;
	int result = hold_at(placing, claim->start + offset, claim->length - offset);
	if (!placing->extent->length && placing->growth.in_order)
		claims_trim(space, placing->inode->number, logical);
	return result;
}

static int try_goal(struct placing *placing)
{
	struct space *space = placing->data->space;
	uint64_t limit = placing->goal ? unclaimed(space, placing->goal, placing->inode->number) : 0;
	int result = limit ? hold_at(placing, placing->goal, limit) : 0;
	struct window window = growth_window(&placing->growth, placing->speculation, REGION_BLOCKS);
	if (placing->extent->length && window.end > extent_end(placing->extent))
		claim_make(space, placing->inode->number, placing->growth.logical, placing->goal,
			   window.end - placing->growth.logical);
	return result;
}

static int try_directory(struct placing *placing)
{
	struct data *data = placing->data;
	const struct inode_record *record = &placing->inode->record;
	uint64_t count = placing->growth.count;
	if (placing->has_blocks || placing->growth.size > SMALL_FILE_BLOCKS || count > SMALL_FILE_BLOCKS ||
	    record->policy.has_preallocation)
		return 0;
	struct cursor *cursor = &data->placer->cursors[(record->parent * 0x9e3779b97f4a7c15U >> 32) % CURSORS];
	bool known = cursor->directory == record->parent &&
		     (!is_pinned(data, &record->policy) || record->policy.device == address_device(cursor->next));
	uint64_t next = known ? cursor->next : 0;
	int result = known && unclaimed(data->space, next, record->parent) >= count ? hold_at(placing, next, count) : 0;
	if (!result && placing->extent->length < count) {
		space_release(data->space, placing->extent);
		placing->extent->length = 0;
		struct search search = {
			.device = known ? address_device(next) : data_choose_device(data, placing->inode, count),
			.blocks = directory_run,
			.from_end = record->policy.zone == ZONE_INNER,
		};
		if (space_find(data->space, &search, &next))
			return 0;
		if (known)
			claim_make(data->space, record->parent, 0, next, directory_run);
		result = hold_at(placing, next, count);
	}
	*cursor = (struct cursor){record->parent, next + placing->extent->length};
	return result;
}

/* A file that needs nearly all that is free cannot afford to pass over a part of a region to start in a whole one. */
static uint64_t first_reach(const struct growth *growth, uint64_t free_blocks)
{
	uint64_t rest = growth->size - MIN(growth->size, growth->logical);
	bool needs_all = !growth->sized && rest > REGION_BLOCKS && rest + REGION_BLOCKS > free_blocks;
	return needs_all ? REGION_BLOCKS / 16 : REGION_BLOCKS;
}

static int try_device(struct placing *placing, unsigned device)
{
	struct space *space = placing->data->space;
	const struct growth *growth = &placing->growth;
	struct search search = {.device = device,
				.from_end = placing->inode->record.policy.zone == ZONE_INNER,
				.end = frontier(placing, device)};
	uint64_t reach = first_reach(growth, space_device_free(space, device));
	while (reach && space_device_free(space, device)) {
		struct window window = growth_window(growth, placing->speculation, reach);
		uint64_t address;
		search.blocks = (uint32_t)(window.end - window.first);
		if (space_find(space, &search, &address)) {
			bool last_resort = search.blocks <= MIN(growth->count, decent_piece) && !search.over_claims;
			search.over_claims |= last_resort;
			/* Powers of two keep the windows of a shuffled file aligned. */
			while (!last_resort && reach >= search.blocks)
				reach /= 2;
			continue;
		}
		int result = hold_at(placing, address + (growth->logical - window.first), window.end - growth->logical);
		if (search.blocks > placing->extent->length)
			claim_make(space, placing->inode->number, window.first, address, search.blocks);
		return result;
	}
	return 0;
}

static int try_anywhere(struct placing *placing)
{
	struct data *data = placing->data;
	const struct policy *policy = &placing->inode->record.policy;
	const struct growth *growth = &placing->growth;
	uint64_t expected = MAX(growth->size, growth->logical + growth->count) - growth->logical;
	unsigned preferred = placing->has_blocks && !is_pinned(data, policy)
				     ? placing->device
				     : data_choose_device(data, placing->inode, expected);
	int result = try_device(placing, preferred);
	if (!result && !placing->extent->length)
		result = try_device(placing, data_choose_device(data, placing->inode, expected));
	for (unsigned device = 0; device < DEVICES_MAX && !result && !placing->extent->length; device++)
		result = try_device(placing, device);
	return result;
}

static int try_packed(struct placing *placing)
{
	if (!placing->crumb)
		return 0;
	struct growth *growth = &placing->growth;
	*growth = (struct growth){growth->logical, growth->count, growth->logical + growth->count, .in_order = true};
	placing->crumb = false;
	placing->speculation = 0;
	return try_anywhere(placing);
}

/* What the file's other blocks say about where this one belongs. */
static int survey(struct placing *placing, const struct file *file)
{
	uint64_t logical = placing->growth.logical;
	struct meta *meta = placing->data->meta;
	placing->growth.in_order = !logical;
	placing->has_blocks = file->placed_next != 0;
	placing->device = address_device(file->placed_next);
	if (file->placed_next && file->placed_end == logical) {
		placing->growth.in_order = true;
		placing->goal = file->placed_next;
		return 0;
	}
	if (!placing->inode->record.blocks)
		return 0;
	struct extent near;
	int result = extents_find(meta, placing->inode->number, logical - (logical > 0), &near);
	placing->growth.in_order |= !result && near.logical < logical;
	if (result == -ENOENT)
		result = extents_find(meta, placing->inode->number, round_down(logical, neighbourhood), &near);
	if (result == -ENOENT)
		result = extents_find(meta, placing->inode->number, 0, &near);
	if (result)
		return result == -ENOENT ? 0 : result;
	placing->has_blocks = true;
	placing->device = address_device(near.start);
	uint64_t goal = near.start + logical - near.logical;
	bool close = extent_end(&near) == logical || near.logical / neighbourhood == logical / neighbourhood;
	if (close && !near.chunk && address_device(goal) == placing->device)
		placing->goal = goal;
	return 0;
}

int placer_place(struct data *data, struct file *file, uint64_t logical, uint64_t count, bool exact,
		 struct extent *extent)
{
	static int (*const preferences[])(struct placing *) = {try_claim, try_goal, try_directory, try_anywhere,
							       try_packed};
	struct inode *inode = file->inode;
	struct placing placing = {
		.data = data,
		.inode = inode,
		.growth = {.logical = logical,
			   .count = MIN(count, REGION_BLOCKS),
			   .size = exact ? logical + count : divide_up(inode->size, BLOCK_BYTES),
			   .sized = !exact && divide_up(inode->record.size, BLOCK_BYTES) > logical + count,
			   .growing = !exact && (file->writers || file->reopened)},
		.extent = extent,
	};
	placing.speculation = growth_speculation(&placing.growth, &inode->record.policy, space_available(data->space));
	uint64_t expected_end = MAX(placing.growth.size, logical + count) + placing.speculation;
	int result = bands_place(data, inode, logical, count, expected_end, extent);
	if (!result && !extent->length)
		result = survey(&placing, file);
	placing.growth.in_order |= exact;
	const struct policy *policy = &inode->record.policy;
	if (is_pinned(data, policy) && policy->device != address_device(placing.goal))
		placing.goal = 0;
	placing.crumb = placing.has_blocks && !placing.growth.in_order && policy->zone != ZONE_INNER &&
			count < BLOCKS_IN(data->store->label.node_bytes);
	for (size_t step = 0; step < COUNT_OF(preferences) && !result && !extent->length; step++)
		result = preferences[step](&placing);
	if (result || !extent->length)
		return result ? result : -ENOSPC;
	file->placed_end = extent_end(extent);
	file->placed_next = extent_address(extent, extent->length - 1) + 1;
	return 0;
}
